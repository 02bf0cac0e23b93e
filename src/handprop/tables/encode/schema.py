"""All that a model knows about a table's columns, and how it finds them in another table."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from handprop.tables.cells.columns import Column
from handprop.tables.cells.values import Conventions
from handprop.tables.encode import series_scales
from handprop.tables.encode.encoding import VECTOR_WIDTH, Encoding, scaled
from handprop.tables.encode.expansion import Expansion
from handprop.tables.encode.series_scales import BASE, NEW_SERIES, SPREAD, SeriesScales
from handprop.tables.encode.surprises import Surprises
from handprop.tables.notes import some
from handprop.tables.read.layout import Expected, is_total
from handprop.tables.read.table import Table
from handprop.tables.settings import CellSettings
from handprop.tables.tasks import Target


class Encoded(NamedTuple):
    """Rows with known answers."""

    matrix: np.ndarray  # compact rows
    truth: np.ndarray  # class indices, or numbers in the target's units
    clusters: np.ndarray | None = None  # equal for rows that are not independent


@dataclass(frozen=True, repr=False)
class Schema:
    encodings: list[Encoding]  # one for each column but the target, in order
    target: Target
    names: list[str]  # the training table's columns
    has_header: bool
    is_robust: bool
    file_encoding: str | None
    missing: list[str]  # codes for an empty cell
    group: str | None
    series: SeriesScales | None

    @cached_property
    def used(self) -> list[Encoding]:
        return [encoding for encoding in self.encodings if encoding.kind != "ignore"]

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion.of(self.used, self.is_robust, len(self._series_inputs))

    @property
    def _series_inputs(self) -> tuple[str, ...]:
        return series_scales.INPUT_NAMES if self.series else ()

    @property
    def input_names(self) -> list[str]:
        names = [name for encoding in self.used for name in encoding.input_names]
        ids = [f"{e.name}, id {i + 1}" for e in self.embedded for i in range(e.lookups)]
        return [*names, *self._series_inputs, *ids]

    @cached_property
    def embedded(self) -> list[Encoding]:
        return [encoding for encoding in self.used if encoding.lookups]

    @property
    def plain_inputs(self) -> int:
        """How many inputs come before the ids."""
        return self.expansion.width - sum(encoding.lookups for encoding in self.embedded)

    @cached_property
    def dense_inputs(self) -> list[tuple[Encoding, str]]:
        """The column and the name of each input of the first dense layer, after the look-ups."""
        owners = self.owners[self.expansion.source[: self.plain_inputs]]
        plain = [(self.used[i], name) for i, name in zip(owners, self.input_names, strict=False)]
        entries = range(1, VECTOR_WIDTH + 1)
        return plain + [(e, f"{e.name}, vector {i}") for e in self.embedded[::-1] for i in entries]

    @cached_property
    def owners(self) -> np.ndarray:
        """For each entry of a compact row, its column's place among the used ones."""
        owners = np.repeat(np.arange(len(self.used)), [e.entries for e in self.used])
        if self.series is None:
            return owners
        key = [encoding.name for encoding in self.used].index(self.series.needed_columns[0])
        return np.append(owners, np.full(len(NEW_SERIES), key))

    @cached_property
    def id_entries(self) -> list[int]:
        """Where the ids' codes are in a compact row."""
        ends = np.cumsum([encoding.entries for encoding in self.used]).tolist()
        return [end - 1 for encoding, end in zip(self.used, ends, strict=True) if encoding.is_id]

    def decisions(self) -> list[dict[str, Any]]:
        """How each column is used, or why it is not."""
        return [{"name": e.name, "kind": e.kind, "detail": e.detail} for e in self.encodings]

    # Reading a later table

    @cached_property
    def expected(self) -> Expected:
        values = (value for encoding in self.used for value in encoding.levels + encoding.rare)
        knows_total = any(len(value) < 20 and is_total(value) for value in values)
        return Expected(self.names, self.file_encoding, knows_total)

    @cached_property
    def expected_to_answer(self) -> Expected:
        """Every row that can be answered must be, so a last "Total" may be a new category."""
        return self.expected._replace(labels=[e.name for e in self.used if e.form is None])

    def conventions(self, settings: CellSettings) -> Conventions:
        conventions = Conventions.of(settings)
        conventions.missing += self.missing
        return conventions

    def find(self, table: Table, name: str) -> int | None:
        """Where a training column is in this table: by name, or by position if either has none."""
        if self.has_header and table.has_header:
            return table.find(name)
        if len(table.names) not in self._positions:
            raise ValueError(
                "without names, columns are matched by position. The model takes"
                f" {len(self.encodings)} besides its target, but this table has {len(table.names)}"
            )
        return self._positions[len(table.names)].get(name)

    @cached_property
    def _positions(self) -> dict[int, dict[str, int]]:
        """The columns' positions, by a table's width: with the target, or without it."""
        layouts = ([encoding.name for encoding in self.encodings], self.names)
        return {len(names): {name: i for i, name in enumerate(names)} for names in layouts}

    def compact_table(
        self, table: Table, conventions: Conventions, surprises: Surprises
    ) -> np.ndarray:
        places = {encoding.name: self.find(table, encoding.name) for encoding in self.used}
        found = {name: place for name, place in places.items() if place is not None}
        if lacking := [name for name in places if name not in found]:
            raise ValueError(f"the model needs the column {some(lacking)}. {table.listing()}")
        columns = (e.read(table.cells(found[e.name]), conventions) for e in self.used)
        return self.compact(columns, table.rows, surprises)

    def written_values(self, table: Table) -> np.ndarray:
        """[rows, used columns]: the cells as a person would see them."""
        places = [self.find(table, encoding.name) for encoding in self.used]
        shown = [table.cells(place).shown() for place in places if place is not None]
        return np.array(shown, object).T

    def own_values(self, table: Table, conventions: Conventions) -> np.ndarray:
        """[rows, used columns]: numbers as they are read, and other cells as they are written."""
        values = np.empty((table.rows, len(self.used)), object)
        for i, encoding in enumerate(self.used):
            if (place := self.find(table, encoding.name)) is not None:
                cells = table.cells(place)
                is_number = encoding.kind == "number"
                values[:, i] = (
                    encoding.read(cells, conventions).data if is_number else cells.shown()
                )
        return values

    # Compact rows

    def compact(self, columns: Iterable[Column], rows: int, surprises: Surprises) -> np.ndarray:
        """[rows, entries] in float32, from one column for each used encoding."""
        matrix = np.empty((rows, len(self.owners)), np.float32)
        keys, filled = {}, 0
        for encoding, column in zip(self.used, columns, strict=True):
            for entry in encoding.compact(column, surprises):
                matrix[:, filled] = entry
                filled += 1
            if self.series and encoding.name in self.series.needed_columns:
                keys[encoding.name] = encoding.identities(column)
        if self.series and rows:
            matrix[:, filled:] = self.series.compact(keys, rows)
        surprises.end_part()
        return matrix

    def compact_numbers(self, data: Any) -> np.ndarray | None:
        """`compact` for all columns at once, if `data` is an array with no surprise. Else None."""
        is_plain = type(data) is np.ndarray and data.dtype.kind in "iuf" and self._numbers
        if not is_plain or data.shape[1:] != (len(self.encodings),) or len(data) == 0:
            return None
        columns, centres, spreads, lows, highs = self._numbers
        matrix, step = np.empty((len(data), len(columns)), np.float32), 1 + 2**16 // len(columns)
        for start in range(0, len(data), step):  # so that the float64 numbers stay in cache
            values = data[start : start + step].take(columns, axis=1)
            if not ((values >= lows) & (values <= highs)).all():
                return None
            matrix[start : start + step] = scaled(values, centres, spreads)
        return matrix

    @cached_property
    def _numbers(self) -> tuple[np.ndarray, ...]:
        """Each entry's column, centre, spread and bounds, if the model takes only plain numbers."""
        if self.series or self.missing or any(e.kind != "number" or e.levels for e in self.used):
            return ()
        entries = []
        for column, encoding in enumerate(self.encodings):
            entries += [(column, s.centre, s.spread, *s.bounds) for s in encoding.scales]
            if encoding.has_missing:  # the flag comes out as 0
                entries.append((column, 0.0, np.inf, -1e300, 1e300))
        return tuple(map(np.array, zip(*entries, strict=True)))

    # The networks' targets

    def for_network(self, rows: Encoded) -> np.ndarray:
        ys = self.target.for_network(rows.truth)
        return (ys - rows.matrix[:, BASE]) / rows.matrix[:, SPREAD] if self.series else ys

    def from_network(self, mean: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        if self.series:
            mean = matrix[:, BASE] + matrix[:, SPREAD] * mean
        return self.target.outputs(mean)
