"""What a column means: a number, a date, a category, or nothing that a model should see."""

import re
from typing import NamedTuple

import numpy as np

from handprop.tables.dates import parse_date
from handprop.tables.spelling import name_key
from handprop.tables.table import Labels, Table, Values

KINDS = ("number", "category", "date", "ignore")

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^unnamed\b)|[a-z](Id|ID)$")
_ROW_NAME = re.compile(r"index|idx|row|rowid|rowno|rownumber|no|nr|#|serial|instant")
_PERSON_NAME = re.compile(
    "(customer|client|patient|user|subject|person|participant|individual|account|member|student"
    "|employee|household|device|session|speaker)(id|no|nr|number|code|name|#)?"
)


class Column(NamedTuple):
    """A column as it has been read, before any statistic is taken."""

    name: str
    kind: str  # "number", "date" or "category"
    data: np.ndarray | Labels  # float64 for numbers and dates
    is_forced: bool = False  # the user named its kind

    @property
    def identities(self) -> np.ndarray:
        """Numbers that are equal where the cells are, and NaN where they are missing."""
        if isinstance(self.data, Labels):
            return np.where(self.data.codes < 0, np.nan, self.data.codes)
        return self.data

    @property
    def is_scattered(self) -> bool:
        return (
            isinstance(self.data, Labels) and not self.is_forced and is_scattered(self.data.codes)
        )


def is_scattered(codes: np.ndarray) -> bool:
    """Whether texts repeat too seldom to be categories, as names, ids and comments do."""
    counts = np.bincount(codes[codes >= 0])
    seen, filled = np.count_nonzero(counts), counts.sum()
    return bool((seen > 20 and 2 * seen > filled) or seen == filled >= 8)


def read_column(table: Table, column: int, kind: str | None = None) -> Column:
    """Read a column as the given kind, where strays count as missing, or else as what it holds."""
    name = table.names[column]
    if kind is not None:
        return Column(name, kind, read_as(table, column, kind, is_lenient=True), is_forced=True)
    advice = f", or say what the column is: --type {name + '=%s'!r}"
    numbers = table.numbers(column)
    if holds_numbers(table, column, numbers):
        options = (
            advice.replace("%s", "number")
            + " reads such cells as missing, and =category keeps them"
        )
        return Column(name, "number", table.strictly(column, numbers, "finite number", options))
    labels = table.labels(column)
    sample = labels.keys[:: 1 + len(labels.keys) // 100]
    if 2 * sum(parse_date(key) is not None for key in sample) > len(sample):
        options = advice.replace("%s", "date") + " reads such cells as missing"
        return Column(name, "date", table.strictly(column, table.dates(column), "date", options))
    return Column(name, "category", labels)


def read_as(
    table: Table, column: int, kind: str, is_lenient: bool, day_first: bool | None = None
) -> np.ndarray | Labels:
    if kind == "category":
        return table.labels(column)
    read = table.dates(column, day_first) if kind == "date" else table.numbers(column)
    noun = "date" if kind == "date" else "finite number"
    return read.values if is_lenient else table.strictly(column, read, noun)


def holds_numbers(table: Table, column: int, read: Values) -> bool:
    """Whether any words are strays among numbers, rather than categories beside 1, 2 and 3."""
    words, numbers = len(read.stray), read.values[~np.isnan(read.values)]
    if words == 0 or (words <= max(2, len(numbers) // 20) and len(numbers) > 2 * words):
        return True
    if len(np.unique(numbers)) <= 20:
        return False
    return len(np.unique(table.cells(column, None).codes[read.stray])) <= 3


def is_named_like_id(name: str) -> bool:
    return bool(_ID_NAME.search(name) or _PERSON_NAME.fullmatch(name_key(name)))


def _is_whole(values: np.ndarray) -> bool:
    return bool(np.all(values == np.floor(values)))


def is_row_id(column: Column) -> bool:
    """Whether each row has its own whole number, which in a sorted file gives the answer away."""
    if column.kind != "number" or column.is_forced:
        return False
    values = column.identities
    if len(values) < 3 or not _is_whole(values) or len(np.unique(values)) < len(values):
        return False
    if is_named_like_id(column.name) or _ROW_NAME.fullmatch(name_key(column.name)):
        return True
    steps = np.diff(values)
    is_dense = np.ptp(values) < 1.5 * len(values)
    return len(values) >= 20 and bool(is_dense or (steps > 0).all() or (steps < 0).all())


def is_repeating_id(column: Column) -> bool:
    """Whether it names the customers, patients or the like that several rows belong to."""
    if column.kind == "date" or column.is_forced:
        return False
    if isinstance(column.data, Labels):
        keys = column.data.keys
        is_code = all(re.fullmatch(r"[\w#-]*\d[\w-]*", key) for key in keys[:200])
    else:
        is_code = False
    if not (is_code or is_named_like_id(column.name)):
        return False
    values = column.identities
    values = values[~np.isnan(values)]
    distinct, rows = len(np.unique(values)), len(values)
    if _PERSON_NAME.fullmatch(name_key(column.name)):
        fewest = 10.0
    else:  # a few dozen stores or products are categories, which a model should know
        fewest = max(20, rows / 50) if is_named_like_id(column.name) else max(50, rows / 20)
    return _is_whole(values) and fewest <= distinct < rows


def is_in_date_order(column: Column) -> bool:
    if column.kind != "date":
        return False
    days = column.identities[~np.isnan(column.identities)]
    steps = np.diff(days)
    is_sorted = (steps >= 0).all() or (steps <= 0).all()
    is_mostly_dated = 2 * len(days) > len(column.identities)
    return bool(is_sorted and is_mostly_dated and np.count_nonzero(steps) >= 4)
