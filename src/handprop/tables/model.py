"""A trained table model: every decision about the columns, and a stack of ordinary networks."""

from dataclasses import asdict, dataclass, fields
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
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
from handprop.training.blocks import block_size, in_blocks
from handprop.training.devices import beside
from handprop.training.ensemble import unstack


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
        plain = self.compact_numbers(data)
        return self.compact(Frame(data, self.conventions())).matrix if plain is None else plain

    def outputs(self, matrix: np.ndarray) -> np.ndarray:
        """The members' mean: probabilities [rows, classes], or numbers in the target's units."""
        target, (nets, expansion) = self.target, self._on_device
        if len(matrix) == 0:
            return np.zeros((0, len(target.classes)) if target.classes else 0)
        answer = partial(_mean_answer, nets, expansion, bool(target.classes))
        with beside(nets), jax.enable_x64(True):
            mean = np.require(in_blocks(answer, block_size(nets, len(matrix)), matrix), None, "W")
        return mean if target.classes else target.centre + target.spread * mean

    @cached_property
    def _on_device(self) -> tuple[Network, Expansion]:
        with beside(self.networks), jax.ensure_compile_time_eval():  # a tracer must not be kept
            return jax.device_put((self.networks, self.expansion))


def expand(expansion: Expansion, matrix: np.ndarray) -> np.ndarray:
    return np.asarray(in_blocks(partial(_expand, expansion), 256, matrix))


def last_z(net: Network, expansion: Expansion, matrix: np.ndarray) -> np.ndarray:
    z = in_blocks(partial(_last_z, net, expansion), block_size(net, len(matrix)), matrix)
    return np.asarray(z, np.float64)


@partial(jax.jit, static_argnums=2)
def _mean_answer(nets: Network, expansion: Expansion, is_classes: bool, rows: Array) -> Array:
    """From z in float64, so that probabilities sum to 1 and a sure one has a finite log loss."""
    xs = expansion(rows)

    def answer(net: Network) -> Array:
        z = batch_forward(net, xs).layers[-1].z.astype(np.float64)
        if not is_classes:
            return z[:, 0]
        if net.layers[-1].activation.name == "sigmoid":
            z = jax.nn.log_sigmoid(jnp.hstack([-z, z]) if z.shape[1] == 1 else z)
        return jax.nn.softmax(z)

    members, outputs = nets.layers[-1].bias.shape
    zero = jnp.zeros((len(rows), max(2, outputs)) if is_classes else len(rows))
    total, _ = jax.lax.scan(lambda total, net: (total + answer(net), None), zero, nets)
    return total / members


@jax.jit
def _last_z(net: Network, expansion: Expansion, rows: Array) -> Array:
    return batch_forward(net, expansion(rows)).layers[-1].z


@jax.jit
def _expand(expansion: Expansion, rows: Array) -> Array:
    return expansion(rows)
