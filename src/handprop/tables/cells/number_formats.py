"""Choose how a training column's numbers are written. The choice must fit every cell."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from handprop.tables.cells.durations import (
    Span,
    SpanFormat,
    parse_span,
    parse_worded_span,
    typed_spans,
)
from handprop.tables.cells.numbers import (
    ADVICE,
    EUROPEAN_SEPARATORS,
    NumberFormat,
    is_plainly_multiplied,
    split_plain,
)
from handprop.tables.cells.spelling import MULTIPLIERS, Written, is_same_unit, split_number
from handprop.tables.cells.values import Conventions, settled
from handprop.tables.read.arrays import TEXT, holds_typed_numbers, to_flags, to_floats
from handprop.tables.read.table import Cells

VOTERS = 2000  # cells
MOST_UNITS = 6

type TableVotes = Callable[[], Counter[str]]


def choose_number_format(
    cells: Cells, conventions: Conventions, table_votes: TableVotes, is_lenient: bool = False
) -> NumberFormat:
    """`table_votes` counts the decimal marks of all columns, should this one leave a doubt."""
    decimal = conventions.decimal or _decimal_mark(cells, table_votes)
    bare, texts, codes = _bare_numbers(cells, decimal)
    counts = np.bincount(codes[codes >= 0], minlength=len(texts))
    spans, written = dict[int, Span](), dict[int, Written]()
    has_worded_spans = are_worded_spans(texts)
    for code, text in enumerate(texts):
        if conventions.is_missing(text):
            continue
        if span := parse_span(text) or (parse_worded_span(text) if has_worded_spans else None):
            spans[code] = span
        elif (number := split_number(text)) and decimal in number.marks:
            written[code] = number
    if spans and (with_suffix := [code for code in written if written[code].suffix]):
        is_span, has_suffix = np.isin(codes, list(spans)), np.isin(codes, with_suffix)
        if not is_lenient:
            raise _unit_on_some_cells(cells, is_span, has_suffix)
        written = {code: number for code, number in written.items() if not number.suffix}

    is_multiplied = are_multiplied(written.values(), has_bare=bool(np.nan_to_num(bare).any()))
    currencies, suffixes = Counter[str](), Counter[str]()
    with_unit, without_unit = list(spans), []
    for code, number in written.items():
        suffix = "" if is_multiplied else number.suffix
        currencies[number.currency] += int(counts[code])
        suffixes[suffix] += int(counts[code])
        if number.currency or suffix:
            with_unit.append(code)
        elif number.value(decimal) not in (0, *conventions.missing_numbers):
            without_unit.append(code)
    units = distinct_units(suffix for suffix, _ in suffixes.most_common())[:MOST_UNITS]

    # Beside `2 kg`, `500` may be grams. Only zero is the same in any unit.
    is_bare = ~np.isin(np.nan_to_num(bare), [0, *conventions.missing_numbers])
    is_bare |= np.isin(codes, without_unit)
    if with_unit and is_bare.any():
        if not is_lenient:
            raise _unit_on_some_cells(cells, np.isin(codes, with_unit), is_bare)
        units = ["", *units] if units else []

    other_mark = "," if decimal == "." else "."
    return NumberFormat(
        decimal,
        has_thousands=any(other_mark in number.digits for number in written.values()),
        currency=next((sign for sign, _ in currencies.most_common() if sign), ""),
        units=sorted(units),
        flags_units=len(units) > 1,
        has_multipliers=is_multiplied,
        spans=_span_format(cells, spans.values()),
    )


def _bare_numbers(cells: Cells, decimal: str) -> tuple[np.ndarray, list[str], np.ndarray]:
    """`split_plain`, with the typed numbers among the bare ones."""
    text = pa.nulls(len(cells), TEXT) if cells.text is None else cells.text
    bare, texts, codes = split_plain(text, decimal)
    for part in filter(holds_typed_numbers, cells.parts):
        bare = np.where(np.isnan(bare), to_floats(part), bare)
    return bare, texts, codes


def _span_format(cells: Cells, spans: Iterable[Span]) -> SpanFormat | None:
    seconds = defaultdict(list)
    for span in spans:
        seconds[span.kind].append(span.seconds)
    for values, kind in filter(None, map(typed_spans, cells.parts)):
        if not np.isnan(values).all():
            seconds[kind] += values[~np.isnan(values)].tolist()
    distinct = {kind: np.unique(values) for kind, values in seconds.items()}
    return SpanFormat.of(distinct) if distinct else None


def are_worded_spans(texts: Iterable[str]) -> bool:
    """Whether cells such as `40 weeks` are durations, because others have other units of time."""
    units, has_other_spans = set(), False
    for text in itertools.islice(texts, VOTERS):
        number, is_worded = split_number(text), parse_worded_span(text) is not None
        if is_worded and number:
            units.add(number.suffix.casefold().rstrip("s") or "s")
        elif is_worded or parse_span(text):
            has_other_spans = True
        elif number and number.suffix:
            return False
    return has_other_spans or len(units) > 1


def are_multiplied(numbers: Iterable[Written], has_bare: bool) -> bool:
    """Whether the suffixes stand for thousands and millions, as in 950, 1.2K and 3M."""
    suffixed = [number for number in numbers if number.suffix]
    suffixes = {number.suffix.casefold() for number in suffixed}
    if not suffixes or not suffixes <= MULTIPLIERS.keys():
        return False
    if "k" in suffixes and not has_bare and not any(number.currency for number in suffixed):
        whole_bytes = [number.digits.isdigit() for number in suffixed if number.suffix == "B"]
        has_metres = any(
            number.suffix == "m" and len(number.digits) > 3 and number.digits.isdigit()
            for number in suffixed
        )
        if has_metres or (whole_bytes and all(whole_bytes)):  # then each unit is an input
            return False
    is_mixed = has_bare or len(suffixes) > 1
    return any(map(is_plainly_multiplied, suffixed)) or (is_mixed and "k" in suffixes)


def distinct_units(suffixes: Iterable[str]) -> list[str]:
    """The units among the suffixes. It stops counting once they are too many for one column."""
    units: list[str] = []
    for suffix in suffixes:
        if suffix and not any(is_same_unit(suffix, unit) for unit in units):
            units.append(suffix)
        if len(units) > MOST_UNITS:
            break
    return units


def _unit_on_some_cells(cells: Cells, has_unit: np.ndarray, is_bare: np.ndarray) -> ValueError:
    odd, usual = (int(rows.argmax()) for rows in sorted((has_unit, is_bare), key=np.count_nonzero))
    return ValueError(
        f"{cells.cite(odd)}, but {cells.places.name(usual)} holds"
        f" {cells.shown_at(usual).strip()!r}."
        " Write the unit on every cell or on none, or say what the column is:"
        f" --type {cells.name + '=number'!r} accepts the mix, and =category keeps each cell"
    )


def marked_numbers(cells: Cells, most: int) -> dict[int, Written]:
    """By row, an even sample of the text cells that are numbers with a point or a comma."""
    if (text := cells.text) is None:
        return {}
    is_marked = pc.or_(pc.match_substring(text, ","), pc.match_substring(text, "."))
    rows = np.flatnonzero(to_flags(is_marked))
    rows = rows[:: 1 + len(rows) // most]
    found = zip(rows.tolist(), map(split_number, text.take(rows).to_pylist()), strict=True)
    return {row: number for row, number in found if number}


def decimal_votes(numbers: Iterable[Written]) -> Counter[str]:
    """How many cells require each decimal mark."""
    return Counter(number.marks[0] for number in numbers if len(number.marks) == 1)


def _decimal_mark(cells: Cells, table_votes: TableVotes) -> str:
    if cells.text is None:
        return "."
    doubts_points = cells.separator in EUROPEAN_SEPARATORS
    if not doubts_points and not pc.any(pc.match_substring(cells.text, ",")).as_py():
        return "."
    numbers = marked_numbers(cells, VOTERS)
    votes = decimal_votes(numbers.values())
    open_rows = [row for row, number in numbers.items() if number.is_ambiguous]
    if not open_rows:
        return votes.most_common(1)[0][0] if votes else "."
    if mark := settled(votes, len(open_rows)):
        return mark

    others = table_votes() - votes
    if cells.separator != ";" and not others[","]:  # then a point is the usual mark
        has_open_commas = any("," in numbers[row].digits for row in open_rows)
        if not has_open_commas or votes["."] or others["."]:
            return "."
    elif len(others) == 1 and (mark := settled(others + votes, 0)):
        return mark
    if votes:
        lone = next(row for row, number in numbers.items() if len(number.marks) == 1)
        raise ValueError(
            f"{cells.cite(lone)}, which may be a typo, and little else shows how to read"
            f" {cells.shown_at(open_rows[0]).strip()!r}. Mend the cell, or {ADVICE}"
        )
    raise ValueError(
        f"{cells.cite(open_rows[0])}, and no cells show whether that marks decimals or"
        f" thousands: {ADVICE}"
    )
