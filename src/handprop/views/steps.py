"""The story of one sample: forward, the loss, backward, one weight's chain rule, and an update."""

from typing import NamedTuple

import numpy as np

from handprop.core.activations import is_elementwise
from handprop.views.arithmetic import Arithmetic

SHOWN = 4  # units or weights of a layer
LOSS_FORMULAS = {
    "absolute_error": ("|a − y|", "the sign of a − y"),
    "poisson": ("a − y + y ln(y/a), with 0.001 added to a and y", "(a − y)/(a + 0.001)"),
    "squared_error": ("½ Σ (a − y)²", "a − y"),
    "cross_entropy": ("−Σ y ln a", "−y / a"),
    "binary_cross_entropy": ("−Σ [y ln a + (1 − y) ln(1 − a)]", "(1 − y)/(1 − a) − y/a"),
}


class Step(NamedTuple):
    title: str
    equation: str
    shapes: str
    lines: list[str]
    phase: str  # "forward", "loss", "backward" or "update"
    layer: int  # −1 for the input


class Probe(NamedTuple):
    """One weight, and the loss with that weight moved a little each way, in float64."""

    layer: int
    unit: int
    input: int
    step: float
    above: float
    below: float

    @property
    def slope(self) -> float:
        return (self.above - self.below) / (2 * self.step)


def tell(
    sums: Arithmetic, names: list[str] | None, loss: str, before: float, after: float, probe: Probe
) -> list[Step]:
    layers, x = range(len(sums.net.layers)), sums.trace.layers[0].input
    inputs = [f"x = {sums.vector(x)}"]
    if names:
        inputs += [
            f"x[{k}] = {sums.number(x[k])} is the input “{names[k]}”"
            for k in sums.units(-1, 2 * SHOWN)
        ]
    return [
        Step("The input", "x", f"x [{len(x)}]", inputs, "forward", -1),
        *(_forward(sums, i) for i in layers),
        _loss(sums, loss, before),
        *(_backward(sums, i) for i in reversed(layers)),
        _chain(sums, probe),
        _update(sums, before, after),
    ]


def _omitted(total: int, noun: str) -> list[str]:
    return [f"… and {total - SHOWN:,} more {noun}"] if total > SHOWN else []


def _forward(sums: Arithmetic, i: int) -> Step:
    (m, n), name = sums.net.layers[i].weight.shape, sums.net.layers[i].activation.name
    lines = [line(i, j) for j in sums.units(i, SHOWN) for line in (sums.z, sums.a)]
    shapes = f"W [{m}, {n}], x [{n}], b [{m}] → z, a [{m}]"
    if i > 0:
        shapes += f"; x is layer {i - 1}'s a"
    return Step(
        f"Forward through layer {i}",
        f"z = W x + b,  a = {name}(z)",
        shapes,
        lines + _omitted(m, "units"),
        "forward",
        i,
    )


def _loss(sums: Arithmetic, name: str, value: float) -> Step:
    formula, derivative = LOSS_FORMULAS.get(name, (f"{name}(a, y)", "its derivative"))
    output = sums.trace.output
    lines = [f"a = {sums.vector(output)}", f"y = {sums.vector(sums.target)}"]
    terms = ""
    if name == "squared_error" and len(output) <= SHOWN:
        pairs = zip(output, sums.target, strict=True)
        terms = " + ".join(f"½({sums.difference(a, y)})²" for a, y in pairs) + " = "
    if name == "cross_entropy" and sums.target.max() == 1:
        terms = (
            f"−ln a[{sums.target.argmax()}] = −ln {sums.beside(output[sums.target.argmax()], 1)} = "
        )
    if name == "binary_cross_entropy" and len(output) <= SHOWN:
        written = zip((sums.beside(a, 1) for a in output), sums.target, strict=True)
        terms = " ".join(f"− {y:g} ln {a} − {1 - y:g} ln(1 − {a})" for a, y in written) + " = "
    lines.append(f"L = {terms}{sums.number(value)}")
    if sums.d_output is not None:
        lines.append(f"∂L/∂a = {derivative} = {sums.vector(sums.d_output)}")
    shapes = f"a [{len(output)}], y [{sums.target.size}] → one number"
    return Step("The loss", f"L = {formula}", shapes, lines, "loss", len(sums.net.layers) - 1)


