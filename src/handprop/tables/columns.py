"""What a column means: a number, a date or a category."""

import re
from typing import NamedTuple

import numpy as np

from handprop.tables.dates import is_date
from handprop.tables.spelling import name_key
from handprop.tables.table import Labels, Table
from handprop.tables.values import Values, read_dates, read_numbers

KINDS = ("number", "category", "date", "ignore")
NOUNS = {"number": "finite number", "date": "date"}

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
_PERSON = (
    "customer|cust|client|patient|user|subject|person|participant|individual|student|employee"
    "|speaker"
)
_SUFFIX = "id|no|nr|num|number|key|code|ref|name|#"
_PERSON_NAME = re.compile(
    f"({_PERSON})({_SUFFIX})?|(account|member|household|device|session)({_SUFFIX})"
)


class Column(NamedTuple):
    """A column as it has been read, before any statistic is taken."""

    name: str
    kind: str  # "number", "date" or "category"
    data: np.ndarray | Labels  # float64 for numbers and dates
    form: str = ""  # the numbers' unit, or the dates' order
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
    seen, filled, common = np.count_nonzero(counts), counts.sum(), counts[counts >= 5].sum()
    return bool((seen > 20 and 2 * seen > filled and 5 * common < filled) or seen == filled >= 8)


def is_named_like_person(name: str) -> bool:
    return bool(_PERSON_NAME.fullmatch(name_key(name)))


def is_named_like_id(name: str) -> bool:
    return bool(_ID_NAME.search(name)) or is_named_like_person(name)


def read_column(table: Table, column: int, kind: str | None = None) -> Column:
    """Read a column as the given kind, where strays count as missing, or else as what it holds."""
    name = table.names[column]
    if kind == "category" or (kind is None and table.is_categorical(column)):
        return Column(name, "category", table.labels(column), is_forced=kind is not None)
    if kind is not None:
        read = read_values(table, column, kind)
        if np.isnan(read.values).all():
            read.strictly(table, column, kind, f". No cell of this column is a {kind}")
        return Column(name, kind, read.values, read.form, is_forced=True)

    numbers = read_numbers(table, column)
    present = numbers.values[~np.isnan(numbers.values)]
    is_whole = len(present) > 0 and bool(np.all(present == np.floor(present)))
    if is_whole and is_named_like_id(name):  # as text, since a long id loses digits as a number
        return Column(name, "category", table.labels(column))
    if holds_numbers(table, column, numbers):
        is_packed_date = is_whole and all(is_date(f"{x:.0f}") for x in np.unique(present))
        kind, read = ("date", read_dates(table, column)) if is_packed_date else ("number", numbers)
    else:
        labels = table.labels(column)
        sample = labels.keys[:: 1 + len(labels.keys) // 100]
        if 2 * sum(map(is_date, sample)) <= len(sample):
            return Column(name, "category", labels)
        kind, read = "date", read_dates(table, column)
    advice = (
        f", or say what the column is: --type {f'{name}={kind}'!r} reads such cells as missing,"
        " and =category keeps them"
    )
    return Column(name, kind, read.strictly(table, column, NOUNS[kind], advice), read.form)


def read_values(table: Table, column: int, kind: str, form: str | None = None) -> Values:
    return (
        read_dates(table, column, form or "")
        if kind == "date"
        else read_numbers(table, column, form)
    )


def holds_numbers(table: Table, column: int, read: Values) -> bool:
    """Whether any words are strays among numbers, rather than categories beside 1, 2 and 3."""
    words, numbers = len(read.stray), read.values[~np.isnan(read.values)]
    if words == 0 or (words <= max(2, len(numbers) // 20) and len(numbers) > 2 * words):
        return True
    if len(np.unique(numbers)) <= 20:
        return False
    return (
        4 * words <= len(numbers)
        or len(np.unique(table.cells(column, None).codes[read.stray])) <= 3
    )
