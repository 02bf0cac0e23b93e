"""All that a model knows about a table's columns, and how it finds them in another table."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import numpy as np

from handprop.tables.columns import NOUNS, read_values
from handprop.tables.dataset import Dataset
from handprop.tables.encoding import Compact, Encoding, Expansion, compact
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
        return jax.device_put(Expansion.of(self.used, self.is_robust))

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
