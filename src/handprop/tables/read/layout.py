"""Find the table within a file or a sheet: below any title, and above any totals."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from handprop.tables.notes import Notes, counted
from handprop.tables.read.names import fold, name_key
from handprop.tables.read.table import Table, column_names

HEAD_ROWS = 200
SAMPLE_CELLS = 20_000
MOST_TITLE_ROWS = 20

# Enough to tell a value from a name: digits, with a short unit or a month's name at most.
_VALUE = re.compile(
    r"[-+−($€£¥₹ ]*[.,]?\d[-+\d.,:/'’ etz]*(days?[-+\d.,: ]*|[^\d_]{0,6})"
    r"|([a-z]{3,9},? |[\d-]*)(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W+\d[\W\dapm]*"
    r"|\d\d?\w* [a-z]{3,9},? \d[\W\dapm]*"
)
_NO_VALUE = re.compile(r"\W*|#?n\W?a\W?|<na>|nan|nat|null|none|missing|\\n")


class Expected(NamedTuple):
    """What the user or a model leads us to expect of a file."""

    names: Collection[str] = ()  # that a header holds
    encoding: str | None = None  # if the file is not UTF-8
    has_total_rows: bool = False  # whether "Total" is an ordinary value
    labels: Collection[str] = ()  # the columns in which it could be a new one


class Record(NamedTuple):
    last_line: int
    cells: list[str]


class Layout(NamedTuple):
    names: list[str]
    has_header: bool
    skipped_lines: int  # above the first row of data
    has_total_rows: bool
    starts_with_labels: bool


def find_layout(
    head: list[Record], width: int, header: bool | None, expected: Expected, notes: Notes
) -> Layout:
    """The layout, from the first records that are not empty."""
    full = [i for i, record in enumerate(head) if len(record.cells) == width]
    wanted = {name_key(name) for name in expected.names} - {str(i + 1) for i in range(width)}
    named = _named_row(head, full[: 2 * MOST_TITLE_ROWS], wanted)
    untitled = next((i for i in full if not _is_padded_title(head[i].cells)), full[0])
    start = untitled if named is None else named
    body = [head[i].cells for i in full if i > start][: 5 + SAMPLE_CELLS // width]
    if header is None:
        header = named is not None or _is_header(head[start].cells, body)
    if not header:  # then nothing marks the top, and only a lone phrase can be a title
        start = next(i for i in range(full[0] + 1) if i == full[0] or len(head[i].cells) > 1)

    title_lines = head[start - 1].last_line if start else 0
    if title_lines:
        notes.say(f"Skipped the title above the table, down to line {title_lines}.")
    names = column_names(head[start].cells if header else None, width)
    return Layout(
        names,
        header,
        head[start].last_line if header else title_lines,
        expected.has_total_rows or any(is_total(record.cells[0]) for record in head[start:-1]),
        name_key(names[0]) in map(name_key, expected.labels),
    )


def _is_padded_title(cells: list[str]) -> bool:
    """Spreadsheets pad a title with empty cells, to the table's width."""
    return bool(cells[0].strip()) and 2 * sum(bool(cell.strip()) for cell in cells) <= len(cells)


def _named_row(head: list[Record], full: list[int], wanted: set[str]) -> int | None:
    """The row with an expected column name. A name that appears twice may be a value instead."""
    places: dict[str, list[int]] = {}
    for row in full:
        for cell in head[row].cells:
            if (key := name_key(cell)) in wanted:
                places.setdefault(key, []).append(row)
    rows = [rows[0] for rows in places.values() if len(rows) == 1 and rows[0] < MOST_TITLE_ROWS]
    for row in sorted(set(rows)):
        others = head[row].cells[1:]
        if not others or any(map(str.strip, others)):  # else it is a title
            return row
    return None


def _is_value(cell: str) -> bool | None:
    """Whether a cell looks like a number or a date, or None if it looks empty."""
    text = fold(cell[:100])
    return None if _NO_VALUE.fullmatch(text) else bool(_VALUE.fullmatch(text))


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


def without_footer(parts: Iterable[Table], layout: Layout, notes: Notes) -> Iterator[Table]:
    """The parts, less the empty rows at the very end and a last row of totals."""
    waiting: list[Table] = []  # the latest part that has a value, and the empty ones since
    for part in parts:
        if _filled_rows(part):
            yield from waiting
            waiting = []
        waiting.append(part)
    last, rows = waiting[0], _filled_rows(waiting[0])
    if empty := sum(part.rows for part in waiting) - rows:
        notes.say(f"Skipped {counted(empty, 'empty row')} at the end.")
    if rows and not layout.has_total_rows and is_total(last.cells(0).shown_at(rows - 1)):
        is_full = all(last.cells(i).is_filled[rows - 1] for i in range(len(last.names)))
        if not (layout.starts_with_labels and is_full):
            notes.say("Skipped the last row, which holds totals.", layout.starts_with_labels)
            rows -= 1
    yield last.part(slice(rows))


def _filled_rows(table: Table) -> int:
    """How many rows there are, down to the last that holds something."""
    rows = 0
    for column in range(len(table.names)):
        filled = np.flatnonzero(table.cells(column).is_filled)
        rows = max(rows, int(filled[-1]) + 1 if len(filled) else 0)
        if rows == table.rows:
            break
    return rows
