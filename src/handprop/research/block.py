"""A network as a block in a larger JAX model, differentiated by handprop's own backward pass."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from handprop.core.backprop import Rule, Trace, backpropagation, backward, gradients
from handprop.core.batch import batch_forward, checked_inputs
from handprop.core.checks import as_numbers, as_rule
from handprop.core.network import Network


def apply(net: Network, x: ArrayLike, *, rule: Rule = backpropagation) -> Array:
    """[..., in] → [..., out]. Under `jax.grad`, gradients come from `backward` with this rule.

    The rule's own arrays get a gradient of zero. JAX allows no forward-mode derivative through it.
    """
    rows = as_numbers(x, "the input")
    xs = checked_inputs(net, rows.reshape(-1, *rows.shape[-1:]))
    return _apply(net, jnp.asarray(xs), as_rule(rule)).reshape(*rows.shape[:-1], net.sizes[-1])


@jax.custom_vjp
def _apply(net: Network, xs: Array, rule: Rule) -> Array:
    return batch_forward(net, xs).output


def _forward(net: Network, xs: Array, rule: Rule) -> tuple[Array, Any]:
    trace = batch_forward(net, xs)
    return trace.output, (net, trace, rule)


def _backward(kept: tuple[Network, Trace, Rule], d_outputs: Array) -> tuple[Network, Array, None]:
    net, trace, rule = kept
    signals = jax.vmap(lambda trace, d_a: backward(net, trace, d_a, rule=rule))(trace, d_outputs)
    return gradients(net, trace, signals), signals.input, None


_apply.defvjp(_forward, _backward)
