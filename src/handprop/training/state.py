"""The state of a run: all that it needs to continue exactly."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from handprop.core.layers.layer import STATIC
from handprop.core.network import Network
from handprop.interface.checks import expect_like
from handprop.interface.own_functions import Rule, backpropagation, rule_as_pytree
from handprop.training.natural_gradient import NaturalGradientState
from handprop.training.optimizers import Optimizer, as_optimizer
from handprop.training.randomness import seed_of


class Best(NamedTuple):
    """The weights with the lowest validation loss so far."""

    network: Network
    loss: Array
    epoch: Array  # counted from 1
    waited: Array  # epochs since then, toward early stopping


class TrainState(NamedTuple):
    """All that a run needs to continue exactly. Pass it to `fit` as `state=`, or to `save`."""

    network: Network
    optimizer_state: Any
    step: Array
    epoch: Array
    seed: Any  # None if no key was given
    best: Best | None = None
    rule: Any = None  # the learning rule, with what it has learnt; None for backpropagation


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SavedTree:
    """An optimizer's or a rule's arrays as a file holds them. Only the user has their container."""

    arrays: tuple[Array, ...]
    paths: tuple[str, ...] = field(metadata=STATIC)
    name: str = field(default="", metadata=STATIC)

    @classmethod
    def of(cls, tree: Any) -> SavedTree:
        if isinstance(tree, cls):
            return tree
        leaves = jax.tree.leaves_with_path(tree)
        paths = tuple(jax.tree_util.keystr(path) for path, _ in leaves)
        owner = getattr(tree, "func", tree)
        name = getattr(owner, "__name__", type(owner).__name__)
        return cls(tuple(array for _, array in leaves), paths, name)


def init_state(
    net: Network, optimizer: Optimizer, key: Array | None = None, *, rule: Rule = backpropagation
) -> TrainState:
    """The state before the first `train_step`.

    The `key` is for dropout, and for an optimizer or a rule that asks for one. A `rule` is kept in
    the state, and used by every step.
    """
    return _first_state(net, as_optimizer(optimizer), seed_of(key), rule_as_pytree(rule))


def first_state(net: Network, optimizer: Optimizer, seed: Any, rule: Any) -> TrainState:
    return TrainState(net, optimizer.init(net), jnp.uint32(0), jnp.int32(0), seed, None, rule)


_first_state = jax.jit(first_state)


def restored(saved: Any, fresh: Any, what: str = "optimizer") -> Any:
    """Saved arrays in the containers and dtypes of a fresh tree, which they must match."""
    have, want = SavedTree.of(saved), SavedTree.of(fresh)
    shapes = [[jnp.shape(array) for array in tree.arrays] for tree in (have, want)]
    if have.paths != want.paths or shapes[0] != shapes[1]:
        raise ValueError(f"the state comes from another kind of {what}, so it cannot continue")
    arrays = [
        array.astype(like.dtype) if getattr(like, "dtype", array.dtype) != array.dtype else array
        for array, like in zip(have.arrays, want.arrays, strict=True)
    ]
    return jax.tree.unflatten(jax.tree.structure(fresh), arrays)


def rule_of(state: TrainState | None) -> Rule:
    """The rule that a state goes on with when the user names none."""
    if state is None or state.rule is None:
        return backpropagation
    if isinstance(state.rule, SavedTree):
        raise ValueError(
            f"the state was trained with the rule {state.rule.name}. A file holds no code, so pass"
            " it again as rule=. To go on without it, pass rule=hp.backpropagation"
        )
    return state.rule


def continued(rule: Any, state: TrainState | None) -> Any:
    """The user's rule or, if the state has one of its kind that learns, what that has learnt."""
    if state is None or state.rule is None or not hasattr(rule, "learn"):
        return rule
    is_same_kind = SavedTree.of(state.rule).name == SavedTree.of(rule).name
    return restored(state.rule, rule, "rule") if is_same_kind else rule


def with_frozen(state: TrainState, frozen: tuple[int, ...]) -> TrainState:
    """The state with those layers frozen, in every part of it that is shaped like the network."""

    def is_network(node: Any) -> bool:
        return isinstance(node, Network)

    def changed(node: Any) -> Any:
        return replace(node, frozen=frozen) if is_network(node) else node

    return jax.tree.map(changed, state, is_leaf=is_network)


def with_learning_layers(net: Network, moved: Network) -> Network:
    """The layers of `moved`, apart from those that are frozen."""
    pairs = enumerate(zip(net.layers, moved.layers, strict=True))
    return replace(net, layers=tuple(old if i in net.frozen else new for i, (old, new) in pairs))


def trained_network(state: TrainState) -> Network:
    """The weights to validate and to return.

    The natural gradient's are an average. optax's schedule-free optimizers step from a mix
    y = (1 − β) z + β x of two sequences of weights, and it is x that they train.
    """
    net, memory = state.network, state.optimizer_state
    if isinstance(memory, NaturalGradientState):
        average = jax.tree.map(lambda now, lag: (now + lag).astype(now.dtype), net, memory.lag)
        return with_learning_layers(net, average)

    def is_schedule_free(node: Any) -> bool:
        return type(node).__name__ == "ScheduleFreeState"  # optax is not imported

    nodes = jax.tree.leaves(memory, is_leaf=is_schedule_free)
    memory = next(filter(is_schedule_free, nodes), None)
    if memory is None:
        return net
    expect_like(memory.z, net, "a schedule-free optimizer's state", "the whole network")

    def unmixed(y: Array, z: Array) -> Array:
        beta = jnp.expand_dims(memory.b1, range(memory.b1.ndim, y.ndim))  # a stack has several
        return ((y - (1 - beta) * z) / beta).astype(y.dtype)

    return with_learning_layers(net, jax.tree.map(unmixed, net, memory.z))
