"""All that a model knows about a table's columns, and how it finds them in another table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from handprop.tables.columns import NOUNS, read_values
from handprop.tables.dataset import Dataset
from handprop.tables.encoding import Compact, Encoding, Expansion, compact, scaled
from handprop.tables.table import Conventions, Labels, Table, some
from handprop.tables.target import Target


@dataclass(frozen=True, repr=False)
class Schema:
    encodings: list[Encoding]  # one for each column but the target, in order
    target: Target
    names: list[str]  # the training table's columns
    has_header: bool
    is_robust: bool
    decimal: str | None
    group: str | None

    @cached_property
    def used(self) -> list[Encoding]:
        return [encoding for encoding in self.encodings if encoding.kind != "ignore"]

    @cached_property
    def expansion(self) -> Expansion:
        return Expansion.of(self.used, self.is_robust)

    def conventions(self) -> Conventions:
        return Conventions(usual_decimal=self.decimal)

    def decisions(self) -> list[dict[str, Any]]:
        return [{"name": e.name, "kind": e.kind, "detail": e.detail} for e in self.encodings]

    def find(self, table: Table, name: str) -> int | None:
        """Where a training column is in this table: by name, or by position if either has none."""
        if self.has_header and table.has_header:
            return table.find(name)
        for names in (self.names, [encoding.name for encoding in self.encodings]):
            if len(names) == len(table.names):
                return names.index(name) if name in names else None
        raise ValueError(
            f"without names, columns are matched by position. The model takes {len(self.encodings)}"
            f" besides its target, but this table has {len(table.names)}"
        )

    def compact(self, table: Table) -> Compact:
        columns = [self.find(table, encoding.name) for encoding in self.used]
        if lacking := [
            e.name for e, column in zip(self.used, columns, strict=True) if column is None
        ]:
            raise ValueError(f"the model needs the column {some(lacking)}. {table.listing()}")
        data = (
            _read(table, column, e)
            for e, column in zip(self.used, columns, strict=True)
            if column is not None
        )
        return compact(self.used, data, table.rows)

    def compact_numbers(self, data: Any) -> np.ndarray | None:
        """`compact` for all columns at once, if `data` is an array of finite numbers. Else None."""
        is_plain = type(data) is np.ndarray and data.dtype.kind in "iuf" and self._numbers
        if not is_plain or data.shape[1:] != (len(self.encodings),) or len(data) == 0:
            return None
        columns, centres, spreads = self._numbers
        matrix, step = np.empty((len(data), len(columns)), np.float32), 1 + 2**16 // len(columns)
        for start in range(0, len(data), step):  # so that the float64 numbers stay in cache
            values = data[start : start + step].take(columns, axis=1)
            if not np.isfinite(values).all():
                return None
            matrix[start : start + step] = scaled(values, centres, spreads)
        return matrix

    @cached_property
    def _numbers(self) -> tuple[np.ndarray, ...]:
        """Each compact entry's column, centre and spread, if the model takes only numbers."""
        if any(encoding.kind != "number" for encoding in self.used):
            return ()
        entries = []
        for column, encoding in enumerate(self.encodings):
            entries += [(column, scale.centre, scale.spread) for scale in encoding.scales]
            entries += [(column, 0.0, np.inf)] * encoding.has_missing  # the flag comes out as 0
        return tuple(map(np.array, zip(*entries, strict=True)))

    def compact_rows(self, data: Dataset, rows: np.ndarray) -> np.ndarray:
        """The compact matrix for some rows of the table that was read for training."""
        read = {column.name: column.data for column in data.features}
        chosen = (
            values._replace(codes=values.codes[rows])
            if isinstance(values, Labels)
            else values[rows]
            for values in (read[encoding.name] for encoding in self.used)
        )
        return compact(self.used, chosen, len(rows)).matrix


def _read(table: Table, column: int, encoding: Encoding) -> np.ndarray | Labels:
    if encoding.kind == "category":
        return table.labels(column)
    read = read_values(table, column, encoding.kind, encoding.form)
    return (
        read.values if encoding.is_lenient else read.strictly(table, column, NOUNS[encoding.kind])
    )
