"""Explain a user's function that JAX cannot trace, before its error is buried in a traceback."""

from collections.abc import Callable
from typing import Any

import jax

from handprop.core.activations import Activation, is_built_in
from handprop.core.losses import LOSSES, Loss
from handprop.core.network import Network


def expect_traceable(net: Network, loss: Loss, ys: Any) -> None:
    for i, layer in enumerate(net.layers):
        expect_traceable_activation(layer.activation, net.sizes[i + 1], net.dtype, f"layer {i}'s")
    if loss not in LOSSES.values():
        a = jax.ShapeDtypeStruct(net.sizes[-1:], net.dtype)
        y = jax.ShapeDtypeStruct(ys.shape[1:], ys.dtype)
        _trace("the loss", lambda a, y: loss.value(a, loss.target(y, a)), a, y)
        _trace("the loss's derivative", lambda a, y: loss.derivative(a, loss.target(y, a)), a, y)


def expect_traceable_activation(
    activation: Activation, units: int, dtype: Any, whose: str = "the"
) -> None:
    if not is_built_in(activation):
        z, what = jax.ShapeDtypeStruct((units,), dtype), f"{whose} activation {activation.name!r}"
        _trace(what, activation.forward, z)
        _trace(f"the derivative of {what}", activation.backward, z, z, z)


def _trace(what: str, function: Callable[..., Any], *args: Any) -> None:
    try:
        jax.eval_shape(lambda *args: function(*args), *args)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"JAX cannot trace {what}. It runs the function once on a placeholder for a whole"
            " vector, which has a shape but no values, so NumPy, `math` and Python's `if` cannot"
            " read it. Write jnp.tanh(z) for np.tanh(z), and jnp.where(z > 0, a, b) for"
            f" `a if z > 0 else b`. JAX said: {str(error).splitlines()[0]}"
        ) from error
