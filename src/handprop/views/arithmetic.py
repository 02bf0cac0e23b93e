"""One sample's numbers, from the library's trace and deltas, written out as lines of arithmetic."""

import math
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from handprop.core.activations import is_elementwise
from handprop.core.backprop import Signals, Trace
from handprop.core.network import Network

MOST_TERMS = 3


def largest(sizes: Any, most: int) -> list[int]:
    """The positions of the largest few, in their own order."""
    return sorted(np.argsort(-np.abs(sizes), kind="stable")[:most].tolist())


@dataclass(frozen=True)
class Arithmetic:
    """Each method gives one line. i is a layer, j one of its units, and k one of its inputs."""

    net: Network
    trace: Trace
    signals: Signals
    grads: Network
    updated: Network
    sent: list[np.ndarray]  # by each layer to the one below
    is_chain_rule: bool
    target: np.ndarray  # as a vector, where the loss has one
    d_output: np.ndarray | None  # None if the loss is computed from z
    rate: float
    digits: int

    def number(self, value: Any) -> str:
        return f"{float(value) + 0.0:.{self.digits}g}"

    def beside(self, value: Any, other: Any) -> str:
        """With enough digits to show how it differs from another number, so that no 1 − 1 ≠ 0."""
        size, gap = abs(float(value)), abs(float(value) - float(other))
        lost = max(0, math.ceil(math.log10(size / gap)) - 1) if size and gap else 0
        return f"{float(value) + 0.0:.{min(15, self.digits + lost)}g}"

    def difference(self, a: Any, b: Any) -> str:
        second = self.beside(b, a)
        return f"{self.beside(a, b)} − {f'({second})' if b < 0 else second}"

    def factor(self, value: Any) -> str:
        return f"({self.number(value)})" if value < 0 else self.number(value)

    def vector(self, values: Any) -> str:
        flat = np.ravel(values)
        rest = f", … {len(flat) - 5:,} more" if len(flat) > 10 else ""
        return f"[{', '.join(map(self.number, flat[: 5 if rest else 10]))}{rest}]"

    def _products(self, left: np.ndarray, right: np.ndarray) -> str:
        """A sum of products. A long one keeps its largest terms, and adds up the rest."""
        shown = largest(left * right, MOST_TERMS + (len(left) == MOST_TERMS + 1))
        terms = [f"{self.factor(left[k])}×{self.factor(right[k])}" for k in shown]
        if rest := len(left) - len(shown):
            terms.append(
                f"{self.factor(np.delete(left * right, shown).sum())} ({rest:,} more terms)"
            )
        return " + ".join(terms)

    def z(self, i: int, j: int) -> str:
        layer, step = self.net.layers[i], self.trace.layers[i]
        products = self._products(np.asarray(layer.weight[j]), np.asarray(step.input))
        return f"z[{j}] = {products} + {self.factor(layer.bias[j])} = {self.number(step.z[j])}"

    def a(self, i: int, j: int) -> str:
        activation, step = self.net.layers[i].activation, self.trace.layers[i]
        of = f"({self.number(step.z[j])})" if is_elementwise(activation) else f"(z)[{j}]"
        return f"a[{j}] = {activation.name}{of} = {self.number(step.a[j])}"

    def d_a(self, i: int) -> np.ndarray | None:
        """∂L/∂a for a layer, or ∂L/∂x for the input when i is −1."""
        if i == len(self.net.layers) - 1:
            return self.d_output
        return self.sent[i + 1]

    def from_above(self, i: int, j: int) -> str:
        """How unit j of layer i, or input j when i is −1, gathers the deltas above it."""
        weights, deltas = np.asarray(self.net.layers[i + 1].weight), self.signals.deltas[i + 1]
        name, d_a = f"∂L/∂{'x' if i < 0 else 'a'}[{j}]", self.d_a(i)
        assert d_a is not None
        if not self.is_chain_rule:
            return f"In place of {name}, the rule sends {self.number(d_a[j])}"
        return (
            f"{name} = {self._products(weights[:, j], np.asarray(deltas))} = {self.number(d_a[j])}"
        )

    def slopes(self, i: int) -> np.ndarray:
        step = self.trace.layers[i]
        with jax.enable_x64(step.z.dtype == np.float64):
            return np.asarray(
                self.net.layers[i].activation.backward(step.z, step.a, 1 + 0 * step.a)
            )

    def delta(self, i: int, j: int, slopes: np.ndarray) -> str:
        d_a, result = self.d_a(i), self.number(self.signals.deltas[i][j])
        if d_a is None:
            return f"δ[{j}] = {self.difference(self.trace.output[j], self.target[j])} = {result}"
        if not is_elementwise(self.net.layers[i].activation):
            return f"δ[{j}] = Σₖ ∂aₖ/∂z[{j}] × ∂L/∂aₖ = {result}"
        return f"δ[{j}] = {self.factor(slopes[j])} × {self.factor(d_a[j])} = {result}"

    def product(self, i: int, j: int, k: int) -> str:
        w, x = self.net.layers[i].weight[j, k], self.trace.layers[i].input[k]
        return f"W[{j},{k}] x[{k}] = {self.factor(w)} × {self.factor(x)} = {self.number(w * x)}"

    def gradient(self, i: int, j: int, k: int) -> str:
        delta, x = self.signals.deltas[i][j], self.trace.layers[i].input[k]
        result = self.number(self.grads.layers[i].weight[j, k])
        return f"∂L/∂W[{j},{k}] = {self.factor(delta)} × {self.factor(x)} = {result}"

    def update(self, i: int, j: int, k: int) -> str:
        old, grad, new = (
            net.layers[i].weight[j, k] for net in (self.net, self.grads, self.updated)
        )
        step = f"{self.rate:g} × {self.factor(grad)}"
        return f"W[{j},{k}] ← {self.number(old)} − {step} = {self.number(new)}"

    def bias_update(self, i: int, j: int) -> str:
        old, delta, new = (net.layers[i].bias[j] for net in (self.net, self.grads, self.updated))
        step = f"{self.rate:g} × {self.factor(delta)}"
        return f"b[{j}] ← {self.number(old)} − {step} = {self.number(new)}"

    def units(self, i: int, most: int) -> list[int]:
        """The units of layer i, or the inputs when i is −1, that matter most for this sample."""
        if i < 0:
            return largest(np.asarray(self.trace.layers[0].input * self.signals.input), most)
        return largest(self.signals.deltas[i], most)

    def weights(self, i: int, most: int) -> list[tuple[int, int]]:
        grad = np.asarray(self.grads.layers[i].weight)
        return [divmod(flat, grad.shape[1]) for flat in largest(grad.ravel(), most)]
