"""Statistics of each row's own gradient, without ever building those gradients.

Row n's gradient for a layer is δₙ xₙᵀ, and δₙ for the bias. So each statistic is a contraction of
the deltas Δ with the inputs X.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from handprop.core.backprop import Masks, Rule, Signals, Trace, backpropagation, gradients
from handprop.core.batch import batch_backprop, checked_batch, weighted_gradients
from handprop.core.checks import as_floats, as_rule, expect_shape, expect_values
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.research.memory import expect_room


@jax.tree_util.register_dataclass
@dataclass(frozen=True, repr=False)
class PerExample:
    """One pass over a batch. gₙ below is the gradient of row n's loss."""

    network: Network
    losses: Array  # [batch]
    trace: Trace
    deltas: tuple[Array, ...]  # for each layer, [batch, out]

    def __repr__(self) -> str:
        return f"PerExample(rows={self.losses.shape[-1]}, sizes={self.network.sizes})"

    @property
    def inputs(self) -> tuple[Array, ...]:
        """For each layer, [batch, in]."""
        return tuple(step.input for step in self.trace.layers)

    @jax.jit
    def layer_norms(self) -> Array:
        """[batch, layers]: the norm of each layer's part of gₙ, which is ‖δ‖ √(‖x‖² + 1)."""
        pairs = zip(self.deltas, self.inputs, strict=True)
        return _root(jnp.stack([_square(delta) * (_square(x) + 1) for delta, x in pairs], axis=1))

    @jax.jit
    def norms(self) -> Array:
        """[batch]: ‖gₙ‖."""
        return _root(_square(self.layer_norms()))

    def weighted_sum(self, weights: ArrayLike) -> Network:
        """Σ wₙ gₙ."""
        weights = as_floats(weights, self.network.dtype, "the row weight")
        expect_shape(weights, self.losses.shape, "the array of row weights")
        return self._weighted_sum(weights)

    @jax.jit
    def _weighted_sum(self, weights: Array) -> Network:
        return weighted_gradients(self.network, self.trace, _signals(self.deltas), weights)

    @jax.jit
    def mean(self) -> Network:
        return self._weighted_sum(jnp.full_like(self.losses, 1 / len(self.losses)))

    @jax.jit
    def variance(self) -> Network:
        """Each parameter's mean(g²) − mean(g)². It divides by the batch, and is never negative."""
        squares = mean_squares(self.network, self.trace, tuple(delta**2 for delta in self.deltas))
        return jax.tree.map(
            lambda square, mean: jnp.maximum(square - mean**2, 0), squares, self.mean()
        )

    def clipped_sum(self, max_norm: float | Array) -> Network:
        """Σ gₙ min(1, max_norm/‖gₙ‖). This is a building block, and no guarantee of privacy."""
        expect_shape(max_norm, (), "max_norm")
        expect_values(max_norm, lambda limit: limit >= 0, "max_norm", "must be 0 or more")
        return self._clipped_sum(max_norm)

    @jax.jit
    def _clipped_sum(self, max_norm: Array) -> Network:
        norms = self.norms()
        return self._weighted_sum(
            jnp.where(norms > max_norm, max_norm / jnp.where(norms == 0, 1, norms), 1)
        )

    def gram(self, other: "PerExample | None" = None) -> Array:
        """[batch, other's batch]: gₙ · gₘ, which is Σ (Δ Δ'ᵀ) ∘ (X X'ᵀ + 1) over the layers."""
        other = self if other is None else other
        if other.network.sizes != self.network.sizes:
            raise ValueError(f"the networks differ: {self.network.sizes} and {other.network.sizes}")
        expect_room("the Gram matrix", (len(self.losses), len(other.losses)), self.network.dtype)
        return self._gram(other)

    @jax.jit
    def _gram(self, other: "PerExample") -> Array:
        layers = zip(self.deltas, other.deltas, self.inputs, other.inputs, strict=True)
        return sum((d1 @ d2.T) * (x1 @ x2.T + 1) for d1, d2, x1, x2 in layers)  # type: ignore[return-value]

    def gradients(self) -> Network:
        """Every gₙ, as a network with a leading batch axis. It takes batch × parameters numbers."""
        net = self.network
        expect_room("the gradients", (len(self.losses), net.parameter_count), net.dtype)
        return _each_gradient(net, self.trace, _signals(self.deltas))


_each_gradient = jax.jit(jax.vmap(gradients, (None, 0, 0)))


def per_example(
    net: Network,
    xs: ArrayLike,
    ys: ArrayLike,
    *,
    loss: str | Loss,
    masks: Masks | None = None,
    rule: Rule = backpropagation,
) -> PerExample:
    """Run one forward and one backward pass, and keep what the statistics need."""
    return PerExample(net, *_one_pass(net, *checked_batch(net, xs, ys, loss), masks, as_rule(rule)))


@partial(jax.jit, static_argnames="loss")
def _one_pass(
    net: Network, xs: Array, ys: Array, loss: Loss, masks: Masks | None, rule: Rule
) -> tuple[Array, Trace, tuple[Array, ...]]:
    values, trace, signals = batch_backprop(net, xs, ys, loss, masks, rule)
    return values, trace, signals.deltas


def mean_squares(net: Network, trace: Trace, squared_deltas: tuple[Array, ...]) -> Network:
    """The mean of (δ xᵀ)² = δ² (x²)ᵀ: the usual gradient, of squared deltas and inputs."""
    squared = Trace(tuple(step._replace(input=step.input**2) for step in trace.layers))
    rows = len(trace.output)
    return weighted_gradients(net, squared, _signals(squared_deltas), jnp.full(rows, 1 / rows))


def _signals(deltas: tuple[Array, ...]) -> Signals:
    return Signals(deltas, None)  # type: ignore[arg-type]  # no gradient needs ∂L/∂x


def _square(rows: Array) -> Array:
    return jnp.sum(rows**2, axis=1)


def _root(squares: Array) -> Array:
    """A square root whose slope at 0 is 0, so that `jax.grad` of a norm survives dead units."""
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares)))
