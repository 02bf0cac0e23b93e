"""The state of a run: all that it needs to continue exactly."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from handprop.core.network import Network
from handprop.training.optimizers import Optimizer, as_optimizer
from handprop.training.randomness import seed_of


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
