"""What a training column holds: numbers, dates or categories. It is read as a whole, once."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from handprop.tables.cells.date_spelling import split_date
from handprop.tables.cells.dates import DateFormat, choose_date_format, is_serial_date, read_dates
from handprop.tables.cells.durations import parse_span, parse_worded_span
from handprop.tables.cells.labels import Labels, read_labels
from handprop.tables.cells.number_formats import (
    MOST_UNITS,
    are_multiplied,
    are_worded_spans,
    choose_number_format,
    decimal_votes,
    distinct_units,
    marked_numbers,
)
from handprop.tables.cells.numbers import NumberFormat, read_numbers
from handprop.tables.cells.spelling import Written, split_number
from handprop.tables.cells.values import Conventions, Values
from handprop.tables.read.arrays import cell_text, holds_typed_numbers, to_floats
from handprop.tables.read.names import name_key
from handprop.tables.read.table import Cells, Table

KINDS = ("number", "category", "date", "text", "ignore")
SAMPLE_CELLS = 2000
LARGEST_EXACT = 2**53  # whole number in a float64

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_])|[a-z](Id|ID)$")
_DATE_NAME = re.compile(r"(?i:(^|[\W_])date(time)?$|^date[\W_])|[a-z]Date$")
_AS_OF_A_DATE = re.compile(r"(?i:[\W_](to|on|at|by|per|since)[\W_])|[a-z](To|On|At|By)[A-Z]")
_PERSON = (
    "customer|cust|client|patient|user|subject|person|participant|individual|student|employee"
    "|speaker"
)
_SUFFIX = "id|no|nr|num|number|key|code|ref|name|#"
_PERSON_NAME = re.compile(
    f"({_PERSON})({_SUFFIX})?|(account|member|household|device|session)({_SUFFIX})"
)


type Format = NumberFormat | DateFormat


@dataclass(frozen=True, eq=False)
class Column:
    """A column as it has been read, before any statistic is taken."""

    name: str
    kind: str  # "number", "date" or "category"
    data: np.ndarray | Labels  # float64 for numbers and dates
    form: Format | None = None
    units: np.ndarray | None = None  # each row's, if the numbers have several
    is_forced: bool = False  # the user named its kind
    is_text: bool = False  # the user asked for its words to be learnt

    def of(self, rows: np.ndarray) -> Column:
        data = self.data.of(rows) if isinstance(self.data, Labels) else self.data[rows]
        return replace(self, data=data, units=None if self.units is None else self.units[rows])

    @property
    def identities(self) -> np.ndarray:
        """Numbers that are equal where the cells are alike, and NaN where they are missing."""
        if isinstance(self.data, Labels):
            return np.where(self.data.codes < 0, np.nan, self.data.loose_codes)
        return self.data

    @property
    def present(self) -> np.ndarray:
        identities = self.identities
        return identities[~np.isnan(identities)]

    @cached_property
    def is_whole(self) -> bool:
        if self.kind != "number":
            return False
        present = self.present
        return len(present) > 0 and np.array_equal(present, np.floor(present))

    @property
    def is_scattered(self) -> bool:
        """Whether its texts repeat too seldom to be categories, as names and comments do."""
        if not isinstance(self.data, Labels) or self.is_forced:
            return False
        counts = np.bincount(self.present.astype(int))
        seen, filled, common = np.count_nonzero(counts), counts.sum(), counts[counts >= 5].sum()
        is_mostly_unique = seen > 20 and 2 * seen > filled and 5 * common < filled
        return bool(is_mostly_unique or seen == filled >= 8)


def is_named_like_person(name: str) -> bool:
    return bool(_PERSON_NAME.fullmatch(name_key(name)))


def is_named_like_id(name: str) -> bool:
    return bool(_ID_NAME.search(name)) or is_named_like_person(name)


def read_values(cells: Cells, form: Format, conventions: Conventions) -> Values:
    if isinstance(form, DateFormat):
        return read_dates(cells, form, conventions)
    return read_numbers(cells, form, conventions)


@dataclass(eq=False)
class TrainingReader:
    """Chooses each column's kind and format, and reads it."""

    table: Table
    conventions: Conventions

    def column(self, position: int, kind: str | None = None) -> Column:
        """Read as the given kind, where stray cells count as missing, or else as what it holds."""
        cells = self.table.cells(position)
        if kind == "text":
            return replace(self.read_as(cells, "category"), is_forced=True, is_text=True)
        if kind is not None:
            return replace(self.read_as(cells, kind, is_lenient=True), is_forced=True)
        if cells.is_categorical and self.read_as(cells, "category").is_scattered:
            cells = replace(cells, is_categorical=False)  # its source only stores it so
        kind = likely_kind(cells, self.conventions)
        if kind == "number" and is_named_like_id(cells.name):
            ids = self.read_as(cells, "category")
            assert isinstance(ids.data, Labels)
            if not any(re.fullmatch(r"-?\d*[.,]\d*[1-9]\d*", text) for text in ids.data.texts):
                return ids
        column = self.read_as(cells, kind)
        if kind == "number" and _are_serial_dates(column):
            form = DateFormat(has_serials=True)
            return Column(
                cells.name, "date", read_dates(cells, form, self.conventions).values, form
            )
        if not column.is_whole:
            return column
        if np.abs(column.present).max() > LARGEST_EXACT:  # as numbers, codes would run together
            codes = self.read_as(cells, "category")
            assert isinstance(codes.data, Labels)
            has_exponents = any("e" in text.casefold() for text in codes.data.texts)
            return column if codes.is_scattered or has_exponents else codes
        return self.read_as(cells, "date") if _are_packed_dates(column.present) else column

    def read_as(
        self, cells: Cells, kind: str, is_lenient: bool = False, advice: str | None = None
    ) -> Column:
        if kind == "category":
            return Column(cells.name, kind, read_labels(cells, self.conventions))
        form: Format
        if kind == "date":
            form = choose_date_format(cells, self.conventions)
        else:
            form = choose_number_format(cells, self.conventions, lambda: self._votes, is_lenient)
        read = read_values(cells, form, self.conventions)
        if is_lenient and np.isnan(read.values).all():
            read.expect_no_strays(cells, form.wanted, f". No cell of this column is a {kind}")
        if advice is None:
            advice = (
                f". Or say what the column is: --type {f'{cells.name}={kind}'!r} reads such cells"
                " as missing, and =category keeps them"
            )
        if not is_lenient:
            read.expect_no_strays(cells, form.wanted, advice)
        return Column(cells.name, kind, read.values, form, read.units)

    @cached_property
    def _votes(self) -> Counter[str]:
        """The decimal marks that the table's cells require."""
        votes = Counter[str]()
        for position in range(min(len(self.table.names), 200)):
            cells = self.table.cells(position)
            if likely_kind(cells, self.conventions) == "number":
                votes += decimal_votes(marked_numbers(cells, 200).values())
        return votes


