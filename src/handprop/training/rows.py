"""A data set as the compiled loop holds it: padded, so that one program serves many row counts."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.batch import checked_inputs, checked_targets, checked_weights
from handprop.core.checks import as_numbers, expect_values
from handprop.core.losses import Loss
from handprop.core.network import Network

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
    return jax.device_put(Rows(padded(xs, size), padded(ys, size), *chosen))


def unpacked(data: Any) -> tuple[Any, Any, Any]:
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise TypeError("validation must be (xs, ys) or (xs, ys, weights)")
    return data[0], data[1], data[2] if len(data) == 3 else None
