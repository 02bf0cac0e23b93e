"""Activations a = f(z), each with its derivative beside it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array, lax


@dataclass(frozen=True)
class Activation:
    """`forward(z)` gives a, and `backward(z, a, d_a)` turns ∂L/∂a into ∂L/∂z.

    Each takes one sample's vector. The name is how a model file refers to the activation.
    """

    forward: Callable[[Array], Array]
    backward: Callable[[Array, Array, Array], Array]
    name: str = ""

    def __post_init__(self) -> None:
        if not (callable(self.forward) and callable(self.backward)):
            raise TypeError("an activation needs two functions: its value and its derivative")
        if not self.name:
            name = getattr(self.forward, "__name__", "")
            object.__setattr__(self, "name", name if name.isidentifier() else "custom")

    def __repr__(self) -> str:
        return f"Activation({self.name!r})"


@dataclass(frozen=True)
class _TimesSlope:
    """δ = ∂L/∂a ⊙ f'(z). Unlike a closure it compares equal, so jit does not compile it twice."""

    slope: Callable[[Array], Array]

    def __call__(self, z: Array, a: Array, d_a: Array) -> Array:
        return d_a * jnp.asarray(self.slope(z), z.dtype)


def elementwise(
    f: Callable[[Array], Array], df: Callable[[Array], Array], name: str = ""
) -> Activation:
    """Make an activation that treats each unit alone, from `f(z)` and its slope `df(z)`.

    Both take one sample's vector, and must be written with `jax.numpy`. The `name` appears in
    reports and model files.
    """
    if not callable(df):
        raise TypeError(f"df must be the function that gives the slope f'(z), not {df!r}")
    return Activation(f, _TimesSlope(df), name)


def identity(z: Array) -> Array:
    return z


def identity_backward(z: Array, a: Array, d_a: Array) -> Array:
    return d_a  # f' = 1


def relu(z: Array) -> Array:
    return jnp.maximum(z, 0)


def relu_backward(z: Array, a: Array, d_a: Array) -> Array:
    return jnp.where(a > 0, d_a, 0)  # f' = 1 where z > 0, else 0


LEAK = 0.01


def leaky_relu(z: Array) -> Array:
    return jnp.where(z >= 0, z, LEAK * z)


def leaky_relu_backward(z: Array, a: Array, d_a: Array) -> Array:
    return jnp.where(z >= 0, d_a, LEAK * d_a)  # f' = 1 where z ≥ 0, else 0.01


def sigmoid(z: Array) -> Array:
    return lax.logistic(z)  # σ(z) = 1 / (1 + e⁻ᶻ)


def sigmoid_backward(z: Array, a: Array, d_a: Array) -> Array:
    return d_a * a * (1 - a)  # f' = a (1 − a)


def tanh(z: Array) -> Array:
    return jnp.tanh(z)


def tanh_backward(z: Array, a: Array, d_a: Array) -> Array:
    return d_a * (1 - a * a)  # f' = 1 − a²


def softplus(z: Array) -> Array:
    return jnp.logaddexp(z, 0)  # ln(1 + eᶻ)


def softplus_backward(z: Array, a: Array, d_a: Array) -> Array:
    return d_a * sigmoid(z)  # f' = σ(z)


GELU_C, GELU_K = math.sqrt(2 / math.pi), 0.044715


def gelu(z: Array) -> Array:
    t = jnp.tanh(GELU_C * (z + GELU_K * z**3))  # t = tanh u, u = c (z + k z³)
    return z * (1 + t) / 2


def gelu_backward(z: Array, a: Array, d_a: Array) -> Array:
    t = jnp.tanh(GELU_C * (z + GELU_K * z**3))
    du_dz = GELU_C * (1 + 3 * GELU_K * z**2)
    return d_a * (1 + t + z * (1 - t * t) * du_dz) / 2  # f' = ½ (1 + t + z (1 − t²) u')


def silu(z: Array) -> Array:
    return z * sigmoid(z)


def silu_backward(z: Array, a: Array, d_a: Array) -> Array:
    return d_a * (a + sigmoid(z) * (1 - a))  # f' = a + σ(z) (1 − a)


def softmax(z: Array) -> Array:
    exp = jnp.exp(z - z.max())  # the shift cancels, and keeps exp from overflowing
    return exp / exp.sum()


def softmax_backward(z: Array, a: Array, d_a: Array) -> Array:
    return a * (d_a - jnp.sum(a * d_a))  # the whole Jacobian, diag(a) − a aᵀ, times ∂L/∂a


ACTIVATIONS = {
    activation.name: activation
    for activation in (
        Activation(identity, identity_backward),
        Activation(relu, relu_backward),
        Activation(leaky_relu, leaky_relu_backward),
        Activation(sigmoid, sigmoid_backward),
        Activation(tanh, tanh_backward),
        Activation(softplus, softplus_backward),
        Activation(gelu, gelu_backward),
        Activation(silu, silu_backward),
        Activation(softmax, softmax_backward),
    )
}


def is_built_in(activation: Activation) -> bool:
    return ACTIVATIONS.get(activation.name) == activation


def is_elementwise(activation: Activation) -> bool:
    """Whether each unit is known to be treated alone."""
    if is_built_in(activation):
        return activation.name != "softmax"
    return isinstance(activation.backward, _TimesSlope)
