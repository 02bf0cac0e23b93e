"""A file as people save it reads like a clean one, or else the message names the cause."""

import bz2
import csv
import gzip
import io
import lzma
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import NAMES, as_csv, as_workbook, shop, write

from handprop.tables.cells.columns import TrainingReader
from handprop.tables.cells.date_spelling import split_date
from handprop.tables.cells.labels import loose_key, number_key
from handprop.tables.cells.numbers import split_plain
from handprop.tables.cells.spelling import split_number
from handprop.tables.cells.values import Conventions
from handprop.tables.notes import Notes
from handprop.tables.read import delimited
from handprop.tables.read.files import read_parts, read_table
from handprop.tables.read.frames import from_memory
from handprop.tables.read.layout import Expected
from handprop.tables.read.names import name_key
from handprop.tables.settings import Settings

ROWS = shop(40)
CLEAN = as_csv(ROWS)


def meaning(table, **options):
    reader = TrainingReader(table, Conventions.of(Settings(**options), is_training=True))
    columns = [reader.column(i) for i in range(len(table.names))]
    return [
        (
            c.kind,
            [loose_key(c.data.texts[i]) if i >= 0 else None for i in c.data.codes]
            if c.kind == "category"
            else str(c.data.tolist()),
        )
        for c in columns
    ]


def read(tmp_path, content, names=(), notes=None, **options):
    path = write(tmp_path / "it's [a] table*.csv", content)
    table = read_table(path, Settings(**options), Expected(names), Notes(notes or print))
    return [name_key(name) for name in table.names], meaning(table, **options)


