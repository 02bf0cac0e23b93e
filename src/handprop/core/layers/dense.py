"""A dense layer: each unit weighs every input, and adds a bias."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import jax.numpy as jnp
from jax import Array

from handprop.core.layers.layer import Layer, second_moment


class Dense(Layer):
    """z = W x + b."""

    weight: Array  # W [out, in]
    bias: Array  # b [out]

    def forward(self, x: Array) -> Array:
        return self.weight @ x + self.bias  # z = W x + b

    def backward(self, x: Array, delta: Array) -> Array:
        return delta @ self.weight  # ∂L/∂x = Wᵀ δ

    def gradient(self, x: Array, delta: Array) -> Self:
        d_weight = jnp.einsum("...o,...i->oi", delta, x)  # ∂L/∂W = δ xᵀ
        d_bias = jnp.einsum("...o->o", delta)  # ∂L/∂b = δ
        return replace(self, weight=d_weight, bias=d_bias)

    # That is the whole layer. The rest are short cuts, which never build one sample's δ xᵀ.

    def gradient_sum(self, xs: Array, deltas: Array) -> Self:
        return self.gradient(xs, deltas)  # its "..." sums over the batch: Δᵀ X

    def squared_gradient_sum(self, xs: Array, deltas: Array) -> Self:
        return self.gradient(xs**2, jnp.sum(deltas**2, axis=1))  # (δ xᵀ)² = δ² (x²)ᵀ

    def gradient_dot(self, x1: Array, delta1: Array, x2: Array, delta2: Array) -> Array:
        return (delta1 @ delta2) * (x1 @ x2 + 1)  # (δ · δ')(x · x' + 1)

    def kronecker_factors(self, xs: Array, deltas: Array) -> tuple[Array, Array]:
        with_ones = jnp.pad(xs, ((0, 0), (0, 1)), constant_values=1)  # the bias's input is 1
        return second_moment(with_ones), second_moment(deltas)

    def backward_by(self, rule: Callable[[Array], Array], x: Array, delta: Array) -> Array:
        return rule(self.weight)

    @property
    def sizes(self) -> tuple[int, int]:
        return self.weight.shape[-1], self.weight.shape[-2]

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return self.weight.shape[:-2]
