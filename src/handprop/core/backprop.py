"""The forward and backward passes, written once, for one sample.

The backward pass returns each layer's delta, δ = ∂L/∂z. Gradients, batches and everything else
are products of those deltas with the layers' inputs. The comments give the equations of a dense
layer, whose code is in layers/dense.py. docs/mathematics.md derives each line.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array

from handprop.core.layers.layer import Layer
from handprop.core.losses import Loss
from handprop.core.network import Network


class LayerTrace(NamedTuple):
    input: Array  # x [in]
    z: Array  # [out]
    a: Array  # [out]
    mask: Array | None = None  # m [in]


class Trace(NamedTuple):
    """What the forward pass computed, kept for the backward pass."""

    layers: tuple[LayerTrace, ...]

    @property
    def output(self) -> Array:
        return self.layers[-1].a


class Signals(NamedTuple):
    """What the backward pass computed."""

    deltas: tuple[Array, ...]  # δ = ∂L/∂z for each layer
    input: Array  # ∂L/∂x for the network's input


type Masks = Sequence[Array | None]  # for dropout: a vector for each layer's input, or None
# A learning rule replaces the chain rule between layers. It gets the layer's number, the layer, its
# delta, the last delta and the trace. It returns what is sent down in place of ∂L/∂x.
type SendDown = Callable[[int, Layer, Array, Array, Trace], Array]


def forward(net: Network, sample: Array, masks: Masks | None = None) -> Trace:
    """Send one sample through the network."""
    h = [sample]  # h[i] enters layer i, and h[i + 1] leaves it
    kept = []
    for i, layer in enumerate(net.layers):
        inputs, units = layer.sizes
        mask = masks[i] if masks else None

        x = h[i] if mask is None else mask * h[i]  # x = m ⊙ h
        z = layer.forward(x)  # z = W x + b
        a = layer.activation.forward(z)  # a = f(z)
        chex.assert_shape(x, (inputs,))
        chex.assert_shape([z, a], (units,))

        h.append(a)
        for start, stop in net.skips:  # a residual block adds its input to its output
            if stop == i + 1:
                h[stop] = h[stop] + h[start]
        kept.append(LayerTrace(x, z, a, mask))
    return Trace(tuple(kept))


def backward(
    net: Network, trace: Trace, last_delta: Array, rule: SendDown | None = None
) -> Signals:
    """Send the last layer's delta back through the network."""
    last = len(net.layers) - 1
    d_h: dict[int, Array] = {}  # ∂L/∂h[i]
    deltas = []
    for i in reversed(range(last + 1)):
        layer, (x, z, a, mask) = net.layers[i], trace.layers[i]

        if i == last:
            delta = last_delta
        else:
            d_a = d_h[i + 1]  # ∂L/∂a, since a is what leaves the layer
            delta = layer.activation.backward(z, a, d_a)  # δ = f'(z) ⊙ ∂L/∂a
        if rule is None:
            d_x = layer.backward(x, delta)  # ∂L/∂x = Wᵀ δ
        else:
            d_x = rule(i, layer, delta, last_delta, trace)
        chex.assert_equal_shape([delta, z])
        chex.assert_equal_shape([d_x, x])

        d_h[i] = d_x if mask is None else mask * d_x  # ∂L/∂h = m ⊙ ∂L/∂x
        for start, stop in net.skips:  # a block's input also reaches the loss by the skip
            if start == i:
                d_h[start] = d_h[start] + d_h[stop]
        deltas.append(delta)
    return Signals(tuple(reversed(deltas)), d_h[0])


def gradients(net: Network, trace: Trace, deltas: Sequence[Array]) -> Network:
    """The gradient of every parameter, shaped like the network."""
    return for_each_layer(
        net,
        lambda i, layer: layer.gradient(trace.layers[i].input, deltas[i]),  # ∂L/∂W = δ xᵀ
    )


def backprop(
    net: Network,
    sample: Array,
    y: Any,
    loss: Loss,
    masks: Masks | None = None,
    rule: SendDown | None = None,
    importance: float | Array = 1.0,
) -> tuple[Array, Trace, Signals]:
    """One sample's loss, times its importance, with the two passes that explain it."""
    trace = forward(net, sample, masks)
    from_z = loss.after(net.layers[-1].activation)
    if from_z:  # the loss and the last activation have a simpler derivative together
        last_delta = importance * from_z.delta(trace.output, y)  # δ = a − y, for a cross-entropy
    else:
        d_output = importance * loss.derivative(trace.output, y)  # ∂L/∂a
        last_delta = output_delta(net, trace, d_output)
    signals = backward(net, trace, last_delta, rule)
    return importance * loss_value(net, trace, y, loss), trace, signals


def output_delta(net: Network, trace: Trace, d_output: Array) -> Array:
    """The last layer's delta, from ∂L/∂a for the network's output."""
    _, z, a, _ = trace.layers[-1]
    chex.assert_equal_shape([d_output, a])
    return net.layers[-1].activation.backward(z, a, d_output)  # δ = f'(z) ⊙ ∂L/∂a


def loss_value(net: Network, trace: Trace, y: Any, loss: Loss) -> Array:
    """One sample's loss L. Where the loss can be computed from z, that is more exact."""
    _, z, a, _ = trace.layers[-1]
    from_z = loss.after(net.layers[-1].activation)
    value = from_z.value(z, y) if from_z else loss.value(a, y)
    chex.assert_rank(value, 0)
    return value


def for_each_layer(net: Network, statistic: Callable[[int, Layer], Layer]) -> Network:
    """A network of `statistic(i, layer)`, with zeros for the layers that are frozen."""
    layers = [
        jax.tree.map(jnp.zeros_like, layer) if i in net.frozen else statistic(i, layer)
        for i, layer in enumerate(net.layers)
    ]
    return replace(net, layers=tuple(layers))
