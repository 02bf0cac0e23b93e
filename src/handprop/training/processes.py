"""Keep several processes in step. One that went its own way would leave the others waiting."""

import functools
import zlib
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh

from handprop.core.traceable import array_bytes

P = ParamSpec("P")
T = TypeVar("T")


class OtherProcessError(RuntimeError):
    """Another process failed."""


def is_shared(mesh: Any) -> bool:
    return isinstance(mesh, Mesh) and mesh.is_multi_process


def is_leader(mesh: Mesh | None) -> bool:
    return not is_shared(mesh) or jax.process_index() == 0


def gathered(value: Any, mesh: Mesh | None) -> np.ndarray:
    """Every process's value, along a new first axis. All must call this at the same point."""
    if not is_shared(mesh):
        return np.asarray(value)[None]
    _expect_all_well()
    return process_allgather(value)


def expect_same(tree: Any, what: str, mesh: Mesh | None) -> None:
    if not is_shared(mesh):
        return
    digest = zlib.crc32(repr([np.shape(leaf) for leaf in jax.tree.leaves(tree)]).encode())
    for leaf in jax.tree.leaves(tree):
        digest = zlib.crc32(array_bytes(leaf), digest)
    if len(set(gathered(np.uint32(digest), mesh))) > 1:
        raise ValueError(f"the processes must all have the same {what}")


def failing_together(train: Callable[P, T]) -> Callable[P, T]:
    """An error in one process of the `mesh` argument reaches the others at their next exchange."""

    @functools.wraps(train)
    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        if not is_shared(kwargs.get("mesh")):
            return train(*args, **kwargs)
        try:
            result = train(*args, **kwargs)
        except (OtherProcessError, jax.errors.JaxRuntimeError):  # nobody is left to tell
            raise
        except Exception:
            process_allgather(True)
            raise
        _expect_all_well()
        return result

    return guarded


def _expect_all_well() -> None:
    if (failed := process_allgather(False)).any():
        raise OtherProcessError(f"process {failed.argmax()} failed, and its own message says why")
