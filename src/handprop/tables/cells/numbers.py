"""Read a column as numbers, in a format that training chose and the model holds."""

import contextlib
import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handprop.tables.cells.durations import SpanFormat, typed_spans
from handprop.tables.cells.spelling import (
    BOOLEANS,
    MULTIPLIERS,
    Written,
    is_same_unit,
    plain_text,
    split_number,
)
from handprop.tables.cells.values import STRAY, Conventions, Values, first_row
from handprop.tables.notes import some
from handprop.tables.read.arrays import distinct_values, to_flags, to_floats
from handprop.tables.read.names import fold
from handprop.tables.read.table import Cells

ADVICE = "give --decimal comma or --decimal point"
# The separators of the countries that write a thousand as 1.000.
EUROPEAN_SEPARATORS = (";", "\t", "|")
THOUSAND_OR_POINT = r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$"


@dataclass(frozen=True)
class NumberFormat:
    decimal: str = "."
    has_thousands: bool = False  # whether the other mark stands between groups of digits
    currency: str = ""
    units: list[str] = field(default_factory=list)  # suffixes that a cell may carry
    takes_percent: bool = False  # whether 12% may stand for 12, even if it is not among them
    takes_any_unit: bool = False  # whether any suffix is dropped
    flags_units: bool = False  # whether the units differ, so that each row's is an input too
    has_multipliers: bool = False
    spans: SpanFormat | None = None

    @classmethod
    def from_description(cls, fields: dict[str, Any]) -> NumberFormat:
        return replace(cls(**fields), spans=fields["spans"] and SpanFormat(**fields["spans"]))

    @property
    def unit(self) -> str:
        if self.spans and self.spans.is_usual:
            return self.spans.unit
        return " ".join(
            filter(None, [self.currency, " or ".join(u or "no unit" for u in self.units)])
        )

    @property
    def detail(self) -> str:
        parts = {
            self.unit: True,
            "decimal comma": self.decimal == ",",
            "K, M and B multiplied out": self.has_multipliers,
        }
        return ", ".join(part for part, applies in parts.items() if part and applies)

    @property
    def advice(self) -> str:
        return (
            ". If the file has another decimal mark, give --decimal" if self.has_thousands else ""
        )

    @property
    def wanted(self) -> str:
        """What a cell must hold, for a message."""
        if self.spans and self.spans.pairs == "either":
            return "a time in two parts, such as 10:30"
        if self.units:
            return f"a number in {some(self.units)}"
        mark = " with a decimal comma" if self.decimal == "," else ""
        return f"a finite number{mark}"

    def unit_number(self, suffix: str) -> int:
        return next((i for i, unit in enumerate(self.units) if is_same_unit(unit, suffix)), -1)

    def multiplier(self, written: Written) -> float | None:
        """What a cell's digits are multiplied by, or None if its currency or suffix is foreign."""
        if self.currency and written.currency not in ("", self.currency):
            return None
        if not written.suffix or self.takes_any_unit or self.unit_number(written.suffix) >= 0:
            return 1.0
        if self.has_multipliers or (not self.units and is_plainly_multiplied(written)):
            return MULTIPLIERS.get(written.suffix.casefold())
        return 1.0 if written.suffix == "%" and self.takes_percent else None


def is_plainly_multiplied(written: Written) -> bool:
    """15K is a multiple wherever it stands. 15 K and 15m may be kelvins and metres."""
    if written.currency:
        return written.suffix.casefold() in MULTIPLIERS
    return not written.is_spaced and written.suffix in ("k", "K", "M", "B", "mn", "bn")


def split_plain(text: pa.Array, decimal: str) -> tuple[np.ndarray, list[str], np.ndarray]:
    """The cells that are bare digits as numbers, all at once, and the others to go through singly.

    Gives the numbers, with NaN elsewhere; the distinct other texts; and each row's place among
    those, or −1.
    """
    numbers = None
    if decimal == ".":
        with contextlib.suppress(pa.ArrowInvalid):
            numbers = to_floats(text)
    if numbers is None:
        digits = rf"^-?([0-9]+[{decimal}]?[0-9]*|[{decimal}][0-9]+)([eE][+-]?[0-9]+)?$"
        bare = pc.if_else(pc.match_substring_regex(text, digits), text, None)
        numbers = to_floats(pc.replace_substring(bare, ",", "."))
    is_other = ~np.isfinite(numbers)
    if np.count_nonzero(is_other) == text.null_count:
        return numbers, [], np.full(len(text), -1)
    numbers[is_other] = np.nan
    return numbers, *distinct_values(pc.if_else(is_other, text, None))


