"""A trained table model: every decision about the columns, and a stack of ordinary networks."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from jax import Array

from handprop.core.batch import batch_forward
from handprop.core.losses import Loss, squared_error
from handprop.core.network import Network
from handprop.tables.encoding import Encoding, Expansion
from handprop.tables.frames import Frame
from handprop.tables.objectives import on_labels
from handprop.tables.schema import Schema
from handprop.tables.target import Target
from handprop.training.ensemble import unstack
from handprop.training.inference import in_blocks
from handprop.training.threads import on_every_core


@dataclass(frozen=True, repr=False)
class TableModel(Schema):
    networks: Network  # a stack
    settings: dict[str, Any]
    revisions: dict[str, Any]  # to those settings, for the members after the scouts

    def __repr__(self) -> str:
        members, sizes = len(self.networks.layers[0].bias), self.networks.sizes
        return f"TableModel({self.target.task} {self.target.name!r}, {members} networks of {sizes})"

    def describe(self) -> dict[str, Any]:
        """Everything but the networks, as JSON values."""
        plain = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "networks"}
        return plain | {"encodings": [*map(asdict, self.encodings)], "target": asdict(self.target)}

    @classmethod
    def from_description(cls, description: dict[str, Any], networks: Network) -> "TableModel":
        encodings = [*map(Encoding.from_description, description["encodings"])]
        parts: dict[str, Any] = {"encodings": encodings, "target": Target(**description["target"])}
        return cls(**description | parts, networks=networks)

    @cached_property
    def members(self) -> list[Network]:
        return unstack(self.networks)

    def encode(self, data: Any) -> np.ndarray:
        """A frame's or array's rows as the networks take them, for use with the whole library."""
        return self.expanded(self._matrix(data))

    def expanded(self, matrix: np.ndarray) -> np.ndarray:
        return expand(self.expansion, matrix)

    @property
    def loss(self) -> Loss:
        """The loss of the networks' outputs for `target.for_network`, without smoothing."""
        return on_labels(self.settings["loss"], 0.0) if self.target.classes else squared_error

    def predict_proba(self, data: Any) -> np.ndarray:
        """[rows, classes], in the order of `target.classes`."""
        if not self.target.classes:
            raise ValueError("a regression has no probabilities")
        return self.outputs(self._matrix(data))

    def predict(self, data: Any) -> np.ndarray:
        """A class or a number for each row of a frame or array."""
        outputs = self.outputs(self._matrix(data))
        return (
            np.array(self.target.classes)[self.target.decide(outputs)]
            if self.target.classes
            else outputs
        )

    def _matrix(self, data: Any) -> np.ndarray:
        return self.compact(Frame(data, self.conventions())).matrix

    def outputs(self, matrix: np.ndarray) -> np.ndarray:
        """The members' mean: probabilities [rows, classes], or numbers in the target's units."""
        target = self.target
        if len(matrix) == 0:
            return np.zeros((0, len(target.classes)) if target.classes else 0)

        def answer(net: Network) -> np.ndarray:
            z = last_z(net, self.expansion, matrix)
            return probabilities(z, net) if target.classes else z[:, 0]

        first, *rest = self.members
        total = answer(first)  # compiles, before the threads would each start to
        with on_every_core() as each:
            mean = sum(each(answer, rest), total) / len(self.members)
        return mean if target.classes else target.centre + target.spread * mean


def expand(expansion: Expansion, matrix: np.ndarray) -> np.ndarray:
    return in_blocks(partial(_expand, expansion), matrix)


def last_z(net: Network, expansion: Expansion, matrix: np.ndarray) -> np.ndarray:
    return in_blocks(partial(_last_z, net, expansion), matrix).astype(np.float64)


def probabilities(z: np.ndarray, net: Network) -> np.ndarray:
    """From z, in float64, so that they sum to 1 and a sure answer still has a finite log loss."""
    if net.layers[-1].activation.name == "sigmoid":
        z = -np.logaddexp(0, -(np.hstack([-z, z]) if z.shape[1] == 1 else z))
    exp = np.exp(z - z.max(axis=1, keepdims=True))
    return exp / exp.sum(axis=1, keepdims=True)


@jax.jit
def _last_z(net: Network, expansion: Expansion, rows: Array) -> Array:
    return batch_forward(net, expansion(rows)).layers[-1].z


@jax.jit
def _expand(expansion: Expansion, rows: Array) -> Array:
    return expansion(rows)
