"""Checks on input. Shapes are checked as JAX traces, and values wherever they are concrete."""

import math
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import numpy as np


def is_traced(*trees: Any) -> bool:
    """Whether anything in `trees` stands for values yet to come, as under jit or vmap."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def expect_shape(array: Any, shape: tuple[int, ...], what: str, hint: str = "") -> None:
    if np.shape(array) != shape:
        raise ValueError(f"{what} has shape {np.shape(array)}, but must have {shape}{hint}")


def expect_like(tree: Any, model: Any, what: str, model_name: str) -> None:
    """Two pytrees must have the same structure and shapes, so that nothing broadcasts."""
    structures: Any = jax.tree.structure(tree), jax.tree.structure(model)
    if structures[0] != structures[1]:
        raise ValueError(f"{what} must be a pytree of the same structure as {model_name}")
    arrays = jax.tree.leaves(tree)
    for array, (path, wanted) in zip(arrays, jax.tree.leaves_with_path(model), strict=True):
        place = jax.tree_util.keystr(path)
        expect_shape(array, np.shape(wanted), f"{what} at {place}", f" like {model_name}")


def expect_key(key: Any) -> None:
    if not hasattr(key, "dtype"):
        raise TypeError(f"the key must be a JAX key such as jax.random.key(0), not {key!r}")


def is_on_host(array: Any) -> bool:
    return not isinstance(array, jax.Array) or next(iter(array.devices())).platform == "cpu"


def in_place(array: Any) -> Any:
    """For checking values where they lie. On the host, NumPy does that without compiling."""
    return np.asarray(array) if is_on_host(array) else array


def is_finite(array: Any) -> Any:
    array = in_place(array)
    return array.__array_namespace__().isfinite(array)


def expect_values(array: Any, is_valid: Callable[[Any], Any], what: str, rule: str) -> None:
    """Name the first value that breaks the rule. Traced arrays have no values to check."""
    if isinstance(array, jax.core.Tracer):
        return
    values = in_place(array)
    with _at_once(values):
        valid = is_valid(values)
        if valid.all():
            return
    index = tuple(int(i) for i in np.unravel_index(np.asarray(valid).argmin(), valid.shape))
    place = f" at {list(index)}" if index else ""
    raise ValueError(f"{what}{place} is {np.asarray(values)[index]!s}, but {rule}")


def _at_once(array: Any) -> AbstractContextManager[Any]:
    """A caller's jit would trace JAX's operations even on a constant."""
    return jax.ensure_compile_time_eval() if isinstance(array, jax.Array) else nullcontext()


def expect_probabilities(array: Any, what: str) -> None:
    expect_values(array, lambda p: (p >= 0) & (p <= 1), what, "a probability lies in [0, 1]")


def expect_count(value: Any, what: str, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise ValueError(f"{what} must be a whole number, {least} or more, not {value!r}")


def as_numbers(values: Any, what: str) -> Any:
    """A JAX array as it is, and anything else as a NumPy array of real numbers."""
    if isinstance(values, jax.Array):
        array: Any = values
    elif isinstance(values, list | tuple) and is_traced(values):
        array = jax.numpy.asarray(values)
    else:
        array = np.asarray(values)
    if array.dtype.kind not in "biufV":  # NumPy files bfloat16 under V
        raise TypeError(f"{what} must hold real numbers, not {array.dtype.name} values")
    return array


def as_floats(values: Any, dtype: Any, what: str) -> Any:
    """Finite numbers of the given dtype. NumPy input stays on the host."""
    array = as_numbers(values, what)
    with np.errstate(all="ignore"):  # an overflow is reported below
        if array.dtype != dtype:
            array = array.astype(dtype)
        # A finite sum clears every value at once, with no array of answers as large as the data.
        if not (isinstance(array, jax.core.Tracer) or _has_finite_sum(in_place(array))):
            expect_values(array, is_finite, what, f"must be a finite {dtype} number")
    return array


def _has_finite_sum(array: Any) -> bool:
    with _at_once(array):
        return math.isfinite(array.sum())


def as_setting(value: Any, what: str, below: float = np.inf) -> Any:
    """A number in [0, below), or an array of them. Any plain number becomes a Python float."""
    array = as_numbers(value, what)
    expect_values(array, lambda x: (x >= 0) & (x < below), what, f"must lie in [0, {below})")
    return array if array.ndim or is_traced(array) else float(array)


def as_pytree[T](thing: T) -> T:
    """Wrap any plain functions in `thing`, so that it can be an argument of a jitted function."""
    return jax.tree.map(lambda x: jax.tree_util.Partial(x) if callable(x) else x, thing)


def widened[T](tree: T) -> T:
    """With 16-bit floats as float32, in which squares and long sums survive."""
    return jax.tree.map(lambda a: a.astype(jax.numpy.promote_types(a.dtype, np.float32)), tree)


def is_key(array: Any) -> bool:
    return isinstance(array, jax.Array) and jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def look_up[T](choice: str | T, known: Mapping[str, T], kind: type[T]) -> T:
    """The built-in of that name, or the caller's own object."""
    if isinstance(choice, kind):
        return choice
    noun = kind.__name__.lower()
    if not isinstance(choice, str):
        raise TypeError(f"the {noun} must be a name or a handprop.{kind.__name__}, not {choice!r}")
    if choice not in known:
        raise ValueError(f"unknown {noun} {choice!r}: choose from {', '.join(known)}")
    return known[choice]
