"""No default throws the signal away, and odd values do not ruin a model."""

import numpy as np
import pandas as pd
import pytest
from samples import fit, r2, said, training_positions
from sklearn.ensemble import HistGradientBoostingRegressor

import handprop as hp
from handprop import tables
from handprop.sklearn import HandpropRegressor

pytestmark = pytest.mark.filterwarnings("ignore::handprop.tables.TableWarning")

N = 240
RANDOM = np.random.default_rng(1)
X, NOISE = RANDOM.normal(size=N), RANDOM.normal(size=N)
DAYS = pd.date_range("2021-01-01", periods=744)
SALES = pd.DataFrame({"date": DAYS, "y": 100 + 0.75 * np.arange(744) + RANDOM.normal(0, 8, 744)})


def customers(random, months=24):
    sizes = random.lognormal(4, 1, 50)
    dates = pd.date_range("2020-01-01", periods=months, freq="MS")
    frame = pd.DataFrame(
        {"customer": np.repeat(np.arange(50), months), "month": np.tile(dates, 50)}
    )
    return frame.assign(y=sizes[frame["customer"]] * random.lognormal(0, 0.1, len(frame)))


@pytest.mark.optimised
@pytest.mark.parametrize("order", ["sorted", "reversed", "shuffled"])
def test_rising_sales_are_forecast_in_any_row_order(order):
    past, future = SALES[:730], SALES[730:]
    rows = {"sorted": past, "reversed": past[::-1], "shuffled": past.sample(frac=1, random_state=0)}
    trained = tables.train(rows[order], "y", members=2)
    assert trained.model.predict(future).mean() == pytest.approx(future["y"].mean(), rel=0.05)
    assert ("give --time 'date'" in said(trained)) == (order == "shuffled")
    assert ("has also learnt the test rows" in said(trained)) == (order != "shuffled")


@pytest.fixture(scope="module")
def panel():
    frame = customers(np.random.default_rng(0))
    return frame, fit(frame, group="customer", time="month")


def test_with_a_group_and_a_time_the_test_rows_are_the_latest(panel):
    frame, trained = panel
    training = frame.iloc[training_positions(trained)]
    test = frame.drop(training.index)
    assert training["month"].max() < test["month"].min()
    assert trained.scores["test"]["rows"] == len(test)
    assert trained.scores["test"]["r2"] > 0.95

    last = training.groupby("customer")["y"].last()[test["customer"]].to_numpy()
    baseline = trained.scores["test"]["baseline"]
    assert baseline["rmse"] == pytest.approx(np.sqrt(np.mean((last - test["y"]) ** 2)))
    assert "each series' last value" in baseline["answer"]
    apart = fit(training, group="customer", time="month", test=test[::-1])
    assert apart.scores["test"]["baseline"] == pytest.approx(baseline)


def test_a_new_series_gets_a_usual_answer_and_the_networks_can_be_decoded(panel, tmp_path):
    frame, trained = panel
    hp.save(tmp_path / "m", trained.model)
    model = hp.load(tmp_path / "m")
    new = model.predict({"customer": 999, "month": "2022-01-01"})
    assert new[0] == pytest.approx(frame["y"].mean(), rel=0.35)
    outputs = np.mean([hp.predict(net, model.encode(frame)) for net in model.members], axis=0)
    np.testing.assert_allclose(model.decode(outputs, frame), trained.model.predict(frame), 1e-4)
    assert not np.isin(frame["y"].round(6), np.round(model.series.levels, 6)).any()


@pytest.mark.optimised
def test_a_repeating_id_is_used_for_known_ids_and_hidden_for_new_ones():
    random = np.random.default_rng(0)
    effects, ids, x = random.normal(0, 2, 60), np.arange(720) % 60, random.normal(size=720)
    frame = pd.DataFrame({"customer_id": ids, "x": x, "y": effects[ids] + 2 * x})
    trained = tables.train(frame[:600], "y", test=frame[600:])
    assert trained.scores["test"]["r2"] > 0.95
    new = trained.model.predict(frame[600:].assign(customer_id=-1))
    assert r2(new, effects.mean() + 2 * x[600:]) > 0.93


