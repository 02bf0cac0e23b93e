"""Check one activation's derivative over a range of z, wherever the data happens to go."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.activations import ACTIVATIONS, Activation, is_elementwise
from handprop.interface.checks import expect_count, expect_shape, look_up
from handprop.interface.tracing import activation_fingerprint

TOLERANCE = 1e-6
REACH = 100
SHOWN = 5
STEP = 1e-6


@dataclass(frozen=True, repr=False)
class SlopeReport:
    """Where a derivative is wrong, worst first. Each row of `wrong` is z, expected and given."""

    name: str
    points: int
    wrong: np.ndarray

    @property
    def passed(self) -> bool:
        return len(self.wrong) == 0

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        scope = f"the {self.points} values of z within ±{REACH} that could be checked"
        if self.passed:
            return f"The derivative of {self.name} is right at {scope}."
        z = self.wrong[:, 0]
        lines = [
            f"The derivative of {self.name} is wrong at {len(z)} of {self.points} points,",
            f"between z = {z.min():.4g} and {z.max():.4g}. For example:",
            f"{'z':>12}{'expected slope':>18}{'given slope':>18}",
        ]
        # The worst point, and others spread over the range that is wrong.
        spread = np.argsort(z)[np.linspace(0, len(z) - 1, SHOWN + 1).astype(int)[1:-1]]
        for i in sorted({0, *spread}, key=lambda i: z[i]):
            lines.append("{:>12.4g}{:>18.8g}{:>18.8g}".format(*self.wrong[i]))
        return "\n".join(lines)


def check_activation(activation: str | Activation, units: int = 8) -> SlopeReport:
    """Compare an activation's derivative with JAX's and with differences, in float64.

    At a kink, any slope between the two sides is right. Where units depend on each other, as in a
    softmax, the "slope" is ∂L/∂z over ∂L/∂a, for a random ∂L/∂a.
    """
    activation = look_up(activation, ACTIVATIONS, Activation)
    expect_count(units, "units")
    random = np.random.default_rng(0)
    far = np.geomspace(1e-4, REACH, 61)
    grid = np.unique(np.concatenate([np.arange(-200, 201) / 20, far, -far]))
    filler = random.uniform(-3, 3, -len(grid) % units + units)
    z = random.permutation(np.concatenate([grid, filler])).reshape(-1, units)
    d_a = random.uniform(0.5, 1.5, z.shape)
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        code = activation_fingerprint(activation, units, np.dtype(float))
        a, given, by_jax, by_steps = jax.device_get(_slopes(activation, code, z, d_a))

    # Moving every unit at once measures each one's slope only if they are independent.
    rounding = 16 * np.finfo(float).eps * (1 + np.abs(z)) * (1 + np.abs(a)) / STEP
    references = [(by_jax, 0)]
    if is_elementwise(activation):
        references.append((by_steps, rounding))
    is_defined, excess, exact = np.zeros(z.shape, bool), np.zeros(z.shape), np.zeros(z.shape)
    with np.errstate(invalid="ignore"):
        for sides, doubt in references:
            is_usable = np.isfinite(a) & np.isfinite(sides).all(axis=0)
            typical = np.abs(sides[1][is_usable & (np.abs(z) <= 3)]).max(initial=0)
            slack = TOLERANCE * (np.abs(sides[1]) + 1e-3 * typical) + doubt
            gap = np.maximum(np.min(sides, axis=0) - given, given - np.max(sides, axis=0))
            is_off = is_usable & ~(gap <= slack) & (excess == 0)  # written so that a NaN is off
            excess[is_off], exact[is_off] = gap[is_off], sides[1][is_off]
            is_defined |= is_usable
    is_wrong = excess != 0
    worst_first = np.argsort(-np.nan_to_num(excess[is_wrong], nan=np.inf), kind="stable")
    wrong = np.stack([z, exact, given], axis=-1)[is_wrong][worst_first]
    return SlopeReport(activation.name, int(is_defined.sum()), wrong)


@partial(jax.jit, static_argnums=(0, 1))
@partial(jax.vmap, in_axes=(None, None, 0, 0))
def _slopes(activation: Activation, fingerprint: str, z: Array, d_a: Array) -> tuple[Any, ...]:
    a = activation.forward(z)
    expect_shape(a, z.shape, "the activation's value")
    given = activation.backward(z, a, d_a)
    expect_shape(given, z.shape, "the activation's derivative")
    by_jax = slopes_around(lambda z: jnp.sum(d_a * activation.forward(z)), z)
    left, right = (
        (a - activation.forward(z - STEP)) / STEP,
        (activation.forward(z + STEP) - a) / STEP,
    )
    return a, given / d_a, [side / d_a for side in by_jax], [left, (left + right) / 2, right]


def slopes_around(function: Callable[[Array], Array], x: Array) -> tuple[Array, ...]:
    """JAX's gradient just left of x, at x, and just right of it. They differ at a kink."""
    uneven = jnp.linspace(1, 2, x.size).reshape(x.shape)  # so that ties between units break too
    hair = 1e-12 * uneven * jnp.maximum(1, jnp.abs(x))
    return tuple(jax.vmap(jax.grad(function))(jnp.stack([x - hair, x, x + hair])))