def zipped(**files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return content.getvalue()


def changed(column, change, **dialect):
    rows = [[change(c) if i == column else c for i, c in enumerate(row)] for row in ROWS]
    return as_csv(rows, **dialect)


def decimal_commas(**dialect):
    return changed(0, lambda size: str(size).replace(".", ","), **dialect)


VARIANTS = {
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode("cp1252")),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(**{"shop.csv": CLEAN, "__MACOSX/._shop.csv": "junk"}),
    "a workbook": as_workbook({"shop": [NAMES, *ROWS]}),
    "a workbook with a title and totals": as_workbook(
        {"empty": [], "shop": [[], ["Shop data"], [], NAMES, *ROWS, ["Total", 80000]]}
    ),
    "a workbook with words among its numbers": as_workbook(
        {"shop": [NAMES, *([row[0], row[1] or "n/a", *row[2:]] for row in ROWS)]}
    ),
    "semicolons": as_csv(ROWS, delimiter=";"),
    "tabs": as_csv(ROWS, delimiter="\t"),
    "decimal commas": decimal_commas(delimiter=";"),
    "quoted decimal commas": decimal_commas(),
    "all quoted": as_csv(ROWS, quoting=csv.QUOTE_ALL),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "UTF-16": as_csv(ROWS, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 9),
    "no last line end": CLEAN.rstrip(),
    "spaces around cells": as_csv([[f" {cell} " for cell in row] for row in ROWS]),
    "a space after each comma": as_csv(ROWS, delimiter="|")
    .replace("Oslo, NO", '"Oslo, NO"')
    .replace("|", ", "),
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n  \n,,\n\n", 5) + ",,,,\n",
    "a title": "Shop data, 2024\nExported by: me\n\n" + CLEAN,
    "a padded title": "Shop data;;;;\n;;;;\n" + decimal_commas(delimiter=";"),
    "Excel's separator line": "sep=;\n" + as_csv(ROWS, delimiter=";"),
    "a totals row": CLEAN + "Total,80000,,,\n",
    "a code fence": f"```csv\n{CLEAN}```\n",
    "upper case": CLEAN.upper(),
    "mixed case": CLEAN.replace("yes", "Yes ", 3),
    **{
        f"missing as {w}": changed(1, lambda year, w=w: year or w) for w in ("NA", "?", "-", "NULL")
    },
    "whole numbers as floats": changed(1, lambda year: year and float(year)),
    "units": changed(0, "{} kg".format),
    "a decimal comma in one column only": as_csv(
        [[str(r[0]).replace(".", ","), r[1] and f"{r[1]}.0", *r[2:]] for r in ROWS], delimiter=";"
    ),
    "spaces around quotes": CLEAN.replace('"Oslo, NO"', '  "Oslo, NO" '),
    "currency": changed(0, "${}".format),
    **{
        f"dates as {form}": changed(3, lambda date, form=form: date.strftime(form))
        for form in (
            "%d/%m/%Y",
            "%m/%d/%y",
            "%d.%m.%Y",
            "%Y/%m/%d",
            "%Y%m%d",
            "%Y-%b-%d",
            "%b %d, %y",
            "%d. %m. %Y",
            "%c",
            "%m/%d/%Y 12 AM",
            "%Y-%m-%d 00:00 EST",
            "%d %b %Y",
            "%B %d, %Y",
            "%Y-%m-%dT00:00:00Z",
        )
    },
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_like_the_clean_file(name, tmp_path):
    names, columns = read(tmp_path, VARIANTS[name])
    assert (names, columns) == read(tmp_path, CLEAN)
    assert [kind for kind, _ in columns] == ["number", "number", "category", "date", "category"]
    assert columns[0][1] == str([row[0] for row in ROWS])


@pytest.mark.parametrize(
    "content",
    [
        as_csv(ROWS, None),
        "A title\n" + as_csv(ROWS, None),
        decimal_commas(names=None, delimiter=";"),
    ],
)
def test_columns_without_a_header_are_numbered(content, tmp_path):
    assert read(tmp_path, content) == (list("12345"), read(tmp_path, CLEAN)[1])


@pytest.mark.parametrize(
    ("content", "names"),
    [
        ("colour,shape\nred,round\nred,flat\nblue,flat\n", ["colour", "shape"]),
        ("red,round\nred,flat\nblue,round\n", ["1", "2"]),
        ("?,2,3\n1,2,3\n4,5,6\n", ["1", "2", "3"]),
        ("0,1,2\n5.5,2,3\n4,5,6\n", ["0", "1", "2"]),
        (",x\n0,2.5\n1,3.5\n", ["unnamed1", "x"]),
        ("x,x\n0,2.5\n1,3.5\n", ["x", "x(column2)"]),
        ("x\n1,5\n\n2,25\n", ["x"]),
    ],
)
def test_headers(content, names, tmp_path):
    assert read(tmp_path, content)[0] == names


def test_parquet_and_frames_mean_the_same_as_a_file(tmp_path):
    path, expected = write(tmp_path / "clean.csv", CLEAN), read(tmp_path, CLEAN)[1]
    pl.read_csv(path, try_parse_dates=True).write_parquet(tmp_path / "clean.parquet")
    assert read(tmp_path, (tmp_path / "clean.parquet").read_bytes())[1] == expected
    frames = [
        pd.read_csv(path),
        pd.read_csv(path, parse_dates=["joined"]).convert_dtypes().astype({"town": "category"}),
        pl.read_csv(path, try_parse_dates=True),
        np.array(ROWS, object),
    ]
    for frame in frames:
        assert meaning(from_memory(frame)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (b"\x89PNG\r\n\x1a\n\0\0\0", "not text"),
        (b"PK\x03\x04\x14\0\0\0", "damaged or cut short"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "damaged or cut short"),
        (b"PAR1\x15\0 and no more", "Parquet"),
        (b"\xd0\xcf\x11\xe0 and no more", "workbook cannot be read"),
        ('a,b\n1,"12 inch\n2,x\n3,"14 inch\n4,y\n', "line 2 opens a quote"),
        ('a,b\n1,x\n2,"open\n3,y\n', "line 3 opens a quote"),
        (
            "Title\n\n" + CLEAN.replace(f"\n{ROWS[7][0]},", "\nten,"),
            "line 11: column 'size' holds 'ten'.*--type",
        ),
        (CLEAN.replace(f"\n{ROWS[7][0]},", "\n-inf,"), "line 9: column 'size' holds '-inf'"),
        (CLEAN.replace(f"\n{ROWS[7][0]},", "\n"), "line 9 has 4 cells"),
        ("1,2\n" + "1,2,3\n" * 5, "line 1 has 2 cells"),
        (CLEAN + '1,2,"open,2020-01-01,no\n', "line 42"),
        ('a,b\n"x\ny",1\nz,2\nz,3\nz,two\n', "line 6: column 'b'"),
        ('x,y\n"1,234",1\n"2,500",0\n', "line 2.*'1,234'.*--decimal"),
        ("x;y\n950;1\n1.200;0\n", "line 3.*'1.200'.*--decimal"),
        ("x,y\n20-01-13,1\n20-01-14,0\n", "line 2.*--dates day-first or year-first"),
        (
            "x,y\n" + "".join(f"{i},1\n" for i in [*range(50), "<1", "<5", ">9", "n.d."]),
            "line 52.*'<1'",
        ),
        ("x,y\n01/02/2024,1\n03/04/2024,0\n", "line 2.*--dates"),
        ("x,y\n13/02/2024,1\n02/13/2024,0\n", "line 3.*instead of a day-first date"),
        (
            "x,y\n2024-01-01,1\n2024-01-02,1\n2024-02-30,0\n",
            "line 4.*'2024-02-30' instead of a date",
        ),
        (",".join(["1"] * 20_001), "limit is 20,000"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_bad_or_ambiguous_file_gets_its_cause(content, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, content)


def test_options_and_other_cells_settle_what_is_ambiguous(tmp_path):
    def first(content, **options):
        return read(tmp_path, content, **options)[1][0][1]

    assert first('x,y\n"1,234",1\n', decimal=",") == "[1.234]"
    assert first('x,y\n"1,234",1\n', decimal=".") == first('x,y\n"1,234",0.5\n') == "[1234.0]"
    assert first("x;y\n1.234;0,5\n2;1,5\n") == "[1234.0, 2.0]"
    assert first("x;y\n" + "1;2\n" * 300 + "0,5;2\n").endswith("1.0, 0.5]")
    assert first("x,y\n01/02/1970,1\n", dates="day-first") == "[31.0]"
    assert first("x,y\n01/02/1970,1\n", dates="month-first") == "[1.0]"


def test_the_targets_name_finds_a_header_below_any_title(tmp_path):
    assert read(tmp_path, "Sales, by region, 2024\na,b,y\n1,2,3\n", names=["Y"])[0] == [
        "a",
        "b",
        "y",
    ]


def test_a_label_that_is_spelt_like_its_column_is_no_header(tmp_path):
    names, columns = read(tmp_path, "size,spam\n1,ham\n2,spam\n3,ham\n", names=["spam"])
    assert (names, columns[1][1]) == (["size", "spam"], ["ham", "spam", "ham"])


def test_parts_hold_the_same_rows_and_know_their_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "PART_CHARACTERS", 300)
    rows = [[i, "two\nlines"] for i in range(300)]
    path = write(tmp_path / "t.csv", as_csv(rows, NAMES[:2]) + ",\n" * 1000)
    parts = list(read_parts(path, Settings(), Expected(), Notes()))
    assert len(parts) > 3
    assert [text for part in parts for text in part.cells(0).shown()] == list(map(str, range(300)))
    assert [n for part in parts for n in part.places.numbers] == list(range(2, 602, 2))


def test_the_fast_parser_agrees_with_the_general_one():
    random, agreed = np.random.default_rng(0), 0
    pieces = [*"ab1", "", ",", '"', '""', " ", "\n", "é", "\\", "'"]
    for _ in range(1500):
        cells = ["".join(random.choice(pieces, random.integers(4))) for _ in range(6)]
        rows = [cells[:3], cells[3:]]
        text = as_csv(rows, None) if random.random() < 0.5 else "\n".join(map(",".join, rows))
        lines = text.splitlines(keepends=True)
        if fast := delimited._regular_rows(lines, ",", 3):
            general = delimited._any_rows(lines, io.StringIO(), ",", 3, 0)
            assert [c.to_pylist() for c in fast[0]] == [c.to_pylist() for c in general[0]], text
            agreed += 1
    assert agreed > 200


def value_of(text, decimal):
    written = split_number(text)
    return written and written.value(decimal)


@pytest.mark.parametrize("decimal", ".,")
def test_arrows_numbers_agree_with_the_rule_for_one_cell(decimal):
    random, found = np.random.default_rng(0), 0
    pieces = [*"0123456789" * 2, *"..,,+-e _$%x", "000", "inf", "nan"]
    for _ in range(2000):
        cell = "".join(random.choice(pieces, random.integers(1, 7)))
        number = split_plain(from_memory({"x": [cell]}).cells(0).text, decimal)[0][0]
        if not np.isnan(number):
            assert number == value_of(cell, decimal), cell
            found += 1
    assert found > 300


def test_a_sheet_is_chosen_by_name_or_number(tmp_path):
    book, said = as_workbook({"Notes": [["a", "b"], [1, 2]], "Shop": [NAMES, *ROWS]}), []
    assert read(tmp_path, book, notes=said.append)[0] == ["a", "b"]
    assert "--sheet chooses among 'Notes', 'Shop'" in said[0]
    assert (
        read(tmp_path, book, sheet="shop") == read(tmp_path, book, sheet=2) == read(tmp_path, CLEAN)
    )
    with pytest.raises(ValueError, match=r"no sheet 'Sales'. The sheets are 'Notes', 'Shop'"):
        read(tmp_path, book, sheet="Sales")
    with pytest.raises(ValueError, match="must hold one table, but it holds 'a', 'b'"):
        read(tmp_path, zipped(a=CLEAN, b=CLEAN))


def test_a_long_cell_and_a_header_that_looks_like_another_format_are_read(tmp_path):
    long = "word " * 28_000 + "end"
    assert read(tmp_path, as_csv([[1, "a"], [2, "b"], [3, long]], ["x", "y"]))[1][1][1][2] == long
    for name in ("PAR1", "BZh9", "PK"):
        assert read(tmp_path, f"{name},y\n1,2\n3,4\n")[0] == [name.lower(), "y"]


def test_an_encoding_other_than_utf8_is_named_and_can_be_given(tmp_path):
    said, russian = [], "город,y\nМосква,1\nТверь,2\n"  # noqa: RUF100
    read(
        tmp_path,
        CLEAN.encode() + "9,2000,Gävle,2020-01-01,no\n".encode("cp1252"),
        notes=said.append,
    )
    read(tmp_path, russian.encode("cp1251"), notes=said.append)
    assert len(said) == 2
    assert all("Windows-1252" in note and "--encoding" in note for note in said)
    assert read(tmp_path, russian.encode("cp1251"), encoding="cp1251") == read(tmp_path, russian)
    for encoding, message in (("utf-8", "not utf-8 near"), ("klingon", "unknown --encoding")):
        with pytest.raises(ValueError, match=message):
            read(tmp_path, russian.encode("cp1251"), encoding=encoding)


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("1,234,567.5", ".", 1234567.5),
        ("1.234,5 €", ",", 1234.5),
        ("1\u00a0234,5", ",", 1234.5),
        ("(12)", ".", -12),
        ("1.4-", ".", -1.4),
        ("-1.4-", ".", None),
        ("−3e2", ".", -300),
        ("12%", ".", 12),
        ("１２", ".", 12),
        ("1,23", ".", None),
        ("1_2", ".", None),
    ],
)
def test_number_spellings(text, decimal, number):
    assert value_of(text, decimal) == number


def test_dates_and_labels():
    def days(text):
        written = split_date(text)
        return [day + written.seconds / 86400 for day in set(written.days.values())]

    assert days("Fri, 2 Jan 1970 6:00 PM") == days("1970-01-02T18:00:00+02:00") == [1.75]
    assert all(days(text) == [31] for text in ("Feb-70", "02/1970", "1970-02", "1st Feb 70"))
    assert days("1970 Q2") == days("Q2 1970") == [90]
    assert not any(map(days, ("oct", "1-2", "5 may", "1.2.3", "2020.5", "1-2020-3")))
    assert [loose_key(text) for text in ("2.0", " None", "4.10")] == ["2", "none", "4.10"]
    assert number_key("1234567890123456789") != number_key("1234567890123456788")
