"""Nothing goes wrong in silence, and a model file gives no row away."""

import numpy as np
import pandas as pd
import pytest
from samples import QUICK, as_csv, fit, write

import handprop as hp
from handprop import tables
from handprop.sklearn import HandpropClassifier, HandpropRegressor

N = 240
RANDOM = np.random.default_rng(2)
X, NOISE = RANDOM.normal(size=N), RANDOM.normal(size=N)
FRAME = pd.DataFrame({"x": X, "town": RANDOM.choice(["Bern", "Oslo"], N)})
SMALL = {"layers": [16], "members": 1, "epochs": 60, "dropout": 0}


@pytest.fixture(scope="module")
def estimator():
    return HandpropRegressor(**SMALL).fit(FRAME, X)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"x": 0, "town": "Rome"}, "never saw in 1 row. See 'town' .such as 'Rome'"),
        ({"x": 1e6, "town": "Bern"}, "far outside the training range in 1 row. See 'x'"),
        ({"x": None, "town": "Bern"}, "empty cell where training had none in 1 row. See 'x'"),
        ({"x": 0, "town": ""}, "empty cell where training had none in 1 row. See 'town'"),
    ],
)
def test_python_is_warned_of_a_surprise_at_its_own_line(record, message, estimator):
    for predict in (estimator.predict, estimator.model_.predict):
        with pytest.warns(tables.TableWarning, match=message) as caught:
            assert np.isfinite(predict(record)).all()
        assert [warning.filename for warning in caught] == [__file__]


def test_an_array_is_warned_of_a_far_number_too():
    model = HandpropRegressor(**SMALL).fit(X[:, None], X)
    with pytest.warns(tables.TableWarning, match="far outside"):
        model.predict(np.array([[1e6]]))


def test_a_model_takes_one_record_or_several(estimator):
    model, records = estimator.model_, FRAME.to_dict("records")
    np.testing.assert_array_equal(model.predict(records), model.predict(FRAME))
    for one in (records[3], FRAME.iloc[3]):
        assert model.predict(one) == pytest.approx(model.predict(FRAME)[3:4], abs=1e-6)
    assert model.predict(FRAME[:0]).shape == (0,)
    with pytest.raises(ValueError, match="needs the column 'town'"):
        model.predict({"x": 1})


@pytest.mark.parametrize("types", [None, {"name": "category"}])
def test_a_model_file_holds_no_value_of_a_single_row(types, tmp_path):
    names = [f"person-{i}" if i < 40 else "abc"[i % 3] for i in range(N)]
    y = 1000 + X
    hp.save(tmp_path / "m", fit({"name": names, "x": NOISE, "y": y}, types=types).model)
    content = (tmp_path / "m").read_bytes()
    assert b"person" not in content
    assert not any(repr(answer).encode() in content for answer in y.tolist())


def test_many_long_texts_are_saved_in_a_small_file(tmp_path):
    texts = [f"{i} " + "word " * 1600 for i in range(1300)] * 2
    model = fit({"text": texts, "y": np.resize(X, 2600)}, epochs=1, test_fraction=0).model
    hp.save(tmp_path / "m", model)
    assert hp.load(tmp_path / "m").encodings == model.encodings
    assert (tmp_path / "m").stat().st_size < 3e6  # the texts are 10 MB, and only 256 have an input
    assert (
        int.from_bytes((tmp_path / "m").read_bytes()[:8], "little") < 2000
    )  # a header has a limit


@pytest.mark.optimised
@pytest.mark.parametrize("y", [NOISE, np.where(NOISE > 0, "up", "down")])
def test_a_model_that_is_no_better_than_its_baseline_says_so_first(y, handprop, tmp_path):
    path = write(tmp_path / "t.csv", as_csv(zip(X, y, strict=True), ["x", "y"]))
    out = handprop("train", path, "--target", "y", *QUICK).out
    assert out.startswith(
        "The model is no better than its baseline. The columns seem to say little"
    )
    assert "dropout" not in out
    with pytest.warns(tables.TableWarning, match="no better than its baseline") as caught:
        trained = tables.train(path, "y", **SMALL)
    assert (trained.notes[0], caught[0].filename) == (trained.verdict, __file__)
    estimator = HandpropRegressor if y is NOISE else HandpropClassifier
    with pytest.warns(tables.TableWarning, match="no better than its baseline") as caught:
        estimator().fit(X[:, None], y)
    assert caught[0].filename == __file__


def test_the_command_and_python_get_the_same_scores_and_notes(handprop, tmp_path):
    frame = FRAME.assign(id=np.arange(N), y=np.where(np.arange(N) < 3, np.nan, X))
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = [f"--{name}={np.ravel(value)[0]}" for name, value in SMALL.items()]
    printed, trained = (
        handprop("train", "t.csv", "--target=y", "--json", *options).json(),
        fit(frame),
    )
    assert printed["test"] == trained.scores["test"]
    assert printed["notes"] == [note._asdict() for note in trained.notes]
    assert [note.is_warning for note in trained.notes] == [False, True]


def test_the_positive_class_is_the_same_in_the_command_and_the_estimator(handprop, tmp_path):
    frame = pd.DataFrame({"x": X, "y": np.where(X + NOISE > 1, "bad", "good")})
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = [f"--{name}={np.ravel(value)[0]}" for name, value in SMALL.items()]
    handprop("train", "t.csv", "--target=y", "--threshold=0.2", "--test-fraction=0", *options)
    loaded = HandpropClassifier.load("t.safetensors")
    assert (loaded.threshold, loaded.positive) == (0.2, "bad")
    ours = HandpropClassifier(**SMALL, threshold=0.2, positive="bad").fit(frame[["x"]], frame["y"])
    is_bad = ours.predict_proba(frame)[:, 0] >= 0.2
    assert (ours.predict(frame) == "bad").tolist() == is_bad.tolist()
    assert loaded.predict(frame).tolist() == ours.predict(frame).tolist()


def test_matching_names_in_another_case_folds_each_name_once(monkeypatch):
    from handprop.tables.read import frames, table

    calls, name_key = [], table.name_key
    monkeypatch.setattr(table, "name_key", lambda name: calls.append(name) or name_key(name))
    wide = frames.from_memory({f"COLUMN {i}": [0] for i in range(3000)})
    assert [wide.find(f"column_{i}") for i in range(3000)] == list(range(3000))
    assert len(calls) == 6000