def _are_serial_dates(column: Column) -> bool:
    """Only its name can tell such a column from one of prices."""
    is_named = _DATE_NAME.search(column.name) and not _AS_OF_A_DATE.search(column.name)
    if not is_named or column.form not in (NumberFormat("."), NumberFormat(",")):
        return False
    numbers = column.present
    return len(numbers) > 0 and all(is_serial_date(str(x)) for x in (numbers.min(), numbers.max()))


def _are_packed_dates(numbers: np.ndarray) -> bool:
    if not 19000101 <= numbers.min() <= numbers.max() <= 20991231:
        return False
    return all(split_date(f"{number:.0f}").days for number in np.unique(numbers))


def likely_kind(cells: Cells, conventions: Conventions) -> str:
    """Judged from a sample. Reading the column as that kind then checks every cell."""
    if cells.is_categorical:
        return "category"
    if all(map(_holds_only_numbers, cells.parts)):
        return "number"
    numbers, words, suffixed = Counter[str](), Counter[str](), dict[str, Written]()
    dates, sample = 0, _sample(cells)
    has_worded_spans = are_worded_spans(sample)
    for text, count in sample.items():
        if conventions.is_missing(text):
            continue
        written = split_number(text)
        is_span = parse_span(text) or (has_worded_spans and parse_worded_span(text))
        if is_span or (written and not written.suffix):
            numbers[text] = count
        elif split_date(text).days:
            dates += count
            words[text] = count
        else:
            words[text] = count
            suffixed |= {text: written} if written else {}
    if _are_measures(list(suffixed.values()), bare=len(numbers)):
        numbers.update({text: words.pop(text) for text in suffixed})
    if 2 * dates > numbers.total() + words.total():
        return "category" if _are_days_of_months(words) else "date"
    return "number" if not words or _are_strays(words, numbers) else "category"


def _are_days_of_months(texts: Iterable[str]) -> bool:
    """Whether `Mar 13` has no year. As years, 1 to 31 would reach into the future."""
    matches = [re.fullmatch(r"[^\W\d]{3,9}\W+(\d\d?)", text.strip()) for text in texts]
    numbers = [int(match[1]) for match in matches if match]
    return 2 * len(numbers) > len(matches) and min(numbers) < 10 and 28 <= max(numbers) <= 31


def _holds_only_numbers(part: pa.Array) -> bool:
    if pa.types.is_large_string(part.type):
        with contextlib.suppress(pa.ArrowInvalid):
            to_floats(part)
            return True
    return holds_typed_numbers(part)


def _sample(cells: Cells) -> Counter[str]:
    """Evenly spaced cells. A typed one counts as its text would, so that all sources agree."""
    filled = [part.drop_null() for part in cells.parts]
    step = 1 + sum(map(len, filled)) // SAMPLE_CELLS
    return Counter(
        cell_text(value, part.type) for part in filled for value in part[::step].to_pylist()
    )


def _are_measures(suffixed: list[Written], bare: int) -> bool:
    """Whether cells such as `70 kg` are numbers, and not labels such as `4WD` or `5more`.

    `suffixed` are the distinct cells of that form, and `bare` counts the distinct plain numbers.
    """
    if are_multiplied(suffixed, has_bare=bare > 0):
        return True
    units = distinct_units(number.suffix for number in suffixed)
    if len(units) == 1:
        return units == ["%"] or len(suffixed) >= 5 or len(suffixed) + bare > 12
    return len(units) <= MOST_UNITS and len(suffixed) > 12 and bare <= 1


def _are_strays(words: Counter[str], numbers: Counter[str]) -> bool:
    """Whether the words are strays among numbers, and not categories beside 1, 2 and 3."""
    word_cells, number_cells = words.total(), numbers.total()
    if word_cells <= max(2, number_cells // 20) and number_cells > 2 * word_cells:
        return True
    return len(numbers) > 20 and (4 * word_cells <= number_cells or len(words) <= 3)
