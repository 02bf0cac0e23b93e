"""Open a table from a path or from memory. A file's first bytes say what it is, not its name."""

import bz2
import codecs
import contextlib
import gzip
import io
import itertools
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa

from handprop.tables.notes import Notes, some
from handprop.tables.read.delimited import csv_parts
from handprop.tables.read.frames import from_memory
from handprop.tables.read.layout import Expected
from handprop.tables.read.table import Places, Table, column_names
from handprop.tables.settings import FileSettings

PART_CELLS = 2**21
COMPRESSED: dict[bytes, Any] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}
ZIP, OLD_WORKBOOK, ZSTANDARD = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x28\xb5\x2f\xfd"


def read_table(source: Any, settings: FileSettings, expected: Expected, notes: Notes) -> Table:
    """A whole file or frame as one table."""
    first, *rest = parts = list(read_parts(source, settings, expected, notes))
    if not rest:
        return first
    columns = [
        pa.chunked_array([chunk for part in parts for chunk in part.columns[i].chunks], column.type)
        for i, column in enumerate(first.columns)
    ]
    numbers = np.concatenate([part.places.numbers for part in parts])
    return replace(first, columns=columns, places=first.places._replace(numbers=numbers))


def read_parts(
    source: Any, settings: FileSettings, expected: Expected, notes: Notes
) -> Iterator[Table]:
    """The rows as one or more tables, each of a bounded size where the format allows."""
    if not isinstance(source, str | os.PathLike):
        yield source if isinstance(source, Table) else from_memory(source)
        return
    try:
        with contextlib.ExitStack() as stack:
            file = _decompressed(_opened(source, stack), stack)
            yield from _parts(file, settings, expected, notes)
    except (EOFError, zlib.error, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise ValueError(f"the packed file or workbook is damaged or cut short: {error}") from error
    except OSError as error:
        if error.errno is not None:
            raise
        raise ValueError(f"the packed file is damaged: {error}") from error  # as bz2 reports it


def _opened(path: Any, stack: contextlib.ExitStack) -> IO[bytes]:
    file = sys.stdin.buffer if path == "-" else stack.enter_context(Path(path).open("rb"))  # noqa: SIM115
    if path != "-" and file.seekable():
        return file
    # A pipe can be read only once. Its copy has no name, so nothing stays, even after a kill.
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    return copy


def _start(file: IO[bytes]) -> bytes:
    file.seek(0)
    start = file.read(4096)
    file.seek(0)
    return start


def _decompressed(file: IO[bytes], stack: contextlib.ExitStack) -> IO[bytes]:
    start = _start(file)
    for signature, open_compressed in COMPRESSED.items():
        if re.match(signature, start):
            return stack.enter_context(open_compressed(file))
    if not start.startswith(ZIP):
        return file
    archive = stack.enter_context(zipfile.ZipFile(file))
    if {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):  # a workbook is a zip too
        return file
    # macOS adds hidden files to an archive.
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)\.", name)]
    if len(names) != 1:
        raise ValueError(f"the archive must hold one table, but it holds {some(names) or 'none'}")
    try:
        return stack.enter_context(archive.open(names[0]))
    except RuntimeError as error:  # it needs a password, or an unknown method
        raise ValueError(f"{names[0]!r} cannot be unpacked from the archive: {error}") from error


def _parts(
    file: IO[bytes], settings: FileSettings, expected: Expected, notes: Notes
) -> Iterator[Table]:
    start = _start(file)
    if start.startswith((ZIP, OLD_WORKBOOK)):
        from handprop.tables.read.workbook import workbook_parts  # only some runs need its library

        return workbook_parts(file, settings, expected, notes)
    if start.startswith(b"PAR1") and b"\0" in start:  # a header could start with those letters
        return _parquet_parts(file)
    is_wide_text = settings.encoding or start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if start.startswith(ZSTANDARD) or (b"\0" in start[:16] and not is_wide_text):
        raise ValueError(
            "the file is not text, Parquet or a workbook, plain or packed as gz, bz2, xz or zip."
            " If it is text, give its --encoding"
        )
    return _text_parts(file, settings, expected, notes)


def _text_parts(
    file: IO[bytes], settings: FileSettings, expected: Expected, notes: Notes
) -> Iterator[Table]:
    encoding = settings.encoding or _likely_encoding(file, expected.encoding or "cp1252")
    try:
        text = io.TextIOWrapper(file, encoding)
    except LookupError as error:
        raise ValueError(f"unknown --encoding {encoding!r}") from error
    is_utf8 = codecs.lookup(encoding).name.startswith("utf-8")
    if not (is_utf8 or settings.encoding):
        name = re.sub("^cp(?=125)", "Windows-", encoding)
        notes.say(
            f"The file is not UTF-8, so it is read as {name}. If letters look wrong, give its"
            " --encoding.",
            is_warning=not encoding.startswith("utf") and encoding != expected.encoding,
        )
    try:
        with text:
            for part in csv_parts(text, settings.header, expected, notes):
                yield (
                    part if encoding.lower().startswith("utf") else replace(part, encoding=encoding)
                )
    except UnicodeDecodeError as error:
        around = error.object[max(0, error.start - 20) : error.end + 20]
        raise ValueError(
            f"the file is not {encoding} near {around!r}: give its --encoding, or save it as UTF-8"
        ) from error


def _likely_encoding(file: IO[bytes], usual: str) -> str:
    """Judged from the lines that can tell, so that a large file need not be in memory."""
    lines = list(itertools.islice(itertools.filterfalse(bytes.isascii, file), 1000))
    file.seek(0)
    if not lines:
        return "utf-8"
    from bs4.dammit import UnicodeDammit  # slow to import

    sample = b"".join(lines)
    sample += b"\n" * (len(sample) % 2)  # UTF-16 needs pairs
    return UnicodeDammit(sample, user_encodings=["utf-8", usual]).original_encoding or "utf-8"


def _parquet_parts(file: IO[bytes]) -> Iterator[Table]:
    import pyarrow.parquet  # slow to import

    try:
        parquet = pyarrow.parquet.ParquetFile(file)
        # pandas stores an index with no name under such a name. Unless it is dates, it is no data.
        header, types = list(parquet.schema_arrow.names), parquet.schema_arrow.types
        kept = [i for i, name in enumerate(header) if not name.startswith("__index_level_")]
        for i in set(range(len(header))) - set(kept):
            if pa.types.is_temporal(types[i]):
                header[i], kept = "", [i, *kept]
        names, rows_before = column_names([header[i] for i in kept], len(kept)), 0
        batches = parquet.iter_batches(1 + PART_CELLS // len(header))
        for batch in batches if parquet.metadata.num_rows else [parquet.schema_arrow.empty_table()]:
            places = Places("row", rows_before + 1 + np.arange(len(batch)))
            yield Table(names, pa.table(batch).select(kept).columns, True, places)
            rows_before += len(batch)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"the Parquet file cannot be read: {cause}") from error
