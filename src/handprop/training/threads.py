"""Run compiled calls side by side. XLA keeps only one core busy with a small network."""

import contextlib
import os
from collections.abc import Callable, Iterator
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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def on_every_core() -> Iterator[Callable[..., Iterator[Any]]]:
    """A parallel `map` that runs under the caller's JAX settings."""
    values = [setting.value for setting in SCOPED_SETTINGS]

    def run(function: Callable[..., Any], *args: Any) -> Any:
        with contextlib.ExitStack() as scope:
            for setting, value in zip(SCOPED_SETTINGS, values, strict=True):
                scope.enter_context(setting(value))
            return function(*args)

    pool = ThreadPoolExecutor(cores())
    try:
        yield lambda function, *items: pool.map(lambda *args: run(function, *args), *items)
    finally:
        pool.shutdown(cancel_futures=True)
