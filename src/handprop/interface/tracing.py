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
from handprop.core.layers import is_built_in_kind
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.checks import as_pytree, is_key
from handprop.interface.losses import is_built_in_loss
from handprop.interface.own_functions import UnsuitedRuleError, loss_functions

ADVICE = (
    " It runs the function once on a placeholder for a whole vector, which has a shape but no"
    " values, so NumPy, `math` and Python's `if` cannot read it. Write jnp.tanh(z) for np.tanh(z),"
    " and jnp.where(z > 0, a, b) for `a if z > 0 else b`."
)


def fingerprint(what: str, function: Callable[..., Any], *args: Any) -> str:
    try:
        traced = jax.make_jaxpr(lambda f, *args: f(*args))(as_pytree(function), *args)
    except UnsuitedRuleError:
        raise
    except (TypeError, ValueError) as error:
        said = str(error).splitlines()[0]
        wants_values = isinstance(error, jax.errors.JAXTypeError)
        wants_values |= "truth value" in said or "Python scalars" in said
        advice = ADVICE if wants_values else ""
        raise TypeError(f"JAX cannot trace {what}.{advice} It said: {said}") from error
    digest = hashlib.sha256(str(traced.jaxpr).encode())
    for constant in traced.consts:
        digest.update(array_bytes(constant))
    return digest.hexdigest()


def array_bytes(array: Any) -> bytes:
    return np.asarray(jax.random.key_data(array) if is_key(array) else array).tobytes()


def activation_fingerprint(
    activation: Activation, units: int, dtype: Any, whose: str = "the"
) -> str:
    if is_built_in(activation):
        return ""
    z, what = jax.ShapeDtypeStruct((units,), dtype), f"{whose} activation {activation.name!r}"
    value = fingerprint(what, activation.forward, z)
    return value + fingerprint(f"the derivative of {what}", activation.backward, z, z, z)


def network_fingerprint(net: Network) -> str:
    parts = []
    for i, layer in enumerate(net.layers):
        x, z = (jax.ShapeDtypeStruct((size,), net.dtype) for size in layer.sizes)
        parts.append(activation_fingerprint(layer.activation, z.size, net.dtype, f"layer {i}'s"))
        if not is_built_in_kind(layer):
            for method, args in {"forward": (x,), "backward": (x, z), "gradient": (x, z)}.items():
                what = f"layer {i}'s {layer.kind}.{method}"
                parts.append(fingerprint(what, getattr(type(layer), method), layer, *args))
    return "".join(parts)


def loss_fingerprint(net: Network, loss: Loss, ys: Any) -> str:
    if is_built_in_loss(loss):
        return ""
    a = jax.ShapeDtypeStruct(net.sizes[-1:], net.dtype)
    y = jax.tree.map(lambda array: jax.ShapeDtypeStruct(array.shape[1:], array.dtype), ys)
    value, derivative = loss_functions(loss, net.layers[-1].activation)
    of_value = fingerprint("the loss", value, a, y)
    return of_value + fingerprint("the loss's derivative", derivative, a, y)
