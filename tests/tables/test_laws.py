"""Two laws, on seeded random tables: the source does not matter, and nor do the other rows."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import as_csv, as_workbook, fit, write

pytestmark = pytest.mark.filterwarnings("ignore::handprop.tables.TableWarning")

ROWS = 150
START = datetime.datetime(2020, 1, 1)
MAKERS = {
    "fraction": lambda r: round(r.normal(0, 50), 3),
    "count": lambda r: int(r.integers(-5, 2000)),
    "flag": lambda r: bool(r.integers(2)),
    "town": lambda r: str(r.choice(["Bern", "BERN", "Oslo, NO", 'the "Hague"', "Gävle", "a\nb"])),
    "store_id": lambda r: 10**14 + int(r.integers(5)),
    "part": lambda r: str(r.choice(["0731", "731", "4.1", "4.10", "x9", "y9"])),
    "weight": lambda r: f"{r.integers(40, 99)}.5 kg",
    "followers": lambda r: str(r.choice(["950", "1.2K", "15K", "2M"])),
    "day": lambda r: START.date() + datetime.timedelta(int(r.integers(900))),
    "packed": lambda r: 20200101 + 100 * int(r.integers(12)) + int(r.integers(28)),
    "moment": lambda r: START + datetime.timedelta(seconds=int(r.integers(10**8))),
    "opens": lambda r: datetime.time(int(r.integers(24)), int(r.integers(60)), int(r.integers(60))),
    "wait": lambda r: datetime.timedelta(seconds=int(r.integers(200_000))),
}


def random_table(seed):
    """Three seeds in a row cover every kind of column."""
    random = np.random.default_rng(seed)
    names = [*list(MAKERS)[seed % 3 :: 3], str(random.choice(list(MAKERS)))]
    table = {}
    for name in dict.fromkeys(names):
        gaps = random.choice([0, 0.1])
        table[name] = [
            None if random.random() < gaps else MAKERS[name](random) for _ in range(ROWS)
        ]
    return table | {"y": [MAKERS["flag" if seed % 2 else "fraction"](random) for _ in range(ROWS)]}


def sources(table, folder):
    names, rows = list(table), list(zip(*table.values(), strict=True))
    polars = pl.DataFrame(table)
    polars.write_parquet(folder / "t.parquet")
    pandas = pd.DataFrame(table, dtype=object)
    pandas.convert_dtypes().to_csv(folder / "pandas.csv", index=False)
    return {
        "CSV": write(folder / "t.csv", as_csv(rows, names)),
        "pandas' CSV": folder / "pandas.csv",
        "Parquet": folder / "t.parquet",
        "workbook": write(folder / "t.xlsx", as_workbook({"t": [names, *rows]})),
        "pandas": pd.DataFrame(table),
        "pandas objects": pandas,
        "pandas from Arrow": polars.to_pandas(use_pyarrow_extension_array=True),
        "Polars": polars,
        "records": polars.to_dicts(),
    }


def outputs(model, source):
    return model.predict_proba(source) if model.target.classes else model.predict(source)


@pytest.mark.parametrize("seed", range(6))
def test_one_table_gives_the_same_answers_from_every_source(seed, tmp_path):
    every = sources(random_table(seed), tmp_path)
    first = fit(every["CSV"], epochs=3, bins=2).model
    expected = outputs(first, every["CSV"])
    assert len(first.used) == len(first.encodings)
    assert np.std(expected, axis=0).min() > 0
    for name, source in every.items():
        model = fit(source, epochs=3, bins=2).model
        assert (model.decisions(), model.target) == (first.decisions(), first.target), name
        np.testing.assert_array_equal(outputs(model, every["Polars"]), expected, name)
        np.testing.assert_array_equal(outputs(first, source), expected, name)


CELLS = {
    "amount": ["1,234", "1.234", "1,5", "1.5", "1.234,5", "1,234.5", "7", "2K", "", "$3", "5%"],
    "day": ["01/02/2021", "13/02/2021", "02/13/2021", "2021-02-01", "01.02.2021", "1/2/21", ""],
    "town": ["Bern", "BERN", "bern ", "Oslo", "Rome", "1", "1.0", "True", "NA"],
    "lap": ["10:30", "10:30:00", "1:00:30", "59:30", "12", ""],
}


@pytest.mark.parametrize("separator", ",;")
@pytest.mark.parametrize(
    ("amount", "day"), [("{:.2f}", "%Y-%m-%d"), ("{:,.2f}", "%m/%d/%Y"), ("{:.0f},5", "%d/%m/%Y")]
)
def test_a_rows_answer_does_not_depend_on_the_other_rows(amount, day, separator, tmp_path):
    random = np.random.default_rng(0)
    table = {
        "amount": [amount.format(x) for x in random.uniform(0, 3000, ROWS)],
        "day": [MAKERS["day"](random).strftime(day) for _ in range(ROWS)],
        "town": random.choice(["Bern", "Oslo", "1"], ROWS),
        "lap": [f"{minute}:30" for minute in random.integers(5, 20, ROWS)],
    }
    model = fit(table | {"y": random.normal(size=ROWS)}, epochs=1, bins=0).model
    usual = {name: cells[0] for name, cells in table.items()}
    seen, stops = {}, 0
    for _ in range(120):
        name = random.choice(list(CELLS))
        cells = random.choice(CELLS[name], random.integers(1, 4)).tolist()
        rows = [(usual | {name: cell}).values() for cell in cells]
        path = write(tmp_path / "t.csv", as_csv(rows, list(usual), delimiter=separator))
        try:
            inputs = model.read(path, {}).tolist()
        except ValueError:
            stops += 1
            continue
        for cell, row in zip(cells, inputs, strict=True):
            assert seen.setdefault((name, cell), row) == row, cells
    assert len(seen) > 18
    assert stops > 5
