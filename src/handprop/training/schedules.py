"""Learning rates that change with the step. Each is a pytree, so new values compile nothing."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from handprop.interface.checks import as_setting, expect_values, is_traced

type Schedule = Callable[[Array], Array]


def cosine_schedule(peak: float, steps: int, warmup: int = 0, final: float = 0.0) -> Schedule:
    """Rise from 0 to `peak` over `warmup` steps, then fall along a cosine to `final` at `steps`."""
    if not is_traced(steps, warmup):
        expect_values(steps - warmup, lambda n: n > 0, "steps − warmup", "must be above zero")
    settings = {"peak": peak, "steps": steps, "warmup": warmup, "final": final}
    return Partial(_cosine, *(as_setting(value, name) for name, value in settings.items()))


def _cosine(peak: Array, steps: Array, warmup: Array, final: Array, step: Array) -> Array:
    progress = jnp.clip((step - warmup) / (steps - warmup), 0, 1)
    falling = final + (peak - final) * (1 + jnp.cos(jnp.pi * progress)) / 2
    return jnp.where(step < warmup, peak * step / jnp.maximum(warmup, 1), falling)


def exponential_schedule(start: float, factor: float, steps: int) -> Schedule:
    """Begin at `start`, and shrink smoothly by `factor` over every `steps` steps."""
    expect_values(steps, lambda n: n > 0, "steps", "must be above zero")
    settings = {"start": start, "factor": factor, "steps": steps}
    return Partial(_exponential, *(as_setting(value, name) for name, value in settings.items()))


def _exponential(start: Array, factor: Array, steps: Array, step: Array) -> Array:
    return start * factor ** (step / steps)
