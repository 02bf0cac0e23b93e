"""Read a column as days since 1970, in a format that training chose and the model holds."""

import math
import re
from collections import Counter
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handprop.tables.cells.date_spelling import ORDERS, WrittenDate, split_date
from handprop.tables.cells.values import STRAY, Conventions, Values, first_row, settled
from handprop.tables.read.arrays import cell_text, distinct_values, to_floats
from handprop.tables.read.table import Cells

MICROSECONDS = 86_400_000_000  # in a day
SERIAL_OF_1970 = 25569


@dataclass(frozen=True)
class DateFormat:
    order: str = ""  # of day, month and year, if the cells needed one
    zone: str | None = None  # of typed timestamps
    offsets: list[int] = field(default_factory=list)  # in text, as minutes ahead of UTC
    has_serials: bool = False  # whether a bare number is a spreadsheet's count of days

    advice: ClassVar = ""

    @property
    def detail(self) -> str:
        serials = "a spreadsheet's day numbers" if self.has_serials else ""
        return ", ".join(filter(None, [self.order, self.zone, serials]))

    @property
    def wanted(self) -> str:
        return f"a {self.order} date" if self.order else "a date"


def choose_date_format(cells: Cells, conventions: Conventions) -> DateFormat:
    zones = [part.type.tz for part in cells.parts if getattr(part.type, "tz", None)]
    zone = zones[0] if zones else None
    if cells.text is None or _as_iso(cells.text) is not None:
        return DateFormat(zone=zone)
    texts, codes = distinct_values(cells.text)
    written = [split_date(text) for text in texts]
    offsets = sorted({each.offset for each in written if each.offset is not None})
    return DateFormat(conventions.dates or _order(cells, written, codes), zone, offsets)


def is_serial_date(text: str) -> bool:
    """Whether a spreadsheet could have saved a day from 1954 to 2064 as this number."""
    return re.fullmatch(r"[2-5][0-9]{4}([.,][0-9]+)?", text.strip()) is not None


def _order(cells: Cells, written: list[WrittenDate], codes: np.ndarray) -> str:
    counts = np.bincount(codes[codes >= 0], minlength=len(written))
    dates = {code: each.days for code, each in enumerate(written) if _needs_order(each.days)}
    if not dates:
        return ""
    orders = _likely_orders(list(dates.values()))
    votes, open_codes, voters = Counter[str](), [], []
    for code, days in dates.items():
        fitting = [order for order in orders if order in days]
        if len(fitting) == 1:
            votes[fitting[0]] += int(counts[code])
            voters.append(code)
        elif len({days[order] for order in fitting}) > 1:
            open_codes.append(code)
    if not open_codes:
        return votes.most_common(1)[0][0] if votes else ""
    if order := settled(votes, int(counts[open_codes].sum())):
        return order
    if not votes and "day-first" in orders and all(_is_dotted(written[code]) for code in dates):
        return "day-first"

    advice = f"give --dates {' or '.join(orders)}"
    if voters:
        raise ValueError(
            f"{cells.cite(first_row(codes, voters[0]))}, which may be a typo, and little else"
            f" shows how to read the other dates. Mend the cell, or {advice}"
        )
    raise ValueError(
        f"{cells.cite(first_row(codes, open_codes[0]))}, and no cell shows how to read it: {advice}"
    )


def _needs_order(days: dict[str, int]) -> bool:
    return bool(days) and (len(days) < len(ORDERS) or len(set(days.values())) > 1)


def _is_dotted(written: WrittenDate) -> bool:
    """Nobody puts the month first in 01.02.2024."""
    return "." in written.day_text[:3]


def _likely_orders(dates: list[dict[str, int]]) -> list[str]:
    """The orders that fit nearly all the dates, or failing that, day-first and month-first."""
    days = {order: [each[order] for each in dates if order in each] for order in ORDERS}
    spans = {order: np.ptp(found) for order, found in days.items() if len(found) > 0.9 * len(dates)}
    if "year-first" not in spans:
        return ["day-first", "month-first"]
    # Any 31/01/24 could be 24 January 2031. Allow that only if the dates come far closer.
    others = [span for order, span in spans.items() if order != "year-first"]
    if others and 2 * spans["year-first"] >= min(others):
        return ["day-first", "month-first"]
    return list(spans)


