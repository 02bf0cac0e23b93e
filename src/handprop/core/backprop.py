"""The forward and backward passes, written once, for one sample.

The backward pass returns each layer's delta, δ = ∂L/∂z. Gradients, batches and everything else
are products of those deltas with the layers' inputs. docs/mathematics.md derives each line.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from handprop.core.checks import as_floats, expect_shape
from handprop.core.losses import Loss, loss_for
from handprop.core.network import Layer, Network

Masks = Sequence[Array | None]
Rule = Callable[[int, Array, Array, Array], Array]


class LayerTrace(NamedTuple):
    input: Array  # [in], after the mask
    z: Array  # [out]
    a: Array  # [out]
    mask: Array | None = None  # [in]


class Trace(NamedTuple):
    """What the forward pass computed, kept for the backward pass."""

    layers: tuple[LayerTrace, ...]

    @property
    def output(self) -> Array:
        return self.layers[-1].a


class Signals(NamedTuple):
    """What the backward pass computed."""

    deltas: tuple[Array, ...]  # ∂L/∂z for each layer
    input: Array  # ∂L/∂x


def forward(net: Network, x: ArrayLike, *, masks: Masks | None = None) -> Trace:
    """Send one sample through the network.

    For dropout, `masks` has one entry per layer: None, or a vector that multiplies its input.
    """
    a = jnp.asarray(as_floats(x, net.dtype, "the input"))
    masks = [None] * len(net.layers) if masks is None else masks
    _expect_one_per_layer(masks, net, "masks")
    steps = []
    for i, (layer, mask) in enumerate(zip(net.layers, masks, strict=True)):
        expect_shape(a, layer.weight.shape[1:], f"layer {i}'s input", " (one sample)")
        if mask is not None:
            mask = jnp.asarray(mask, a.dtype)
            expect_shape(mask, a.shape, f"layer {i}'s mask")

        x = a if mask is None else mask * a  # x = m ⊙ (a of the layer below)
        z = layer.weight @ x + layer.bias  # z = W x + b
        a = layer.activation.forward(z)  # a = f(z)

        expect_shape(a, z.shape, f"layer {i}'s activation")
        steps.append(LayerTrace(x, z, a, mask))
    return Trace(tuple(steps))


def backpropagation(index: int, weight: Array, delta: Array, output_delta: Array) -> Array:
    """The default rule for sending a layer's delta to the layer below: the chain rule."""
    return delta @ weight  # ∂L/∂x = Wᵀ δ


def backward(
    net: Network,
    trace: Trace,
    d_output: ArrayLike | None = None,
    *,
    delta: ArrayLike | None = None,
    rule: Rule = backpropagation,
) -> Signals:
    """Send ∂L/∂output, or else the last layer's `delta` ∂L/∂z, back through the network."""
    if (d_output is None) == (delta is None):
        raise TypeError("give either d_output (∂L/∂output) or delta= (the last layer's ∂L/∂z)")
    _expect_trace_of(net, trace)
    signal = jnp.asarray(delta if d_output is None else d_output, net.dtype)
    expect_shape(signal, trace.output.shape, "the derivative that enters the last layer")
    last = len(net.layers) - 1
    deltas: list[Array] = []
    for i in range(last, -1, -1):
        layer, (x, z, a, mask) = net.layers[i], trace.layers[i]

        if i < last or delta is None:
            signal = layer.activation.backward(z, a, signal)  # δ = f'(z) ⊙ ∂L/∂a
            expect_shape(signal, z.shape, f"layer {i}'s delta")
        deltas.insert(0, signal)
        signal = rule(i, layer.weight, deltas[0], deltas[-1])  # ∂L/∂x = Wᵀ δ
        expect_shape(signal, x.shape, f"what the rule sends down from layer {i}")
        if mask is not None:
            signal = mask * signal  # ∂L/∂(a of the layer below) = m ⊙ ∂L/∂x

    return Signals(tuple(deltas), signal)


def gradients(net: Network, trace: Trace, signals: Signals) -> Network:
    """∂L/∂W and ∂L/∂b, shaped like the network. A batch of traces gives their sum, Δᵀ X."""
    batch = trace.output.shape[:-1]
    _expect_trace_of(net, trace, batch)
    _expect_one_per_layer(signals.deltas, net, "deltas")
    layers = []
    for i, (layer, step) in enumerate(zip(net.layers, trace.layers, strict=True)):
        delta = signals.deltas[i]
        expect_shape(delta, step.z.shape, f"layer {i}'s delta")

        d_weight = jnp.einsum("...o,...i->oi", delta, step.input)  # ∂L/∂W = δ xᵀ
        d_bias = jnp.einsum("...o->o", delta)  # ∂L/∂b = δ

        layers.append(Layer(d_weight, d_bias, layer.activation))
    return Network(tuple(layers))


def backprop(
    net: Network,
    x: ArrayLike,
    y: ArrayLike,
    *,
    loss: str | Loss,
    masks: Masks | None = None,
    rule: Rule = backpropagation,
    weight: float | Array = 1.0,
) -> tuple[Array, Trace, Signals]:
    """One sample's loss, times its weight, with the forward and backward passes that explain it."""
    output = net.layers[-1].activation
    loss = loss_for(output, loss)
    trace = forward(net, x, masks=masks)
    value = loss_value(net, trace, y, loss)
    target = loss.target(y, trace.output)
    if from_z := loss.after(output):
        signals = backward(net, trace, delta=weight * from_z.delta(trace.output, target), rule=rule)
    else:
        signals = backward(net, trace, weight * loss.derivative(trace.output, target), rule=rule)
    return weight * value, trace, signals


def loss_value(net: Network, trace: Trace, y: ArrayLike, loss: Loss) -> Array:
    """One sample's loss, from z where the loss has such a form."""
    target = loss.target(y, trace.output)
    from_z = loss.after(net.layers[-1].activation)
    value = from_z.value(trace.layers[-1].z, target) if from_z else loss.value(trace.output, target)
    expect_shape(value, (), "one sample's loss", " (sum over the outputs)")
    return value


def _expect_one_per_layer(items: Sequence[object], net: Network, what: str) -> None:
    if len(items) != len(net.layers):
        raise ValueError(f"the network has {len(net.layers)} layers, but got {len(items)} {what}")


def _expect_trace_of(net: Network, trace: Trace, batch: tuple[int, ...] = ()) -> None:
    _expect_one_per_layer(trace.layers, net, "layers in the trace")
    for i, (layer, step) in enumerate(zip(net.layers, trace.layers, strict=True)):
        units, inputs = layer.weight.shape[-2:]
        expect_shape(step.input, (*batch, inputs), f"the input in layer {i}'s trace")
        expect_shape(step.z, (*batch, units), f"z in layer {i}'s trace")
        expect_shape(step.a, (*batch, units), f"a in layer {i}'s trace")
