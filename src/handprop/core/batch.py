"""Batches: vmap of the one-sample passes, then one matrix product per layer."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from handprop.core import losses
from handprop.core.backprop import (
    Masks,
    Rule,
    Signals,
    Trace,
    backprop,
    backpropagation,
    forward,
    gradients,
    loss_value,
)
from handprop.core.checks import (
    as_floats,
    as_numbers,
    as_rule,
    expect_probabilities,
    expect_shape,
    expect_values,
)
from handprop.core.losses import Loss, loss_for
from handprop.core.network import Network, expect_network
from handprop.core.targets import expect_distributions, expect_labels


def checked_inputs(net: Network, xs: Any) -> Any:
    """Rows of finite numbers, as wide as the first layer and in the network's dtype."""
    expect_network(net)
    xs = as_floats(xs, net.dtype, "the input")
    if xs.ndim != 2 or xs.shape[1] != net.sizes[0]:
        raise ValueError(
            f"layer 0 takes {net.sizes[0]} inputs, so a batch must have shape"
            f" (rows, {net.sizes[0]}), not {xs.shape}"
        )
    return xs


def checked_targets(net: Network, ys: Any, loss: Loss, rows: int) -> Any:
    """One target per row, each with a value that the loss can take."""
    ys = as_numbers(ys, "the targets (number the classes from 0)")
    if ys.shape[:1] != (rows,):
        raise ValueError(f"there are {rows} rows of inputs, but the targets have shape {ys.shape}")
    if rows == 0:
        raise ValueError("there are no rows")
    if loss == losses.cross_entropy and ys.ndim == 1:
        expect_labels(ys, net.sizes[-1])
        return ys
    if ys.dtype.kind in "fV" or loss in losses.LOSSES.values():
        ys = as_floats(ys, net.dtype, "the target")
    if loss == losses.cross_entropy and ys.shape[1:] == net.sizes[-1:]:
        expect_distributions(ys)
    if loss == losses.binary_cross_entropy:
        expect_probabilities(ys, "the target")
    return ys


def checked_batch(net: Network, xs: Any, ys: Any, loss: str | Loss) -> tuple[Any, Any, Loss]:
    xs = checked_inputs(net, xs)
    loss = loss_for(net.layers[-1].activation, loss)
    return xs, checked_targets(net, ys, loss, len(xs)), loss


def checked_weights(weights: Any, rows: int, dtype: np.dtype) -> Any:
    """One weight per row, none negative and not all zero."""
    weights = as_floats(weights, dtype, "the row weight")
    expect_shape(weights, (rows,), "the array of row weights")
    expect_values(weights, lambda w: w >= 0, "the row weight", "must not be negative")
    expect_values(weights.max(), lambda w: w > 0, "the largest row weight", "must be above zero")
    return weights


def evenly(rows: int, most: int) -> np.ndarray:
    """The numbers of at most that many rows, evenly spaced."""
    return np.linspace(0, rows - 1, min(rows, most)).round().astype(int)


def batch_forward(net: Network, xs: Array, masks: Masks | None = None) -> Trace:
    return jax.vmap(lambda x, masks: forward(net, x, masks=masks))(xs, masks)


def batch_losses(net: Network, trace: Trace, ys: Array, loss: Loss) -> Array:
    return jax.vmap(lambda trace, y: loss_value(net, trace, y, loss))(trace, ys)


def batch_backprop(
    net: Network,
    xs: Array,
    ys: Array,
    loss: Loss,
    masks: Masks | None = None,
    rule: Rule = backpropagation,
    weights: Array | None = None,
) -> tuple[Array, Trace, Signals]:
    """`backprop` on every row. Each array of the result gains a leading batch axis."""

    def one_sample(x: Array, y: Array, masks: Masks | None, w: Any) -> tuple[Array, Trace, Signals]:
        return backprop(net, x, y, loss=loss, masks=masks, rule=rule, weight=w)

    weight, axis = (1.0, None) if weights is None else (weights, 0)
    return jax.vmap(one_sample, (0, 0, 0, axis))(xs, ys, masks, weight)


def weighted_gradients(net: Network, trace: Trace, signals: Signals, weights: Array) -> Network:
    """Σ wₙ ∂Lₙ/∂θ = (w ⊙ Δ)ᵀ X: weighting the deltas spares us each row's own gradient."""
    deltas = tuple(weights.astype(delta.dtype)[:, None] * delta for delta in signals.deltas)
    return gradients(net, trace, signals._replace(deltas=deltas))


def loss_and_grad(
    net: Network,
    xs: ArrayLike,
    ys: ArrayLike,
    *,
    loss: str | Loss,
    masks: Masks | None = None,
    rule: Rule = backpropagation,
) -> tuple[Array, Network]:
    """The mean loss over a batch, and its gradient. Any masks are [batch, in]."""
    return _loss_and_grad(net, *checked_batch(net, xs, ys, loss), masks, as_rule(rule))


@partial(jax.jit, static_argnames="loss")
def _loss_and_grad(
    net: Network, xs: Array, ys: Array, loss: Loss, masks: Masks | None, rule: Rule
) -> tuple[Array, Network]:
    values, trace, signals = batch_backprop(net, xs, ys, loss, masks, rule)
    return values.mean(), weighted_gradients(net, trace, signals, jnp.full(len(xs), 1 / len(xs)))
