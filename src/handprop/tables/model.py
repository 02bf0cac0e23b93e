"""A trained table model: every decision about the columns, and a stack of ordinary networks."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.batch import batch_forward
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.tables.encode.encoding import Encoding
from handprop.tables.encode.expansion import Expansion
from handprop.tables.encode.schema import Schema
from handprop.tables.encode.series_scales import SeriesScales
from handprop.tables.encode.surprises import Surprises
from handprop.tables.notes import Notes, raise_warnings, some
from handprop.tables.read.files import read_table
from handprop.tables.settings import CellSettings, FileSettings, Settings
from handprop.tables.tasks import TASKS, Target
from handprop.training.backend.devices import beside
from handprop.training.blocks import block_size, in_blocks
from handprop.training.members import unstack

READING_OPTIONS = [field.name for kind in (CellSettings, FileSettings) for field in fields(kind)]
MOST_OUTPUTS = 2**21  # rows × classes that are held at once, where all are not needed


@dataclass(frozen=True, repr=False)
class TableModel(Schema):
    """What `train` makes and `handprop.load` returns.

    Its methods take a frame, an array, a file's path, a dict of columns, one record as a dict, or
    a list of records. `options` are `decimal`, `dates`, `missing`, `header`, `encoding` and
    `sheet`. Cells unlike those of training raise a `TableWarning` that names their column.
    """

    networks: Network  # a stack
    settings: dict[str, Any]
    given: list[str]  # the settings that the user fixed
    mix: list[dict[str, Any]]  # each kind of network: its name, its count, and its other settings

    def __repr__(self) -> str:
        members, sizes = len(self.networks.layers[-1].bias), self.networks.sizes
        return f"TableModel({self.target.task} {self.target.name!r}, {members} networks of {sizes})"

    def predict(self, data: Any, **options: Any) -> np.ndarray:
        """A class or a number for each row."""
        return self.answers(self.read(data, options))

    def predict_proba(self, data: Any, **options: Any) -> np.ndarray:
        """[rows, classes], in the order of `target.classes`."""
        if not self.target.classes:
            raise ValueError("a regression has no probabilities")
        return self.outputs(self.read(data, options))

    def encode(self, data: Any, **options: Any) -> np.ndarray:
        """The rows as the networks take them, for use with the whole library."""
        return self.expanded(self.read(data, options))

    def decode(self, outputs: Any, data: Any, **options: Any) -> np.ndarray:
        """A regression's answers, from its networks' outputs for `encode(data)`."""
        if self.target.classes:
            raise ValueError("a classifier's networks give probabilities, which need no decoding")
        return self.from_network(np.ravel(outputs).astype(float), self.read(data, options))

    @cached_property
    def members(self) -> list[Network]:
        return unstack(self.networks)

    @property
    def loss(self) -> Loss:
        """The loss of the networks' outputs for `for_network`, without smoothing."""
        return self.target.loss(self.settings["loss"])

    def read(self, data: Any, options: dict[str, Any], depth: int = 2) -> np.ndarray:
        """The compact rows. `depth` counts the calls from the user's code, for warnings."""
        if not options and (matrix := self.compact_numbers(data)) is not None:
            return matrix
        if unknown := [name for name in options if name not in READING_OPTIONS]:
            raise TypeError(
                f"unknown option {unknown[0]!r}: choose from {some(READING_OPTIONS, 9)}"
            )
        settings, notes, surprises = Settings(**options), Notes(), Surprises()
        settings.expect_known_words()
        table = read_table(data, settings, self.expected_to_answer, notes)
        matrix = self.compact_table(table, self.conventions(settings), surprises)
        raise_warnings([*notes, *surprises.notes()], depth)
        return matrix

    def expanded(self, matrix: np.ndarray) -> np.ndarray:
        return expand(self.expansion, matrix)

    def answers(self, matrix: np.ndarray) -> np.ndarray:
        blocks = row_blocks(self.target, len(matrix))
        return np.concatenate([self.target.answers(self.outputs(matrix[b])) for b in blocks])

    def outputs(self, matrix: np.ndarray) -> np.ndarray:
        """For compact rows: probabilities [rows, classes], or numbers in the target's units."""
        classes, (nets, expansion) = len(self.target.classes), self._on_device
        if len(matrix) == 0:
            return np.zeros((0, classes) if classes else 0)
        return self.from_network(mean_outputs(nets, expansion, classes, matrix), matrix)

    @cached_property
    def _on_device(self) -> tuple[Network, Expansion]:
        with beside(self.networks), jax.ensure_compile_time_eval():  # a tracer must not be kept
            return jax.device_put((self.networks, self.expansion))

    def describe(self) -> dict[str, Any]:
        """Everything but the networks, as JSON values."""
        plain = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "networks"}
        return plain | {
            "encodings": [asdict(encoding) for encoding in self.encodings],
            "task": self.target.task,
            "target": asdict(self.target),
            "series": self.series and asdict(self.series),
        }

    @classmethod
    def from_description(cls, description: dict[str, Any], networks: Network) -> "TableModel":
        parts: dict[str, Any] = dict(description, networks=networks)
        parts["encodings"] = [Encoding.from_description(each) for each in parts["encodings"]]
        parts["target"] = TASKS[parts.pop("task")].from_description(parts["target"])
        parts["series"] = parts["series"] and SeriesScales(**parts["series"])
        return cls(**parts)


def row_blocks(target: Target, rows: int) -> Iterator[slice]:
    """Slices whose outputs fit in memory, however many classes there are. There is at least one."""
    size = MOST_OUTPUTS // max(1, len(target.classes))
    return (slice(start, start + size) for start in range(0, max(1, rows), size))


def expand(expansion: Expansion, matrix: np.ndarray) -> np.ndarray:
    if len(matrix) == 0:
        return np.zeros((0, expansion.width), np.float32)
    return np.asarray(in_blocks(partial(_expand, expansion), 256, matrix))


def mean_outputs(nets: Network, expansion: Expansion, classes: int, matrix: Any) -> np.ndarray:
    """The mean of a stack's outputs for compact rows: [rows, classes], or [rows] for a quantity."""
    answer = partial(_mean_answer, nets, expansion, bool(classes))
    with beside(nets), jax.enable_x64(True):
        return np.require(in_blocks(answer, block_size(nets, len(matrix)), matrix), None, "W")


@partial(jax.jit, static_argnums=2)
def _mean_answer(nets: Network, expansion: Expansion, is_classes: bool, rows: Array) -> Array:
    """From z in float64, so that probabilities sum to 1 and a sure one has a finite log loss."""
    xs = expansion(rows)

    def answer(net: Network) -> Array:
        z = batch_forward(net, xs).layers[-1].z.astype(np.float64)
        if not is_classes:
            return net.layers[-1].activation.forward(z[:, 0])
        if net.layers[-1].activation.name == "sigmoid":
            z = jax.nn.log_sigmoid(jnp.hstack([-z, z]) if z.shape[1] == 1 else z)
        return jax.nn.softmax(z)

    members, outputs = nets.layers[-1].bias.shape
    zero = jnp.zeros((len(rows), max(2, outputs)) if is_classes else len(rows))
    total, _ = jax.lax.scan(lambda total, net: (total + answer(net), None), zero, nets)
    return total / members


@jax.jit
def _expand(expansion: Expansion, rows: Array) -> Array:
    return expansion(rows)
