"""Layer normalisation (Ba, Kiros and Hinton, 2016): each sample gets mean 0 and deviation 1."""

from dataclasses import field, replace
from typing import ClassVar, Self

import jax.numpy as jnp
from jax import Array

from handprop.core.layers.layer import STATIC, Layer


class LayerNorm(Layer):
    """z = w ⊙ x̂ + b, with x̂ = (x − mean)/σ. `layer_norm` describes one for `build`."""

    weight: Array  # the gain w [size]
    bias: Array | None = None  # b [size]
    epsilon: float = field(default=1e-5, metadata=STATIC)  # ε

    takes_dropout: ClassVar[bool] = False

    def _normalised(self, x: Array) -> tuple[Array, Array]:
        wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))  # squares overflow in 16 bits
        centred = wide - wide.mean()
        sigma = jnp.sqrt(jnp.mean(centred**2) + self.epsilon)  # σ = √(variance + ε)
        return (centred / sigma).astype(x.dtype), sigma.astype(x.dtype)  # x̂ = (x − mean)/σ

    def forward(self, x: Array) -> Array:
        x_hat, _ = self._normalised(x)
        scaled = self.weight * x_hat
        return scaled if self.bias is None else scaled + self.bias  # z = w ⊙ x̂ + b

    def backward(self, x: Array, delta: Array) -> Array:
        x_hat, sigma = self._normalised(x)
        d_x_hat = self.weight * delta  # ∂L/∂x̂ = w ⊙ δ
        through_mean = d_x_hat.mean()  # each x moves every x̂ through the mean,
        through_sigma = x_hat * jnp.mean(d_x_hat * x_hat)  # and through σ
        return (d_x_hat - through_mean - through_sigma) / sigma  # ∂L/∂x

    def gradient(self, x: Array, delta: Array) -> Self:
        x_hat, _ = self._normalised(x)
        d_weight = delta * x_hat  # ∂L/∂w = δ ⊙ x̂
        d_bias = delta  # ∂L/∂b = δ
        return replace(self, weight=d_weight, bias=None if self.bias is None else d_bias)

    @property
    def sizes(self) -> tuple[int, int]:
        return self.weight.shape[-1], self.weight.shape[-1]

    @property
    def stack_shape(self) -> tuple[int, ...]:
        return self.weight.shape[:-1]
