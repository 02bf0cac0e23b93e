import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import as_csv, shop, write
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import handprop as hp
from handprop.sklearn import HandpropClassifier, HandpropRegressor

SMALL = {"layers": (8,), "epochs": 30, "members": 1, "bins": 0, "dropout": 0}
RANDOMISED = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "with shuffled batches, a weight is not the same as repeated rows",
)


@parametrize_with_checks(
    [HandpropClassifier(**SMALL), HandpropRegressor(**SMALL)],
    expected_failed_checks=lambda _: RANDOMISED,
)
@pytest.mark.filterwarnings("ignore::handprop.tables.TableWarning")
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.fixture
def shop_file(tmp_path):
    return write(tmp_path / "shop.csv", as_csv(shop()))


def test_frames_with_text_and_gaps_and_the_command_line_give_one_model(shop_file, handprop):
    frame = pd.read_csv(shop_file)
    ours = HandpropClassifier(**SMALL).fit(frame.drop(columns="bought"), frame["bought"])
    expected = ours.predict_proba(frame)
    assert ours.score(frame, frame["bought"]) > 0.85
    polars = pl.read_csv(shop_file)
    from_polars = HandpropClassifier(**SMALL).fit(polars.drop("bought"), polars["bought"])
    options = (
        "--target bought --layers 8 --epochs 30 --members 1 --bins 0 --dropout 0 --test-fraction 0"
    )
    handprop("train", shop_file, *options.split())
    for other in (
        from_polars,
        HandpropClassifier.load("shop.safetensors"),
        pickle.loads(pickle.dumps(ours)),
    ):
        np.testing.assert_array_equal(other.predict_proba(polars), expected)
        assert other.classes_.tolist() == ["no", "yes"]

    ours.save("saved")
    printed = [
        float(row["probability_yes"]) for row in handprop("predict", "saved", shop_file).rows()
    ]
    np.testing.assert_allclose(printed, expected[:, 1], atol=1e-6)
    assert handprop("evaluate", "saved", shop_file, "--json").json()["rows"] == 120
    with pytest.raises(ValueError, match="can regress"):
        HandpropRegressor.load("saved")


def test_the_networks_come_out_as_ordinary_ones(shop_file):
    frame = pd.read_csv(shop_file)
    model = HandpropClassifier(**SMALL | {"members": 3}).fit(
        frame.drop(columns="bought"), frame["bought"]
    )
    inputs = model.model_.encode(frame)
    mean = np.mean([hp.predict(net, inputs) for net in model.networks_], axis=0)
    np.testing.assert_allclose(mean, model.predict_proba(frame), atol=1e-5)


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_a_grid_search_over_a_pipeline_and_changing_row_counts_compile_little(compilations):
    xs = np.random.default_rng(0).normal(size=(150, 7))
    pipeline = make_pipeline(StandardScaler(), HandpropRegressor(**SMALL))
    search = GridSearchCV(pipeline, {"handpropregressor__rate": [1e-5, 1e-2]}, cv=2).fit(
        xs, xs[:, 0]
    )
    assert search.best_params_ == {"handpropregressor__rate": 1e-2}
    for rows in range(1, 150, 7):
        assert search.predict(xs[:rows]).shape == (rows,)
    compiled = compilations()
    assert sum("run_epochs" in name for name in compiled) <= 4
    assert 1 <= sum("_mean_outputs" in name for name in compiled) <= 3  # for 1, 16 and 256 rows


def test_labels_keep_their_type_and_case(tmp_path):
    xs = np.random.default_rng(0).normal(size=(60, 2))
    for labels in (["a", "A"], ["NA", "EU"], [False, True], [10, 2]):
        ys = np.array(labels)[(xs[:, 0] > 0).astype(int)]
        HandpropClassifier(**SMALL).fit(xs, ys).save(tmp_path / "m")
        answers = HandpropClassifier.load(tmp_path / "m").predict(xs)
        assert answers.dtype == ys.dtype
        assert np.mean(answers == ys) > 0.85


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_a_column_that_is_left_out_is_announced_and_can_be_kept():
    xs = np.column_stack([np.arange(60), np.random.default_rng(0).normal(size=60)])
    with pytest.warns(UserWarning, match=r"Left out '1' \(a row id\)"):
        HandpropRegressor(**SMALL).fit(xs, xs[:, 0])
    assert (
        HandpropRegressor(**SMALL, types={0: "number"}).fit(xs, xs[:, 0]).score(xs, xs[:, 0]) > 0.8
    )


@pytest.mark.filterwarnings("ignore::handprop.tables.TableWarning")
def test_an_array_of_numbers_gets_the_answers_that_its_cells_would():
    xs = np.random.default_rng(0).normal(size=(90, 5)) * [1, 1e9, 0, 1, 1]  # one is constant
    gaps = xs.copy()
    gaps[::7, 3] = np.nan
    model = HandpropClassifier(**SMALL).fit(gaps, xs[:, 0] > 0)
    far = xs * 1e200  # this needs a warning, so it must not take the fast path either
    for rows in (xs, xs.astype(np.float32), xs.astype(int), far, gaps):
        assert (model.model_.compact_numbers(rows) is None) == (rows is gaps or rows is far)
        np.testing.assert_array_equal(model.predict_proba(rows), model.predict_proba(rows.tolist()))
