"""Arrays of rows are padded to a few sizes, so that one compiled program serves many row counts."""

import math
from typing import Any

import jax
import numpy as np
from jax import Array

from handprop.training.backend.devices import default_device

FEWEST_ROWS = 256
# From here on a padded copy costs more than a compilation, and training far more than either.
UNPADDED_FROM = 2**17


def round_up(rows: int, per_doubling: int = 1) -> int:
    """The next size in a series that has `per_doubling` sizes between powers of two."""
    stride = max(1, 2 ** ((rows - 1).bit_length() - 1) // per_doubling) if rows > 1 else 1
    return -(-rows // stride) * stride


def padded(array: Any, rows: int) -> Any:
    """The array, with its last row repeated up to `rows` rows."""
    if len(array) == rows:
        return array
    array = np.asarray(array)
    longer = aligned_empty((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)], longer[len(array) :] = array, array[-1]
    return longer


def on_device(array: Any, rows: int) -> Array:
    """The array with room for `rows` rows, on the default device."""
    is_there = isinstance(array, jax.Array) and array.devices() == {default_device()}
    return array if is_there and len(array) == rows else jax.device_put(with_room(array, rows))


def with_room(array: Any, rows: int) -> np.ndarray:
    longer = aligned_empty((rows, *array.shape[1:]), jax.dtypes.canonicalize_dtype(array.dtype))
    longer[: len(array)], longer[len(array) :] = array, 0
    return longer


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """JAX copies an array that starts off a 64-byte boundary, and far more slowly than NumPy."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def padded_size(rows: int) -> int:
    if rows >= UNPADDED_FROM:
        return rows
    return max(FEWEST_ROWS, round_up(rows, 1 if rows < 2**14 else 4))
