"""A table of cells, whether from a file or a data frame, and its columns read as values."""

import difflib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from handprop.tables.dates import orders_shown, parse_date
from handprop.tables.spelling import decimal_mark, label_key, name_key, parse_number

MOST_COLUMNS = 20_000


@dataclass
class Conventions:
    """How a file spells what could be read two ways. None until it is given or seen."""

    decimal: str | None = None
    day_first: bool | None = None
    day_first_in: dict[str, bool] = field(default_factory=dict)  # by column, as cells have shown


class Cells(NamedTuple):
    """A column. Plain numbers may be read already, and each other cell points into `texts`."""

    numbers: np.ndarray  # NaN where the cell is text
    texts: list[str]  # distinct
    codes: np.ndarray  # −1 where the cell is a number


class Values(NamedTuple):
    """A column read as numbers or dates."""

    values: np.ndarray  # float64, NaN where the cell is missing or stray
    stray: np.ndarray  # the rows whose cell is neither a finite value nor missing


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

    def texts(self, column: int) -> list[str]:
        _, texts, codes = self.cells(column, None)
        return [texts[code] for code in codes]

    def cite(self, column: int, row: int) -> str:
        text = self.texts(column)[row].strip()
        return f"{self.place(row)}: column {self.names[column]!r} holds {text[:60]!r}"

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

    def numbers(self, column: int) -> Values:
        known = self.conventions.decimal
        cells = self.cells(column, known or ".")
        if known is None and (known := decimal_mark(cells.texts)):
            self.conventions.decimal = known
            cells = self.cells(column, known)
        values = _parsed(cells, lambda text: parse_number(text, known or "."))
        if known is None:
            for code, text in enumerate(cells.texts):
                if "," in text and parse_number(text) is not None:
                    raise ValueError(
                        f"{self.cite(column, int(np.argmax(cells.codes == code)))}, and no cell"
                        " shows whether its comma marks decimals or thousands: give --decimal comma"
                        " or --decimal point"
                    )
        return values

    def dates(self, column: int, usual_order: bool | None = None) -> Values:
        """`usual_order` is whether the day comes first, should the table itself not show it."""
        cells, name = self.cells(column, None), self.names[column]
        shown, seen = orders_shown(cells.texts), self.conventions.day_first_in
        clear = {order for order in (*shown, seen.get(name)) if order is not None}
        if len(clear) == 2:
            raise ValueError(f"column {name!r} has both day-first and month-first dates")
        hints = [*clear, self.conventions.day_first, usual_order]
        is_dotted = all("." in text[:3] for text in cells.texts if text[:1].isdigit())
        order = next((hint for hint in hints if hint is not None), True if is_dotted else None)
        if order is None and shown:
            code = next(i for i, text in enumerate(cells.texts) if orders_shown([text]))
            raise ValueError(
                f"{self.cite(column, int(np.argmax(cells.codes == code)))}, and no cell shows"
                " whether the day or month comes first: give --dates day-first or month-first"
            )
        if order is not None and shown:
            seen[name] = order
        return _parsed(cells, lambda text: parse_date(text, bool(order)))

    def labels(self, column: int) -> Labels:
        _, texts, codes = self.cells(column, None)
        keys = [label_key(text, self.conventions.decimal or ".") for text in texts]
        ordered = sorted({key for key in keys if key is not None})
        position = {key: i for i, key in enumerate(ordered)}
        tallies: list[Counter[str]] = [Counter() for _ in ordered]
        for key, text, count in zip(keys, texts, np.bincount(codes).tolist(), strict=True):
            if key is not None:
                tallies[position[key]][text.strip()] += count
        spellings = [sorted(tally, key=lambda text: (-tally[text], text)) for tally in tallies]
        recoded = np.array([-1 if key is None else position[key] for key in keys], np.int32)
        return Labels(ordered, spellings, recoded[codes])

    def strictly(self, column: int, read: Values, kind: str, advice: str = "") -> np.ndarray:
        """The values, unless a cell is stray."""
        if len(read.stray):
            more = f" (as do {len(read.stray) - 1} more rows)" if len(read.stray) > 1 else ""
            raise ValueError(
                f"{self.cite(column, read.stray[0])} instead of a {kind}{more}."
                f" Mend or empty the cell{advice}"
            )
        return read.values


def _parsed(cells: Cells, parse: Callable[[str], float | None]) -> Values:
    parsed = np.array([*(np.inf if (x := parse(text)) is None else x for text in cells.texts), 0])
    values = np.where(cells.codes < 0, cells.numbers, parsed[cells.codes])
    is_stray = np.isinf(values)
    return Values(np.where(is_stray, np.nan, values), np.flatnonzero(is_stray))


def expect_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise ValueError(f"the table has {columns:,} columns, and the limit is {MOST_COLUMNS:,}")


def _distinct_names(names: Sequence[str]) -> list[str]:
    distinct: dict[str, None] = {}
    for number, name in enumerate(names, 1):
        name = name.strip() or f"unnamed {number}"
        distinct[f"{name} (column {number})" if name in distinct else name] = None
    return list(distinct)


def some(items: Sequence[str], most: int = 5) -> str:
    """A list for a message, quoted so that the user's text stays text."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest
