"""Ranges, reasons and thresholds."""

import itertools
import math
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from samples import QUICK, fit, said

import handprop as hp
from handprop.core.activations import ACTIVATIONS
from handprop.sklearn import HandpropClassifier, HandpropRegressor
from handprop.tables.act.ranges import Ranges
from handprop.tables.act.thresholds import chosen_threshold
from handprop.tables.learn.learning import Interrupted
from handprop.tables.learn.trainer import Watcher
from handprop.tables.notes import Notes
from handprop.tables.outputs import delta_for, output_from
from handprop.tables.settings import ThresholdSettings
from handprop.tables.tasks.tally import Tally

pytestmark = pytest.mark.filterwarnings("ignore::handprop.tables.TableWarning")


def prices(rows, seed):
    """The noise grows with the price, and is three times as large in one town."""
    random = np.random.default_rng(seed)
    size, town = random.uniform(1, 10, rows), random.choice(["Bern", "Oslo"], rows)
    noise = size * np.where(town == "Oslo", 3, 1) * random.normal(size=rows)
    frame = pd.DataFrame({"size": size, "town": town, "idle": random.normal(size=rows), "one": 1})
    return frame.assign(y=40 * size + 50 * (town == "Oslo") + noise)


def defaults(rows, seed):
    random = np.random.default_rng(seed)
    debt, age = random.normal(size=(2, rows))
    is_bad = random.random(rows) < 1 / (1 + np.exp(2.5 - 2 * debt + age))
    return pd.DataFrame({"debt": debt, "age": age, "y": np.where(is_bad, "bad", "good")})


@pytest.fixture(scope="module")
def priced():
    return fit(prices(3000, seed=0), members=6, epochs=20)


@pytest.fixture(scope="module")
def lender():
    return fit(defaults(4000, seed=0), members=6, epochs=10)


def is_covered(model, frame, coverage=0.9):
    low, high = model.predict_interval(frame, coverage).T
    return (low <= frame["y"]) & (frame["y"] <= high)


# Ranges


def test_ranges_cover_cheap_and_dear_rows_alike(priced):
    new = prices(8000, seed=1)
    for coverage in (0.5, 0.9, 0.99):
        assert is_covered(priced.model, new, coverage).mean() == pytest.approx(coverage, abs=0.03)
    by_group = is_covered(priced.model, new).groupby([new["town"], new["size"] // 4]).mean()
    assert by_group.between(0.83, 0.96).all()
    rows = {"size": [2, 9], "town": ["Bern", "Oslo"], "idle": [0, 0]}
    cheap, dear = np.diff(priced.model.predict_interval(rows))[:, 0]
    assert dear > 6 * cheap
    scored = {each["coverage"]: each["covered"] for each in priced.scores["test"]["ranges"]}
    assert scored[0.9] == pytest.approx(0.9, abs=0.04)
    assert "ranges" not in priced.scores["training"]


@pytest.mark.parametrize(
    ("rows", "coverage", "ranks"),
    [(19, 0.9, (0, 18)), (99, 0.9, (4, 94)), (100, 0.9, (4, 95)), (10_001, 0.9, (490, 9510))],
)
def test_the_ranks_are_those_of_conformal_prediction(rows, coverage, ranks):
    kept = np.linspace(0, rows - 1, min(rows, 1001)) - rows // 2
    found = Ranges([], [], 0, [], kept.tolist(), rows)._ratios_for(coverage)
    assert tuple(np.add(found, rows // 2)) == ranks


@pytest.mark.optimised
def test_a_new_id_gets_a_wider_range_than_a_known_one():
    def visits(ids, seed):
        noise = np.random.default_rng(seed).normal(size=len(ids))
        y = 5 * np.random.default_rng(0).normal(size=2000)[ids] + noise
        return pd.DataFrame({"customer_id": ids, "x": noise[::-1], "y": y})

    model = fit(visits(np.arange(3000) % 150, 1), members=6, epochs=30).model
    known, new = visits(np.arange(1000) % 150, 2), visits(np.arange(1000, 2000), 3)
    assert min(is_covered(model, known).mean(), is_covered(model, new).mean()) > 0.84
    assert (
        np.diff(model.predict_interval(new)).mean() > np.diff(model.predict_interval(known)).mean()
    )


def walks(seed=0, days=150, shops=30):
    """Each shop's sales wander, so a forecast is far harder than filling in a day."""
    steps = np.random.default_rng(seed).normal(size=(days, shops))
    day, shop = (axis.ravel() for axis in np.mgrid[:days, :shops])
    dates = pd.date_range("2021-01-01", periods=days)[day]
    return pd.DataFrame(
        {"date": dates, "shop": [f"s{n}" for n in shop], "y": steps.cumsum(0).ravel()}
    )


@pytest.mark.optimised
def test_a_forecasts_ranges_come_from_forecasts_and_never_from_test_rows():
    frame = walks()
    trained = fit(frame, members=2, epochs=20)
    scored = {each["coverage"]: each for each in trained.scores["test"]["ranges"]}
    assert scored[0.9]["covered"] > 0.75
    near, far = np.diff(
        trained.model.predict_interval({"date": ["2021-06-01", "2021-07-01"], "shop": ["s1"] * 2})
    )
    assert far > 1.5 * near
    frame.loc[frame["date"] > "2021-05-10", "y"] += 8
    moved = fit(frame, members=2, epochs=20)
    assert moved.workings.learnt.model.ranges == trained.workings.learnt.model.ranges
    assert moved.model.ranges.rows == trained.model.ranges.rows


def test_a_forecasts_range_for_a_new_series_spans_the_other_series():
    frame = walks(shops=60)
    frame["y"] += 100 * np.tile(np.random.default_rng(0).normal(size=60), 150)
    is_known, is_later = frame["shop"] < "s36", frame["date"] > "2021-05-15"
    model = fit(frame[is_known & ~is_later], members=2, epochs=20, test_fraction=0).model
    assert is_covered(model, frame[is_later & ~is_known]).mean() > 0.7
    assert np.diff(model.predict_interval(frame[is_later & is_known])).mean() < 60


def test_a_range_holds_its_answer_and_respects_the_floor():
    random = np.random.default_rng(0)
    x = random.normal(size=600)
    model = fit({"x": x, "y": random.poisson(np.exp(x - 2)) * 1.5}, task="regress", members=3).model
    for coverage in (0.1, 0.95):
        low, high = model.predict_interval({"x": x}, coverage).T
        assert np.all(
            (low >= 0) & (low <= model.predict({"x": x})) & (model.predict({"x": x}) <= high)
        )


def test_a_range_that_cannot_be_given_is_refused(priced, lender):
    rows = prices(60, seed=0)
    for coverage in (90, 0, 1, "0.9", math.nan):
        with pytest.raises(ValueError, match=r"between 0 and 1, such as 0\.9"):
            priced.model.predict_interval(rows, coverage)
    with pytest.raises(ValueError, match=r"The most that it can give is 0\.9991"):
        priced.model.predict_interval(rows, 0.9999)
    with pytest.raises(ValueError, match="needs a regression"):
        lender.model.predict_interval(rows)
    with pytest.raises(ValueError, match="validation-fraction above 0"):
        fit(rows, validation_fraction=0).model.predict_interval(rows)


# Reasons


def shapley_values(answer, rows, background):
    """By the definition, over every set of columns."""
    names, values = list(rows.columns), np.zeros(rows.shape)
    own, others = rows.loc[rows.index.repeat(len(background))], pd.concat([background] * len(rows))
    for size in range(len(names) + 1):
        for known in itertools.combinations(names, size):
            mixed = {name: (own if name in known else others)[name].to_numpy() for name in names}
            worth = answer(mixed).reshape(len(rows), -1).mean(axis=1)
            for i, name in enumerate(names):
                count = math.comb(len(names) - 1, size - (name in known))
                values[:, i] += (worth if name in known else -worth) / (len(names) * count)
    return values


def cosine(a, b):
    return np.mean((a * b).sum(1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


@pytest.mark.optimised
def test_reasons_add_up_and_are_close_to_shapley_values(priced):
    model, rows = priced.model, prices(40, seed=2).drop(columns="y")
    reasons = model.reasons(rows[rows.columns[::-1]])
    assert reasons.feature_names == ["size", "town", "idle", "one"]
    assert reasons.data[3, :2].tolist() == rows.iloc[3, :2].tolist()
    assert_close(reasons.base_values + reasons.values.sum(1), model.predict(rows), 1e-12)
    exact = shapley_values(model.predict, rows, prices(3000, seed=0).drop(columns="y"))
    assert np.abs(reasons.values - exact).max() < 0.1 * exact.std()
    assert not reasons.values[:, 3].any()
    assert_close(model.reasons(rows.iloc[3].to_dict()).values, reasons.values[3:4], 1e-4)
    assert model.reasons(rows[:0]).values.shape == (0, 4)


def test_two_classes_reasons_explain_the_positive_one(lender):
    model, rows = lender.model, defaults(40, seed=2).drop(columns="y")
    reasons, background = model.reasons(rows), defaults(500, seed=0).drop(columns="y")
    assert (model.target.classes[0], set(reasons.explained)) == ("bad", {"bad"})
    assert_close(
        reasons.base_values + reasons.values.sum(1), model.predict_proba(rows)[:, 0], 1e-12
    )
    exact = shapley_values(lambda mixed: model.predict_proba(mixed)[:, 0], rows, background)
    assert cosine(reasons.values, exact) > 0.97
    assert_close(model.reasons(rows, for_class="good").values, -reasons.values, 1e-4)


@pytest.mark.parametrize(
    ("name", "outputs", "wanted"),
    [
        ("softmax", 3, 2),
        ("sigmoid", 3, 1),
        ("sigmoid", 1, 0),
        ("sigmoid", 1, 1),
        ("softplus", 1, None),
    ],
)
def test_the_last_delta_is_the_slope_of_the_output(name, outputs, wanted):
    last, z = ACTIVATIONS[name], np.linspace(0.7, -1, outputs, dtype=np.float32)
    slope = jax.jacobian(lambda z: output_from(last, z, wanted is not None))(z)
    assert_close(delta_for(last, z, wanted), slope if wanted is None else slope[wanted], 1e-5)


def test_ids_and_text_get_their_share_and_many_classes_explain_the_answer():
    random = np.random.default_rng(0)
    part, is_good = random.integers(300, size=3000), random.random(3000) < 0.5
    notes = [f"a {'fine' if good else 'poor'} fit, lot {i}" for i, good in enumerate(is_good)]
    frame = pd.DataFrame(
        {"part": [f"p{n}" for n in part], "idle": random.normal(size=3000), "note": notes}
    )
    y = np.array(["low", "mid", "top"])[part % 2 + is_good]
    model = fit(frame.assign(y=y), members=2, epochs=15, group="none", types={"note": "text"}).model
    assert len(model.embedded) == 2
    reasons = model.reasons(frame[:30])
    assert reasons.explained.tolist() == model.predict(frame[:30]).tolist()
    assert_close(
        reasons.base_values + reasons.values.sum(1), model.predict_proba(frame[:30]).max(1), 1e-12
    )
    exact = shapley_values(lambda mixed: model.predict_proba(mixed)[:, 2], frame[:30], frame[:100])
    assert cosine(model.reasons(frame[:30], for_class="top").values, exact) > 0.95


def test_a_forecasts_reasons_part_the_series_level_from_its_trend():
    day, shop = (axis.ravel() for axis in np.mgrid[:80, :2])
    frame = pd.DataFrame(
        {"date": pd.date_range("2021-01-01", periods=80)[day], "shop": np.array(["a", "b"])[shop]}
    )
    noise = np.random.default_rng(0).normal(size=160)
    model = fit(frame.assign(y=500 + 400 * shop + 5 * day + noise)).model
    assert model.series.time == "date"
    reasons = model.reasons({"date": ["2021-04-10"] * 2, "shop": ["a", "b"]})  # day 99
    expected = [[5 * (99 - 39.5), -200], [5 * (99 - 39.5), 200]]
    np.testing.assert_allclose(reasons.values, expected, atol=10)


def test_each_centre_is_a_mean_of_ten_rows_or_more():
    model = fit(prices(55, seed=0), test_fraction=0).model
    sizes = np.multiply(model.centres.weights, 55).round()
    assert (sizes.sum(), len(sizes) > 2, sizes.min() >= 10) == (55, True, True)
    with pytest.raises(ValueError, match="train it again"):
        replace(model, centres=None).reasons(prices(5, seed=0))


# Thresholds


def test_a_wanted_recall_holds_on_new_rows(lender):
    new = defaults(20_000, seed=1)
    for recall in (0.5, 0.9):
        answers = lender.model.with_threshold(recall=recall).predict(new)
        assert np.mean(answers[new["y"] == "bad"] == "bad") == pytest.approx(recall, abs=0.04)


def test_costs_choose_well_even_if_class_weights_have_bent_the_probabilities(lender):
    new = defaults(20_000, seed=1)

    def cost(model):
        is_flagged, is_bad = model.predict(new) == "bad", new["y"] == "bad"
        return 9 * np.sum(is_bad & ~is_flagged) + np.sum(is_flagged & ~is_bad)

    least = min(cost(lender.model.with_threshold(t)) for t in np.arange(0.04, 0.3, 0.02))
    assert cost(lender.model.with_threshold(miss_cost=9)) < 1.03 * least
    options = {"members": 6, "epochs": 10, "class_weight": "balanced"}
    bent = fit(defaults(4000, seed=0), miss_cost=18, false_alarm_cost=2, **options)
    assert cost(bent.model) < 1.12 * least < cost(bent.model.with_threshold(0.1))
    assert f"Chose the threshold {bent.model.target.threshold:g} from" in said(bent)
    assert bent.model.tally.rows == bent.scores["training"]["rows"]


def test_a_gap_between_the_classes_keeps_the_threshold_of_theory():
    tally = Tally.of(np.array([0.01, 0.02, 0.97, 0.99]), np.array([False, False, True, True]))
    assert chosen_threshold(tally, ThresholdSettings(miss_cost=3), Notes()) == 0.25
    assert chosen_threshold(tally, ThresholdSettings(recall=0.6), Notes()) == 0.97


def test_a_few_positive_rows_do_not_overrule_the_probabilities():
    p = np.random.default_rng(0).beta(0.3, 30, 500)
    tally, notes = Tally.of(p, p >= np.sort(p)[-3]), Notes()
    threshold = chosen_threshold(tally, ThresholdSettings(recall=0.95), notes)
    assert 0.95 <= p[p >= threshold].sum() / p.sum() < 0.97
    assert notes[0].is_warning
    assert chosen_threshold(tally, ThresholdSettings(miss_cost=999), notes) == 0.001


def test_an_interrupted_run_still_chooses_its_threshold():
    class Impatient(Watcher):
        def progress(self, share):
            if share > 0.5:
                raise KeyboardInterrupt

    with pytest.raises(Interrupted) as stop:
        fit(defaults(600, seed=0), miss_cost=9, members=4, watcher=Impatient())
    assert stop.value.model.target.threshold < 0.3


def test_the_scores_at_each_threshold_are_those_of_its_answers(lender, handprop):
    hp.save("m.safetensors", lender.model)
    new = defaults(500, seed=1)
    new.to_csv("new.csv", index=False)
    scores = handprop("evaluate", "m.safetensors", "new.csv", "--recall", 0.8, "--json").json()
    assert scores["threshold"] == lender.model.with_threshold(recall=0.8).target.threshold
    assert len(scores["thresholds"]) > 5
    for each in scores["thresholds"]:
        is_flagged = lender.model.with_threshold(each["threshold"]).predict(new) == "bad"
        found = np.sum(is_flagged & (new["y"] == "bad"))
        expected = found / is_flagged.sum(), found / np.sum(new["y"] == "bad"), is_flagged.mean()
        assert (each["precision"], each["recall"], each["flagged"]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("wish", "message"),
    [
        ({"recall": 90}, "a share"),
        ({"recall": 0}, "above 0"),
        ({"miss_cost": -1}, "miss cost is -1"),
        ({"recall": 0.9, "threshold": 0.2}, "only one"),
        ({"recall": 0.9, "validation_fraction": 0}, "need out-of-fold answers"),
        ({"recall": 0.9, "target": "debt"}, "two classes"),
    ],
)
def test_a_bad_wish_is_refused_before_training(wish, message, monkeypatch):
    monkeypatch.delattr("handprop.tables.pipeline.Trainer")
    with pytest.raises(ValueError, match=message):
        fit(defaults(100, seed=0), **wish)


# One implementation


def test_the_command_an_estimator_and_a_loaded_model_agree(priced, handprop):
    hp.save("m.safetensors", priced.model)
    rows = prices(50, seed=3).drop(columns="y").round(2)
    rows.loc[0, "town"] = "=Lima"
    rows.to_csv("new.csv", index=False)
    bounds, reasons = priced.model.predict_interval(rows, 0.8), priced.model.reasons(rows)
    for model in (hp.load("m.safetensors"), HandpropRegressor.load("m.safetensors")):
        assert_close(model.predict_interval(rows, coverage=0.8), bounds)
        assert_close(model.reasons(rows).values, reasons.values)

    options = ["--interval", 0.8, "--reasons", 2, "--keep", "size"]
    out = pd.DataFrame(handprop("predict", "m.safetensors", "new.csv", *options).rows())
    assert_close(out[["lower", "upper"]].to_numpy(float), bounds, 1e-6)
    parts = out[["base", "effect_1", "effect_2", "other_effects"]].to_numpy(float)
    assert_close(parts.sum(axis=1), out["prediction"].to_numpy(float), 1e-6)
    assert out["reason_1"].tolist() == rows.columns[np.abs(reasons.values).argmax(1)].tolist()
    assert out.query("reason_1 == 'size'").eval("value_1 == size").all()
    assert "'=Lima" in out.loc[0].tolist()
    assert "rows covered" in handprop("evaluate", "m.safetensors", _saved(prices(50, 3))).out


def _saved(frame):
    frame.to_csv("t.csv", index=False)
    return "t.csv"


def test_the_command_and_an_estimator_choose_a_threshold(handprop):
    frame = defaults(600, seed=0)
    result = handprop("train", _saved(frame), "--target", "y", "--recall", 0.9, *QUICK)
    assert "Chose the threshold" in result.err
    assert "threshold  precision  recall  flagged" in result.out
    assert HandpropClassifier.load("t.safetensors").threshold_ < 0.4

    model = HandpropClassifier(members=2, layers=[8], positive="bad", miss_cost=9)
    model.fit(frame[["debt", "age"]], frame["y"])
    other = model.with_threshold(recall=0.3)
    assert model.threshold_ < 0.25 < other.threshold_
    assert (other.recall, other.miss_cost) == (0.3, None)
    assert np.sum(other.predict(frame) == "bad") < np.sum(model.predict(frame) == "bad")
