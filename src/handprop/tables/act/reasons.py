"""How much each column moved an answer: integrated gradients, from the hand-written backward pass.

The gradient is averaged along the straight line from a typical row to this one, and multiplied by
how far each input moved (Sundararajan, Taly and Yan, 2017). With several typical rows, that comes
close to Shapley values.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.backprop import backward, forward
from handprop.core.batch import batch_forward
from handprop.core.layers import Activate
from handprop.core.network import Network
from handprop.tables.act.centres import Centres
from handprop.tables.encode.expansion import Expansion
from handprop.tables.encode.schema import Schema
from handprop.tables.encode.series_scales import BASE, INPUT_NAMES, LEVEL, SPREAD
from handprop.tables.outputs import delta_for, output_from
from handprop.tables.tasks import Regression
from handprop.training.backend.devices import beside
from handprop.training.blocks import in_blocks

POINTS = 4  # on each line
BLOCK_ROWS = 32


@dataclass(frozen=True, repr=False)
class Reasons:
    """Each row's `base_values` plus its `values` is its answer. The names are those of shap."""

    values: np.ndarray  # [rows, columns]: each column's effect, in the answer's units
    base_values: np.ndarray  # [rows]: the answer for typical rows
    data: np.ndarray  # [rows, columns]: the rows' own values, as numbers or text
    feature_names: list[str]
    explained: np.ndarray  # [rows]: the class whose probability that is, or the target's name

    def __repr__(self) -> str:
        return f"Reasons({len(self.values):,} rows, {len(self.feature_names):,} columns)"

    def to_shap(self) -> Any:
        """A `shap.Explanation`, for shap's plots."""
        import shap

        # It colours by numbers and labels by `display_data`, so each text gets a number.
        numbers = np.zeros(self.data.shape)
        for i, column in enumerate(self.data.T):
            is_text = any(isinstance(cell, str) for cell in column)
            numbers[:, i] = np.unique(column, return_inverse=True)[1] if is_text else column
        return shap.Explanation(
            self.values, self.base_values, numbers, self.data, feature_names=self.feature_names
        )


def largest_first(effects: np.ndarray, most: int) -> np.ndarray:
    """[rows, most]: the columns with the largest effects."""
    return np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :most]


