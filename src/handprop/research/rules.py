"""Other ways for a delta to travel to the layer below.

A rule is called as `rule(index, weight, delta, output_delta)`, and returns what stands in for
∂L/∂x at that layer's input. It also gets the forward pass if it has a parameter named `trace`.
A rule that holds arrays is a pytree, and `fit` changes them if it has a method `learn`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from handprop.core.layers.layer import Layer, flat
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.checks import as_setting, widened
from handprop.interface.own_functions import Rule
from handprop.interface.passes import loss_and_grad


class FeedbackAlignment(NamedTuple):
    """Fixed random weights B take the place of W (Lillicrap et al., 2016)."""

    feedback: tuple[Array, ...]  # for each layer, [out, in]

    def __call__(self, index: int, weight: Array, delta: Array, output_delta: Array) -> Array:
        return delta @ _feedback(self.feedback, index, weight.shape)  # Bᵀ δ


class DirectFeedbackAlignment(NamedTuple):
    """The output's delta goes straight to each layer, through fixed random B (Nøkland, 2016)."""

    feedback: tuple[Array, ...]  # for each layer, [the network's outputs, in]

    def __call__(self, index: int, weight: Array, delta: Array, output_delta: Array) -> Array:
        shape = len(output_delta), weight.shape[1]
        return output_delta @ _feedback(self.feedback, index, shape)  # Bᵀ e


class SignSymmetry(NamedTuple):
    """Only the signs of W travel back (Liao, Leibo and Poggio, 2016)."""

    scale: float | None

    def __call__(self, index: int, weight: Array, delta: Array, output_delta: Array) -> Array:
        scale = math.sqrt(2 / sum(weight.shape)) if self.scale is None else self.scale
        return (scale * (delta @ jnp.sign(weight))).astype(delta.dtype)  # λ sign(W)ᵀ δ


def feedback_alignment(key: Array, net: Network) -> FeedbackAlignment:
    """A rule for `net` that sends Bᵀ δ in place of Wᵀ δ. B is fixed, and drawn from `key`."""
    return FeedbackAlignment(_draw(key, net, net.sizes[1:]))


def direct_feedback_alignment(key: Array, net: Network) -> DirectFeedbackAlignment:
    """A rule for `net` that sends the last delta to each layer, through fixed B from `key`."""
    return DirectFeedbackAlignment(_draw(key, net, [net.sizes[-1]] * len(net.layers)))


def sign_symmetry(scale: float | None = None) -> SignSymmetry:
    """A rule that sends λ sign(W)ᵀ δ in place of Wᵀ δ, where λ is the `scale`.

    By default λ is Glorot's scale for each layer. At 1, deltas grow with every layer.
    """
    return SignSymmetry(None if scale is None else as_setting(scale, "the scale"))


def _draw(key: Array, net: Network, senders: Sequence[int]) -> tuple[Array, ...]:
    """Uniform within ±1/√(the units that receive the signal)."""
    # Folding in a number keeps B unrelated to W, even if `init` was given the same key.
    keys = jax.random.split(jax.random.fold_in(key, 0xFEEDBAC), len(senders))
    return tuple(
        jax.random.uniform(key, (units, inputs), net.dtype, -1, 1) / math.sqrt(inputs)
        for key, units, inputs in zip(keys, senders, net.sizes, strict=False)
    )


def _feedback(matrices: Sequence[Array], index: int, shape: tuple[int, ...]) -> Array:
    if index >= len(matrices) or matrices[index].shape != shape:
        raise ValueError(
            f"layer {index} needs feedback weights of shape {shape}, but the rule holds"
            f" {[matrix.shape for matrix in matrices]}: was it made for another network?"
            " (For an ensemble, give a list of rules.)"
        )
    return matrices[index]


def alignment(net: Network, xs: ArrayLike, ys: ArrayLike, *, loss: str | Loss, rule: Rule) -> Array:
    """[layers]: the angle in degrees between the rule's update and the true gradient.

    Below 90, the rule goes downhill. It is NaN where either of the two is zero.
    """
    _, true = loss_and_grad(net, xs, ys, loss=loss)
    _, proposed = loss_and_grad(net, xs, ys, loss=loss, rule=rule)
    return _angles(true, proposed)


@jax.jit
def _angles(first: Network, second: Network) -> Array:
    def direction(layer: Layer) -> Array:
        vector = flat(layer)
        vector = widened(vector) if vector.size else jnp.zeros(1)
        vector /= jnp.abs(vector).max()  # so that the squares of a vanishing gradient survive
        return vector / jnp.linalg.norm(vector)

    pairs = zip(map(direction, first.layers), map(direction, second.layers), strict=True)
    # Unlike the arc cosine of u · v, this keeps its digits near 0°.
    halves = [jnp.arctan2(jnp.linalg.norm(u - v), jnp.linalg.norm(u + v)) for u, v in pairs]
    return jnp.degrees(2 * jnp.stack(halves))
