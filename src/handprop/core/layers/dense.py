"""A dense layer: each unit weighs every input, and adds a bias."""

from collections.abc import Callable
from dataclasses import field, replace
from typing import Self

import jax.numpy as jnp
from jax import Array

from handprop.core.layers.layer import STATIC, Layer, second_moment


class Dense(Layer):
    """z = c W x + b. The multiplier c is 1 unless you set it. `dense` describes one for `build`."""

    weight: Array  # W [out, in]
    bias: Array | None = None  # b [out]
    multiplier: float = field(default=1.0, kw_only=True, metadata=STATIC)  # c

    def forward(self, x: Array) -> Array:
        product = self.multiplier * (self.weight @ x)
        return product if self.bias is None else product + self.bias  # z = c W x + b

    def backward(self, x: Array, delta: Array) -> Array:
        return self.multiplier * (delta @ self.weight)  # ∂L/∂x = c Wᵀ δ

    def gradient(self, x: Array, delta: Array) -> Self:
        d_weight = jnp.einsum("...o,...i->oi", delta, self.multiplier * x)  # ∂L/∂W = c δ xᵀ
        d_bias = jnp.einsum("...o->o", delta)  # ∂L/∂b = δ
        return replace(self, weight=d_weight, bias=None if self.bias is None else d_bias)

    # That is the whole layer. The rest are short cuts, which never build one sample's δ xᵀ.

    def gradient_sum(self, xs: Array, deltas: Array) -> Self:
        return self.gradient(xs, deltas)  # its "..." sums over the batch: c Δᵀ X

    def squared_gradient_sum(self, xs: Array, deltas: Array) -> Self:
        # (c δ xᵀ)² = c δ² (c x²)ᵀ
        return self.gradient(self.multiplier * xs**2, jnp.sum(deltas**2, axis=1))

    def gradient_dot(self, x1: Array, delta1: Array, x2: Array, delta2: Array) -> Array:
        of_bias = 0 if self.bias is None else 1
        # (δ · δ')(c² x · x' + 1)
        return (delta1 @ delta2) * (self.multiplier**2 * (x1 @ x2) + of_bias)

    def kronecker_factors(self, xs: Array, deltas: Array) -> tuple[Array, Array]:
        inputs = self.multiplier * xs
        if self.bias is not None:  # a bias is a weight whose input is always 1
            inputs = jnp.pad(inputs, ((0, 0), (0, 1)), constant_values=1)
        return second_moment(inputs), second_moment(deltas)

    def backward_by(self, rule: Callable[[Array], Array], x: Array, delta: Array) -> Array:
        return self.multiplier * rule(self.weight)

    @property
    def label(self) -> str:
        return self.activation.name if type(self) is Dense else super().label

    @property
    def sizes(self) -> tuple[int, int]:
        return self.weight.shape[-1], self.weight.shape[-2]

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return self.weight.shape[:-2]
