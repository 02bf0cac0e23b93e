"""A table of cells, whether from a file or a data frame, and its columns read as values."""

import difflib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from handprop.tables.spelling import label_key, name_key

MOST_COLUMNS = 20_000


@dataclass
class Conventions:
    """How a file spells what could be read two ways."""

    decimal: str | None = None  # as the user gave it
    usual_decimal: str | None = None  # as other cells or the model suggest
    doubts_points: bool = False  # whether 1.234 could be a thousand here
    dates: str | None = None  # the order, as the user gave it
    date_orders: dict[str, str] = field(default_factory=dict)  # by column, as cells have shown


class Cells(NamedTuple):
    """A column. Plain numbers may be read already, and each other cell points into `texts`."""

    numbers: np.ndarray  # NaN where the cell is text
    texts: list[str]  # distinct
    codes: np.ndarray  # −1 where the cell is a number


class Labels(NamedTuple):
    """A column read as categories."""

    keys: list[str]  # sorted
    spellings: list[list[str]]  # for each key, commonest first
    codes: np.ndarray  # −1 where the cell is missing

    def codes_among(self, keys: Sequence[str], unknown: int) -> np.ndarray:
        position = {key: i for i, key in enumerate(keys)}
        return np.array([*(position.get(key, unknown) for key in self.keys), -1])[self.codes]


def text_cells(texts: Iterable[str], numbers: np.ndarray) -> Cells:
    """Cells from numbers, and from one text for each number that is not finite."""
    distinct: dict[str, int] = {}
    is_text, codes = ~np.isfinite(numbers), np.full(len(numbers), -1, np.int32)
    codes[is_text] = [distinct.setdefault(text, len(distinct)) for text in texts]
    return Cells(np.where(is_text, np.nan, numbers), list(distinct), codes)


class Table(ABC):
    def __init__(
        self, names: Sequence[str], has_header: bool, rows: int, conventions: Conventions
    ) -> None:
        expect_width(len(names))
        self.names, self.has_header = _distinct_names(names), has_header
        self.rows, self.conventions = rows, conventions

    @abstractmethod
    def cells(self, column: int, decimal: str | None) -> Cells:
        """A column with its plain numbers read, or all as text if `decimal` is None."""

    @abstractmethod
    def place(self, row: int) -> str:
        """Where a person would find the row."""

    def places(self) -> Callable[[int], str]:
        """`place`, as a function that is quick and outlives the table's file."""
        return self.place

    def texts(self, column: int) -> list[str]:
        _, texts, codes = self.cells(column, None)
        return [texts[code] for code in codes]

    def cite(self, column: int, row: int) -> str:
        text = self.texts(column)[row].strip()
        return f"{self.place(row)}: column {self.names[column]!r} holds {text[:60]!r}"

    def cite_text(self, column: int, text: str) -> str:
        return self.cite(column, self.texts(column).index(text))

    def is_categorical(self, column: int) -> bool:
        """Whether the table itself declares the column to hold categories."""
        return False

    def find(self, name: str) -> int | None:
        if name in self.names:
            return self.names.index(name)
        close = [i for i, each in enumerate(self.names) if name_key(each) == name_key(name)]
        return close[0] if len(close) == 1 else None

    def locate(self, name: str) -> int:
        column = self.find(name)
        if column is None:
            near = difflib.get_close_matches(name, self.names, 1)
            hint = f" Did you mean {near[0]!r}?" if near else ""
            raise ValueError(f"there is no column {name!r}.{hint} {self.listing()}")
        return column

    def listing(self) -> str:
        if not self.has_header:
            return f"The table has no header, so its columns are numbered 1 to {len(self.names)}."
        return f"The columns are {some(self.names, 60)}."

    def labels(self, column: int, is_exact: bool = False) -> Labels:
        """Exact labels are taken as written: `a` is not `A`, and only an empty cell is missing."""
        _, texts, codes = self.cells(column, None)
        keys = [(text.strip() or None) if is_exact else label_key(text) for text in texts]
        ordered = sorted({key for key in keys if key is not None})
        position = {key: i for i, key in enumerate(ordered)}
        tallies: list[Counter[str]] = [Counter() for _ in ordered]
        for key, text, count in zip(keys, texts, np.bincount(codes).tolist(), strict=True):
            if key is not None:
                tallies[position[key]][text.strip()] += count
        spellings = [sorted(tally, key=lambda text: (-tally[text], text)) for tally in tallies]
        recoded = np.array([-1 if key is None else position[key] for key in keys], np.int32)
        return Labels(ordered, spellings, recoded[codes])


def expect_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"the table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")


def _distinct_names(names: Sequence[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name.strip() or f"unnamed {number}"
        distinct[f"{name} (column {number})" if name in distinct else name] = None
    return list(distinct)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(items: Sequence[str], most: int = 5) -> str:
    """A list for a message, quoted so that the user's text stays text."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest
