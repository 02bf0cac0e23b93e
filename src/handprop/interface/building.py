"""`build` makes a network from a list of blueprints, which are the other functions here."""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from handprop.core.activations import ACTIVATIONS, Activation
from handprop.core.layers import is_built_in_kind
from handprop.core.layers.activate import Activate
from handprop.core.layers.dense import Dense
from handprop.core.layers.embedding import Embedding
from handprop.core.layers.layer import Layer
from handprop.core.layers.layer_norm import LayerNorm
from handprop.core.network import Network
from handprop.interface.checks import as_setting, expect_count, expect_key, expect_shape, look_up
from handprop.interface.networks import expect_output_units, float_dtype, starting_scale
from handprop.interface.own_functions import expect_layer_shapes

type Blueprint = Callable[[Array, int], Layer]  # (key, the length of its input) → a new layer
type Initialiser = Callable[[Array, tuple[int, int]], Array]  # (key, shape) → weights


@dataclass(frozen=True)
class Residual:
    parts: tuple[Part, ...]


type Part = Blueprint | Layer | Network | Residual


def build(
    key: Array, inputs: int, layers: Sequence[Part], dtype: DTypeLike | None = None
) -> Network:
    """Make a network for samples of length `inputs`, with random weights from `key`.

    `layers` lists what `dense`, `layer_norm`, `embedding`, `activate` and `residual` return. It may
    also hold finished layers, whole networks, and your own functions from (key, inputs) to a layer.

    `net.layers` lists the layers in the order in which they run, those inside blocks included. The
    weights are float32, or float64 inside `jax.enable_x64`, unless `dtype` says otherwise.
    """
    expect_key(key)
    expect_count(inputs, "inputs")
    dtype = float_dtype(dtype)
    made: list[Layer] = []
    skips: list[tuple[int, int]] = []
    frozen: list[int] = []

    def add(parts: Sequence[Part], size: int) -> int:
        if not isinstance(parts, list | tuple) or not parts:
            raise ValueError(f"a network or a block needs a list of layers, not {parts!r}")
        for part in parts:
            start = len(made)
            if isinstance(part, Network):
                size = add(part.layers, size)
                skips.extend((start + first, start + stop) for first, stop in part.skips)
                frozen.extend(start + i for i in part.frozen)
            elif not isinstance(part, Residual):
                made.append(_layer(part, jax.random.fold_in(key, start), size, start, dtype))
                size = made[-1].sizes[1]
            elif (output := add(part.parts, size)) == size:
                skips.append((start, len(made)))
            else:
                raise ValueError(
                    f"a residual block adds its input to its output, but the block that starts at"
                    f" layer {start} takes {size} numbers and gives {output}"
                )
        return size

    size = add(layers, int(inputs))
    if isinstance(layers[-1], Residual):  # so that the output is always the last layer's a
        made.append(Activate(size))
    if not jax.tree.leaves(made):
        raise ValueError("a network needs at least one layer with parameters")
    net = Network(tuple(made), tuple(skips), tuple(frozen))
    expect_layer_shapes(net)
    _expect_ids_in_reach(net)
    return net


def _expect_ids_in_reach(net: Network) -> None:
    """An embedding needs the input's own numbers, and not what an earlier layer has computed."""
    untouched = np.zeros((0, net.sizes[0]))
    for i, layer in enumerate(itertools.takewhile(is_built_in_kind, net.layers)):
        if not isinstance(layer, Embedding):
            untouched = untouched[:, :0]
            continue
        layer.expect_exact_ids(net.dtype)
        if (last := max(layer.positions)) >= untouched.shape[1]:
            raise ValueError(
                f"layer {i} looks for an id at position {last} of its input, but only the first"
                f" {untouched.shape[1]} there come from the network's input. An embedding puts the"
                " entries that it leaves first, so embed the last positions first"
            )
        untouched = layer.checked_through(untouched)


def _layer(part: Any, key: Array, size: int, number: int, dtype: np.dtype) -> Layer:
    try:
        layer = part(key, size) if callable(part) else part
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"layer {number} cannot be made from a key and {size} inputs: {error}"
        ) from error
    if not isinstance(layer, Layer):
        raise TypeError(f"layer {number} must be one such as hp.dense(8, 'relu'), not {part!r}")
    if layer.sizes[0] != size:
        raise ValueError(f"layer {number} takes {layer.sizes[0]} inputs, but would get {size}")
    layer = replace(layer, activation=look_up(layer.activation, ACTIVATIONS, Activation))
    for path, array in jax.tree.leaves_with_path(layer):
        if not hasattr(array, "dtype") or not jnp.issubdtype(array.dtype, jnp.floating):
            raise TypeError(
                f"{layer.kind}{jax.tree_util.keystr(path)} would be trained, so it must be an array"
                ' of floats. Declare a setting as dataclasses.field(metadata={"static": True})'
            )
    expect_output_units(layer.activation, layer.sizes[1], number)
    return jax.tree.map(lambda array: jnp.asarray(array, dtype), layer)


