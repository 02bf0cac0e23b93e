"""Keep the latest compiled programs, and let the others go.

A jitted function holds a program for every shape that it has met, at several megabytes each. So
each shape gets a jitted function of its own here, which can be dropped.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jax

from handprop.training.backend.plain import Backend

MOST_PROGRAMS = 32


def compiled(
    backend: Backend, function: Callable[..., Any], args: Any, in_axes: Any, *static: Any
) -> Any:
    """`function`, ready to be called with `args`. The `static` arguments follow those."""
    leaves, structure = jax.tree.flatten(args)
    shapes = structure, tuple(getattr(leaf, "shape", ()) for leaf in leaves)
    return _program(backend, function, in_axes, static, shapes)


@lru_cache(maxsize=MOST_PROGRAMS)
def _program(
    backend: Backend, function: Callable[..., Any], in_axes: Any, static: Any, shapes: Any
) -> Any:
    def program(*args: Any) -> Any:
        return function(*args, *static)

    program.__name__ = function.__name__  # for JAX's logs and profiles
    return backend.compile(program, in_axes)