def effects_of(
    schema: Schema,
    nets: Network,
    centres: Centres,
    matrix: np.ndarray,
    answers: np.ndarray,
    wanted: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """[rows, used columns], and each row's base. `answers` are for the `wanted` classes, if any."""
    weights, target, looked_up = np.array(centres.weights), schema.target, len(schema.embedded)
    shares = np.tile(weights, (len(matrix), 1))
    if schema.series:  # see `_with_series`
        shares *= (matrix[:, SPREAD, None] + np.array(centres.series)[:, SPREAD]) / 2
    with beside(nets):
        starts = centres.for_each_network()
        model = jax.device_put((nets, schema.expansion, starts, _owners(schema)))
        function = partial(_effects, looked_up, len(schema.used) + 1, *model)
        size = 1 if len(matrix) == 1 else BLOCK_ROWS
        found = np.array(
            in_blocks(function, size, matrix, shares.astype(np.float32), wanted), float
        )
        at_centres = np.asarray(_at_centres(looked_up, nets, starts, wanted is not None), float)

    effects, base = found[:, :-1], weights @ at_centres
    if not isinstance(target, Regression):
        return _adding_up(effects, base[wanted], answers)
    if schema.series:
        scaled = (answers - target.centre) / target.spread
        effects, base = _with_series(
            schema, centres, matrix.astype(float), scaled, at_centres, found
        )
    return _adding_up(target.spread * effects, np.full(len(matrix), target.outputs(base)), answers)


def _owners(schema: Schema) -> np.ndarray:
    """Each dense input's place among the used columns. A series' own inputs get the next one."""
    places = {encoding.name: place for place, encoding in enumerate(schema.used)}
    owners = np.array([places[encoding.name] for encoding, _ in schema.dense_inputs], np.int32)
    if schema.series:
        owners[schema.plain_inputs - len(INPUT_NAMES) : schema.plain_inputs] = len(places)
    return owners


def _with_series(
    schema: Schema,
    centres: Centres,
    matrix: np.ndarray,
    scaled: np.ndarray,
    at_centres: np.ndarray,
    found: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The effects and the base where the `scaled` answer is level + trend + spread × output.

    A product changes by each factor's change times the other's mean. `found` has the output's part.
    """
    assert schema.series is not None
    weights, typical = np.array(centres.weights), np.array(centres.series)
    level, base = (matrix[:, i] - weights @ typical[:, i] for i in (LEVEL, BASE))
    outputs = (scaled - matrix[:, BASE]) / matrix[:, SPREAD]
    spread = (matrix[:, SPREAD, None] - typical[:, SPREAD]) * (outputs[:, None] + at_centres) / 2

    effects, names = found[:, :-1].copy(), [encoding.name for encoding in schema.used]
    keys = schema.series.columns or schema.series.needed_columns
    for name in keys:
        effects[:, names.index(name)] += (found[:, -1] + level + spread @ weights) / len(keys)
    if schema.series.time is not None:
        effects[:, names.index(schema.series.time)] += base - level
    return effects, weights @ (typical[:, BASE] + typical[:, SPREAD] * at_centres)


def _adding_up(
    effects: np.ndarray, bases: np.ndarray, answers: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A few points, and the floor at zero, leave a gap. The columns share it by their sizes."""
    gaps, sizes = answers - bases - effects.sum(axis=1), np.abs(effects)
    return effects + sizes * (gaps / np.maximum(sizes.sum(axis=1), 1e-300))[:, None], bases


def _from_first_z(net: Network, looked_up: int) -> Network:
    """The rest of the network, whose input is the first dense layer's z."""
    first, *rest = net.layers[looked_up:]
    return replace(net, layers=(Activate(first.sizes[1], activation=first.activation), *rest))


@partial(jax.jit, static_argnums=(0, 1))
def _effects(
    looked_up: int,
    columns: int,
    nets: Network,
    expansion: Expansion,
    starts: Array,
    owners: Array,
    rows: Array,
    shares: Array,
    wanted: Array | None,
) -> Array:
    """The mean over the networks. An id has no slope, so the lines run between its vectors."""
    xs, (nodes, node_weights) = expansion(rows), np.polynomial.legendre.leggauss(POINTS)
    steps, step_weights = np.float32((nodes + 1) / 2), np.float32(node_weights / 2)

    def add_network(total: Array, member: tuple[Network, Array]) -> tuple[Array, None]:
        net, centres = member
        first, rest = net.layers[looked_up], _from_first_z(net, looked_up)

        def slope(z: Array, wanted: Array | None) -> Array:
            trace = forward(rest, z)
            last_delta = delta_for(rest.layers[-1].activation, trace.layers[-1].z, wanted)
            return backward(rest, trace, last_delta).input

        def along_line(x: Array, centre: Array, wanted: Array | None) -> Array:
            # The first layer is linear, so z moves in a straight line too, and Wᵀ is needed once.
            start, end = first.forward(centre), first.forward(x)
            deltas = jax.vmap(lambda t: slope(start + t * (end - start), wanted))(steps)
            return (x - centre) * first.backward(x, step_weights @ deltas)  # Δx ⊙ Wᵀ δ̄

        def of_row(x: Array, shares: Array, wanted: Array | None) -> Array:
            return shares @ jax.vmap(along_line, (None, 0, None))(x, centres, wanted)

        inputs = batch_forward(net, xs).layers[looked_up].input
        return total + jax.vmap(of_row)(inputs, shares, wanted), None

    zero = jnp.zeros((len(rows), len(owners)), np.float32)
    by_input, _ = jax.lax.scan(add_network, zero, (nets, starts))
    return jax.ops.segment_sum(by_input.T, owners, columns).T / len(starts)


@partial(jax.jit, static_argnums=(0, 3))
def _at_centres(looked_up: int, nets: Network, starts: Array, is_classes: bool) -> Array:
    def output(net: Network, centre: Array) -> Array:
        z = forward(Network(net.layers[looked_up:]), centre).layers[-1].z
        return output_from(net.layers[-1].activation, z, is_classes)

    return jax.vmap(jax.vmap(output, (None, 0)))(nets, starts).mean(axis=0)
