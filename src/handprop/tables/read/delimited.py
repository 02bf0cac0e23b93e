"""CSV text as tables of text cells. What the cells mean is not decided here."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from handprop.tables.notes import Notes, counted
from handprop.tables.read.arrays import TEXT
from handprop.tables.read.layout import HEAD_ROWS, Expected, Record, find_layout, without_footer
from handprop.tables.read.table import Places, Table, expect_width

# On a tie the earlier wins, since commas also stand inside the numbers of semicolon files.
SEPARATORS = "\t;,|"
PART_CHARACTERS = 2**24
MOST_CELL_CHARACTERS = 2**24

# The columns, and each row's first line in the block.
type Rows = tuple[list[pa.ChunkedArray], np.ndarray]


def csv_parts(
    text: TextIO, header: bool | None, expected: Expected, notes: Notes
) -> Iterator[Table]:
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CELL_CHARACTERS))
    first = text.readline().removeprefix("\ufeff")
    head = [first, *itertools.islice(text, HEAD_ROWS)]
    separator, width = _separator_and_width(head)
    expect_width(width)
    if not (records := _records(head, separator)):
        raise ValueError("the file is empty")
    layout = find_layout(records, width, header, expected, notes)

    def parts() -> Iterator[Table]:
        lines_before = layout.skipped_lines
        lines = head[lines_before:] + text.readlines(PART_CHARACTERS)
        while True:
            rows = _regular_rows(lines, separator, width)
            columns, starts = rows or _any_rows(lines, text, separator, width, lines_before)
            places = Places("line", lines_before + 1 + starts)
            yield Table(layout.names, columns, layout.has_header, places, separator)
            lines_before += len(lines)
            if not (lines := text.readlines(PART_CHARACTERS)):
                return

    return without_footer(parts(), layout, notes)


def _is_filler(cells: list[str]) -> bool:
    """A line with nothing on it, or the fence around a table that was pasted from a chat."""
    is_fence = len(cells) == 1 and cells[0].startswith("```")
    return is_fence or not any(cell.strip().strip("\0\x1a") for cell in cells)


def _records(lines: Sequence[str], separator: str) -> list[Record]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        return [Record(reader.line_num, cells) for cells in reader if not _is_filler(cells)]
    except csv.Error as error:
        raise _too_long(reader.line_num) from error


def _too_long(line: int) -> ValueError:
    return ValueError(
        f"line {line}: a cell has more than {MOST_CELL_CHARACTERS:,} characters, which is the"
        " limit. Is a quote left open above it?"
    )


def _separator_and_width(lines: Sequence[str]) -> tuple[str, int]:
    """The separator that cuts the most lines into equally many cells, and how many that is.

    Libraries' own detection splits decimal commas in a file with no header, and takes a file with
    one short line for a single column.
    """
    best, most = ("\t", 1), 0
    for separator in (each for each in SEPARATORS if any(each in line for line in lines)):
        widths = [len(record.cells) for record in _records(lines, separator)] or [1]
        # Later lines break ties, because titles come first.
        width, count = Counter(reversed(widths)).most_common(1)[0]
        is_cut_by_decimals = separator == "," and widths[0] == 1 and _are_decimals(lines[1:])
        if width > 1 and count > most and not is_cut_by_decimals:
            best, most = (separator, width), count
    return best


def _are_decimals(lines: Sequence[str]) -> bool:
    return all(re.fullmatch(r"(-?\d+(,\d+)?)?", line.strip()) for line in lines)


def _regular_rows(lines: list[str], separator: str, width: int) -> Rows | None:
    """Arrow's parser, which is several times faster, if each line is one row."""
    block = "".join(lines)
    if width == 1 or not lines or lines[-1].count('"') % 2:
        return None
    names = [str(i) for i in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block.encode()),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**22),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values='"' in block),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, TEXT), null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = table.columns
    padded = [i for i in range(width) if _is_padded(columns[i])] if " " in block else []
    if len(table) != len(lines) or (padded and '"' in block):  # Arrow misses a quote after a space
        return None
    for i in padded:
        cells = pc.ascii_ltrim(columns[i], " ")
        columns[i] = pc.if_else(pc.equal(cells, ""), None, cells)
    return columns, np.arange(len(lines))


def _is_padded(column: pa.ChunkedArray) -> bool:
    return bool(pc.any(pc.starts_with(column, " ")).as_py())


def _any_rows(
    lines: list[str], rest: TextIO, separator: str, width: int, lines_before: int
) -> Rows:
    """Python's parser, which counts lines. If the last row runs on, its lines join `lines`."""

    def feed() -> Iterator[str]:
        yield from lines[:count]
        while line := rest.readline():
            lines.append(line)
            yield line

    count, rows, starts = len(lines), [], []
    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True)
    while (start := reader.line_num) < count:
        line = lines_before + start + 1
        try:
            cells = next(reader)
        except csv.Error as error:
            raise _too_long(lines_before + reader.line_num) from error
        if reader.line_num > start + 1:
            _expect_closed_quotes(lines[start : reader.line_num], separator, line)
        if width == 1 and _is_filler(cells):  # in one column, an empty line is an empty cell
            cells = [""]
        if len(cells) == width:
            rows.append(cells)
            starts.append(start)
        elif not _is_filler(cells):
            raise ValueError(
                f"line {line} has {counted(len(cells), 'cell')}, but most have {width}. Is a"
                f" {separator!r} missing there or spare on the others, or a quote open?"
            )
    columns = zip(*rows, strict=True) if rows else [()] * width
    arrays = [pa.chunked_array([[cell or None for cell in column]], TEXT) for column in columns]
    return arrays, np.array(starts, int)


def _expect_closed_quotes(row_lines: list[str], separator: str, line: int) -> None:
    """A stray quote would swallow the rows below it, as if they were one cell."""
    try:
        list(csv.reader(row_lines, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error as error:
        raise ValueError(f"line {line} opens a quote that is not closed") from error
