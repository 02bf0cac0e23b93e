"""CSV and Parquet files as tables. DuckDB does the bulk reading, with every cell as text."""

import codecs
import contextlib
import csv
import glob
import io
import itertools
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import duckdb
import numpy as np
from bs4.dammit import UnicodeDammit

from handprop.tables.layout import Layout, find_layout, is_total, records
from handprop.tables.table import Cells, Conventions, Table, counted, text_cells

PART_CHARACTERS = 2**24
PART_CELLS = 2**21
MOST_AHEAD = 64  # columns
HEAD_LINES = 200
# Lines of spaces or bare separators, and the fences around a table pasted from a chat.
EMPTY_ROW = re.compile(r'\n(?:(?:[ \t\xa0,;|\x1a]|"")++|```\w*)(?=\n)')

Note = Callable[[str], None]


@dataclass(frozen=True)
class Hints:
    """What the user or a model says about a file, beyond what the file shows."""

    header: bool | None = None
    decimal: str | None = None
    dates: str | None = None
    names: Collection[str] = ()  # that a header is expected to hold
    usual_decimal: str | None = None  # should the file itself not show one
    has_total_rows: bool = False  # whether the model knows "Total" as a category


class _Loaded(Table):
    """Rows held by DuckDB, in columns c0, c1, … so that no user's text enters a query."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        names: list[str],
        has_header: bool,
        conventions: Conventions,
        places: Callable[[int], Callable[[int], str]],
    ) -> None:
        rows = database.execute("SELECT count(*) FROM cells").fetchall()[0][0]
        super().__init__(names, has_header, rows, conventions)
        self._database, self._places = database, places
        self._ahead: dict[tuple[int, str], np.ndarray] = {}

    def place(self, row: int) -> str:
        return self.places()(row)

    def places(self) -> Callable[[int], str]:
        return self._places(self.rows)

    def cells(self, column: int, decimal: str | None) -> Cells:
        numbers = self._numbers(column, decimal) if decimal else np.full(self.rows, np.nan)
        if np.isfinite(numbers).all():
            return text_cells((), numbers)
        is_text = f"NOT isfinite({_number(column, decimal)})" if decimal else "true"
        return text_cells(self._fetch([f"coalesce(c{column}, '')"], is_text)[0], numbers)

    def _numbers(self, column: int, decimal: str) -> np.ndarray:
        """In a wide table a query costs more than a column does, so the next ones come along."""
        if (column, decimal) not in self._ahead:
            more = MOST_AHEAD if len(self.names) > MOST_AHEAD and decimal == "." else 0
            ahead = range(column, len(self.names))[: 1 + min(more, PART_CELLS // (1 + self.rows))]
            arrays = self._fetch([_number(i, decimal) for i in ahead], "true")
            self._ahead = {(i, decimal): array for i, array in zip(ahead, arrays, strict=True)}
        return self._ahead[column, decimal]

    def _fetch(self, expressions: list[str], condition: str) -> list[np.ndarray]:
        query = f"SELECT {', '.join(expressions)} FROM cells WHERE {condition}"
        return [*map(np.asarray, self._database.execute(query).fetchnumpy().values())]


def _number(column: int, decimal: str) -> str:
    """SQL for a cell's plain number, or else NaN. DuckDB would read 1_2 as 12."""
    cell = f"c{column}"
    pointed = f"translate({cell}, ',.', '.x')" if decimal == "," else cell
    return f"coalesce(CASE WHEN '_' NOT IN {cell} THEN TRY_CAST({pointed} AS DOUBLE) END, 'NaN')"


@contextlib.contextmanager
def read_table(
    path: str | Path, hints: Hints | None = None, note: Note = lambda _: None
) -> Iterator[Table]:
    """A whole file as one table, which lasts as long as the `with` block."""
    with contextlib.closing(read_parts(path, hints or Hints(), note, whole=True)) as parts:
        yield next(parts)


