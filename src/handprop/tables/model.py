"""A trained table model: every decision about the columns, and a stack of ordinary networks."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.tables.act.centres import Centres
from handprop.tables.act.ranges import Ranges
from handprop.tables.act.reasons import Reasons, effects_of
from handprop.tables.act.thresholds import NO_TALLY, chosen_threshold, expect_one_aim, needs_tally
from handprop.tables.cells.values import Conventions
from handprop.tables.encode.encoding import Encoding
from handprop.tables.encode.expansion import Expansion
from handprop.tables.encode.schema import Schema
from handprop.tables.encode.series_scales import SeriesScales
from handprop.tables.encode.surprises import Surprises
from handprop.tables.notes import Notes, raise_warnings, some
from handprop.tables.outputs import expand, mean_outputs
from handprop.tables.read.files import read_table
from handprop.tables.read.table import Table
from handprop.tables.settings import CellSettings, FileSettings, Settings, ThresholdSettings
from handprop.tables.tasks import TASKS, Classification
from handprop.tables.tasks.tally import Tally
from handprop.training.backend.devices import beside, on_host
from handprop.training.members import unstack

READING_OPTIONS = [field.name for kind in (CellSettings, FileSettings) for field in fields(kind)]
MOST_CELLS = 2**21  # that are held at once, where all are not needed
OPTIONAL_PARTS: dict[str, Any] = {
    "series": SeriesScales,
    "centres": Centres,
    "ranges": Ranges.from_description,
    "tally": Tally,
}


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
    centres: Centres | None = None  # for reasons
    ranges: Ranges | None = None  # of a regression
    tally: Tally | None = None  # of two classes' out-of-fold answers, to choose a threshold by

    def __repr__(self) -> str:
        members, sizes = len(self.networks.layers[-1].bias), self.networks.sizes
        return f"TableModel({self.target.task} {self.target.name!r}, {members} networks of {sizes})"

    def __getstate__(self) -> dict[str, Any]:
        """For pickle, which would put JAX's arrays on the default device as it loads them."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"networks": jax.device_get(self.networks)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        with on_host():
            vars(self).update(state, networks=jax.device_put(state["networks"]))

    def predict(self, data: Any, **options: Any) -> np.ndarray:
        """A class or a number for each row."""
        return self.answers(self.read(data, options))

    def predict_proba(self, data: Any, **options: Any) -> np.ndarray:
        """[rows, classes], in the order of `target.classes`."""
        if not self.target.classes:
            raise ValueError("a regression has no probabilities")
        return self.outputs(self.read(data, options))

    def predict_interval(self, data: Any, coverage: float = 0.9, **options: Any) -> np.ndarray:
        """[rows, 2]: a lower and an upper bound, which hold that share of the true values."""
        self.ranges_for(coverage)
        matrix = self.read(data, options)
        return self.bounds(matrix, self.outputs(matrix), coverage)

    def reasons(self, data: Any, *, for_class: Any = None, **options: Any) -> Reasons:
        """How much each column moved each row's answer, away from that for typical rows.

        For classes, the answer is the probability of `for_class`. By default that is the positive
        one of two, or else each row's likeliest.
        """
        return self.reasons_in(data, for_class, options, depth=3)

    def with_threshold(
        self,
        threshold: float | None = None,
        *,
        recall: float | None = None,
        miss_cost: float | None = None,
        false_alarm_cost: float | None = None,
    ) -> TableModel:
        """The same model, which answers with the positive class from another probability up.

        Give that, or the `recall` that you want, or what each kind of mistake costs. Those choose
        it from the out-of-fold answers for the training rows. A cost that is not given is 1.
        """
        aim = ThresholdSettings(
            threshold=threshold,
            recall=recall,
            miss_cost=miss_cost,
            false_alarm_cost=false_alarm_cost,
        )
        model = self.with_threshold_for(aim, notes := Notes())
        raise_warnings(notes)
        return model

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
        return self._read_table(data, options, depth + 1)[0]

    def _read_table(
        self, data: Any, options: dict[str, Any], depth: int
    ) -> tuple[np.ndarray, Table, Conventions]:
        (table, conventions, notes), surprises = self.open_table(data, options), Surprises()
        matrix = self.compact_table(table, conventions, surprises)
        raise_warnings([*notes, *surprises.notes()], depth)
        return matrix, table, conventions

    def open_table(self, data: Any, options: dict[str, Any]) -> tuple[Table, Conventions, Notes]:
        if unknown := [name for name in options if name not in READING_OPTIONS]:
            raise TypeError(
                f"unknown option {unknown[0]!r}: choose from {some(READING_OPTIONS, 9)}"
            )
        settings, notes = Settings(**options), Notes()
        settings.expect_known_words()
        table = read_table(data, settings, self.expected_to_answer, notes)
        return table, self.conventions(settings), notes

    def expanded(self, matrix: np.ndarray) -> np.ndarray:
        return expand(self.expansion, matrix)

    def answers(self, matrix: np.ndarray) -> np.ndarray:
        blocks = row_blocks(len(self.target.classes), len(matrix))
        return np.concatenate([self.target.answers(self.outputs(matrix[b])) for b in blocks])

    def outputs(self, matrix: np.ndarray) -> np.ndarray:
        """For compact rows: probabilities [rows, classes], or numbers in the target's units."""
        classes, (nets, expansion) = len(self.target.classes), self._on_device
        if len(matrix) == 0:
            return np.zeros((0, classes) if classes else 0)
        return self.from_network(mean_outputs(nets, expansion, classes, matrix), matrix)

    def with_threshold_for(self, aim: ThresholdSettings, notes: Notes) -> TableModel:
        expect_one_aim(aim)
        threshold = aim.threshold
        if needs_tally(aim):
            self.target.expect_two_classes()
            if self.tally is None:
                raise ValueError(NO_TALLY)
            threshold = chosen_threshold(self.tally, aim, notes)
        return replace(self, target=self.target.with_threshold(threshold))

    def ranges_for(self, coverage: float) -> Ranges:
        if self.target.classes:
            raise ValueError("a range needs a regression. For classes, see their probabilities")
        if self.ranges is None:
            raise ValueError(
                "this model has no ranges, which need errors on ten rows that it had not learnt."
                " Train it again, with a --validation-fraction above 0 and about 30 rows, or 50 for"
                " a forecast"
            )
        self.ranges.expect_coverage(coverage)
        return self.ranges

    def bounds(self, matrix: np.ndarray, answers: np.ndarray, coverage: float) -> np.ndarray:
        """[rows, 2], around the answers for compact rows."""
        ranges, parts = self.ranges_for(coverage), []
        for block in row_blocks(self.expansion.width, len(matrix)):
            with beside(self.networks):
                xs = expand(self._on_device[1], matrix[block])
            parts.append(ranges.bounds(self, matrix[block], xs, answers[block], coverage))
        return np.concatenate(parts)

    def reasons_in(self, data: Any, for_class: Any, options: dict[str, Any], depth: int) -> Reasons:
        matrix, table, conventions = self._read_table(data, options, depth)
        outputs = self.outputs(matrix)
        wanted = self.explained_classes(outputs, for_class)
        effects, bases = self.effects(matrix, outputs, wanted)
        shape = len(matrix), len(self.encodings)
        is_used = [encoding.kind != "ignore" for encoding in self.encodings]
        values, own = np.zeros(shape), np.full(shape, "", object)
        values[:, is_used], own[:, is_used] = effects, self.own_values(table, conventions)
        explained = np.full(len(matrix), self.target.name)
        if wanted is not None:
            explained = np.array(self.target.classes)[wanted]
        names = [encoding.name for encoding in self.encodings]
        return Reasons(values, bases, own, names, explained)

    def explained_classes(self, outputs: np.ndarray, for_class: Any = None) -> np.ndarray | None:
        """For each row, the class whose probability the reasons explain."""
        target = self.target
        if not isinstance(target, Classification):
            if for_class is not None:
                raise ValueError("a regression has no classes to give reasons for")
            return None
        index = target.positive if for_class is None else target.index_of(for_class)
        return outputs.argmax(axis=1) if index is None else np.full(len(outputs), index)

    def expect_centres(self) -> Centres:
        if self.centres is None:
            raise ValueError("this model's file is too old to give reasons: train it again")
        return self.centres

    def effects(
        self, matrix: np.ndarray, outputs: np.ndarray, wanted: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """[rows, used columns], and each row's base, which add up to its output."""
        centres = self.expect_centres()
        if len(matrix) == 0:
            return np.zeros((0, len(self.used))), np.zeros(0)
        answers = outputs if wanted is None else outputs[np.arange(len(outputs)), wanted]
        return effects_of(self, self._on_device[0], centres, matrix, answers, wanted)

    @cached_property
    def _on_device(self) -> tuple[Network, Expansion]:
        with beside(self.networks), jax.ensure_compile_time_eval():  # a tracer must not be kept
            return jax.device_put((self.networks, self.expansion))

    def describe(self) -> dict[str, Any]:
        """Everything but the networks, as JSON values."""
        plain = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "networks"}
        plain |= {name: plain[name] and asdict(plain[name]) for name in OPTIONAL_PARTS}
        return plain | {
            "encodings": [asdict(encoding) for encoding in self.encodings],
            "task": self.target.task,
            "target": asdict(self.target),
        }

    @classmethod
    def from_description(cls, description: dict[str, Any], networks: Network) -> TableModel:
        parts: dict[str, Any] = dict(description, networks=networks)
        parts["encodings"] = [Encoding.from_description(each) for each in parts["encodings"]]
        parts["target"] = TASKS[parts.pop("task")].from_description(parts["target"])
        for name, kind in OPTIONAL_PARTS.items():
            parts[name] = parts.get(name) and kind(**parts[name])
        return cls(**parts)


def row_blocks(width: int, rows: int) -> Iterator[slice]:
    """Slices that fit in memory, however many numbers each row has. There is at least one."""
    size = max(1, MOST_CELLS // max(1, width))
    return (slice(start, start + size) for start in range(0, max(1, rows), size))
