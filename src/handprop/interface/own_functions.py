"""Check the shapes that the user's own layers, activations, losses and rules give."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from handprop.core.activations import ACTIVATIONS, Activation
from handprop.core.backprop import Trace
from handprop.core.layers import is_built_in_kind
from handprop.core.layers.layer import Layer
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.asking import call_with_offers
from handprop.interface.checks import as_pytree, expect_like, expect_shape

type Rule = Callable[..., Array]  # (index, weight, delta, output_delta) → what stands in for ∂L/∂x
Placeholder = jax.ShapeDtypeStruct


class UnsuitedRuleError(TypeError):
    """A learning rule has no meaning for a kind of layer."""


def _result(function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    # A function that JAX cannot trace still works outside jit, and `fit` explains its fault.
    with contextlib.suppress(TypeError, ValueError):
        return jax.eval_shape(lambda *args: function(*args), *args)
    return None


def _expect_result(
    function: Callable[..., Any], args: tuple[Any, ...], shape: Any, what: str, hint: str = ""
) -> None:
    if (result := _result(function, args)) is not None:
        expect_shape(result, shape, what, hint)


def expect_layer_shapes(net: Network) -> None:
    for i, layer in enumerate(net.layers):
        if layer.activation is not ACTIVATIONS.get(layer.activation.name):
            _expect_activation_shapes(layer.activation, Placeholder(layer.sizes[1:], net.dtype), i)
        if not is_built_in_kind(layer):
            _expect_kind_shapes(_outline(layer), net.dtype, i)


def _outline(tree: Any) -> tuple[Any, ...]:
    """A pytree without its values, which can be a cache's key."""
    leaves, structure = jax.tree.flatten(tree)
    return structure, tuple(Placeholder(leaf.shape, jnp.result_type(leaf)) for leaf in leaves)


@lru_cache(maxsize=256)
def _expect_kind_shapes(outline: tuple[Any, ...], dtype: Any, i: int) -> None:
    layer = jax.tree.unflatten(*outline)
    kind, whose = type(layer), f"layer {i} ({layer.kind})"
    x, z = (Placeholder((size,), dtype) for size in layer.sizes)
    _expect_result(kind.forward, (layer, x), z.shape, f"the z of {whose}")
    _expect_result(kind.backward, (layer, x, z), x.shape, f"what {whose} sends down")
    if (gradient := _result(kind.gradient, (layer, x, z))) is not None:
        expect_like(gradient, layer, f"the gradient of {whose}", "the layer")


@lru_cache(maxsize=256)
def _expect_activation_shapes(activation: Activation, z: Placeholder, i: int) -> None:
    _expect_result(activation.forward, (z,), z.shape, f"layer {i}'s activation")
    _expect_result(activation.backward, (z, z, z), z.shape, f"layer {i}'s delta")


def loss_functions(loss: Loss, output: Activation) -> tuple[Callable[..., Array], ...]:
    """The value and the derivative that the passes will call."""
    from_z = loss.after(output)
    return (from_z.value, from_z.delta) if from_z else (loss.value, loss.derivative)


def expect_loss_shapes(net: Network, loss: Loss, y: Any) -> None:
    """`y` is one sample's target, or a placeholder for it."""
    a = Placeholder(net.sizes[-1:], net.dtype)
    _expect_loss_shapes(loss, net.layers[-1].activation, a, _outline(y))


@lru_cache(maxsize=256)
def _expect_loss_shapes(loss: Loss, output: Activation, a: Placeholder, target: Any) -> None:
    (value, derivative), y = loss_functions(loss, output), jax.tree.unflatten(*target)
    _expect_result(value, (a, y), (), "one sample's loss", " (sum over the outputs)")
    _expect_result(derivative, (a, y), a.shape, "the derivative that enters the last layer")


def backpropagation(index: int, weight: Array, delta: Array, output_delta: Array) -> Array:
    """The default learning rule, which is the chain rule: it sends Wᵀ δ to the layer below.

    A rule gets a dense layer's number, weights and delta, and the last layer's delta.
    """
    return delta @ weight


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CheckedRule:
    """A user's rule, in the form that the backward pass calls."""

    rule: Rule

    def __call__(self, i: int, layer: Layer, delta: Array, last: Array, trace: Trace) -> Array:
        def through(weight: Array) -> Array:
            return call_with_offers(self.rule, (i, weight, delta, last), {"trace": lambda: trace})

        x = trace.layers[i].input
        try:
            d_x = layer.backward_by(through, x, delta)
        except NotImplementedError:
            if i > 0:
                raise UnsuitedRuleError(
                    f"a learning rule stands in for Wᵀ δ, but layer {i} ({layer.kind}) has no such"
                    " matrix W"
                ) from None
            d_x = layer.backward(x, delta)  # no layer below learns from it
        expect_shape(d_x, x.shape, f"what the rule sends down from layer {i}")
        return d_x.astype(x.dtype)


def rule_as_pytree(rule: Any) -> Rule | None:
    """None stands for the chain rule."""
    if not callable(rule):
        raise TypeError(
            "the rule must be a function, such as hp.backpropagation or what"
            f" hp.feedback_alignment(key, net) returns, not {rule!r}"
        )
    if hasattr(rule, "learn") and jax.tree_util.all_leaves([rule]):
        raise TypeError("a rule that learns must be a pytree of its arrays, such as a NamedTuple")
    return None if rule is backpropagation else as_pytree(rule)


def as_rule(rule: Any) -> CheckedRule | None:
    """What the backward pass takes, for a user's rule."""
    pytree = rule_as_pytree(rule)
    return None if pytree is None else CheckedRule(pytree)