def read_parts(path: str | Path, hints: Hints, note: Note, whole: bool = False) -> Any:
    """Generate a file's rows as tables of bounded size. Each lasts until the next is read."""
    with tempfile.TemporaryDirectory(prefix="handprop-") as scratch:
        folder, source = Path(scratch), Path(path)
        if path == "-" or not source.is_file():  # a pipe can be read only once
            with sys.stdin.buffer if path == "-" else source.open("rb") as stream:
                source = folder / "input"
                with source.open("wb") as copy:
                    shutil.copyfileobj(stream, copy)
        with source.open("rb") as file:
            start = file.read(4096)
        settings: Any = {"autoinstall_known_extensions": "false", "temp_directory": scratch}
        with contextlib.closing(duckdb.connect(config=settings)) as database:
            database.execute("SET enable_progress_bar = false").fetchall()
            if start.startswith(b"PAR1"):
                yield from _parquet_parts(database, source, hints, whole)
                return
            if b"\0" in start[:16] and not start.startswith(
                (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
            ):
                raise ValueError("the file is not text: save it as CSV or Parquet")
            try:
                with source.open(encoding=_encoding(source)) as text:
                    yield from _csv_parts(database, text, folder / "part.csv", hints, note, whole)
            except UnicodeDecodeError as error:
                around = error.object[max(0, error.start - 20) : error.end + 20]
                raise ValueError(
                    f"the file mixes encodings, near {around!r}: save it as UTF-8"
                ) from error


def _encoding(path: Path) -> str | None:
    """Judged from the lines that can tell, so that a large file need not be in memory."""
    with path.open("rb") as file:
        lines = list(itertools.islice((line for line in file if not line.isascii()), 1000))
    sample = b"".join(lines).ljust(2 * (sum(map(len, lines)) // 2 + 1), b"\n")  # UTF-16 needs pairs
    return UnicodeDammit(sample, user_encodings=["utf-8", "cp1252"]).original_encoding


def _blocks(text: TextIO, note: Note) -> Iterator[str]:
    """The text in pieces that end outside quotes, with empty rows emptied but still counted."""
    emptied = 0
    while block := text.read(PART_CHARACTERS):
        pieces = [block, text.readline()]
        quotes = sum(piece.count('"') for piece in pieces)
        while quotes % 2 and len(pieces) < 10_000 and (line := text.readline()):
            pieces.append(line)
            quotes += line.count('"')
        block = "".join(pieces).replace("\0", "").replace("\ufeff", "").removesuffix("\n")
        block, count = EMPTY_ROW.subn("\n", f"\n{block}\n")
        emptied += count
        yield block[1:]
    if emptied:
        note(f"Skipped {counted(emptied, 'empty row')}.")


def _csv_parts(
    database: duckdb.DuckDBPyConnection,
    text: TextIO,
    part: Path,
    hints: Hints,
    note: Note,
    whole: bool,
) -> Iterator[Table]:
    blocks = _blocks(text, note)
    first = next(blocks, "")
    head = list(
        itertools.islice(io.StringIO(first[: first.find("\n", 2**21) + 1 or None]), HEAD_LINES)
    )
    layout = find_layout(head, hints.header, hints.names)
    if layout.title_lines:
        note(f"Skipped the title above the table, down to line {layout.title_lines}.")
    conventions = _conventions(layout, hints)
    first = "\n" * layout.skipped_lines + first.split("\n", layout.skipped_lines)[-1]

    lines_before = lines = 0
    part.touch()
    for block, following in itertools.pairwise(itertools.chain([first], blocks, [None])):
        assert block is not None
        if following is None and not hints.has_total_rows:
            block = _without_total(block, layout, note)
        if '" ' in block or '  "' in block:  # DuckDB allows only one space, before a quote
            edge = re.escape(layout.separator)
            block = re.sub(rf'(?<![^{edge}\n]) +(?=")|(?<=") +(?=[{edge}\n])', "", block)
        with part.open("a", encoding="utf-8", newline="") as file:
            file.write(block)
        lines += block.count("\n")
        if following is None or not whole:
            yield _load_csv(database, part, layout, conventions, lines_before)
            part.unlink()
            lines_before = lines


def _conventions(layout: Layout, hints: Hints) -> Conventions:
    marks, is_comma_separated = layout.decimal_marks, layout.separator == ","
    if is_comma_separated and "." in marks:
        marks = {"."}
    elif (
        not marks
        and hints.usual_decimal
        and not (is_comma_separated and hints.usual_decimal == ",")
    ):
        marks = {hints.usual_decimal}
    usual = min(marks) if len(marks) == 1 else None
    # Semicolons are the separator of the countries that write a thousand as 1.000.
    return Conventions(
        hints.decimal, usual, len(marks) == 2 or layout.separator == ";", hints.dates
    )


def _without_total(block: str, layout: Layout, note: Note) -> str:
    above, newline, last = block.rstrip("\n").rpartition("\n")
    if (
        last
        and not layout.has_total_rows
        and is_total(records([last], layout.separator)[0].cells[0])
    ):
        note("Skipped the last row, which holds totals.")
        return above + newline
    return block


def _load_csv(
    database: duckdb.DuckDBPyConnection,
    part: Path,
    layout: Layout,
    conventions: Conventions,
    lines_before: int,
) -> Table:
    width = len(layout.names)

    def numbered_rows() -> Iterator[tuple[int, list[str]]]:
        """Slow, but right even where a cell holds a line break."""
        with part.open(encoding="utf-8") as file:
            reader, line = csv.reader(file, delimiter=layout.separator, skipinitialspace=True), 1
            with contextlib.suppress(csv.Error):
                for cells in reader:
                    if cells:
                        yield lines_before + line, cells
                    line = reader.line_num + 1

    def places(rows: int) -> Callable[[int], str]:
        with part.open("rb") as file:
            lines = lines_before + 1 + np.flatnonzero(np.fromiter(map(len, file), int) > 1)
        if len(lines) != rows:
            lines = np.fromiter((line for line, _ in numbered_rows()), int)
        return (lambda row: f"line {lines[row]}") if len(lines) == rows else _numbered_rows(0, rows)

    try:
        database.execute(
            """CREATE OR REPLACE TABLE cells AS FROM read_csv(
                $path, columns = $columns, delim = $separator, quote = '"', escape = '"',
                header = false, auto_detect = false, hive_partitioning = false,
                max_line_size = 16000000, buffer_size = 32000000
            ) WHERE $is_wide OR c0 IS NOT NULL""",  # with one column, an empty line reads as a row
            {
                "path": glob.escape(str(part)),
                "columns": {f"c{i}": "VARCHAR" for i in range(width)},
                "separator": layout.separator,
                "is_wide": width > 1,
            },
        ).fetchall()
    except duckdb.Error as error:
        for line, cells in numbered_rows():
            if len(cells) != width:
                raise ValueError(
                    f"line {line} has {counted(len(cells), 'cell')}, but most have {width}. Is a"
                    f" {layout.separator!r} missing there or spare on the others, or a quote open?"
                ) from error
        cause = " ".join(str(error).split("Possible")[0].split())
        raise ValueError(f"the file cannot be read as CSV: {cause[:400]}") from error
    return _Loaded(database, layout.names, layout.has_header, conventions, places)


def _parquet_parts(
    database: duckdb.DuckDBPyConnection, path: Path, hints: Hints, whole: bool
) -> Iterator[Table]:
    source = "read_parquet($path, hive_partitioning = false)"
    where = {"path": glob.escape(str(path.resolve()))}
    try:
        names = [row[0] for row in database.execute(f"DESCRIBE FROM {source}", where).fetchall()]
        rows = max(1, database.execute(f"SELECT count(*) FROM {source}", where).fetchall()[0][0])
        size = rows if whole else 1 + PART_CELLS // len(names)
        cells = ", ".join(f"#{i + 1}::VARCHAR AS c{i}" for i in range(len(names)))
        conventions = Conventions(hints.decimal, ".", dates=hints.dates)
        for start in range(0, rows, size):
            query = f"SELECT {cells} FROM {source} LIMIT {size} OFFSET {start}"
            database.execute(f"CREATE OR REPLACE TABLE cells AS {query}", where).fetchall()
            yield _Loaded(database, names, True, conventions, partial(_numbered_rows, start))
    except duckdb.Error as error:
        raise ValueError(
            f"the Parquet file cannot be read: {str(error).splitlines()[0]}"
        ) from error


def _numbered_rows(rows_before: int, rows: int) -> Callable[[int], str]:
    return lambda row: f"row {rows_before + row + 1}"
