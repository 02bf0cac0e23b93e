"""Check a user-made kind of layer by itself, so that no other layer is blamed for its faults."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from handprop.core.layers.layer import Layer, flat


def kind_pairs(layer: Layer, xs: Array, deltas: Array) -> dict[str, tuple[Array, Array]]:
    """The value of `backward` and of each short cut that the kind replaces, beside the true one."""

    def pulled_back(x: Array, delta: Array) -> Any:
        return jax.vjp(lambda layer, x: layer.forward(x), layer, x)[1](delta)

    sent = jax.vmap(lambda x, delta: pulled_back(x, delta)[1])(xs, deltas)
    pairs = {"backward": (jax.vmap(layer.backward)(xs, deltas), sent)}

    first, last = (xs[0], deltas[0]), (xs[-1], deltas[-1])
    true_first, true_last = flat(pulled_back(*first)[0]), flat(pulled_back(*last)[0])
    kind = type(layer)
    if kind.gradient_sum is not Layer.gradient_sum:  # then the network's check never calls it
        pairs["gradient"] = flat(layer.gradient(*first)), true_first
    if kind.gradient_dot is not Layer.gradient_dot:
        dots = [layer.gradient_dot(*first, *other) for other in (first, last)]
        pairs["gradient_dot"] = jnp.stack(dots), jnp.stack([true_first, true_last]) @ true_first
    if kind.squared_gradient_sum is not Layer.squared_gradient_sum:
        ends = jnp.array([0, -1])
        squares = layer.squared_gradient_sum(xs[ends], deltas[ends, None])
        pairs["squared_gradient_sum"] = flat(squares), true_first**2 + true_last**2
    return pairs
