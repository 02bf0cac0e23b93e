"""Typical rows, against which reasons are measured. Each is a mean, so a model holds no row."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from handprop.core.batch import batch_forward
from handprop.core.network import Network
from handprop.interface.batches import evenly
from handprop.tables.encode.schema import Schema
from handprop.tables.encode.series_scales import NEW_SERIES
from handprop.tables.outputs import expand
from handprop.training.backend.devices import beside

MOST_CENTRES, FEWEST_ROWS = 16, 10
SAMPLE_ROWS = 2048


@dataclass(frozen=True)
class Centres:
    weights: list[float]  # each one's share of the rows
    inputs: list[list[float]]  # [centres, inputs before the ids]
    vectors: list[list[list[float]]]  # [networks, centres, entries of the looked-up vectors]
    series: list[list[float]]  # [centres, the series' entries in a compact row]

    @classmethod
    def of(cls, schema: Schema, nets: Network, matrix: np.ndarray) -> Centres:
        """Each is the mean of rows that the first dense layers see alike."""
        xs, members = expand(schema.expansion, matrix), len(nets.layers[-1].bias)
        plain, vectors = xs[:, : schema.plain_inputs], np.zeros((len(xs), members, 0), np.float32)
        if schema.embedded:
            with beside(nets):
                vectors = np.asarray(_vectors(len(schema.embedded), schema.plain_inputs, nets, xs))
        weights = np.asarray(nets.layers[len(schema.embedded)].weight)
        seen = [np.hstack([plain, vectors[:, i]]) @ weights[i].T for i in evenly(members, 3)]
        groups = _groups(np.hstack(seen))

        def means(array: np.ndarray) -> np.ndarray:
            return np.array([array[rows].mean(axis=0, dtype=float) for rows in groups]).round(6)

        return cls(
            [len(rows) / len(matrix) for rows in groups],
            means(plain).tolist(),
            means(vectors).swapaxes(0, 1).tolist(),
            means(matrix[:, -len(NEW_SERIES) :] if schema.series else matrix[:, :0]).tolist(),
        )

    def for_each_network(self) -> np.ndarray:
        """[networks, centres, inputs of the first dense layer]"""
        parts = [np.hstack([self.inputs, vectors]) for vectors in self.vectors]
        return np.array(parts, np.float32)


def _groups(points: np.ndarray) -> list[np.ndarray]:
    """Again and again, cut the most scattered group across its longest direction."""

    def scatter(rows: np.ndarray) -> float:
        return len(rows) * points[rows].var(axis=0).sum() if len(rows) >= 2 * FEWEST_ROWS else 0

    groups = [np.arange(len(points))]
    scatters = [scatter(groups[0])]
    while len(groups) < MOST_CENTRES and max(scatters) > 0:
        widest = int(np.argmax(scatters))
        rows, _ = groups.pop(widest), scatters.pop(widest)
        centred = points[rows] - points[rows].mean(axis=0)
        along = centred[:, centred.var(axis=0).argmax()]
        for _ in range(5):  # the power method
            direction = along @ centred
            along = centred @ (direction / (np.abs(direction).max() or 1))
        cut = np.clip(np.sum(along < 0), FEWEST_ROWS, len(rows) - FEWEST_ROWS)
        groups += np.split(rows[np.argsort(along, kind="stable")], [cut])
        scatters += map(scatter, groups[-2:])
    return groups


@partial(jax.jit, static_argnums=(0, 1))
def _vectors(looked_up: int, plain_inputs: int, nets: Network, xs: Any) -> Array:
    """[rows, networks, entries]"""

    def of_network(net: Network) -> Array:
        return batch_forward(net, xs).layers[looked_up].input[:, plain_inputs:]

    return jax.lax.map(of_network, nets).swapaxes(0, 1)
