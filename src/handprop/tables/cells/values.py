"""What numbers and dates share: the user's word on them, stray cells, and doubts about a file."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handprop.tables.cells.spelling import MISSING_VALUE, split_number
from handprop.tables.notes import counted
from handprop.tables.read.arrays import cell_text, to_flags
from handprop.tables.read.names import fold
from handprop.tables.read.table import Cells
from handprop.tables.settings import CellSettings, as_list

STRAY = math.inf  # what a reader gives for a cell that does not fit, where a missing one gives NaN


@dataclass
class Conventions:
    """What the user says about cells, and what one file has shown so far."""

    decimal: str | None = None
    dates: str | None = None
    missing: list[str] = field(default_factory=list)
    is_training: bool = False
    _shown: dict[tuple[str, bool], str] = field(default_factory=dict)
    _departed: set[str] = field(default_factory=set)  # columns

    @classmethod
    def of(cls, settings: CellSettings, is_training: bool = False) -> Conventions:
        decimal = {"point": ".", "comma": ","}.get(settings.decimal or "", settings.decimal)
        missing = [cell_text(value) for value in as_list(settings.missing)]
        return cls(decimal, settings.dates, missing, is_training)

    @cached_property
    def missing_words(self) -> frozenset[str]:
        return frozenset(map(fold, self.missing))

    @cached_property
    def missing_numbers(self) -> list[float]:
        written = filter(None, map(split_number, self.missing))
        numbers = (w.value(w.marks[0]) for w in written if not w.suffix)
        return [number for number in numbers if number is not None]

    def is_missing(self, text: str) -> bool:
        """Among numbers and dates."""
        key = fold(text)
        return key in MISSING_VALUE or key in self.missing_words

    def has_departed(self, column: str) -> bool:
        return column in self._departed

    def witness(self, cells: Cells, row: int, departs: bool, advice: str) -> None:
        """Record a cell that departs from the model's reading, or one that could be read two ways.

        Either is fine alone. Together they suggest that the second kind is being misread, and a
        new vote would make one row's answer depend on another row. So that stops. A file has one
        style, so all the columns that the same `advice` would settle count together.
        """
        if departs:
            self._departed.add(cells.name)
        self._shown.setdefault((advice, departs), cells.cite(row))
        if (advice, not departs) in self._shown:
            raise ValueError(
                f"{self._shown[advice, True]}, which is not written as in training, so it is"
                f" unclear how to read {self._shown[advice, False]}. Mend the first cell, or"
                f" {advice}"
            )


class Values(NamedTuple):
    """A column read as numbers or as dates."""

    values: np.ndarray  # float64, NaN where the cell is missing or stray
    stray: np.ndarray  # the rows whose cell does not fit the reading
    units: np.ndarray | None = None  # in a column of several units, each row's; −1 if missing

    @classmethod
    def of(cls, cells: Cells, read_part: Callable[[pa.Array], np.ndarray]) -> Values:
        values = np.full(len(cells), np.nan)
        for part in cells.parts:
            is_filled = to_flags(pc.is_valid(part)) if part.null_count else True
            np.copyto(values, read_part(part), where=is_filled)
        stray = np.flatnonzero(np.isinf(values))
        values[stray] = np.nan
        return cls(values, stray)

    def expect_no_strays(self, cells: Cells, wanted: str, advice: str = "") -> None:
        if len(self.stray):
            others = len(self.stray) - 1
            more = f", and so for {counted(others, 'more row')}" if others else ""
            raise ValueError(
                f"{cells.cite(self.stray[0])} instead of {wanted}{more}. Mend or empty the cell,"
                f" or name it with --missing{advice}"
            )


def settled(votes: Counter[str], open_cells: int) -> str | None:
    """The reading that most cells require, if they are too many to be typos beside `open_cells`."""
    for reading, count in votes.most_common(1):
        if count >= 2 and 20 * count >= open_cells:
            return reading
    return None


def first_row(codes: np.ndarray, code: int) -> int:
    return int(np.argmax(codes == code))
