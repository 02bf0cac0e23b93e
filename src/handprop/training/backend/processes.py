"""Keep several processes in step. One that went its own way would leave the others waiting."""

import contextlib
import zlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from handprop.interface.tracing import array_bytes


class OtherProcessError(RuntimeError):
    """Another process failed."""


def gathered(value: Any) -> np.ndarray:
    _expect_all_well()
    return _all_gather(value)


def expect_same(tree: Any, what: str) -> None:
    digest = zlib.crc32(repr([np.shape(leaf) for leaf in jax.tree.leaves(tree)]).encode())
    for leaf in jax.tree.leaves(tree):
        digest = zlib.crc32(array_bytes(leaf), digest)
    if len(set(gathered(np.uint32(digest)))) > 1:
        raise ValueError(f"the processes must all have the same {what}")


@contextlib.contextmanager
def failing_together(mesh: Any) -> Iterator[None]:
    """An error in one of the mesh's processes reaches the others at their next exchange."""
    is_shared = isinstance(mesh, Mesh) and mesh.is_multi_process
    try:
        yield
    except OtherProcessError, jax.errors.JaxRuntimeError:  # nobody is left to tell
        raise
    except Exception:
        if is_shared:
            _all_gather(True)
        raise
    if is_shared:
        _expect_all_well()


def _expect_all_well() -> None:
    if (failed := _all_gather(False)).any():
        raise OtherProcessError(f"process {failed.argmax()} failed, and its own message says why")


def _all_gather(value: Any) -> np.ndarray:
    from jax.experimental.multihost_utils import process_allgather  # one process can do without

    return process_allgather(value)
