"""Check one activation's derivative over a range of z, wherever the data happens to go."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.activations import ACTIVATIONS, Activation
from handprop.core.checks import expect_count, expect_shape, look_up
from handprop.core.traceable import expect_traceable_activation

TOLERANCE = 1e-6
REACH = 100
SHOWN = 5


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
        scope = f"{self.points} values of z from {-REACH} to {REACH}"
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
    """Compare an activation's derivative with JAX's, in float64, on layers of `units` units.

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
    with jax.enable_x64(True):
        expect_traceable_activation(activation, units, np.dtype(float))
        a, *deltas = map(np.asarray, _deltas(activation, z, d_a))
    given, left, exact, right = (delta / d_a for delta in deltas)

    sides = np.stack([left, exact, right])
    is_defined = np.isfinite(a) & np.isfinite(sides).all(axis=0)
    typical = np.abs(exact[is_defined & (np.abs(z) <= 3)]).max(initial=0)
    slack = TOLERANCE * (np.abs(exact) + 1e-3 * typical)
    with np.errstate(invalid="ignore"):
        excess = np.maximum(sides.min(axis=0) - given, given - sides.max(axis=0))
    is_wrong = is_defined & ~(excess <= slack)  # written so that a NaN is wrong
    worst_first = np.argsort(-np.nan_to_num(excess[is_wrong], nan=np.inf), kind="stable")
    wrong = np.stack([z, exact, given], axis=-1)[is_wrong][worst_first]
    return SlopeReport(activation.name, int(is_defined.sum()), wrong)


@partial(jax.jit, static_argnums=0)
@partial(jax.vmap, in_axes=(None, 0, 0))
def _deltas(activation: Activation, z: Array, d_a: Array) -> tuple[Array, ...]:
    a = activation.forward(z)
    expect_shape(a, z.shape, "the activation's value")
    given = activation.backward(z, a, d_a)
    expect_shape(given, z.shape, "the activation's derivative")
    return a, given, *slopes_around(lambda z: jnp.sum(d_a * activation.forward(z)), z)


def slopes_around(function: Callable[[Array], Array], x: Array) -> tuple[Array, ...]:
    """JAX's gradient just left of x, at x, and just right of it. They differ at a kink."""
    hair = 1e-12 * jnp.maximum(1, jnp.abs(x))
    return tuple(jax.vmap(jax.grad(function))(jnp.stack([x - hair, x, x + hair])))
