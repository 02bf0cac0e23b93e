"""One training step: a pure function of a state and a batch. Every loop runs this one."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from handprop.core.activations import is_built_in, is_elementwise
from handprop.core.backprop import Rule, backpropagation, gradients
from handprop.core.batch import (
    batch_backprop,
    batch_forward,
    batch_losses,
    checked_batch,
    weighted_gradients,
)
from handprop.core.checks import as_floats, as_setting, expect_shape, expect_values
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.training.optimizers import Adam, Optimizer, Sgd, as_optimizer
from handprop.training.randomness import dropout_mask, seed_of


class Best(NamedTuple):
    """The weights with the lowest validation loss so far."""

    network: Network
    loss: Array
    epoch: Array  # counted from 1
    waited: Array  # epochs since then, toward early stopping


class TrainState(NamedTuple):
    """All that a run needs to continue exactly."""

    network: Network
    optimizer_state: Any
    step: Array
    epoch: Array
    seed: Any  # None if no key was given
    best: Best | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SavedOptimizerState:
    """An optimizer's arrays as a file holds them. Only the optimizer knows their container."""

    arrays: tuple[Array, ...]
    paths: tuple[str, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, state: Any) -> "SavedOptimizerState":
        if isinstance(state, cls):
            return state
        leaves = jax.tree.leaves_with_path(state)
        paths = tuple(jax.tree_util.keystr(path) for path, _ in leaves)
        return cls(tuple(array for _, array in leaves), paths)


def init_state(net: Network, optimizer: Optimizer, key: Array | None = None) -> TrainState:
    """The state before the first step. The key is for shuffling and dropout."""
    return _first_state(net, as_optimizer(optimizer), seed_of(key))


def first_state(net: Network, optimizer: Optimizer, seed: Array) -> TrainState:
    return TrainState(net, optimizer.init(net), jnp.uint32(0), jnp.int32(0), seed)


_first_state = jax.jit(first_state)


def restored(saved: Any, fresh: Any) -> Any:
    """A saved optimizer state in the containers of a fresh one, which it must match."""
    have, want = SavedOptimizerState.of(saved), SavedOptimizerState.of(fresh)
    shapes = [[jnp.shape(array) for array in state.arrays] for state in (have, want)]
    if have.paths != want.paths or shapes[0] != shapes[1]:
        raise ValueError("the state comes from another kind of optimizer, so it cannot continue")
    return jax.tree.unflatten(jax.tree.structure(fresh), have.arrays)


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
    net, memory = state.network, state.optimizer_state
    inputs, targets, loss = checked_batch(net, xs, ys, loss)
    rows = len(inputs)
    weights = jnp.ones(rows, net.dtype) if weights is None else weights
    weights = jnp.asarray(as_floats(weights, net.dtype, "the row weight"))
    expect_shape(weights, (rows,), "the array of row weights")
    expect_values(weights, lambda w: w >= 0, "the row weight", "must not be negative")
    factors = weights * jnp.asarray(share / rows, net.dtype)
    if isinstance(memory, SavedOptimizerState):
        memory = restored(memory, optimizer.init(net))
    if isinstance(optimizer, Sgd | Adam) and optimizer.weight_decay is not None:
        optimizer = replace(optimizer, weight_decay=optimizer.weight_decay * share)
    masks = None
    if dropout is not None:
        if state.seed is None:
            raise ValueError("dropout needs a state that was made with a key")
        rate = as_setting(dropout, "dropout", below=1)
        masks = [
            dropout_mask(state.seed, state.step, i, (rows, size), rate) if i else None
            for i, size in enumerate(net.sizes[:-1])
        ]

    if _is_linear(net, rule):  # weighting the loss then spares a pass over every layer's deltas
        values, trace, signals = batch_backprop(net, inputs, targets, loss, masks, rule, factors)
        value, grads = values.sum(), gradients(net, trace, signals)
    else:
        values, trace, signals = batch_backprop(net, inputs, targets, loss, masks, rule)
        value, grads = jnp.sum(factors * values), weighted_gradients(net, trace, signals, factors)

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


def is_backpropagation(rule: Rule) -> bool:
    return getattr(rule, "func", rule) is backpropagation


def _is_linear(net: Network, rule: Rule) -> bool:
    """Whether the deltas are known to scale with the loss. A user's backward step may clip them."""
    activations = (layer.activation for layer in net.layers)
    return is_backpropagation(rule) and all(
        is_built_in(f) or is_elementwise(f) for f in activations
    )


def _takes_extras(optimizer: Optimizer) -> bool:
    return type(optimizer).__name__ == "GradientTransformationExtraArgs"  # optax is not imported
