"""A file as people save it reads like a clean one, or else the message names the cause."""

import csv
import unicodedata

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import NAMES, as_csv, shop, write

from handprop.tables import reading
from handprop.tables.columns import read_column
from handprop.tables.dates import parse_date
from handprop.tables.frames import Frame
from handprop.tables.reading import Hints, read_parts, read_table
from handprop.tables.spelling import label_key, name_key, parse_number
from handprop.tables.values import read_numbers

ROWS = shop(40)
CLEAN = as_csv(ROWS)


def meaning(table):
    columns = [read_column(table, i) for i in range(len(table.names))]
    return [
        (
            c.kind,
            [c.data.keys[i] for i in c.data.codes]
            if c.kind == "category"
            else str(c.data.tolist()),
        )
        for c in columns
    ]


def read(tmp_path, content, **hints):
    with read_table(write(tmp_path / "it's [a] table*.csv", content), Hints(**hints)) as table:
        return [name_key(name) for name in table.names], meaning(table)


def changed(column, change, **dialect):
    rows = [[change(c) if i == column else c for i, c in enumerate(row)] for row in ROWS]
    return as_csv(rows, **dialect)


def decimal_commas(**dialect):
    return changed(0, lambda size: str(size).replace(".", ","), **dialect)


VARIANTS = {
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
    "empty rows": "\n\n" + CLEAN.replace("\n", "\n  \n,,,,\n\n", 5) + ",,,,\n",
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
    duckdb.execute(
        f"COPY (FROM read_csv('{path}', types = {{bought: 'TEXT'}})) TO '{tmp_path}/clean.parquet'"
    ).fetchall()
    assert read(tmp_path, (tmp_path / "clean.parquet").read_bytes())[1] == expected
    frames = [
        pd.read_csv(path),
        pd.read_csv(path, parse_dates=["joined"]).convert_dtypes().astype({"town": "category"}),
        pl.read_csv(path, try_parse_dates=True),
        np.array(ROWS, object),
    ]
    for frame in frames:
        assert meaning(Frame(frame)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (b"PK\x03\x04\x14\0\0\0", "not text"),
        (b"PAR1 and no more", "Parquet"),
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
        ("x,y\n13/02/2024,1\n02/13/2024,0\n", "both day-first and month-first"),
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
    def first(content, **hints):
        return read(tmp_path, content, **hints)[1][0][1]

    assert first('x,y\n"1,234",1\n', decimal=",") == "[1.234]"
    assert first('x,y\n"1,234",1\n', decimal=".") == first('x,y\n"1,234",0.5\n') == "[1234.0]"
    assert first("x;y\n1.234;0,5\n") == "[1234.0]"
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
    monkeypatch.setattr(reading, "PART_CHARACTERS", 300)
    rows = [[i, "two\nlines"] for i in range(100)]
    path, numbers, places = write(tmp_path / "t.csv", as_csv(rows, NAMES[:2])), [], []
    for table in read_parts(path, Hints(), print):
        numbers += read_numbers(table, 0).values.tolist()
        places.append((table.place(0), f"line {2 + 2 * int(numbers[-table.rows])}"))
    assert numbers == list(range(100))
    assert len(places) > 3
    assert all(found == expected for found, expected in places)


@pytest.mark.parametrize("decimal", ".,")
def test_duckdbs_numbers_agree_with_the_rule_for_cells(decimal, tmp_path):
    random = np.random.default_rng(0)
    pieces = [*"0123456789" * 2, *"..,,+-e _$%x", "000", "inf", "nan"]
    cells = ["".join(random.choice(pieces, random.integers(1, 7))) for _ in range(4000)]
    path = write(
        tmp_path / "t.csv", as_csv([[cell, 1] for cell in cells], NAMES[:2], delimiter=";")
    )
    with read_table(path, Hints(header=True, decimal=decimal)) as table:
        found = read_numbers(table, 0).values
    expected = np.array([parse_number(cell, decimal) for cell in cells], float)
    np.testing.assert_array_equal(found, np.where(np.isinf(expected), np.nan, expected))
    assert np.isfinite(found).sum() > 500


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        ("1,234,567.5", ".", 1234567.5),
        ("1.234,5 €", ",", 1234.5),
        ("1\u00a0234,5", ",", 1234.5),
        ("(12)", ".", -12),
        ("−3e2", ".", -300),
        ("12%", ".", 12),
        ("１２", ".", 12),
        ("1,23", ".", None),
        ("12 kg", ".", None),
        ("10:30", ".", 10.5),
    ],
)
def test_number_spellings(text, decimal, number):
    assert parse_number(text, decimal) == number


def test_times_and_labels():
    assert parse_date("Fri, 2 Jan 1970 6:00 PM") == parse_date("1970-01-02T18:00:00+02:00") == 1.75
    assert [parse_date(text) for text in ("Feb-70", "02/1970", "1970-02", "1st Feb 70")] == [31] * 4
    assert [parse_date(t) for t in ("oct", "1-2", "5 may", "1.2.3", "2020.5", "1-2020-3")] == [
        None
    ] * 6
    assert [label_key(text) for text in ("2.0", " None", "n/a")] == ["2", "none", None]
    assert label_key("1234567890123456789") != label_key("1234567890123456788")
