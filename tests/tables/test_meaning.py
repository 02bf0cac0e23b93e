"""A value keeps its meaning, from any source, in training and at prediction."""

import datetime
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from samples import as_csv, fit, r2, said, write

from handprop.tables import Settings, TableWarning
from handprop.tables.cells.columns import TrainingReader
from handprop.tables.cells.values import Conventions
from handprop.tables.read.frames import from_memory

N = 240
RANDOM = np.random.default_rng(0)
X, NOISE, PICK = RANDOM.normal(size=N), RANDOM.normal(size=N), RANDOM.integers(12, size=N)


def column(cells, kind=None, **options):
    conventions = Conventions.of(Settings(**options), is_training=True)
    return TrainingReader(from_memory({"x": cells}), conventions).column(0, kind)


@pytest.mark.parametrize(
    ("cells", "numbers", "unit"),
    [
        (["59:30", "1:00:30", "45:00"], [59.5, 60.5, 45], "minutes"),
        (["3:30", "1:02:30", "4:00"], [3.5, 62.5, 4], "minutes"),
        (["40 days", "40 weeks", "1 day", "2 years"], [40, 280, 1, 730], "days"),
        (["3h 48m", "45m", "2h"], [13680, 2700, 7200], "seconds"),
        (["USD 104.50", "USD 7", "USD 1,200.00"], [104.5, 7, 1200], "USD"),
        (["9:30", "0:12:30", "1:05.5"], [9.5, 12.5, 65.5 / 60], "minutes"),
        (["10:30", "11:00:36", "6:15 PM"], [10.5, 11.01, 18.25], "hours"),
        (["0 days 00:01:30", "1 day, 0:00:01"], [90, 86401], "seconds"),
        (["-1 days +23:59:00", "PT1H"], [-60, 3600], "seconds"),
        (["1 day", "3 days"], [1, 3], "days"),
        (["950", "1.2K", "15K", "2M", "3bn"], [950, 1200, 15e3, 2e6, 3e9], ""),
        (["$950", "$1.2 m", "($15k)"], [950, 1.2e6, -15e3], "$"),
        (["950", "1.2 k", "3 m"], [950, 1200, 3e6], ""),
        (["0", *(f"{i}m" for i in range(1, 6))], range(6), "m"),
        ([f"{i} K" for i in range(280, 286)], range(280, 286), "K"),
        ([1.234, "1,5", "2,25", 7], [1.234, 1.5, 2.25, 7], ""),
    ],
)  # fmt: skip
def test_a_column_has_one_unit(cells, numbers, unit):
    found = column(cells)
    assert (found.data.tolist(), found.form.unit) == (pytest.approx(list(numbers)), unit)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([*map(str, range(500, 520)), "2 kg"], "row 20.*'2 kg'.*row 0 holds '500'.*--type"),
        ([*(f"{i}%" for i in range(20)), "0.12"], "row 20.*'0.12'.*unit on every cell"),
        ([*(f"{i}:30" for i in range(20)), "45"], "row 20.*'45'.*unit on every cell"),
        ([*(f"${i}" for i in range(20)), "€5"], "row 20.*'€5'"),
        (["8,500", "900", "12,000", "1,23"], "row 3.*'1,23'.*typo.*--decimal"),
        (["8,500", "1,23"], "row 1.*'1,23'.*typo"),
        (["8,500", "2.5", "3.75", "1,23"], "row 3.*'1,23'"),
        (["1.234", "2.500", "1,23"], "row 2.*'1,23'"),
        (["01/01/2024", "02/01/2024", "03/01/2024", "13/01/2024"], "row 3.*typo.*--dates"),
    ],
)
def test_one_cell_never_changes_how_the_others_read(cells, message):
    with pytest.raises(ValueError, match=message):
        column(cells)


def test_differing_units_are_inputs_and_are_never_dropped():
    assert column([f"{i} {'mW' if i % 2 else 'MW'}" for i in range(20)]).form.units == ["MW", "mW"]
    cells = np.where(PICK < 6, np.char.add(PICK.astype(str), " kg"), (PICK - 6).astype(str))
    model = fit({"x": cells, "y": 10.0 * (PICK < 6) + X}, types={"x": "number"}).model
    heavy, light = model.predict({"x": ["2 kg", "2"]})
    assert heavy - light > 8


