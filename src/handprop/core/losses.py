"""Losses L(a, y) of one sample's output a and target y, each with its derivative beside it.

In these functions y has the shape of a. A class index has already become a one-hot vector.
"""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from handprop.core.activations import Activation, softplus


@dataclass(frozen=True)
class FromZ:
    """A loss and the activation before it as one step, which stays exact when a saturates."""

    activation: Activation
    value: Callable[[Array, Array], Array]  # (z, y) → L
    delta: Callable[[Array, Array], Array]  # (a, y) → ∂L/∂z
    hessian_factor: Callable[[Array, Array], Array] | None = None  # (a, y) → S, for z


@dataclass(frozen=True)
class Loss:
    """A loss of one sample, from two functions written with `jax.numpy`.

    `value(output, y)` gives the number L, and `derivative(output, y)` gives ∂L/∂output.
    For curvature, `hessian_factor(output, y)` gives a [k, out] matrix S with ∂²L/∂output² = Sᵀ S.
    """

    value: Callable[[Array, Array], Array]
    derivative: Callable[[Array, Array], Array]
    name: str = "custom"
    from_z: FromZ | None = None
    hessian_factor: Callable[[Array, Array], Array] | None = None

    def __post_init__(self) -> None:
        if not (callable(self.value) and callable(self.derivative)):
            raise TypeError("a loss needs two functions: its value and its derivative")

    def __repr__(self) -> str:
        return f"Loss({self.name!r})"

    def after(self, activation: Activation) -> FromZ | None:
        """The form computed from z, if the loss has one for this output activation."""
        return self.from_z if self.from_z and self.from_z.activation == activation else None


def _times(y: Array, term: Array) -> Array:
    """y · term, with 0 · ∞ = 0: an outcome that has no weight costs nothing."""
    return y * jnp.where(y == 0, 0, term)


def _log(p: Array, y: Array) -> Array:
    """ln p where y needs it. Elsewhere p may be 0, where even the slope of ln is infinite."""
    return jnp.log(jnp.where(y == 0, 1, p))


def squared_error_value(a: Array, y: Array) -> Array:
    return jnp.sum((a - y) ** 2) / 2  # L = ½ ‖a − y‖²


def squared_error_derivative(a: Array, y: Array) -> Array:
    return a - y  # ∂L/∂a = a − y


def squared_error_factor(a: Array, y: Array) -> Array:
    return jnp.eye(a.size, dtype=a.dtype)  # ∂²L/∂a² = I


def binary_cross_entropy_value(a: Array, y: Array) -> Array:
    # L = −Σ y ln a + (1 − y) ln(1 − a)
    return -jnp.sum(y * _log(a, y) + (1 - y) * _log(1 - a, 1 - y))


def binary_cross_entropy_derivative(a: Array, y: Array) -> Array:
    return _times(1 - y, 1 / (1 - a)) - _times(y, 1 / a)  # ∂L/∂a = (1 − y)/(1 − a) − y/a


def binary_cross_entropy_factor(a: Array, y: Array) -> Array:
    # ∂²L/∂a² = diag(y/a² + (1 − y)/(1 − a)²)
    return jnp.diag(jnp.sqrt(_times(y, 1 / a**2) + _times(1 - y, 1 / (1 - a) ** 2)))


def sigmoid_cross_entropy_value(z: Array, y: Array) -> Array:
    # −ln σ(z) = softplus(−z) and −ln(1 − σ(z)) = softplus(z)
    return jnp.sum(_times(y, softplus(-z)) + _times(1 - y, softplus(z)))


def sigmoid_cross_entropy_delta(a: Array, y: Array) -> Array:
    return a - y  # ∂L/∂z = a − y


def sigmoid_cross_entropy_factor(a: Array, y: Array) -> Array:
    return jnp.diag(jnp.sqrt(a * (1 - a)))  # ∂²L/∂z² = diag(a (1 − a))


def cross_entropy_value(a: Array, y: Array) -> Array:
    return -jnp.sum(y * _log(a, y))  # L = −Σ y ln a


def cross_entropy_derivative(a: Array, y: Array) -> Array:
    return -_times(y, 1 / a)  # ∂L/∂a = −y/a


def cross_entropy_factor(a: Array, y: Array) -> Array:
    return jnp.diag(_times(jnp.sqrt(y), 1 / a))  # ∂²L/∂a² = diag(y/a²)


def softmax_cross_entropy_value(z: Array, y: Array) -> Array:
    return -jnp.sum(_times(y, jax.nn.log_softmax(z)))  # ln a = z − ln Σ eᶻ


def softmax_cross_entropy_delta(a: Array, y: Array) -> Array:
    return a * y.sum() - y  # ∂L/∂z = a − y, as Σ y = 1


def softmax_cross_entropy_factor(a: Array, y: Array) -> Array:
    # Row k is √aₖ (eₖ − a), so that Sᵀ S = diag(a) − a aᵀ = ∂²L/∂z²
    return jnp.sqrt(a * y.sum())[:, None] * (jnp.eye(a.size, dtype=a.dtype) - a[None])
