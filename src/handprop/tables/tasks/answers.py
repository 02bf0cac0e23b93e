"""The column to predict, as it has been read."""

import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from handprop.tables.cells.columns import LARGEST_EXACT, TrainingReader, likely_kind
from handprop.tables.cells.labels import NO_LABEL, Labels, number_key, read_labels
from handprop.tables.cells.numbers import NumberFormat
from handprop.tables.notes import Notes, some
from handprop.tables.read.arrays import cell_text
from handprop.tables.read.names import fold, name_key
from handprop.tables.read.table import Cells


@dataclass(frozen=True, eq=False)
class Answers:
    name: str
    task: str
    values: np.ndarray  # numbers, or places in `labels`; NaN where missing
    labels: list[str] = field(default_factory=list)  # as they are written
    classes: list[Any] = field(default_factory=list)  # the same, as they are answered
    is_exact: bool = False  # whether no two labels are ever taken as one
    form: NumberFormat = field(default_factory=NumberFormat)

    def of(self, rows: np.ndarray) -> Answers:
        return replace(self, values=self.values[rows])

    @classmethod
    def of_classes(cls, name: str, y: np.ndarray) -> Answers:
        """Classes that are answered exactly as they were given, in sorted order."""
        distinct, codes = np.unique(y, return_inverse=True)
        classes = distinct.tolist()
        labels = [cell_text(each) for each in classes]
        return cls(name, "classify", codes.astype(float), labels, classes, is_exact=True)


def read_answers(
    reader: TrainingReader,
    cells: Cells,
    task: str | None,
    is_exact: bool,
    is_lenient: bool,
    notes: Notes,
) -> Answers:
    """With no task given, the cells decide."""
    name = cells.name
    may_be_quantity = task is None and not is_exact
    if task == "regress" or (
        may_be_quantity and likely_kind(cells, reader.conventions) == "number"
    ):
        advice = "" if task else ", or give --task classify"
        column = reader.read_as(cells, "number", is_lenient, advice)
        assert isinstance(column.form, NumberFormat)
        if column.units is not None:
            other = int(np.argmax((column.units >= 0) & (column.units != column.units.max())))
            raise ValueError(
                f"{cells.cite(other)}, but the target needs one unit, and has"
                f" {some(column.form.units)}. Convert the cells, or give --task classify"
            )
        is_measured = column.form.unit or column.form.has_multipliers
        if task == "regress" or not _are_class_numbers(name, column.present, bool(is_measured)):
            return Answers(name, "regress", column.identities, form=column.form)
        if len(np.unique(column.present)) > 2:
            notes.say(f"Taking {name!r} as classes. For a quantity, give --task regress.")

    labels = read_labels(cells, reader.conventions, is_exact)
    if not is_exact and np.any(labels.codes < 0):
        every = read_labels(cells, reader.conventions, is_exact=True).texts
        if words := [text for text in every if fold(text) in NO_LABEL]:
            notes.say(
                f"Taking {some(words)} as no answer. If that is a class, give --exact-labels."
            )
    return _as_classes(name, labels, is_exact)


def _are_class_numbers(name: str, values: np.ndarray, is_measured: bool) -> bool:
    distinct = np.unique(values)
    if len(distinct) <= 2:
        return True
    if is_measured or np.any(distinct % 1) or 4 * len(distinct) > len(values):
        return False
    if re.search("label|class|category", name_key(name)) or distinct[0] > LARGEST_EXACT:
        return True
    return len(distinct) <= 20 and np.ptp(distinct) < 2 * len(distinct)


def _as_classes(name: str, labels: Labels, is_exact: bool) -> Answers:
    order = list(range(len(labels.texts)))
    numbers = [number_key(text) for text in labels.texts]
    if None not in numbers:
        order.sort(key=lambda code: numbers[code] or 0)
    texts = [labels.texts[code] for code in order]
    places = np.append(np.argsort(order), np.nan)
    return Answers(name, "classify", places[labels.codes], texts, as_answered(texts), is_exact)


def as_answered(labels: list[str]) -> list[Any]:
    """Whole numbers are answered as numbers, where that keeps them apart."""
    if all(re.fullmatch(r"-?(0|[1-9][0-9]{0,14})([.,]00?)?", label) for label in labels):
        numbers = [int(number_key(label) or 0) for label in labels]
        if len(set(numbers)) == len(numbers):
            return numbers
    return list(labels)