@pytest.mark.parametrize("time", ["year", None])
def test_a_year_is_a_number(time):
    years = np.arange(1960, 2020)
    trained = fit(
        {"year": years, "z": NOISE[:60], "y": 3.0 * (years - 1950)}, time=time, epochs=200
    )
    assert trained.model.decisions()[0]["kind"] == "number"
    assert trained.model.predict({"year": 2019, "z": 0})[0] == pytest.approx(207, rel=0.1)


def test_a_counter_stays_if_it_bears_on_the_answer():
    trained = fit({"n": np.arange(N), "z": X, "y": np.sin(np.arange(N) / 30) + NOISE / 9})
    assert trained.scores["test"]["r2"] > 0.9


@pytest.mark.parametrize("wild", [[999999], [-1e30], [5000, 99999]])
def test_a_wild_target_is_survived_and_named(wild):
    y = 50 + 11 * X
    trained = fit({"x": X, "y": np.append(y[: -len(wild)], wild)})
    assert r2(trained.model.predict({"x": X}), y) > 0.97
    assert f"{wild[-1]:.12g} at row {N - 1}" in said(trained)
    kept = fit({"x": X, "y": np.append(y[: -len(wild)], wild)}, types={"y": "number"})
    assert kept.scores["training"]["rows"] + kept.scores["test"]["rows"] == N


@pytest.mark.parametrize("y", [np.exp(2 * X), np.where(X > 2.2, 1e4 * X, 0) + (X > 2) * NOISE])
def test_a_long_tail_and_rare_large_amounts_are_not_wild(y):
    assert "far beyond" not in said(fit({"x": X, "y": y}, task="regress"))


@pytest.mark.parametrize("code", [-200, 9999, -1])
def test_a_code_for_missing_is_named_and_the_option_settles_it(code):
    y = np.where(NOISE > 1, code, 50 + 11 * X)
    z = np.where(NOISE < -1, code, X)
    assert f"give --missing {code}" in said(fit({"x": X, "y": y}))
    trained = fit({"x": X, "z": z, "y": y}, missing=code)
    assert trained.scores["test"]["r2"] > 0.95
    answers = trained.model.predict({"x": [0, 0, 0], "z": [None, code, f"{code}.0"]})
    assert answers[0] == answers[1] == answers[2]


def test_a_target_that_is_never_negative_gets_no_negative_answer():
    grid = {"x": np.linspace(-3, 3, 200)}
    hinge = {"x": X, "y": np.maximum(X, 0)}
    assert fit(hinge, loss="squared_error").model.predict(grid).min() == 0
    assert 0 <= fit(hinge).model.predict(grid).min() < 0.01
    assert fit({"x": X, "y": X}).model.predict(grid).min() < -2


@pytest.mark.optimised
@pytest.mark.parametrize("days", [240, 730])
def test_a_steady_trend_goes_on(days):
    model = tables.train(SALES[:days], "y", members=2).model
    later = model.predict({"date": DAYS[0] + pd.to_timedelta([days + 30, days + 180], "D")})
    assert later == pytest.approx(100 + 0.75 * np.array([days + 30, days + 180]), rel=0.08)


def test_each_series_goes_on_with_its_own_trend(tmp_path):
    day, slope = np.tile(np.arange(100), 2), np.repeat([2, -1], 100)
    frame = pd.DataFrame({"date": DAYS[day], "shop": np.repeat(["a", "b"], 100)})
    hp.save(tmp_path / "m", fit(frame.assign(y=500 + slope * day + NOISE[:200])).model)
    later = hp.load(tmp_path / "m").predict({"date": DAYS[[150, 150]], "shop": ["a", "b"]})
    assert later == pytest.approx([800, 350], rel=0.03)


def test_far_targets_that_a_column_explains_are_learnt():
    is_castle = np.arange(1000) % 125 == 0
    y = np.where(is_castle, 5000, 100) + np.resize(NOISE, 1000)
    model = fit({"kind": np.where(is_castle, "castle", "flat"), "y": y}).model
    assert model.predict({"kind": "castle"})[0] > 4000


