"""Batches: `vmap` of the one-sample passes, and then one matrix product for each layer."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from handprop.core.backprop import (
    Masks,
    SendDown,
    Signals,
    Trace,
    backprop,
    for_each_layer,
    forward,
    loss_value,
)
from handprop.core.losses import Loss
from handprop.core.network import Network


def batch_forward(net: Network, xs: Array, masks: Masks | None = None) -> Trace:
    return jax.vmap(lambda x, masks: forward(net, x, masks))(xs, masks)


def batch_losses(net: Network, trace: Trace, ys: Any, loss: Loss) -> Array:
    return jax.vmap(lambda trace, y: loss_value(net, trace, y, loss))(trace, ys)


def batch_backprop(
    net: Network,
    xs: Array,
    ys: Any,
    loss: Loss,
    masks: Masks | None = None,
    rule: SendDown | None = None,
    weights: Array | None = None,
) -> tuple[Array, Trace, Signals]:
    """`backprop` on every row. Each array of the result gains a leading batch axis."""

    def one_sample(x: Array, y: Any, masks: Masks | None, weight: Array | None) -> Any:
        return backprop(net, x, y, loss, masks, rule, 1.0 if weight is None else weight)

    return jax.vmap(one_sample)(xs, ys, masks, weights)


def gradient_sum(net: Network, trace: Trace, deltas: Sequence[Array]) -> Network:
    """The sum of the rows' gradients."""
    return for_each_layer(
        net,
        lambda i, layer: layer.gradient_sum(trace.layers[i].input, deltas[i]),  # Δᵀ X
    )


def weighted(deltas: Sequence[Array], weights: Array) -> tuple[Array, ...]:
    """A gradient is linear in its deltas, so weighting a row's deltas weights its gradient."""
    return tuple(weights.astype(delta.dtype)[:, None] * delta for delta in deltas)


def mean_loss_and_gradient(
    net: Network, xs: Array, ys: Any, loss: Loss, masks: Masks | None, rule: SendDown | None
) -> tuple[Array, Network]:
    values, trace, signals = batch_backprop(net, xs, ys, loss, masks, rule)
    shares = jnp.full(len(xs), 1 / len(xs))
    return values.mean(), gradient_sum(net, trace, weighted(signals.deltas, shares))
