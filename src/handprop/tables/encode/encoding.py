"""All that a model holds about one column, and how it reduces the column to a few numbers."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from handprop.tables.cells.columns import Column, Format, read_values
from handprop.tables.cells.dates import DateFormat
from handprop.tables.cells.labels import UNKNOWN, Labels, Vocabulary, read_labels
from handprop.tables.cells.numbers import NumberFormat
from handprop.tables.cells.values import Conventions
from handprop.tables.encode.surprises import EMPTY, FAR, UNSEEN, Surprises
from handprop.tables.encode.text import bags, words_in
from handprop.tables.notes import counted
from handprop.tables.read.table import Cells

LARGEST = 1e6  # scaled numbers are capped here, so that float32 cannot overflow
MISSING, OTHER = -1, UNKNOWN  # codes beside those of the levels
VECTOR_WIDTH = 8  # of an embedded column


@dataclass(frozen=True)
class Scale:
    """How one number enters: as s = (x − centre)/spread, and as its progress through each bin."""

    part: str  # "value", or the part of a date
    centre: float
    spread: float
    low: float
    high: float
    edges: list[float]  # in units of s
    means: list[float]  # each bin's mean input, which is subtracted
    # For an input that is not squashed: the lowest, highest, mean and standard deviation of s.
    unsquashed: list[float] = field(default_factory=list)

    @property
    def bounds(self) -> tuple[float, float]:
        """A number outside these is further from the training range than that range is wide."""
        width = self.high - self.low
        return self.low - width, self.high + width


@dataclass(frozen=True)
class Encoding:
    """A column's entries in a compact row are its scaled numbers, words or tokens, and a code."""

    name: str
    kind: str  # "number", "date", "category", "text" or "ignore"
    reason: str = ""  # why it is ignored
    form: Format | None = None
    is_lenient: bool = False  # stray cells count as missing
    scales: list[Scale] = field(default_factory=list)
    words: list[str] = field(default_factory=list)  # each has an input, in a version 1 file
    levels: list[str] = field(default_factory=list)  # categories or units; each has an input
    rare: list[str] = field(default_factory=list)  # known but with no input, in a version 1 file
    has_other: bool = False  # whether those and unknown values share an input
    has_missing: bool = False
    is_id: bool = False  # training hides it on some rows, to learn an answer for new ids
    lookups: int = 0  # of a row in its embedding: one for a level, or a text's tokens
    tokens: list[int] = field(default_factory=list)  # the hashes that have a vector

    @classmethod
    def from_description(cls, fields: dict[str, Any]) -> Encoding:
        form = fields["form"]
        if form is not None:
            is_date = fields["kind"] == "date"
            form = DateFormat(**form) if is_date else NumberFormat.from_description(form)
        scales = [Scale(**scale) for scale in fields["scales"]]
        return replace(cls(**fields), form=form, scales=scales)

    @property
    def detail(self) -> str:
        """For the table of columns."""
        parts = [self.reason, self.form.detail if self.form else ""]
        if self.kind == "category":
            parts = [counted(len(self.levels), "value")]
            if self.rare or self.has_other:
                parts[0] += " and rarer ones"
        if self.words:
            parts = [f"the {len(self.words)} commonest words"]
        if self.tokens:
            parts = [f"{len(self.tokens):,} words, pairs and pieces"]
        if self.lookups:
            parts.append("embedded")
        if self.has_missing:
            parts.append("missing cells flagged")
        return ", ".join(filter(None, parts))

    @property
    def codes(self) -> list[int]:
        """The values of the column's code that each have a one-hot input."""
        flags = {OTHER: self.has_other, MISSING: self.has_missing}
        levels = range(0 if self.lookups else len(self.levels))
        return [*levels, *(code for code in flags if flags[code])]

    @property
    def entries(self) -> int:
        return self.lookups or len(self.scales) + len(self.words) + bool(self.codes)

    @property
    def input_names(self) -> list[str]:
        """Apart from its ids."""
        names = []
        for scale in self.scales:
            name = self.name if scale.part == "value" else f"{self.name}, {scale.part}"
            values = scale.centre + scale.spread * np.array(scale.edges)
            edges = [f"{value:.6g}" for value in values.round(9)]
            if self.kind == "date" and scale.part == "value":
                edges = values.round().astype("datetime64[D]").astype(str).tolist()
            names += [name, *(f"{name}, ramp from {a} to {b}" for a, b in pairwise(edges))]
            if scale.unsquashed:
                names.append(f"{name}, unsquashed")
        coded = {OTHER: "rare", MISSING: "missing"} | dict(enumerate(self.levels))
        labels = [*self.words, *(coded[code] for code in self.codes)]
        return names + [f"{self.name}: {label}?" for label in labels]

    @property
    def table_rows(self) -> int:
        """Of its embedding."""
        return len(self.tokens or self.levels)

    @cached_property
    def _places(self) -> dict[int, int]:
        return {token: place for place, token in enumerate(self.tokens)}

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.levels + self.rare)

    def read(self, cells: Cells, conventions: Conventions) -> Column:
        """Read a later table's column as the training column was read."""
        if self.form is None:
            return Column(self.name, "category", read_labels(cells, conventions))
        read = read_values(cells, self.form, conventions)
        if not self.is_lenient:
            read.expect_no_strays(cells, self.form.wanted, self.form.advice)
        return Column(self.name, self.kind, read.values, self.form, read.units)

    def identities(self, column: Column) -> np.ndarray:
        """A number for each row's value, which is the same in any table."""
        data = column.data
        return self._vocabulary.codes(data) if isinstance(data, Labels) else data

    def compact(self, column: Column, surprises: Surprises) -> list[np.ndarray]:
        """The column's entries. Cells unlike those of training are counted in `surprises`."""
        data = column.data
        if isinstance(data, Labels) and self.kind == "text":
            found = (
                bags(data, self._places, self.lookups) if self.lookups else self._word_flags(data)
            )
            return list(found.T)
        if isinstance(data, Labels):
            codes = self._vocabulary.codes(data)
            if np.any(is_unseen := codes == UNKNOWN):
                surprises.add(UNSEEN, self.name, is_unseen, data.texts[data.codes[is_unseen][0]])
            entries, is_missing = [np.where(codes < len(self.levels), codes, OTHER)], codes == -1
        else:
            entries, is_missing = self._numbers(data, surprises), np.isnan(data)
            if self.levels and column.units is not None:
                entries.append(np.where((column.units < 0) & ~is_missing, OTHER, column.units))
            elif self.has_missing:
                entries.append(np.where(is_missing, MISSING, 0))
        if not self.has_missing and is_missing.any():
            surprises.add(EMPTY, self.name, is_missing)
        return entries

    def _numbers(self, values: np.ndarray, surprises: Surprises) -> list[np.ndarray]:
        parts, entries = number_parts(self.kind, values), []
        for scale in self.scales:
            x, (low, high) = parts[scale.part], scale.bounds
            entries.append(np.where(np.isnan(x), 0, scaled(x, scale.centre, scale.spread)))
            if scale.part == "value" and np.any(is_far := (x < low) | (x > high)):
                surprises.add(FAR, self.name, is_far)
        return entries

    def _word_flags(self, labels: Labels) -> np.ndarray:
        places = {word: i for i, word in enumerate(self.words)}
        flags = np.zeros((len(labels.texts) + 1, len(places)), bool)  # the last is for no text
        for code in np.flatnonzero(labels.counts):
            flags[code, [places[w] for w in words_in(labels.texts[code]) if w in places]] = True
        return flags[labels.codes]


def number_parts(kind: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """A number as it is, or a date's place in the year, month, week and day."""
    if kind == "number":
        return {"value": values}
    dates = np.floor(np.nan_to_num(values)).astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    return date_parts(values, months.astype(float) % 12, (dates - months).astype(float))


def date_parts(days: Any, month: Any, day: Any) -> dict[str, Any]:
    """The month and its day count from 0. Here and in `scaled`, arrays may be NumPy's or JAX's."""
    xp, angle = days.__array_namespace__(), 2 * np.pi * days / 365.2425
    return {
        "value": days,
        "sine of the year": xp.sin(angle),
        "cosine of the year": xp.cos(angle),
        "month": month + 0 * days,  # so that it is NaN where the date is missing
        "day of the month": day + 0 * days,
        "day of the week": (xp.floor(days) + 3) % 7,
        "time of day": xp.round(days % 1 * 86400),
    }


def scaled(values: Any, centre: Any, spread: Any) -> Any:
    xp = values.__array_namespace__()
    with np.errstate(over="ignore"):
        return xp.minimum(xp.maximum((values - centre) / spread, -LARGEST), LARGEST)
