"""SGD and Adam, written by hand. They follow optax's protocol and give optax's numbers.

Each is a pytree with its settings as leaves: a new rate compiles nothing, and a sweep is a vmap.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jax import Array

from handprop.interface.checks import as_pytree, as_setting, widened
from handprop.training.schedules import Schedule

type Rate = float | Array | Schedule


class Optimizer(Protocol):
    """`update` returns what to add to the parameters, and the optimizer's next state."""

    def init(self, params: Any, /) -> Any: ...

    def update(self, grads: Any, state: Any, params: Any, /) -> tuple[Any, Any]: ...


class SgdState(NamedTuple):
    step: Array
    velocity: Any


class AdamState(NamedTuple):
    step: Array
    mean: Any
    square: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sgd:
    learning_rate: Rate
    momentum: Any
    weight_decay: Any
    nesterov: bool = field(metadata={"static": True})

    def init(self, params: Any) -> SgdState:
        return SgdState(jnp.int32(0), None if self.momentum is None else zeros_like(params))

    def update(self, grads: Any, state: SgdState, params: Any = None) -> tuple[Any, SgdState]:
        direction, velocity, mu = grads, None, self.momentum
        if mu is not None:
            velocity = _each(lambda v, g: mu * v + g, state.velocity, grads)  # v ← μv + g
            direction = velocity
            if self.nesterov:
                direction = _each(lambda v, g: mu * v + g, velocity, grads)  # look one step ahead
        updates = _descend(self, direction, params, state.step)
        return updates, SgdState(next_count(state.step), velocity)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Adam:
    learning_rate: Rate
    b1: Any
    b2: Any
    eps: Any
    weight_decay: Any

    def init(self, params: Any) -> AdamState:
        return AdamState(jnp.int32(0), zeros_like(params), zeros_like(params))

    def update(self, grads: Any, state: AdamState, params: Any = None) -> tuple[Any, AdamState]:
        b1, b2, count, grads = self.b1, self.b2, next_count(state.step), widened(grads)
        mean = _each(lambda m, g: b1 * m + (1 - b1) * g, state.mean, grads)  # m ← β₁m + (1 − β₁)g
        square = _each(lambda v, g: b2 * v + (1 - b2) * g * g, state.square, grads)  # and v, of g²
        # Both averages start at zero. Dividing by 1 − βᵗ undoes that pull.
        t = count.astype(float)
        c1, c2 = 1 / (1 - b1**t), 1 / (1 - b2**t)
        direction = _each(lambda m, v: c1 * m / (jnp.sqrt(c2 * v) + self.eps), mean, square)
        return _descend(self, direction, params, state.step), AdamState(count, mean, square)


def _descend(optimizer: Sgd | Adam, direction: Any, params: Any, step: Array) -> Any:
    """Δθ = −η (direction + λθ). The decay is decoupled: it never enters the averages."""
    rate, decay = optimizer.learning_rate, optimizer.weight_decay
    eta = rate(step) if callable(rate) else rate
    if decay is not None:
        if params is None:
            raise ValueError("weight decay needs the parameters: call update(grads, state, params)")
        direction = _each(lambda d, theta: d + decay * theta, direction, params)
    return _each(lambda d: -eta * d, direction)


def sgd(
    learning_rate: Rate,
    momentum: float | None = None,
    *,
    nesterov: bool = False,
    weight_decay: float | None = None,
) -> Sgd:
    """Gradient descent, as an optimizer for `fit`. The rate is a number or a function of the step.

    With `momentum` μ it follows a velocity v ← μ v + g, and with `nesterov` it looks a step ahead.
    `weight_decay` λ also takes the rate × λ θ from every parameter θ.
    """
    return Sgd(
        as_rate(learning_rate),
        None if momentum is None else as_setting(momentum, "momentum", below=1),
        None if weight_decay is None else as_setting(weight_decay, "weight_decay"),
        nesterov,
    )


def adam(
    learning_rate: Rate,
    b1: float = 0.9,
    b2: float = 0.999,
    eps: float = 1e-8,
    *,
    weight_decay: float | None = None,
) -> Adam:
    """Adam (Kingma and Ba, 2015), for `fit`. The rate is a number or a function of the step.

    `b1` and `b2` are how slowly the averages of the gradient and of its square forget, and `eps`
    keeps their ratio finite. `weight_decay` λ also takes the rate × λ θ from every parameter θ.
    """
    return Adam(
        as_rate(learning_rate),
        as_setting(b1, "b1", below=1),
        as_setting(b2, "b2", below=1),
        as_setting(eps, "eps"),
        None if weight_decay is None else as_setting(weight_decay, "weight_decay"),
    )


def adamw(learning_rate: Rate, *args: float, weight_decay: float = 1e-4, **kwargs: float) -> Adam:
    """`adam` with decoupled weight decay (Loshchilov and Hutter, 2019), at optax's default."""
    return adam(learning_rate, *args, weight_decay=weight_decay, **kwargs)


def as_rate(rate: Rate) -> Rate:
    return as_pytree(rate) if callable(rate) else as_setting(rate, "the learning rate")


def _each(function: Callable[..., Array], *trees: Any) -> Any:
    """Map over the arrays, keeping their dtype whatever the settings' dtype."""
    return jax.tree.map(lambda *arrays: function(*arrays).astype(arrays[0].dtype), *trees)


def zeros_like(params: Any) -> Any:
    """In float32 at least: an average in 16 bits rounds each small change away."""
    return widened(jax.tree.map(jnp.zeros_like, params))


def next_count(count: Array) -> Array:
    """Stop at the top of int32, which a small network reaches in minutes."""
    return jnp.minimum(count, 2**31 - 2) + 1


class _Functions(NamedTuple):
    init: Callable[..., Any]
    update: Callable[..., Any]


def as_optimizer(optimizer: Any) -> Optimizer:
    """Any object with `init` and `update`, as a pytree that a jitted function can take."""
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise TypeError(
            "the optimizer must have init and update, as hp.sgd(0.1), hp.adam(1e-3) and optax's"
            f" do, but got {optimizer!r}"
        )
    if jax.tree_util.all_leaves([optimizer]):
        # Such an object can change unseen between calls, so new functions make jit trace it anew.
        optimizer = _Functions(_anew(optimizer.init), _anew(optimizer.update))
    return as_pytree(optimizer)


def _anew(method: Callable[..., Any]) -> Callable[..., Any]:
    return wraps(method)(lambda *args, **kwargs: method(*args, **kwargs))
