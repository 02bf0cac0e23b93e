"""A layer that is only its activation, such as the one after a residual block's sum."""

from collections.abc import Callable
from dataclasses import field
from typing import ClassVar, Self

from jax import Array

from handprop.core.layers.layer import STATIC, Layer


class Activate(Layer):
    """z = x. `activate` describes one for `build`."""

    size: int = field(metadata=STATIC)

    takes_dropout: ClassVar[bool] = False

    def forward(self, x: Array) -> Array:
        return x  # z = x

    def backward(self, x: Array, delta: Array) -> Array:
        return delta  # ∂L/∂x = δ

    def gradient(self, x: Array, delta: Array) -> Self:
        return self  # it has no parameters

    def backward_by(self, rule: Callable[[Array], Array], x: Array, delta: Array) -> Array:
        return self.backward(x, delta)  # it passes no weight, so there is nothing to replace

    @property
    def sizes(self) -> tuple[int, int]:
        return self.size, self.size
