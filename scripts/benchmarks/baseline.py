"""What a JAX expert would write: jax.grad and optax in a jitted scan. It uses no handprop code."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

type Params = list[tuple[jax.Array, jax.Array]]


def params_of(net: Any) -> Params:
    return [(layer.weight, layer.bias) for layer in net.layers]


def loss_function(hidden: str, output: str, loss: str) -> Callable[..., jax.Array]:
    """The loss of one sample, or the mean loss of a batch."""

    def value(params: Params, x: jax.Array, y: jax.Array) -> jax.Array:
        for weight, bias in params[:-1]:
            x = getattr(jax.nn, hidden)(jnp.inner(x, weight) + bias)
        z = jnp.inner(x, params[-1][0]) + params[-1][1]
        if loss == "cross_entropy":
            return optax.softmax_cross_entropy_with_integer_labels(z, y).mean()
        if loss == "binary_cross_entropy":
            return optax.sigmoid_binary_cross_entropy(z, y).sum(-1).mean()
        return jnp.sum((getattr(jax.nn, output)(z) - y) ** 2, -1).mean() / 2

    return value


def trainer(value: Callable[..., jax.Array], optimizer: optax.GradientTransformation) -> Any:
    """Takes an order of rows, [epochs, steps] or [epochs, steps, batch]."""

    def train(params: Params, xs: jax.Array, ys: jax.Array, orders: jax.Array) -> Any:
        def step(carry: Any, rows: jax.Array) -> Any:
            params, state = carry
            loss, grads = jax.value_and_grad(value)(params, xs[rows], ys[rows])
            updates, state = optimizer.update(grads, state, params)
            return (optax.apply_updates(params, updates), state), loss

        def epoch(carry: Any, order: jax.Array) -> Any:
            carry, losses = jax.lax.scan(step, carry, order)
            return carry, losses.mean()

        (params, _), history = jax.lax.scan(epoch, (params, optimizer.init(params)), orders)
        return params, history

    return train
