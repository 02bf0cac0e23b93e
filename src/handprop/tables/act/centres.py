"""Typical rows, against which reasons are measured. Each is a mean, so a model holds no row."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array

from handprop.core.batch import batch_forward
from handprop.core.network import Network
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
    def of(
        cls, schema: Schema, nets: Network, matrix: np.ndarray, outputs: np.ndarray
    ) -> "Centres":
        """Each is the mean of rows with like outputs."""
        count = int(np.clip(len(matrix) // FEWEST_ROWS, 1, MOST_CENTRES))
        groups = np.array_split(np.argsort(_ranking(outputs), kind="stable"), count)
        xs, members = expand(schema.expansion, matrix), len(nets.layers[-1].bias)
        vectors = np.zeros((len(xs), members, 0))
        if schema.embedded:
            with beside(nets):
                vectors = np.asarray(_vectors(len(schema.embedded), schema.plain_inputs, nets, xs))

        def means(array: np.ndarray) -> np.ndarray:
            return np.array([array[rows].mean(axis=0, dtype=float) for rows in groups]).round(6)

        return cls(
            [len(rows) / len(matrix) for rows in groups],
            means(xs[:, : schema.plain_inputs]).tolist(),
            means(vectors).swapaxes(0, 1).tolist(),
            means(matrix[:, -len(NEW_SERIES) :] if schema.series else matrix[:, :0]).tolist(),
        )

    def for_each_network(self) -> np.ndarray:
        """[networks, centres, inputs of the first dense layer]"""
        parts = [np.hstack([self.inputs, vectors]) for vectors in self.vectors]
        return np.array(parts, np.float32)


def _ranking(outputs: np.ndarray) -> np.ndarray:
    if outputs.ndim == 1:
        return outputs
    return outputs[:, 1] if outputs.shape[1] == 2 else outputs.argmax(1) + outputs.max(1) / 2


@partial(jax.jit, static_argnums=(0, 1))
def _vectors(looked_up: int, plain_inputs: int, nets: Network, xs: Any) -> Array:
    """[rows, networks, entries]"""

    def of_network(net: Network) -> Array:
        return batch_forward(net, xs).layers[looked_up].input[:, plain_inputs:]

    return jax.lax.map(of_network, nets).swapaxes(0, 1)
