"""One training step: a pure function of a state and a batch. Every loop runs this one."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from handprop.core.activations import is_built_in, is_elementwise
from handprop.core.backprop import SendDown
from handprop.core.batch import batch_backprop, batch_forward, batch_losses, gradient_sum, weighted
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.batches import as_row_weights, checked_batch
from handprop.interface.checks import as_setting, expect_values
from handprop.interface.own_functions import Rule, as_rule, backpropagation
from handprop.training.optimizers import Adam, Optimizer, Sgd
from handprop.training.randomness import dropout_mask
from handprop.training.state import SavedOptimizerState, TrainState, restored


def train_step(
    state: TrainState,
    xs: ArrayLike,
    ys: ArrayLike,
    *,
    loss: str | Loss,
    optimizer: Optimizer,
    weights: ArrayLike | None = None,
    share: float | Array = 1.0,
    dropout: float | Array | None = None,
    rule: Rule = backpropagation,
) -> tuple[TrainState, Array]:
    """Update on one batch. Returns the next state, and the batch's loss before the update.

    The loss is the mean of each row's loss times its weight. A short batch that should count for
    only a `share` of a full one has its gradient, loss and weight decay scaled by that.
    """
    net = state.network
    inputs, ys, loss = checked_batch(net, xs, ys, loss)
    weights = jnp.ones(len(inputs)) if weights is None else weights
    weights = jnp.asarray(as_row_weights(weights, len(inputs), net.dtype))
    expect_values(weights, lambda w: w >= 0, "the row weight", "must not be negative")
    if isinstance(state.optimizer_state, SavedOptimizerState):
        state = state._replace(optimizer_state=restored(state.optimizer_state, optimizer.init(net)))
    if dropout is not None:
        if state.seed is None:
            raise ValueError("dropout needs a state that was made with a key")
        dropout = as_setting(dropout, "dropout", below=1)
    return step(state, inputs, ys, weights, share, loss, optimizer, dropout, as_rule(rule))


def step(
    state: TrainState,
    inputs: Array,
    targets: Any,
    weights: Array,
    share: Any,
    loss: Loss,
    optimizer: Optimizer,
    dropout: Any,
    rule: SendDown | None,
) -> tuple[TrainState, Array]:
    net, memory, rows = state.network, state.optimizer_state, len(inputs)
    factors = weights.astype(net.dtype) * jnp.asarray(share / rows, net.dtype)
    if isinstance(optimizer, Sgd | Adam) and optimizer.weight_decay is not None:
        optimizer = replace(optimizer, weight_decay=optimizer.weight_decay * share)
    masks = None
    if dropout is not None:
        masks = [
            dropout_mask(state.seed, state.step, i, (rows, size), dropout).astype(net.dtype)
            if i
            else None
            for i, size in enumerate(net.sizes[:-1])
        ]

    if _is_linear(net, rule):  # weighting the loss then spares a pass over every layer's deltas
        values, trace, signals = batch_backprop(net, inputs, targets, loss, masks, rule, factors)
        value, grads = values.sum(), gradient_sum(net, trace, signals.deltas)
    else:
        values, trace, signals = batch_backprop(net, inputs, targets, loss, masks, rule)
        value, grads = (
            jnp.sum(factors * values),
            gradient_sum(net, trace, weighted(signals.deltas, factors)),
        )

    def value_at(net: Network) -> Array:
        return jnp.sum(
            factors * batch_losses(net, batch_forward(net, inputs, masks), targets, loss)
        )

    # optax's line searches, L-BFGS and Polyak steps ask for these as well.
    extras = (
        {"value": value, "grad": grads, "value_fn": value_at} if _takes_extras(optimizer) else {}
    )
    updates, memory = optimizer.update(grads, memory, net, **extras)
    net = jax.tree.map(lambda theta, update: theta + update.astype(theta.dtype), net, updates)
    return state._replace(network=net, optimizer_state=memory, step=state.step + 1), value


def _is_linear(net: Network, rule: SendDown | None) -> bool:
    """Whether the deltas are known to scale with the loss. A user's backward step may clip them."""
    activations = (layer.activation for layer in net.layers)
    return rule is None and all(is_built_in(f) or is_elementwise(f) for f in activations)


def _takes_extras(optimizer: Optimizer) -> bool:
    return type(optimizer).__name__ == "GradientTransformationExtraArgs"  # optax is not imported
