"""Check that the user's own activations, losses and rules give arrays of the right shapes."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import jax
from jax import Array

from handprop.core.activations import Activation, is_built_in
from handprop.core.backprop import Trace
from handprop.core.layers.layer import Layer
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.checks import as_pytree, expect_shape
from handprop.interface.losses import LOSSES

Rule = Callable[..., Array]  # (index, weight, delta, output_delta) → what stands in for ∂L/∂x
Placeholder = jax.ShapeDtypeStruct


def _expect_result(
    function: Callable[..., Any], args: tuple[Any, ...], shape: Any, what: str, hint: str = ""
) -> None:
    result = None
    # A function that JAX cannot trace still works outside jit, and `fit` explains its fault.
    with contextlib.suppress(TypeError, ValueError):
        result = jax.eval_shape(lambda *args: function(*args), *args)
    if result is not None:
        expect_shape(result, shape, what, hint)


def expect_layer_shapes(net: Network) -> None:
    for i, layer in enumerate(net.layers):
        if not is_built_in(layer.activation):
            _expect_activation_shapes(layer.activation, Placeholder(layer.sizes[1:], net.dtype), i)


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
    if loss not in LOSSES.values():
        leaves, structure = jax.tree.flatten(y)
        target = structure, tuple(Placeholder(leaf.shape, leaf.dtype) for leaf in leaves)
        a = Placeholder(net.sizes[-1:], net.dtype)
        _expect_loss_shapes(loss, net.layers[-1].activation, a, target)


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
        x = trace.layers[i].input
        d_x = layer.backward_by(lambda weight: self.rule(i, weight, delta, last), x, delta)
        expect_shape(d_x, x.shape, f"what the rule sends down from layer {i}")
        return d_x


def as_rule(rule: Any) -> CheckedRule | None:
    """The rule as a pytree, or None for the chain rule."""
    if not callable(rule):
        raise TypeError(
            "the rule must be a function, such as hp.backpropagation or what"
            f" hp.feedback_alignment(key, net) returns, not {rule!r}"
        )
    return None if rule is backpropagation else CheckedRule(as_pytree(rule))