def _backward(sums: Arithmetic, i: int) -> Step:
    layer, is_hidden, slopes = sums.net.layers[i], i < len(sums.net.layers) - 1, sums.slopes(i)
    (m, n), name = layer.weight.shape, layer.activation.name
    delta = f"δ = {name}′(z) ⊙ ∂L/∂a" if is_elementwise(layer.activation) else "δ = (∂a/∂z)ᵀ ∂L/∂a"
    if sums.d_a(i) is None:
        delta = f"δ = a − y (the loss and {name} together)"
    lines = []
    for j in sums.units(i, SHOWN):
        lines += [sums.from_above(i, j)] if is_hidden else []
        lines.append(sums.delta(i, j, slopes))
    lines += _omitted(m, "units")
    lines += [sums.gradient(i, j, k) for j, k in sums.weights(i, SHOWN)] + _omitted(
        m * n, "weights"
    )
    equation = f"{delta},  ∂L/∂W = δ xᵀ"
    if is_hidden:
        source = "Wᵀ δ of" if sums.is_chain_rule else "what the rule sends from"
        equation = f"∂L/∂a = {source} layer {i + 1},  {equation}"
    shapes = f"δ [{m}], x [{n}] → ∂L/∂W [{m}, {n}]; ∂L/∂b is δ"
    return Step(f"Backward through layer {i}", equation, shapes, lines, "backward", i)


def _chain(sums: Arithmetic, probe: Probe) -> Step:
    i, j, k = probe[:3]
    d_a, x = sums.d_a(i), sums.trace.layers[i].input[k]
    links, values = f"∂L/∂z[{j}]", [sums.signals.deltas[i][j], x]
    if d_a is not None and is_elementwise(sums.net.layers[i].activation):
        links, values = f"∂L/∂a[{j}] × ∂a[{j}]/∂z[{j}]", [d_a[j], sums.slopes(i)[j], x]
    result = sums.number(sums.grads.layers[i].weight[j, k])
    rule = "chain rule" if sums.is_chain_rule else "learning rule"
    lines = [
        f"By the {rule}: {' × '.join(map(sums.factor, values))} = {result}",
        f"By moving w by ±{probe.step:g}: ({probe.above:.13g} − {probe.below:.13g})"
        f" / {2 * probe.step:g} = {sums.number(probe.slope)}",
    ]
    if not sums.is_chain_rule:
        lines.append("Such a rule does not follow the loss's slope, so the two need not agree.")
    elif not np.isclose(probe.slope, float(sums.grads.layers[i].weight[j, k]), 0.05, 1e-7):
        lines.append(
            "They differ. Either a unit sits on a kink, such as relu's at z = 0, where no slope is"
            " defined, or a derivative is wrong. hp.check_gradients tells which."
        )
    equation = f"∂L/∂w = {links} × ∂z[{j}]/∂w"
    return Step(
        f"One weight: w = W[{j},{k}] of layer {i}", equation, "single numbers", lines, "backward", i
    )


def _update(sums: Arithmetic, before: float, after: float) -> Step:
    lines = []
    for i, layer in enumerate(sums.net.layers):
        updates = [sums.update(i, j, k) for j, k in sums.weights(i, SHOWN)]
        updates += _omitted(layer.weight.size, "weights")
        updates += [sums.bias_update(i, j) for j in sums.units(i, SHOWN)]
        lines += [f"Layer {i}: {line}" for line in updates + _omitted(len(layer.bias), "biases")]
    lines.append(f"The loss goes from {sums.number(before)} to {sums.number(after)}.")
    equation = f"W ← W − η ∂L/∂W,  b ← b − η δ,  with η = {sums.rate:g}"
    return Step(
        "One update", equation, "each gradient has its parameter's shape", lines, "update", -1
    )