@pytest.mark.parametrize("separator", ";\t")
@pytest.mark.parametrize("order", [1, -1])
def test_one_columns_decimal_comma_casts_doubt_on_anothers_point(separator, order, tmp_path):
    model = fit({"size": X, "price": 2000 + 100 * NOISE, "y": X}).model
    later = as_csv([["0,38", "1.999"][::order]], ["size", "price"][::order], delimiter=separator)
    path = write(tmp_path / "later.csv", later)
    with pytest.raises(ValueError, match=r"'0,38'.*'1.999'.*--decimal"):
        model.predict(path)
    assert model.predict(path, decimal="comma") == model.predict({"size": 0.38, "price": 1999})


def test_the_order_of_one_columns_dates_casts_doubt_on_anothers():
    days, lags = pd.date_range("2021-01-01", periods=N), {"sent": 50, "paid": 90}
    dates = {name: np.roll(days.strftime("%m/%d/%Y"), lag) for name, lag in lags.items()}
    model = fit(dates | {"x": X, "y": X}, time="none").model
    with pytest.raises(ValueError, match=r"'25/03/2021'.*'04/05/2021'.*--dates"):
        model.predict({"sent": "25/03/2021", "paid": "04/05/2021", "x": 0})


def test_the_model_holds_its_reading():
    prices = [f"{int(x):,}" for x in np.exp(7.5 + X / 2)]
    model = fit({"price": prices, "z": NOISE.round(1).astype(str), "y": X}).model
    assert model.predict({"price": "2,500", "z": 0}) == model.predict({"price": 2500, "z": 0})
    for cells in (["1,23"], ["2,500", "1,23"], ["12%"], ["10:30"]):
        with pytest.raises(ValueError, match=f"holds '{cells[-1]}'"):
            model.predict({"price": cells, "z": [0] * len(cells)})

    # Where the other mark leaves no doubt, it is read. Beside a cell that does, it stops.
    assert model.predict({"price": 900, "z": "0,5"}) == model.predict({"price": 900, "z": 0.5})
    with pytest.raises(ValueError, match=r"'0,5'.*'1,250'.*--decimal"):
        model.predict({"price": [900, 900], "z": ["1,250", "0,5"]})


@pytest.mark.optimised
def test_a_duration_target_is_answered_as_a_number_in_a_stated_unit(handprop, tmp_path):
    seconds = (3500 + 300 * X).astype(int)
    times = [f"{s // 3600}:{s // 60 % 60:02}:{s % 60:02}".removeprefix("0:") for s in seconds]
    path = write(tmp_path / "race.csv", as_csv(zip(X, times, strict=True), ["x", "time"]))
    assert "are in minutes" in handprop("train", path, "--target", "time", "--members", 1).out
    outcome = handprop("predict", "race.safetensors", path)
    assert "in minutes" in outcome.err
    assert r2(np.array([float(row["prediction"]) for row in outcome.rows()]), seconds / 60) > 0.97


def test_a_clock_in_three_parts_stops_a_model_that_knows_only_two():
    model = fit({"x": [f"{12 + p}:30" for p in PICK], "y": PICK + X}).model
    assert model.predict({"x": "22:30:00"}) == model.predict({"x": "22:30"})
    with pytest.raises(ValueError, match="'1:00:30' instead of a time in two parts"):
        model.predict({"x": "1:00:30"})


@pytest.mark.parametrize("trained_as", [bool, int, str])
def test_a_flag_is_the_same_in_any_form(trained_as):
    flag = X > 0
    model = fit({"flag": flag.astype(trained_as), "y": 5.0 * flag + NOISE / 10}).model
    answers = model.predict({"flag": flag})
    assert r2(answers, 5.0 * flag) > 0.98
    for form in (flag.astype(float), flag.astype(int).astype(str), np.where(flag, "TRUE", "false")):
        np.testing.assert_array_equal(model.predict({"flag": form}), answers)


def test_a_float_category_may_arrive_as_float32():
    doses = np.array([0.1, 1 / 3, 2.7])[PICK % 3]
    model = fit({"dose": doses, "y": PICK % 3 + X / 9}, types={"dose": "category"}).model
    for form in (doses.astype(np.float32), doses.astype(np.float32).astype(float)):
        np.testing.assert_array_equal(model.predict({"dose": form}), model.predict({"dose": doses}))


@pytest.mark.parametrize("name", ["store_id", "code"])
def test_long_ids_stay_exact_beside_a_missing_one(name):
    ids = pd.array([pd.NA, *(10**18 + int(p) % 4 for p in PICK[1:])], "Int64")
    trained = fit(pd.DataFrame({name: ids, "y": PICK % 4 + X / 9}))
    assert trained.model.encodings[0].levels == [str(10**18 + i) for i in range(4)]
    assert trained.scores["test"]["r2"] > 0.9


