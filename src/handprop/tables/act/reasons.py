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
from handprop.tables.encode.series_scales import BASE, LEVEL, SPREAD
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

        return shap.Explanation(
            self.values, self.base_values, self.data, None, None, self.feature_names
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
    rows, weights, target = len(matrix), np.array(centres.weights), schema.target
    # A series answers with base + spread × output, and a product's change is shared evenly.
    bases, spreads = _bases_and_spreads(schema, matrix)
    centre_bases, centre_spreads = _bases_and_spreads(schema, np.array(centres.series))
    shares = weights * (spreads[:, None] + centre_spreads) / 2

    places = {encoding.name: place for place, encoding in enumerate(schema.used)}
    owners = np.array([places[encoding.name] for encoding, _ in schema.dense_inputs], np.int32)
    if schema.series:  # its own inputs end the plain ones, and count as one more column
        owners[schema.plain_inputs - 2 : schema.plain_inputs] = len(places)
    with beside(nets):
        starts = centres.for_each_network()
        model = jax.device_put((nets, schema.expansion, starts, owners))
        function = partial(_effects, len(schema.embedded), len(places) + 1, *model)
        size = 1 if rows == 1 else BLOCK_ROWS
        effects = np.array(
            in_blocks(function, size, matrix, shares.astype(np.float32), wanted), float
        )
        at_centres = np.asarray(
            _at_centres(len(schema.embedded), nets, starts, wanted is not None), float
        )

    if not isinstance(target, Regression):
        return _adding_up(effects[:, :-1], (weights @ at_centres)[wanted], answers)
    if schema.series:
        outputs = ((answers - target.centre) / target.spread - bases) / spreads
        trend = (
            bases - matrix[:, LEVEL] - weights @ (centre_bases - np.array(centres.series)[:, LEVEL])
        )
        through_spread = (spreads[:, None] - centre_spreads) * (outputs[:, None] + at_centres) / 2
        effects[:, -1] += bases - weights @ centre_bases - trend + through_spread @ weights
        keys = [places[name] for name in schema.series.columns or schema.series.needed_columns]
        effects[:, keys] += effects[:, -1:] / len(keys)
        if schema.series.time is not None:
            effects[:, places[schema.series.time]] += trend
    base = target.outputs(weights @ (centre_bases + centre_spreads * at_centres))
    return _adding_up(target.spread * effects[:, :-1], np.full(rows, base), answers)


def _bases_and_spreads(schema: Schema, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if schema.series:
        return matrix[:, BASE].astype(float), matrix[:, SPREAD].astype(float)
    return np.zeros(len(matrix)), np.ones(len(matrix))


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
