"""The ways to make a dense network, and a network as one vector."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike, DTypeLike

from handprop.core.activations import ACTIVATIONS, Activation
from handprop.core.layers.dense import Dense
from handprop.core.network import Network
from handprop.interface.checks import as_numbers, expect_count, expect_key, expect_shape, look_up

RECTIFIERS = {"relu", "leaky_relu", "softplus", "gelu", "silu"}


def init(
    key: Array,
    sizes: Sequence[int],
    activation: str | Activation | Sequence[str | Activation] = "relu",
    output: str | Activation = "identity",
    dtype: DTypeLike | None = None,
) -> Network:
    """Make a dense network, with random weights from `key` and biases of zero.

    `sizes` runs from the inputs to the outputs. `activation` is for every hidden layer, or is a
    list with one for each, and `output` is the last layer's. The weights are normal, at He's scale
    before a rectifier and Glorot's elsewhere. They are float32, or float64 inside `jax.enable_x64`,
    unless `dtype` says otherwise.
    """
    expect_key(key)
    if len(sizes) < 2:
        raise ValueError(f"sizes must give the inputs and at least one layer, not {list(sizes)}")
    for size in sizes:
        expect_count(size, "each size")
    dtype = float_dtype(dtype)
    hidden: Any = activation
    if not isinstance(hidden, list | tuple):
        hidden = [look_up(hidden, ACTIVATIONS, Activation)] * (len(sizes) - 2)
    if len(hidden) != len(sizes) - 2:
        raise ValueError(f"{len(sizes) - 2} hidden layers need as many activations, not {hidden!r}")
    activations = _activations([*hidden, output], sizes[1:])
    return _drawing(tuple(int(size) for size in sizes), activations, dtype)(key)


def starting_scale(inputs: int, units: int, activation: Activation) -> float:
    """The weights' standard deviation. A rectifier halves the signal, so it gets more."""
    return math.sqrt(2 / inputs if activation.name in RECTIFIERS else 2 / (inputs + units))


@lru_cache(maxsize=16)  # a jitted function would keep a program for every shape
def _drawing(sizes: tuple[int, ...], activations: tuple[Activation, ...], dtype: np.dtype) -> Any:
    return jax.jit(partial(_draw, sizes=sizes, activations=activations, dtype=dtype))


def _draw(
    key: Array, sizes: tuple[int, ...], activations: tuple[Activation, ...], dtype: np.dtype
) -> Network:
    # One draw for all layers, because each call of the generator is slow to compile.
    noise = jax.random.normal(key, (sum(m * n for m, n in pairwise(sizes)),), dtype)
    layers = []
    for (inputs, units), activation in zip(pairwise(sizes), activations, strict=True):
        weight, noise = jnp.split(noise, [units * inputs])
        weight = starting_scale(inputs, units, activation) * weight.reshape(units, inputs)
        layers.append(Dense(weight, jnp.zeros(units, dtype), activation=activation))
    return Network(tuple(layers))


def from_weights(
    weights: Iterable[tuple[Any, Any]], activations: Sequence[str | Activation]
) -> Network:
    """A network from one (weight [out, in], bias [out]) pair and one activation per layer.

    The arrays are copied and keep their float dtype. As everywhere in JAX, float64 needs
    `jax.enable_x64`.
    """
    pairs = [
        (as_numbers(weight, f"layer {i}'s weight"), as_numbers(bias, f"layer {i}'s bias"))
        for i, (weight, bias) in enumerate(weights)
    ]
    if not pairs:
        raise ValueError("a network needs at least one layer")
    for i, (weight, bias) in enumerate(pairs):
        if weight.ndim != 2 or weight.size == 0:
            raise ValueError(f"layer {i}'s weight has shape {weight.shape}, but must be [out, in]")
        expect_shape(bias, weight.shape[:1], f"layer {i}'s bias", ", as weights are [out, in]")
        if i and weight.shape[1] != len(pairs[i - 1][1]):
            raise ValueError(
                f"layer {i} takes {weight.shape[1]} inputs, but layer {i - 1} has"
                f" {len(pairs[i - 1][1])} outputs (weights are [out, in])"
            )
    floats = [a.dtype for pair in pairs for a in pair if jnp.issubdtype(a.dtype, jnp.floating)]
    dtype = jnp.result_type(*map(jax.dtypes.canonicalize_dtype, floats), float)
    dtype = float_dtype(dtype)
    chosen = _activations(activations, [len(bias) for _, bias in pairs])
    layers = tuple(
        Dense(weight.astype(dtype), bias.astype(dtype), activation=activation)
        for (weight, bias), activation in zip(pairs, chosen, strict=True)
    )
    return jax.device_put(Network(layers))


def float_dtype(choice: DTypeLike | None) -> np.dtype:
    dtype = jax.dtypes.canonicalize_dtype(float) if choice is None else np.dtype(choice)
    if dtype.name not in ("float16", "bfloat16", "float32", "float64"):
        raise TypeError(f"weights must be floats of 16, 32 or 64 bits, not {dtype}")
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise ValueError("float64 is off in JAX: work inside `with jax.enable_x64(True):`")
    return dtype


def _activations(
    choices: Sequence[str | Activation], units: Sequence[int]
) -> tuple[Activation, ...]:
    if not isinstance(choices, list | tuple) or len(choices) != len(units):
        raise ValueError(f"{len(units)} layers need a list of as many activations, not {choices!r}")
    activations = tuple(look_up(choice, ACTIVATIONS, Activation) for choice in choices)
    for i, (activation, count) in enumerate(zip(activations, units, strict=True)):
        expect_output_units(activation, count, i)
    return activations


def expect_output_units(activation: Activation, units: int, layer: int) -> None:
    if activation == ACTIVATIONS["softmax"] and units == 1:
        raise ValueError(
            f"layer {layer} is a softmax over one unit, which is always 1: write 'sigmoid' with"
            " loss='binary_cross_entropy', or give each class a unit"
        )


def expect_network(net: Any) -> None:
    if not isinstance(net, Network):
        raise TypeError(
            f"expected a network (of a result, its .network), not a {type(net).__name__}"
        )
    if net.stack_shape:
        raise ValueError(
            "this is a stack of networks: unstack it, vmap over it, or use fit_ensemble"
        )


def without_output_activation(net: Network) -> Network:
    """The network whose output is this one's last z."""
    last = replace(net.layers[-1], activation=ACTIVATIONS["identity"])
    return replace(net, layers=(*net.layers[:-1], last))


def flatten(net: Network) -> Array:
    """Every parameter in one vector, layer by layer: weights by rows, then biases."""
    return jnp.concatenate([jnp.ravel(array) for array in jax.tree.leaves(net)])


def unflatten(net: Network, vector: ArrayLike) -> Network:
    """The inverse of `flatten`: a network like `net` that holds the vector's values."""
    arrays, structure = jax.tree.flatten(net)
    ends = np.cumsum([array.size for array in arrays])
    flat = jnp.array(as_numbers(vector, "the vector"), net.dtype)
    expect_shape(flat, (int(ends[-1]),), "the vector")
    parts = jnp.split(flat, ends[:-1])
    return jax.tree.unflatten(
        structure, [part.reshape(array.shape) for part, array in zip(parts, arrays, strict=True)]
    )