def read_dates(cells: Cells, form: DateFormat, conventions: Conventions) -> Values:
    def read_part(part: pa.Array) -> np.ndarray:
        if part is cells.text and (moments := _as_iso(part)) is not None:
            part = moments
        if pa.types.is_timestamp(part.type):
            microseconds = _on_the_models_clock(part, cells, form).cast(pa.int64()).fill_null(0)
            days, rest = np.divmod(microseconds.to_numpy(), MICROSECONDS)
            return days + rest / 1e6 / 86400
        values, codes = distinct_values(part)  # text, or whole numbers such as 20240131
        texts = [cell_text(value, part.type) for value in values]
        return np.array([*_read_texts(texts, codes, cells, form, conventions), math.nan])[codes]

    read = Values.of(cells, read_part)
    for day in missing_days(conventions):
        read.values[np.floor(read.values) == day] = np.nan
    return read


def missing_days(conventions: Conventions) -> list[int]:
    """The dates that stand for an empty cell, such as 1900-01-01."""
    readings = (set(split_date(code).days.values()) for code in conventions.missing)
    return [min(days) for days in readings if len(days) == 1]


def _as_iso(text: pa.Array) -> pa.Array | None:
    """Arrow reads a column of ISO dates far faster than we would."""
    try:
        return text.cast(pa.timestamp("us"))
    except pa.ArrowInvalid:
        return None


def _on_the_models_clock(moments: pa.Array, cells: Cells, form: DateFormat) -> pa.Array:
    """Timestamps without their zone. The machine's own zone has no part in it."""
    if moments.type.tz is None:
        return moments
    if form.zone:
        return pc.local_timestamp(moments.cast(pa.timestamp("us", form.zone)))
    own, utc = pc.local_timestamp(moments), moments.cast(pa.timestamp("us"))
    if len(form.offsets) == 1:
        return pc.add(utc, pa.scalar(60 * form.offsets[0], pa.duration("s")))
    if form.offsets:
        offsets = to_floats(pc.subtract(own, utc).cast(pa.int64())) / 60e6
        if len(foreign := np.flatnonzero(~np.isin(offsets, form.offsets) & ~np.isnan(offsets))):
            raise ValueError(
                f"{cells.cite(int(foreign[0]))}, but the training table was in another time zone,"
                " which its text did not name. Convert the column to that zone"
            )
    return own


def _read_texts(
    texts: list[str], codes: np.ndarray, cells: Cells, form: DateFormat, conventions: Conventions
) -> list[float]:
    """Each cell is read alone, so that no row changes what another one means."""
    order, advice = conventions.dates or form.order, "give --dates day-first or month-first"
    # A later file may use another order, in cells that leave no doubt about it.
    is_fixed = bool(conventions.dates or conventions.is_training)
    values, witnesses = [], dict[bool, int]()
    for code, text in enumerate(texts):
        written = split_date(text)
        days = written.days
        choices = {days[each] for each in ("day-first", "month-first") if each in days}
        if conventions.is_missing(text):
            day = math.nan
        elif form.has_serials and is_serial_date(text):
            day = float(text.replace(",", ".")) - SERIAL_OF_1970
        elif order in days:
            day = days[order]
            if len(choices | {day}) > 1:
                witnesses.setdefault(False, code)
        elif not days or (order and is_fixed):
            day = STRAY
        elif len(choices) < 2 or _is_dotted(written):
            day = next(iter(days.values()))
            witnesses.setdefault(True, code)
        else:
            raise ValueError(
                f"{cells.cite(first_row(codes, code))}, and the training table did not show how to"
                f" read such a date: {advice}"
            )
        values.append(day + written.seconds / 86400)
    if not is_fixed:
        for departs, code in witnesses.items():
            conventions.witness(cells, first_row(codes, code), departs, advice)
    return values
