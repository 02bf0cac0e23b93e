"""Run compiled calls side by side. XLA keeps only one core busy with a small network."""

import contextlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax

# JAX keeps what a `with` block sets to the thread that entered it.
SCOPED_SETTINGS: tuple[Any, ...] = (
    jax.enable_x64,
    jax.default_device,
    jax.default_matmul_precision,
)


def cores() -> int:
    return os.process_cpu_count() or 1


def on_every_core(work: Callable[[Any], Any], items: Sequence[Any]) -> None:
    """Do the work for each item, in parallel, under the caller's JAX settings."""
    if len(items) == 1:
        work(items[0])
        return
    values = [setting.value for setting in SCOPED_SETTINGS]

    def in_scope(item: Any) -> None:
        with contextlib.ExitStack() as scope:
            for setting, value in zip(SCOPED_SETTINGS, values, strict=True):
                scope.enter_context(setting(value))
            work(item)

    pool = ThreadPoolExecutor(cores())
    try:
        list(pool.map(in_scope, items))
    finally:
        pool.shutdown(cancel_futures=True)
