"""A data set as the compiled loop holds it: padded, so that one program serves many row counts."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from handprop.core.batch import checked_inputs, checked_targets, checked_weights
from handprop.core.checks import as_numbers, expect_values
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.training.devices import default_device
from handprop.training.mesh import joined
from handprop.training.processes import expect_same, gathered

Transform = Callable[[Array], Array]

FEWEST_ROWS = 256
# From here on a padded copy costs more than a compilation, and training far more than either.
UNPADDED_FROM = 2**17


class Rows(NamedTuple):
    xs: Any
    ys: Any
    count: Any  # how many rows take part: the padding and rows of weight zero do not
    index: Any = None  # which rows those are, if there are weights
    weights: Any = None  # their weights, with mean 1

    def take(self, positions: Array) -> tuple[Array, Array, Array]:
        """The inputs, targets and weights at some positions among the rows that take part."""
        if self.index is None:
            rows, weights = positions, jnp.ones(len(positions))
        else:
            rows, weights = _gather(self.index, positions), _gather(self.weights, positions)
        return _gather(self.xs, rows), _gather(self.ys, rows), weights


def _gather(array: Array, rows: Array) -> Array:
    return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def round_up(rows: int, per_doubling: int = 1) -> int:
    """The next size in a series that has `per_doubling` sizes between powers of two."""
    unit = max(1, 2 ** ((rows - 1).bit_length() - 1) // per_doubling) if rows > 1 else 1
    return -(-rows // unit) * unit


def padded(array: Any, rows: int) -> Any:
    """The array, with its last row repeated up to `rows` rows."""
    if len(array) == rows:
        return array
    array = np.asarray(array)
    longer = np.empty((rows, *array.shape[1:]), array.dtype)
    longer[: len(array)], longer[len(array) :] = array, array[-1]
    return longer


def on_device(array: Any, rows: int) -> Array:
    """The array with room for `rows` rows, on the default device."""
    if (
        isinstance(array, jax.Array)
        and len(array) == rows
        and array.devices() == {default_device()}
    ):
        return array
    return jax.device_put(with_room(array, rows))


def with_room(array: Any, rows: int) -> np.ndarray:
    longer = aligned_zeros((rows, *array.shape[1:]), jax.dtypes.canonicalize_dtype(array.dtype))
    longer[: len(array)] = array
    return longer


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """JAX copies an array that starts off a 64-byte boundary, and far more slowly than NumPy."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype).reshape(shape)


def padded_size(rows: int) -> int:
    if rows >= UNPADDED_FROM:
        return rows
    return max(FEWEST_ROWS, round_up(rows, 1 if rows < 2**14 else 4))


def checked_pair(
    net: Network, xs: Any, ys: Any, loss: Loss, transform: Transform | None
) -> tuple[Any, Any]:
    if transform is None:
        xs = checked_inputs(net, xs)
    else:  # the transform's result is checked as it is traced
        xs = as_numbers(xs, "the input")
        expect_values(xs, np.isfinite, "the input", "must be a finite number")
    return xs, checked_targets(net, ys, loss, len(xs))


def selection(weights: Any, rows: int, size: int, dtype: np.dtype) -> tuple[Any, Any, Any]:
    """`Rows.count`, `index` and `weights`, padded to `size`."""
    if weights is None:
        return np.int32(rows), None, None
    weights = np.asarray(checked_weights(weights, rows, dtype), np.float64)
    index = np.flatnonzero(weights).astype(np.int32)
    scaled = (weights[index] / weights[index].mean()).astype(dtype)
    return np.int32(len(index)), padded(index, size), padded(scaled, size)


def prepare(net: Network, loss: Loss, transform: Transform | None, data: Any) -> Rows:
    """Check (xs, ys) or (xs, ys, weights), and put it on the device."""
    xs, ys, weights = unpacked(data)
    xs, ys = checked_pair(net, xs, ys, loss, transform)
    size = padded_size(len(xs))
    chosen = selection(weights, len(xs), size, net.dtype)
    return jax.device_put(Rows(on_device(xs, size), on_device(ys, size), *chosen))


def prepare_on(
    mesh: Mesh, net: Network, loss: Loss, transform: Transform | None, data: Any
) -> Rows:
    """`prepare` for this process's rows. They follow those of the processes before it."""
    xs, ys, weights = unpacked(data)
    xs, ys = checked_pair(net, xs, ys, loss, transform)
    weights = checked_weights(np.ones(len(xs)) if weights is None else weights, len(xs), net.dtype)
    devices = len(mesh.local_devices)
    size = -(-padded_size(int(gathered(len(xs), mesh).max())) // devices) * devices
    xs, ys, weights = (with_room(array, size) for array in (xs, ys, weights))
    expect_same([str((a.shape, a.dtype)) for a in (xs, ys)], "columns, of the same dtypes", mesh)
    weights = gathered(weights, mesh).ravel()  # the spare room between the parts has weight 0
    chosen = selection(weights, len(weights), len(weights), net.dtype)
    return Rows(joined(xs, mesh), joined(ys, mesh), *chosen)


def unpacked(data: Any) -> tuple[Any, Any, Any]:
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise TypeError("validation must be (xs, ys) or (xs, ys, weights)")
    return data[0], data[1], data[2] if len(data) == 3 else None