def dense(
    units: int,
    activation: str | Activation = "identity",
    *,
    bias: bool = True,
    scale: float | None = None,
    init: Initialiser | None = None,
    multiplier: float = 1.0,
) -> Blueprint:
    """A dense layer for `build`: a = activation(multiplier · W x + b).

    The weights start normal, with the deviation `scale`. By default that is He's before a
    rectifier, and Glorot's elsewhere. Or `init(key, (inputs, units))` draws them, as the functions
    of `jax.nn.initializers` do. The bias starts at 0. The `multiplier` is fixed, and never learnt.
    """
    expect_count(units, "units")
    chosen, factor = look_up(activation, ACTIVATIONS, Activation), float(multiplier)
    if not math.isfinite(factor):
        raise ValueError(f"the multiplier must be a finite number, not {multiplier}")

    def make(key: Array, inputs: int) -> Dense:
        weight = _weights(key, (inputs, units), scale, init, starting_scale(inputs, units, chosen))
        return Dense(
            weight.T, jnp.zeros(units) if bias else None, multiplier=factor, activation=chosen
        )

    return make


def layer_norm(
    activation: str | Activation = "identity", *, bias: bool = True, epsilon: float = 1e-5
) -> Blueprint:
    """A layer norm for `build`: a = activation(w ⊙ (x − mean)/√(variance + epsilon) + b).

    The mean and the variance are those of one sample. The gain w starts at 1, and the bias at 0.
    """
    chosen = look_up(activation, ACTIVATIONS, Activation)
    epsilon = float(as_setting(epsilon, "epsilon"))

    def make(key: Array, size: int) -> LayerNorm:
        zeros = jnp.zeros(size) if bias else None
        return LayerNorm(jnp.ones(size), zeros, epsilon, activation=chosen)

    return make


def embedding(
    ids: int,
    width: int,
    *,
    positions: Iterable[int] | None = None,
    average: bool = False,
    padding: int | None = None,
    scale: float | None = None,
    init: Initialiser | None = None,
) -> Blueprint:
    """An embedding for `build`: a table with a vector of `width` numbers for each of `ids` ids.

    The input holds ids, counted from 0, at its `positions`, which by default are all of them. The
    output is the input's other entries, in their order, and then each id's vector. With `average`,
    the mean of those vectors takes their place. The id `padding`, such as −1, stands for no id: its
    vector is zero, and it does not count in a mean.

    The table starts normal, with the deviation `scale`, which is 1 by default. Or
    `init(key, (ids, width))` draws it.
    """
    expect_count(ids, "the number of ids")
    expect_count(width, "the width")
    given = None if positions is None else tuple(map(operator.index, positions))
    no_id = None if padding is None else operator.index(padding)

    def make(key: Array, inputs: int) -> Embedding:
        chosen = tuple(range(inputs)) if given is None else given
        if not chosen or len(set(chosen) & set(range(inputs))) < len(chosen):
            raise ValueError(f"positions must be distinct, from 0 to {inputs - 1}, not {chosen}")
        weight = _weights(key, (ids, width), scale, init, usual_scale=1.0)
        return Embedding(weight, inputs, chosen, bool(average), no_id)

    return make


def activate(activation: str | Activation) -> Blueprint:
    """A layer for `build` that only applies an activation, as after a residual block."""
    chosen = look_up(activation, ACTIVATIONS, Activation)
    return lambda key, size: Activate(size, activation=chosen)


def residual(layers: Sequence[Part]) -> Residual:
    """A residual block for `build`, whose output is its input plus the output of its `layers`.

    Blocks can be nested. The two lengths must be equal.
    """
    if not isinstance(layers, list | tuple):
        raise TypeError(f"a residual block needs a list of layers, not {layers!r}")
    return Residual(tuple(layers))


def _weights(
    key: Array,
    shape: tuple[int, int],
    scale: float | None,
    init: Initialiser | None,
    usual_scale: float,
) -> Array:
    if init is None:
        deviation = usual_scale if scale is None else as_setting(scale, "the scale")
        return deviation * jax.random.normal(key, shape)
    if scale is not None:
        raise ValueError("give scale or init, but not both")
    weights = jnp.asarray(init(key, shape))
    expect_shape(weights, shape, "what init returns")
    return weights


def slice_layers(net: Network, start: int | None, stop: int | None) -> Network:
    """The network of `net.layers[start:stop]`, with its residual blocks and its frozen layers.

    `build` takes the result as a part, so this is how a trained network gets a new last layer.
    """
    kept = range(len(net.layers))[start:stop]
    if not kept:
        raise ValueError(f"the network has no layers from {start} to {stop}")
    skips = []
    for first, end in net.skips:
        if kept.start <= first and end <= kept.stop:
            skips.append((first - kept.start, end - kept.start))
        elif first < kept.stop and kept.start < end:
            raise ValueError(f"that would cut the residual block of layers {first} to {end - 1}")
    layers = net.layers[kept.start : kept.stop]
    if any(end == len(layers) for _, end in skips):
        layers += (Activate(layers[-1].sizes[1]),)
    return Network(layers, tuple(skips), tuple(i - kept.start for i in net.frozen if i in kept))


def freeze(net: Network, layers: Iterable[int]) -> Network:
    """The same network with just these `layers` frozen, by their numbers in `net.layers`.

    A frozen layer still sends deltas down. Its gradient is zero, it counts in no statistic, and
    neither `fit` nor `train_step` moves it, even with weight decay.
    `freeze(net, [])` lets every layer learn again.
    """
    given = list(layers) if isinstance(layers, Iterable) else None
    if given is None or any(np.asarray(number).dtype == bool for number in given):
        raise TypeError(f"freeze takes a list of layers' numbers, such as [0, 1], not {layers!r}")
    count, numbers = len(net.layers), [operator.index(number) for number in given]
    if wrong := [number for number in numbers if not -count <= number < count]:
        raise ValueError(f"the network has {count} layers, so it has no layer {wrong[0]}")
    return replace(net, frozen=tuple(sorted({number % count for number in numbers})))