def read_numbers(cells: Cells, form: NumberFormat, conventions: Conventions) -> Values:
    units = np.full(len(cells), -1) if form.flags_units else None

    def read_part(part: pa.Array) -> np.ndarray:
        if part is cells.text:
            return _TextReader(cells, form, conventions).read(part, units)
        if spans := typed_spans(part):
            return form.spans.numbers(*spans) if form.spans else np.full(len(part), STRAY)
        if pa.types.is_timestamp(part.type):
            return np.full(len(part), STRAY)
        numbers = to_floats(part)
        if part.type == pa.float32():  # where a code such as -99.9 is rounded too
            numbers[np.isin(numbers, np.array(conventions.missing_numbers, np.float32))] = np.nan
        return numbers

    read = Values.of(cells, read_part)
    read.values[np.isin(read.values, conventions.missing_numbers)] = np.nan
    if units is None:
        return read
    units[units < 0] = form.unit_number("")
    lacks_unit = np.flatnonzero((units < 0) & (np.nan_to_num(read.values) != 0))
    read.values[lacks_unit] = np.nan
    units[np.isnan(read.values)] = -1
    return Values(read.values, np.union1d(read.stray, lacks_unit), units)


class _TextReader:
    """Each cell is read alone, so that no row changes what another one means."""

    def __init__(self, cells: Cells, form: NumberFormat, conventions: Conventions) -> None:
        self.cells, self.form, self.conventions = cells, form, conventions
        self.decimal = conventions.decimal or form.decimal
        # A later file may use the other mark, in cells that leave no doubt about it.
        self.is_fixed = bool(conventions.is_training or conventions.decimal or form.has_thousands)

    def read(self, text: pa.Array, units: np.ndarray | None) -> np.ndarray:
        numbers, texts, codes = split_plain(text, self.decimal)
        written = [split_number(each) for each in texts]
        if texts:
            values = np.array([*map(self._value, texts, written, strict=True), math.nan])
            numbers = np.where(codes < 0, numbers, values[codes])
        if units is not None:
            found = [self.form.unit_number(each.suffix) if each else -1 for each in written]
            units[:] = np.array([*found, -1])[codes]
        if not self.is_fixed:
            self._witness(text, written, codes)
        return numbers

    def _value(self, text: str, written: Written | None) -> float:
        if self.conventions.is_missing(text):
            return math.nan
        if written and (multiplier := self.form.multiplier(written)):
            value = written.value(self._mark(written))
            return STRAY if value is None else multiplier * value
        if self.form.spans and (number := self.form.spans.read(text)) is not None:
            return number
        if self.form.unit_number(plain_text(text)) >= 0:  # a unit with no number
            return math.nan
        return BOOLEANS.get(fold(text), STRAY)

    def _mark(self, written: Written) -> str:
        if self.is_fixed:
            return self.decimal
        if self._is_plain_point(written):
            return "."
        return self.decimal if self.decimal in written.marks else written.marks[0]

    def _is_plain_point(self, written: Written) -> bool:
        """Between commas, or in a frame, 1.234 is no thousand."""
        is_point = "," not in written.digits and "." in written.marks
        return is_point and self.cells.separator in (",", "")

    def _witness(self, text: pa.Array, written: list[Written | None], codes: np.ndarray) -> None:
        cells, conventions, found = self.cells, self.conventions, dict[bool, int]()
        for code, each in enumerate(written):
            if each and self.decimal not in each.marks:
                found.setdefault(True, code)
            elif each and each.is_ambiguous and not self._is_plain_point(each):
                found.setdefault(False, code)
        for departs, code in found.items():
            conventions.witness(cells, first_row(codes, code), departs, ADVICE)
        is_european = cells.separator in EUROPEAN_SEPARATORS
        if self.decimal == "." and (is_european or conventions.has_departed(cells.name)):
            is_ambiguous = to_flags(pc.match_substring_regex(text, THOUSAND_OR_POINT))
            if is_ambiguous.any():
                conventions.witness(cells, int(is_ambiguous.argmax()), False, ADVICE)
