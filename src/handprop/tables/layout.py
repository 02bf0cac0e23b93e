"""Find the table within a text file: where it starts, what separates its cells, and its header."""

import csv
import math
import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from handprop.tables.dates import is_date
from handprop.tables.spelling import decimal_votes, fold, name_key, parse_number
from handprop.tables.table import expect_width

# On a tie the earlier wins, since commas also stand inside the numbers of semicolon files.
SEPARATORS = "\t;,|"
SAMPLE_CELLS = 20_000
MOST_TITLE_LINES = 20


class Layout(NamedTuple):
    separator: str
    names: list[str]
    has_header: bool
    title_lines: int  # above the table
    skipped_lines: int  # above the first row of data
    decimal_marks: set[str]  # that some cell requires
    has_total_rows: bool  # whether "Total" is an ordinary value of the first column


class Record(NamedTuple):
    last_line: int
    cells: list[str]


def records(lines: Sequence[str], separator: str) -> list[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return [Record(reader.line_num, cells) for cells in reader if cells]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}. Is a quote left open?") from error


def find_layout(lines: Sequence[str], header: bool | None, known: Collection[str]) -> Layout:
    """The layout, from the first lines. `known` are names that a header is expected to hold.

    DuckDB's own detection is not used: it splits headerless decimal commas, and takes a file with
    one short line for a single column.
    """
    separator, width = _regular_width(lines)
    expect_width(width)
    found = records(lines, separator)
    if not found:
        raise ValueError("the file is empty")
    full = [i for i, record in enumerate(found) if len(record.cells) == width]
    wanted = {name_key(name) for name in known} - {str(i + 1) for i in range(width)}
    named = _named_row(found, full[: 2 * MOST_TITLE_LINES], wanted)
    untitled = next((i for i in full if not _is_padded_title(found[i].cells)), full[0])
    start = untitled if named is None else named
    body = [found[i].cells for i in full if i > start][: 5 + SAMPLE_CELLS // width]
    has_header = (
        named is not None or _is_header(found[start].cells, body) if header is None else header
    )
    if not has_header:  # then nothing marks the top, and only a lone phrase can be a title
        start = next(i for i in range(full[0] + 1) if i == full[0] or len(found[i].cells) > 1)
        body.append(found[start].cells)

    title_lines = found[start - 1].last_line if start else 0
    return Layout(
        separator,
        found[start].cells if has_header else [str(i + 1) for i in range(width)],
        has_header,
        title_lines,
        found[start].last_line if has_header else title_lines,
        set(decimal_votes(cell for row in body for cell in row)),
        any(is_total(record.cells[0]) for record in found[start:-1]),
    )


def _regular_width(lines: Sequence[str]) -> tuple[str, int]:
    """The separator that cuts the most lines into equally many cells, and how many that is."""
    best, most = (";", 1), 0
    for separator in (each for each in SEPARATORS if any(each in line for line in lines)):
        widths = [len(record.cells) for record in records(lines, separator)]
        # Later lines break ties, because titles come first.
        width, count = Counter(reversed(widths)).most_common(1)[0]
        is_cut_by_decimals = separator == "," and widths[0] == 1 and _are_decimals(lines[1:])
        if width > 1 and count > most and not is_cut_by_decimals:
            best, most = (separator, width), count
    return best


def _are_decimals(lines: Sequence[str]) -> bool:
    return all(re.fullmatch(r"(-?\d+(,\d+)?)?", line.strip()) for line in lines)


def _is_padded_title(cells: list[str]) -> bool:
    """Spreadsheets pad a title with separators, to the table's width."""
    return bool(cells[0].strip()) and 2 * sum(bool(cell.strip()) for cell in cells) <= len(cells)


def _named_row(found: list[Record], full: list[int], wanted: set[str]) -> int | None:
    """The row with an expected column name. A name that appears twice may be a value instead."""
    places: dict[str, list[int]] = {}
    for row in full:
        for cell in found[row].cells:
            if (key := name_key(cell)) in wanted:
                places.setdefault(key, []).append(row)
    rows = [rows[0] for rows in places.values() if len(rows) == 1 and rows[0] < MOST_TITLE_LINES]
    return min((row for row in rows if any(map(str.strip, found[row].cells[1:]))), default=None)


def _is_value(cell: str) -> bool | None:
    """Whether a cell is a number or a date, or None if it is missing."""
    numbers = [number for mark in ".," if (number := parse_number(cell, mark)) is not None]
    return None if numbers and math.isnan(numbers[0]) else bool(numbers) or is_date(cell)


def _is_header(first: list[str], body: list[list[str]]) -> bool:
    if len(first) > 2 and [cell.strip() for cell in first] == list(map(str, range(len(first)))):
        return True  # pandas numbers the columns of an array
    columns = [[row[i] for row in body] for i in range(len(first))]
    above_values = [
        _is_value(cell)
        for cell, column in zip(first, columns, strict=True)
        if (votes := Counter(map(_is_value, column[:20])))[True] > votes[False]
    ]
    if above_values:
        return False in above_values
    recurs = [fold(cell) in map(fold, column) for cell, column in zip(first, columns, strict=True)]
    return not any(map(_is_value, first)) and 2 * sum(recurs) < len(first)


def is_total(cell: str) -> bool:
    return re.fullmatch(r"(grand )?totals?:?", fold(cell)) is not None
