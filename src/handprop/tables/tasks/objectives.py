"""The table model's losses, written as any user's would be."""

from collections.abc import Callable
from functools import cache
from typing import Any

import jax.numpy as jnp
from jax import Array

from handprop.core.losses import FromZ, Loss
from handprop.interface.losses import LOSSES, squared_error

SMALLEST_RATE = 1e-3  # is added to both sides of Poisson's loss, which keeps its slope finite

type Formula = Callable[[Array, Any], Array]


@cache  # the same object each time, so that jit compiles once
def on_labels(name: str, smoothing: float) -> Loss:
    """A built-in loss for a class index, whose one-hot vector is smoothed toward uniform."""
    loss = LOSSES[name]

    def spread(a: Array, y: Array) -> Array:
        one_hot = y if a.size == 1 else jnp.arange(a.size) == y
        return (1 - smoothing) * one_hot.astype(a.dtype) + smoothing / a.size

    fused = loss.from_z
    return Loss(
        lambda a, y: loss.value(a, spread(a, y)),
        lambda a, y: loss.derivative(a, spread(a, y)),
        name,
        fused
        and FromZ(
            fused.activation,
            lambda z, y: fused.value(z, spread(z, y)),
            lambda a, y: fused.delta(a, spread(a, y)),
        ),
    )


def _absolute_value(a: Array, y: Array) -> Array:
    return jnp.sum(jnp.abs(a - y))  # L = |a − y|


def _absolute_derivative(a: Array, y: Array) -> Array:
    return jnp.sign(a - y)  # ∂L/∂a = ±1


def _poisson_value(a: Array, y: Array) -> Array:
    a, y = a + SMALLEST_RATE, y + SMALLEST_RATE
    return jnp.sum(a - y + y * jnp.log(y / a))  # L = a − y + y ln(y/a)


def _poisson_derivative(a: Array, y: Array) -> Array:
    return (a - y) / (a + SMALLEST_RATE)  # ∂L/∂a = (a − y)/a, which averages 0 at the mean of y


absolute_error = Loss(_absolute_value, _absolute_derivative, "absolute_error")
poisson = Loss(_poisson_value, _poisson_derivative, "poisson")
FOR_QUANTITIES = {loss.name: loss for loss in (squared_error, absolute_error, poisson)}


def _either(first: Formula, second: Formula) -> Formula:
    def formula(a: Array, target: Any) -> Array:
        y, is_second = target
        return jnp.where(is_second, second(a, y[None]), first(a, y[None]))

    return formula


# Its target is (y, whether to use Poisson's loss), so that one compiled program serves for both.
squared_or_poisson = Loss(
    _either(squared_error.value, poisson.value),
    _either(squared_error.derivative, poisson.derivative),
)