def test_typed_numbers_are_not_parsed_again(tmp_path):
    frame = pl.DataFrame({"x": 1 + PICK * 0.117, "y": PICK + X})
    frame.write_parquet(tmp_path / "t.parquet")
    model = fit(tmp_path / "t.parquet", decimal="comma").model
    assert model.encodings[0].scales[0].high == 1 + 11 * 0.117
    assert model.predict(tmp_path / "t.parquet", decimal="comma")[0] == model.predict(frame)[0]


MOMENTS = pd.Series(
    pd.to_datetime(RANDOM.integers(0, 365 * 24, N), unit="h", utc=True, origin="2021")
)
BERLIN = MOMENTS.dt.tz_convert("Europe/Berlin")


def test_the_model_keeps_its_zone_and_the_machines_never_matters(tmp_path, monkeypatch):
    frame = pd.DataFrame({"at": BERLIN, "y": BERLIN.dt.hour + X})
    frame.to_parquet(tmp_path / "t.parquet")
    model = fit(frame).model
    answers = model.predict(frame)
    assert r2(answers, frame["y"]) > 0.9
    tokyo = frame.assign(at=BERLIN.dt.tz_convert("Asia/Tokyo"))
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "America/Los_Angeles")
        time.tzset()
        others = [tokyo, pl.from_pandas(tokyo), tokyo.to_dict("records"), frame.astype(str)]
        found = [model.predict(other) for other in (*others, tmp_path / "t.parquet")]
    time.tzset()
    for each in found:
        np.testing.assert_array_equal(each, answers)


def test_a_spreadsheets_day_numbers_are_dates_under_a_dates_name():
    days = pd.Series(pd.date_range("2023-12-07", periods=len(X)))
    serials = 45267 + np.arange(len(X))
    typed, saved = (fit({"order date": d, "y": X}).model for d in (days, serials))
    expected = typed.predict({"order date": days})
    np.testing.assert_array_equal(saved.predict({"order date": serials}), expected)
    np.testing.assert_array_equal(saved.predict({"order date": days}), expected)
    assert fit({"sales to date": serials, "y": X}).model.encodings[0].kind == "number"


@pytest.mark.parametrize("small", ["B", "m"])
def test_bytes_and_metres_are_not_billions_and_millions(small):
    read = column([f"{1000 + i}{small}" for i in range(20)] + [f"{i}k" for i in range(1, 20)])
    assert read.data.max() == 1019
    assert len(set(read.units)) == 2


def test_a_day_without_its_year_is_no_date_and_a_huge_float_is_no_code():
    assert column(pd.date_range("2021", periods=365).strftime("%b %d")).kind == "category"
    assert column(pd.date_range("2019", periods=60, freq="MS").strftime("%b-%y")).kind == "date"
    assert column(1.5e24 * (1 + PICK)).kind == "number"
    assert column(["1970-W02", "1970M02"]).data.tolist() == [4, 31]


def test_a_later_time_in_three_parts_stops_if_training_could_not_show_its_unit():
    model = fit({"t": [f"{5 * p}:30" for p in PICK], "y": PICK + X}).model
    with pytest.raises(ValueError, match="'1:05:00' instead of a time in two parts"):
        model.predict({"t": "1:05:00"})


@pytest.mark.parametrize("name", ["date", None])
def test_a_frames_dated_index_periods_and_intervals_read_as_its_csv_does(name, tmp_path):
    months = pd.period_range("2000", periods=N, freq="M")
    frame = pd.DataFrame({"month": months, "band": pd.cut(X, 3), "y": X + PICK})
    frame.index = pd.date_range("2020", periods=N, name=name)
    frame.to_csv(tmp_path / "t.csv")
    frame.astype({"band": str}).to_parquet(tmp_path / "t.parquet")
    model = fit(tmp_path / "t.csv", time="none", epochs=3).model
    assert [e.kind for e in model.used] == ["date", "date", "category"]
    for source in (frame, tmp_path / "t.parquet"):
        np.testing.assert_array_equal(model.predict(source), model.predict(tmp_path / "t.csv"))


def test_a_cell_that_is_merged_down_a_workbook_stands_in_each_row(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 1, ["region", "y"])
        sheet.write_column(2, 2, np.repeat([1, 5, 9], 20) + NOISE[:60] / 10)
        for i, region in enumerate(["North", "South", "East"]):
            sheet.merge_range(2 + 20 * i, 1, 21 + 20 * i, 1, region)
    assert fit(tmp_path / "t.xlsx").scores["test"]["r2"] > 0.9