def test_a_wild_target_among_many_zeros_is_survived_and_several_are_named():
    y = np.where(X > 0.9, 100 * X, 0)
    trained = fit({"x": X, "y": np.where(np.arange(N) == 7, 999999, y)})
    assert r2(trained.model.predict({"x": X}), y) > 0.7
    assert "999999 at row 7" in said(trained)
    several = np.where(np.arange(N) % 40 == 0, 1e5 + np.arange(N), 50 + X)
    assert "6 rows whose 'y' is far beyond" in said(fit({"x": X, "y": several}))
    kept = HandpropRegressor(types={"target": "number"}, members=1, epochs=2)
    assert "Left out" not in str(kept.fit({"x": X}, np.where(np.arange(N), X, 1e6)).notes_)


def test_a_panel_of_years_gets_a_hint_and_two_years_can_be_split():
    panel = {"firm": np.repeat(list("abcdefghijkl"), 20), "year": np.tile(range(2000, 2020), 12)}
    assert "give --time 'year'" in said(fit(panel | {"y": X}))
    two_years = {"year": np.repeat([2000, 2001], N // 2), "x": X, "y": X}
    assert fit(two_years, time="year").scores["test"]["rows"] == N // 2


@pytest.mark.optimised
def test_a_yearly_holiday_is_learnt():
    days = pd.date_range("2018-01-01", "2023-12-31")
    is_closed = (days.month == 12) & (days.day == 25)
    sales = np.where(is_closed, 0, 100 + 20 * (days.day_of_week > 4))
    model = HandpropRegressor(members=2).fit({"day": days}, sales)
    holiday, month_before = model.predict({"day": ["2024-12-25", "2024-11-25"]})
    assert holiday < 50
    assert month_before > 90


@pytest.mark.parametrize("seed", [0, 1])
def test_the_split_does_not_repeat_the_users_random_numbers(seed):
    x = np.random.default_rng(seed).uniform(0, 10, N)
    assert fit({"x": x, "y": np.sin(x)}, seed=seed).scores["test"]["r2"] > 0.9


def test_text_is_learnt_from_where_there_is_nothing_else():
    words = np.where(X > 0, "good", "bad")
    texts = [f"order {i} was {word}, I think" for i, word in enumerate(words)]
    assert fit({"review": texts, "y": X > 0}).scores["test"]["accuracy"] == 1


@pytest.mark.optimised
@pytest.mark.parametrize(
    ("file", "date", "target", "first", "later"),
    [
        ("house_prices_by_month", "date", "median", "2000", "2013"),
        ("employment_by_month", "Month", "Employed", "2017", "2019"),
        ("seoul_bike", "Date", "Rented Bike Count", "2017", "2018-09-19"),
    ],
)
def test_real_forecasts_are_level_with_boosted_trees(file, date, target, first, later, data_folder):
    frame = pd.read_csv(data_folder / f"{file}.csv")
    dates = frame[date] = pd.to_datetime(frame[date], dayfirst=file == "seoul_bike")
    y, is_past, is_later = frame.pop(target), dates.between(first, later, "left"), dates >= later
    ours = HandpropRegressor().fit(frame[is_past], y[is_past]).predict(frame[is_later])

    calendar = {"month": dates.dt.month, "weekday": dates.dt.day_of_week, "day": dates.dt.day}
    frame = frame.assign(**{date: (dates - dates.min()).dt.days}, **calendar)
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    trees = HistGradientBoostingRegressor(random_state=0).fit(frame[is_past], y[is_past])
    errors = [
        np.std(y[is_later]) * np.sqrt(1 - r2(p, y[is_later]))
        for p in (ours, trees.predict(frame[is_later]))
    ]
    assert errors[0] < 1.1 * errors[1]
    assert r2(ours, y[is_later]) > 0.7


@pytest.mark.optimised
def test_real_odd_values(data_folder):
    air = data_folder / "air_quality.csv"
    assert "--missing -200" in said(fit(air, "CO(GT)", epochs=2))
    assert fit(air, "CO(GT)", epochs=10, missing=-200, time="none").scores["test"]["r2"] > 0.85
    cars = data_folder / "used_cars.csv"
    assert fit(cars, "selling_price", epochs=10).model.predict(cars).min() >= 0
