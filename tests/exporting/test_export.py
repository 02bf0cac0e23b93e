"""Exported files, run by onnxruntime."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import onnx
import pandas as pd
import pytest
from helpers import KEY, batch, network
from samples import QUICK, as_csv, fit, shop, write

import handprop as hp
from handprop.sklearn import HandpropClassifier

onnxruntime = pytest.importorskip("onnxruntime")  # it has no build for Python 3.15 yet

pytestmark = pytest.mark.filterwarnings("ignore::handprop.tables.TableWarning")
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def exported(tmp_path):
    """From a model to a function of its inputs, which gives its outputs by name."""

    def export(model, **options):
        hp.export(tmp_path / "m.onnx", model, **options)
        onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
        return runner(tmp_path / "m.onnx")

    return export


def runner(path):
    session = onnxruntime.InferenceSession(path)
    types = {"tensor(double)": float, "tensor(float)": np.float32, "tensor(string)": object}

    def run(columns):
        feed = {x.name: np.array(columns[x.name], types[x.type]) for x in session.get_inputs()}
        names = [output.name for output in session.get_outputs()]
        return dict(zip(names, session.run(None, feed), strict=True))

    return run


def assert_same(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


def mixed_table(rows, seed):
    random = np.random.default_rng(seed)
    moments = pd.Timestamp("1965-01-01") + pd.to_timedelta(random.integers(2e9, size=rows), "s")
    frame = pd.DataFrame(
        {
            "size": np.where(random.random(rows) < 0.1, np.nan, random.lognormal(size=rows)),
            "when": np.where(random.random(rows) < 0.1, "", moments.strftime("%Y-%m-%d %H:%M:%S")),
            "town": random.choice(["Bern", "Gävle", "Oslo", "New York", ""], rows),
            "part": [f"p{n}" for n in random.integers(300, size=rows)],
            "fixed": 1.0,
            "maker": [f"m{n}" for n in random.integers(300, size=rows)],
            "big": 1e9 + random.normal(size=rows),
        }
    )
    signal = frame["size"].fillna(3) + (frame["town"] == "Bern") + moments.month.to_numpy() / 6
    return frame, signal + (frame["part"] < "p2") + (frame["maker"] < "m2") + frame["big"] - 1e9


def odd_rows():
    frame = mixed_table(40, seed=1)[0]
    frame.loc[:5, "town"] = ["Lima", "BERN", "gävle", "NA", "nan", "null"]
    frame.loc[6:9, "town"] = [" Oslo", "Bern   ", "  ", " New York "]
    frame.loc[3:6, "part"] = ["new", "", "P7", "p7"]
    frame.loc[:3, "big"] = [np.nan, 0, 1e300, -999]
    frame.loc[:6, "when"] = [
        "2000-02-29",
        "2024-12-31T23:59:59.5",
        "1969-12-31 06:00",
        "2010-06-01T12:00:00Z",
        "2010-06-01 12:00:00-05:00",
        "2400-03-01",
        "1900-01-01",
    ]
    return frame


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("number", {}),
        ("skewed", {"missing": [-999, "1900-01-01"]}),
        ("two", {"threshold": 0.3, "loss": "binary_cross_entropy"}),
        ("many", {"scaling": "standard", "layers": []}),
    ],
)
def test_a_table_model_answers_alike_with_missing_and_unseen_cells(kind, options, exported):
    frame, signal = mixed_table(1500, seed=0)
    targets = {
        "number": signal,
        "skewed": np.maximum(signal, 0) ** 2,
        "two": np.where(signal > 4, "é", "b"),
        "many": np.digitize(signal, [2, 4]),
    }
    options = {"members": 2, "epochs": 5, "group": "none", "time": "none"} | options
    model, rows = fit(frame.assign(y=targets[kind]), **options).model, odd_rows()
    assert len(model.embedded) == 2
    run = exported(model, coverage=None if model.target.classes else 0.8)
    found = run(rows)
    if model.target.classes:
        assert_same(found["probabilities"], model.predict_proba(rows))
        assert found["prediction"].tolist() == model.predict(rows).tolist()
    else:
        assert_same(found["prediction"], model.predict(rows))
        assert_same(np.c_[found["lower"], found["upper"]], model.predict_interval(rows, 0.8))
    assert run(rows[:1])["prediction"].shape == (1,)
    assert run(rows[:0])["prediction"].shape == (0,)


def test_a_forecast_finds_each_series_and_follows_its_trend(exported):
    day, store, item = (axis.ravel() for axis in np.mgrid[:60, :3, :2])
    noise = np.random.default_rng(0).normal(size=len(day))
    frame = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=60)[day].astype(str)})
    frame = frame.assign(store=np.array(["c", "a", "b"])[store], item=10 - item)
    model = fit(
        frame.assign(y=500 * (1 + store + 3 * item) + 9 * (store - item) * day + noise)
    ).model
    assert (model.series.columns, model.series.time) == (["store", "item"], "date")
    rows = frame[:9].assign(date=["2021-03-20"] * 8 + [""])
    rows.loc[6, "store"], rows.loc[7, "item"] = "new", 3
    found = exported(model, coverage=0.9)(rows)
    assert_same(found["prediction"], model.predict(rows))
    assert_same(found["upper"], model.predict_interval(rows)[:, 1])


@pytest.mark.parametrize(
    "date", ["31/01/2024", "2023-02-29", "1900-02-29", "2024-1-5", "2024-01-05 25:00"]
)
def test_a_date_in_another_form_fails_with_the_columns_name(date, exported, capfd):
    run = exported(hp.load(FIXTURES / "v2-forecast.safetensors"))
    with pytest.raises(Exception, match="each 'date' must be empty or a date such as"):
        run({"date": ["2021-03-20", date], "shop": ["a", "b"]})


@pytest.mark.parametrize("activation", hp.ACTIVATIONS)
def test_a_bare_network_exports_with_each_activation(activation, exported):
    net = network([3, 4, 2], [activation] * 2)
    xs = 5 * batch(net, "squared_error")[0]
    assert_same(exported(net)({"inputs": xs})["prediction"], hp.predict(net, xs))


class Rescale(hp.Layer):
    weight: jax.Array
    sizes = (3, 3)

    def forward(self, x):
        return self.weight * x / jnp.sqrt(jnp.mean(x**2) + 1e-6)

    def backward(self, x, delta):
        return delta  # an export needs only the forward pass

    def gradient(self, x, delta):
        return self


def test_every_kind_of_layer_exports_and_so_do_a_users_own(exported, x64):
    net, xs = hp.load(FIXTURES / "v2-network.safetensors"), [[0.5, 3, -1], [1, 0, 2]]
    assert_same(exported(net)({"inputs": xs})["prediction"], hp.predict(net, xs))
    own = hp.elementwise(lambda z: jax.nn.elu(z) + jnp.sin(z), jnp.cos)
    net = hp.build(KEY, 2, [hp.embedding(5, 2), hp.dense(3, own)])
    net, xs = replace(net, layers=(*net.layers, Rescale(jnp.arange(3.0)))), [[4, 0], [1, 1]]
    found = exported(net)({"inputs": xs})["prediction"]
    np.testing.assert_allclose(found, hp.predict(net, xs), rtol=1e-12)


def test_what_cannot_be_exported_is_refused_by_name_and_no_file_is_lost(tmp_path):
    path = tmp_path / "m.onnx"
    with pytest.raises(ValueError, match="operation 'sort'"):
        hp.export(path, network([2, 2], [hp.elementwise(jnp.sort, jnp.ones_like)]))
    reviews = [f"a {'good' if i % 2 else 'bad'} meal {i}" for i in range(60)]
    model = fit({"review": reviews, "y": np.arange(60) % 2}, types={"review": "text"}).model
    with pytest.raises(ValueError, match="'review' is free text"):
        hp.export(path, model)
    assert list(tmp_path.iterdir()) == []
    with pytest.raises(ValueError, match="so it stays"):
        hp.export(write(path, "someone's work"), network([2, 2], ["tanh"]))


def test_an_estimator_exports_its_labels_and_columns_may_have_any_name(tmp_path):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(size=(80, 2)), columns=["prediction", "prediction_input"]
    )
    model = HandpropClassifier(members=1, layers=[4]).fit(frame, frame["prediction"] > 0)
    assert list(hp.export(tmp_path / "m.onnx", model)["inputs"]) == [
        "prediction_input_input",
        "prediction_input",
    ]
    found = runner(tmp_path / "m.onnx")(frame.assign(prediction_input_input=frame["prediction"]))
    assert found["prediction"].dtype == bool
    assert found["prediction"].tolist() == model.predict(frame).tolist()


def test_the_command_says_what_each_input_holds_and_the_file_needs_only_onnxruntime(
    handprop, tmp_path
):
    write(tmp_path / "t.csv", as_csv(shop()))
    handprop("train", "t.csv", "--target", "bought", *QUICK)
    handprop("export", "t.safetensors", "t.onnx")
    out = handprop("export", "t.safetensors", "t.onnx", "--threshold", 0.2).out
    for said in ("float64: a number; NaN if", "such as 'Bern' or", "'yes' from probability 0.2"):
        assert said in out
    script = """
import sys
sys.modules.update(jax=None, handprop=None, onnx=None)
import numpy as np, onnxruntime
session = onnxruntime.InferenceSession("t.onnx")
row = {"size": [15.0], "año": [np.nan], "town": ["Bern"], "joined": ["2021-01-01"]}
classes = session.get_modelmeta().custom_metadata_map["classes"]
print(session.run(["prediction"], row)[0][0], classes)
"""
    answer, classes = subprocess.check_output([sys.executable, "-c", script], text=True).split(
        " ", 1
    )
    assert (answer, json.loads(classes)) == ("yes", ["no", "yes"])