def test_a_last_row_named_total_is_answered_if_it_may_be_a_category(tmp_path):
    model = fit({"brand": np.where(X > 0, "Shell", "Esso"), "x": NOISE, "y": X}).model
    with pytest.warns(TableWarning, match="never saw"):
        assert len(model.predict(write(tmp_path / "t.csv", "brand,x\nShell,1\nTotal,2\n"))) == 2


def test_text_with_an_offset_keeps_its_clock():
    model = fit({"at": BERLIN.astype(str), "y": BERLIN.dt.hour + X}).model
    noon = model.predict({"at": ["2021-06-01 12:00:00+09:00", "2021-06-01 12:00"]})
    assert noon[0] == noon[1]
    np.testing.assert_array_equal(
        model.predict({"at": BERLIN}), model.predict({"at": BERLIN.astype(str)})
    )
    with pytest.raises(ValueError, match="another time zone"):
        model.predict({"at": MOMENTS})


def test_a_duration_is_a_number_in_a_frame_and_in_its_csv(tmp_path):
    frame = pd.DataFrame({"wait": pd.to_timedelta((9e4 + 4e4 * X).round(), "s"), "y": X})
    frame.to_csv(tmp_path / "t.csv", index=False)
    typed, text = fit(frame).model, fit(tmp_path / "t.csv").model
    assert (
        typed.decisions()
        == text.decisions()
        == [{"name": "wait", "kind": "number", "detail": "seconds"}]
    )
    np.testing.assert_array_equal(typed.predict(tmp_path / "t.csv"), text.predict(frame))
    assert typed.predict({"wait": datetime.timedelta(1)}) == typed.predict({"wait": "1 days"})


@pytest.mark.parametrize("names", [[2021, 2022, 2023], [0, 1, 2]])
def test_columns_named_by_numbers_are_matched_by_name(names):
    frame = pd.DataFrame(dict(zip(names, (X, NOISE, PICK), strict=True)))
    model = fit(frame, X).model
    np.testing.assert_array_equal(model.predict(frame[names[::-1]]), model.predict(frame))


def test_codes_that_spell_one_number_stay_apart():
    parts = np.array(["0731", "731", "4.1", "4.10"])
    model = fit({"part": parts[PICK % 4], "y": PICK % 4 + X / 9}, types={"part": "category"}).model
    assert model.predict({"part": parts}) == pytest.approx([0, 1, 2, 3], abs=0.2)
    with pytest.warns(TableWarning, match="never saw"):
        model.predict({"part": "731.000"})


def test_spellings_merge_only_where_their_outcomes_are_alike():
    genes, towns = np.array(["BB", "Bb", "bb"]), np.array(["Bern", "BERN", "Bern", "Oslo"])
    table = {"gene": genes[PICK % 3], "town": towns[PICK % 4], "x": X}
    trained = fit(table | {"y": 20 * X + 3 * (PICK % 3) + NOISE})  # x would drown the gene's effect
    assert [e.levels for e in trained.model.encodings[:2]] == [list(genes), ["Bern", "Oslo"]]
    assert said(trained) == "Taking as one value: 'Bern' = 'BERN' in 'town'."


def test_classes_merge_unless_their_rows_differ():
    genes = np.array(["BB", "Bb", "bb"])[PICK % 3]
    assert fit({"x": PICK % 3 + X / 9, "y": genes}).model.target.classes == ["BB", "Bb", "bb"]
    answers = np.where(X > 0, np.where(NOISE > 1, "Yes", "yes"), "no")
    assert fit({"x": X, "z": NOISE, "y": answers}).model.target.classes == ["no", "yes"]


@pytest.mark.parametrize(("usual", "residue"), [(0, 1e-14), (0, 1e-7), (100, 1e-13)])
def test_rounding_residue_is_no_signal(usual, residue):
    amounts = np.where(PICK < 9, usual, usual + 50 * X)
    rounded, ragged = (fit({"x": x, "y": amounts}) for x in (amounts, amounts + residue * NOISE))
    assert ragged.scores["test"]["r2"] == pytest.approx(rounded.scores["test"]["r2"], abs=0.005)


def test_tiny_numbers_are_not_taken_for_residue():
    x = np.append(1e-9 * X[:-1], 9999)
    assert fit({"x": x, "y": X}, test_fraction=0).scores["training"]["r2"] > 0.95
