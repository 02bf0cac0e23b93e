"""A data set as the compiled loop holds it: checked, padded, and on its device."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.batches import checked_inputs, checked_targets, checked_weights
from handprop.interface.checks import as_numbers, expect_values, is_finite
from handprop.training.backend import Backend
from handprop.training.backend.padding import padded

type Transform = Callable[[Array], Array]


class Rows(NamedTuple):
    xs: Any
    ys: Any
    count: Any  # how many rows take part: the padding and rows of weight zero do not
    index: Any = None  # which rows those are, if there are weights
    weights: Any = None  # their weights, with mean 1

    def take(self, positions: Array) -> tuple[Array, Any, Array]:
        """The inputs, targets and weights at some positions among the rows that take part."""
        if self.index is None:
            rows, weights = positions, jnp.ones(len(positions))
        else:
            rows, weights = _gather(self.index, positions), _gather(self.weights, positions)
        xs, ys = jax.tree.map(lambda array: _gather(array, rows), (self.xs, self.ys))
        return xs, ys, weights


def _gather(array: Array, rows: Array) -> Array:
    return array.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def checked_pair(
    net: Network, xs: Any, ys: Any, loss: Loss, transform: Transform | None
) -> tuple[Any, Any]:
    if transform is None:
        xs = checked_inputs(net, xs)
    else:  # the transform's result is checked as it is traced
        xs = as_numbers(xs, "the input")
        expect_values(xs, is_finite, "the input", "must be a finite number")
    return xs, checked_targets(net, ys, loss, len(xs))


def selection(weights: Any, size: int, dtype: np.dtype) -> tuple[Any, Any, Any]:
    """`Rows.count`, `index` and `weights` from checked weights, padded to `size`."""
    weights = np.asarray(weights, np.float64)
    index = np.flatnonzero(weights).astype(np.int32)
    scaled = (weights[index] / weights[index].mean()).astype(dtype)
    return np.int32(len(index)), padded(index, size), padded(scaled, size)


def prepare(
    net: Network, loss: Loss, transform: Transform | None, backend: Backend, data: Any
) -> Rows:
    """Check (xs, ys) or (xs, ys, weights), and put it on the device."""
    xs, ys, weights = unpacked(data)
    xs, ys = checked_pair(net, xs, ys, loss, transform)
    count = len(xs)
    weights = None if weights is None else checked_weights(weights, count, net.dtype)
    (xs, ys), weights = backend.put_rows((xs, ys), weights)
    chosen = (np.int32(count),) if weights is None else selection(weights, len(xs), net.dtype)
    return Rows(xs, ys, *jax.device_put(chosen))


def unpacked(data: Any) -> tuple[Any, Any, Any]:
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise TypeError("validation must be (xs, ys) or (xs, ys, weights)")
    return data[0], data[1], data[2] if len(data) == 3 else None
