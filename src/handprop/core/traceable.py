"""Trace the user's functions before they are compiled, to explain failures and to notice changes.

jit remembers a function by its identity, so it would miss a new value in a variable that the
function reads. A fingerprint of what the function does today, as a static argument, does not.
"""

import hashlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from handprop.core.activations import Activation, is_built_in
from handprop.core.checks import as_pytree
from handprop.core.losses import LOSSES, Loss
from handprop.core.network import Network

ADVICE = (
    " It runs the function once on a placeholder for a whole vector, which has a shape but no"
    " values, so NumPy, `math` and Python's `if` cannot read it. Write jnp.tanh(z) for np.tanh(z),"
    " and jnp.where(z > 0, a, b) for `a if z > 0 else b`."
)


def fingerprint(what: str, function: Callable[..., Any], *args: Any) -> str:
    try:
        traced = jax.make_jaxpr(lambda f, *args: f(*args))(as_pytree(function), *args)
    except (TypeError, ValueError) as error:
        said = str(error).splitlines()[0]
        wants_values = isinstance(error, jax.errors.JAXTypeError)
        wants_values |= "truth value" in said or "Python scalars" in said
        raise TypeError(
            f"JAX cannot trace {what}.{ADVICE * wants_values} It said: {said}"
        ) from error
    digest = hashlib.sha256(str(traced.jaxpr).encode())
    for constant in traced.consts:
        digest.update(array_bytes(constant))
    return digest.hexdigest()


def array_bytes(array: Any) -> bytes:
    is_key = isinstance(array, jax.Array) and jax.dtypes.issubdtype(
        array.dtype, jax.dtypes.prng_key
    )
    return np.asarray(jax.random.key_data(array) if is_key else array).tobytes()


def activation_fingerprint(
    activation: Activation, units: int, dtype: Any, whose: str = "the"
) -> str:
    if is_built_in(activation):
        return ""
    z, what = jax.ShapeDtypeStruct((units,), dtype), f"{whose} activation {activation.name!r}"
    value = fingerprint(what, activation.forward, z)
    return value + fingerprint(f"the derivative of {what}", activation.backward, z, z, z)


def network_fingerprint(net: Network) -> str:
    return "".join(
        activation_fingerprint(layer.activation, net.sizes[i + 1], net.dtype, f"layer {i}'s")
        for i, layer in enumerate(net.layers)
    )


def loss_fingerprint(net: Network, loss: Loss, ys: Any) -> str:
    if loss in LOSSES.values():
        return ""
    a, y = (
        jax.ShapeDtypeStruct(net.sizes[-1:], net.dtype),
        jax.ShapeDtypeStruct(ys.shape[1:], ys.dtype),
    )
    from_z = loss.after(net.layers[-1].activation)
    value, derivative = (from_z.value, from_z.delta) if from_z else (loss.value, loss.derivative)
    return fingerprint("the loss", lambda a, y: value(a, loss.target(y, a)), a, y) + fingerprint(
        "the loss's derivative", lambda a, y: derivative(a, loss.target(y, a)), a, y
    )
