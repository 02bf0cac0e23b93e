"""The one table type. Whatever the source, a cell is text or has a type, and keeps it."""

import difflib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from handprop.tables.notes import quoted, some
from handprop.tables.read.arrays import cell_text, is_declared_category, to_flags, typed_parts
from handprop.tables.read.names import name_key

MOST_COLUMNS = 20_000


class Places(NamedTuple):
    """Where a person would find each row."""

    word: str  # "line" or "row"
    numbers: np.ndarray

    def name(self, row: int) -> str:
        return f"{self.word} {self.numbers[row]}"

    def of(self, rows: np.ndarray | slice) -> Places:
        return Places(self.word, self.numbers[rows])


@dataclass(frozen=True, eq=False)
class Cells:
    """One column. It has a part for each type among its cells, which is null on the other rows."""

    name: str
    parts: list[pa.Array]
    places: Places
    separator: str = ""
    is_categorical: bool = False  # whether the source declares it so

    def __len__(self) -> int:
        return len(self.places.numbers)

    @property
    def text(self) -> pa.Array | None:
        return next((part for part in self.parts if pa.types.is_large_string(part.type)), None)

    @property
    def is_filled(self) -> np.ndarray:
        return np.any([to_flags(part.is_valid()) for part in self.parts], axis=0)

    def shown(self) -> list[str]:
        """Every cell as a person would see it."""
        texts = [""] * len(self)
        for part in self.parts:
            for row, value in enumerate(part.to_pylist()):
                if value is not None:
                    texts[row] = cell_text(value, part.type)
        return texts

    def shown_at(self, row: int) -> str:
        return "".join(cell_text(p[row].as_py(), p.type) for p in self.parts if p[row].is_valid)

    def cite(self, row: int) -> str:
        text = quoted(self.shown_at(row).strip())
        return f"{self.places.name(row)}: column {self.name!r} holds {text}"


@dataclass(frozen=True, eq=False)
class Table:
    names: list[str]  # distinct; "1", "2" and so on if there is no header
    columns: Sequence[Any]  # as the source holds them, until `cells` is asked for one
    has_header: bool
    places: Places
    separator: str = ""  # of a CSV file
    encoding: str | None = None  # of a CSV file, unless it is UTF-8

    @property
    def rows(self) -> int:
        return len(self.places.numbers)

    def cells(self, column: int) -> Cells:
        source = self.columns[column]
        parts, is_categorical = typed_parts(source), is_declared_category(source)
        return Cells(self.names[column], parts, self.places, self.separator, is_categorical)

    def part(self, rows: slice) -> Table:
        columns = [column[rows] for column in self.columns]
        return replace(self, columns=columns, places=self.places.of(rows))

    def find(self, name: str) -> int | None:
        if name in self._by_name:
            return self._by_name[name]
        close = self._by_key.get(name_key(name), [])
        return close[0] if len(close) == 1 else None

    def locate(self, name: object) -> int:
        column = self.find(str(name))
        if column is None:
            near = difflib.get_close_matches(str(name), self.names, 1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"there is no column {name!r}.{hint} {self.listing()}")
        return column

    def listing(self) -> str:
        if not self.has_header:
            return f"The table has no header, so its columns are numbered 1 to {len(self.names)}."
        return f"The columns are {some(self.names, 60)}."

    @cached_property
    def _by_name(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    @cached_property
    def _by_key(self) -> dict[str, list[int]]:
        columns = defaultdict(list)
        for column, name in enumerate(self.names):
            columns[name_key(name)].append(column)
        return columns


def expect_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"the table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")


def column_names(header: Sequence[object] | None, width: int) -> list[str]:
    expect_width(width)
    if header is None:
        return [str(number) for number in range(1, width + 1)]
    distinct: dict[str, None] = {}
    for number, cell in enumerate(header, 1):
        name = str(cell).strip() or f"unnamed {number}"
        distinct[f"{name} (column {number})" if name in distinct else name] = None
    return list(distinct)
