"""Refuse at once a result that cannot fit, rather than be killed halfway through it."""

import math
import os
from functools import cache

import jax
import numpy as np

WORKING_COPIES = 2  # the result, and the term that is being added to it


@cache
def device_bytes() -> float:
    if limit := (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit"):
        return limit
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return math.inf


def expect_room(what: str, shape: tuple[int, ...], dtype: np.dtype) -> None:
    size = math.prod(shape) * dtype.itemsize
    if WORKING_COPIES * size > device_bytes():
        raise ValueError(
            f"{what} would be {' × '.join(f'{n:,}' for n in shape)} numbers, or"
            f" {size / 1e9:,.1f} GB, and need as much again to work in. The device has"
            f" {device_bytes() / 1e9:,.1f} GB of memory: ask for it in smaller parts"
        )
