"""The default model suits itself to each table, from the training rows alone."""

import numpy as np
import optax
import pandas as pd
import pytest
from helpers import assert_same, network
from samples import fit, r2, said, training_positions

import handprop as hp
from handprop import tables
from handprop.sklearn import HandpropClassifier, HandpropRegressor
from handprop.tables.learn import mixing, optimizer, rounds
from handprop.tables.tasks import objectives

pytestmark = pytest.mark.filterwarnings("ignore::handprop.tables.TableWarning")

N = 900
RANDOM = np.random.default_rng(2)
XS, NOISE = RANDOM.uniform(-1, 1, (N, 6)), RANDOM.normal(size=N)
LINE = XS.sum(axis=1)
HEIGHTS = RANDOM.normal(size=30)


def steps(xs):
    return HEIGHTS[(7 * (xs[:, 0] + 1)).astype(int)]


STEPS = steps(XS)


def networks_named(model, *names):
    return sum(kind["networks"] for kind in model.mix if kind["name"] in names)


@pytest.fixture
def calls(monkeypatch):
    """The networks and the options of each call of `fit_ensemble`."""
    seen, fit_ensemble = [], rounds.fit_ensemble

    def watched(nets, *args, **options):
        seen.append((nets, options))
        return fit_ensemble(nets, *args, **options)

    monkeypatch.setattr(rounds, "fit_ensemble", watched)
    return seen


@pytest.mark.optimised
def test_a_smooth_table_gets_networks_that_ignore_the_bins():
    trained = tables.train(XS, LINE + NOISE / 2)
    model = trained.model
    assert model.mix[0]["name"] == "smooth"
    assert networks_named(model, "smooth", "soft") >= 9
    assert not np.any(model.members[0].layers[0].weight[:, model.expansion.is_bin])
    assert r2(model.predict(XS), LINE) > 0.98


@pytest.mark.optimised
def test_a_table_of_steps_gets_bins_and_the_losers_are_dropped_early(calls):
    xs = np.random.default_rng(0).uniform(-1, 1, (3000, 3))
    model = tables.train(xs, steps(xs), epochs=20).model
    assert all(np.any(net.layers[0].weight[:, model.expansion.is_bin]) for net in model.members)
    assert networks_named(model, "smooth") == 0
    assert r2(model.predict(XS[:, :3]), STEPS) > 0.8
    first, second = (len(nets) for nets, _ in calls)
    assert first == 4 * 2
    assert second <= 3 * 4


def test_the_mix_prefers_errors_that_cancel_and_drops_a_clear_loser():
    high, low, lost = NOISE / 9 + 1, NOISE / 9 - 2, 9 + NOISE
    assert mixing.best_mix([high, lost, low], np.square, 6).tolist() == [4, 0, 2]
    assert mixing.survivors([high, lost, low], np.square, 3) == [0, 2]
    assert mixing.survivors([high, lost, low], np.square, 1) == [0]
    assert mixing.survivors([NOISE, NOISE, lost], np.square, 3) == [0, 1]


def test_no_test_row_reaches_any_choice():
    frame = pd.DataFrame({"x": XS[:, 0], "z": XS[:, 1], "y": np.exp(LINE)})
    frame["note"] = [f"{'fine' if x > 0 else 'poor'} item number {i}" for i, x in enumerate(LINE)]
    first = fit(frame, members=3, epochs=10)
    is_test = ~frame.index.isin(training_positions(first))
    frame.loc[is_test, ["x", "y"]] = frame.loc[is_test, ["x", "y"]].to_numpy()[::-1] * 1.1
    frame.loc[is_test, "note"] = "other words altogether"
    second = fit(frame, members=3, epochs=10)
    assert first.scores["test"] != second.scores["test"]
    assert first.model.describe() == second.model.describe()
    assert_same(first.model.networks, second.model.networks)


def test_what_the_user_gives_holds_for_every_network(calls):
    given = {"lasso": 0.0, "weight_decay": 0.25, "dropout": 0.5, "bins": 5, "loss": "squared_error"}
    model = fit(XS, np.exp(LINE), effort="high", members=5, epochs=2, **given).model
    assert len(model.members) == 5
    assert given.items() <= model.settings.items()
    assert not any(kind["changes"] for kind in model.mix)
    for _, options in calls:
        assert set(options["dropout"]) == {0.5}
        assert {(o.weight_decay, o.lasso.max()) for o in options["optimizer"]} == {(0.25, 0)}


def test_a_validation_fraction_replaces_the_folds(calls):
    fit(XS, LINE, members=2, epochs=2, validation_fraction=0.4, test_fraction=0)
    shares = (calls[0][1]["validation"][2] > 0).mean(axis=1)
    np.testing.assert_allclose(shares, 0.4, atol=0.01)
    trained = fit(XS, LINE, members=3, epochs=2, validation_fraction=0)
    assert (trained.out_of_fold, len(trained.model.members), len(calls[1][0])) == (None, 3, 3)


def test_more_effort_trains_more(calls):
    def work(effort):
        calls.clear()
        model = tables.train(XS[:300], LINE[:300], effort=effort, layers=[4], bins=0).model
        assert model.settings["effort"] == effort
        return sum(len(nets) * options["epochs"] for nets, options in calls)

    assert 9 * work("low") < 3 * work("medium") < work("high")


@pytest.mark.optimised
def test_out_of_fold_answers_cover_every_row_and_come_from_networks_that_never_saw_it():
    labels = (LINE > 0).astype(int)
    labels[:30] = 1 - labels[:30]
    model = HandpropClassifier(layers=[16], epochs=30).fit(XS, labels)
    rows, outputs = model.out_of_fold_
    assert rows.tolist() == list(range(N))
    assert np.mean(outputs.argmax(axis=1) == (LINE > 0)) > 0.93
    each = [hp.predict(net, model.model_.encode(XS)) for net in model.networks_]
    np.testing.assert_allclose(np.mean(each, axis=0), model.predict_proba(XS), atol=1e-5)

    memorised = HandpropRegressor(layers=[64], lasso=0, epochs=30).fit(XS, STEPS + NOISE)
    unseen, seen = memorised.out_of_fold_.outputs, memorised.predict(XS)
    assert 0 < r2(unseen, STEPS + NOISE) < r2(seen, STEPS + NOISE) - 0.05


@pytest.mark.optimised
@pytest.mark.parametrize("loss", [None, "poisson"])
@pytest.mark.parametrize("kind", ["counts", "amounts"])
def test_a_skewed_target_is_answered_in_its_units_without_bias(kind, loss, tmp_path):
    mean = np.exp(1.5 * XS[:, 0] + XS[:, 1])
    y = RANDOM.poisson(mean) if kind == "counts" else mean * np.exp(NOISE / 2 - 1 / 8)
    trained = fit(XS, y, task=None if loss else "regress", loss=loss, members=4, test_fraction=0)
    hp.save(tmp_path / "m", trained.model)
    model = hp.load(tmp_path / "m")
    answers = model.predict(XS)
    assert model.networks.layers[-1].activation.name == "softplus"
    assert answers.mean() == pytest.approx(y.mean(), rel=0.015)
    assert r2(answers, mean) > 0.93
    outputs = np.mean([hp.predict(net, model.encode(XS)) for net in model.members], axis=0)
    np.testing.assert_allclose(
        model.target.centre + model.target.spread * outputs.T[0], answers, 1e-4
    )
    assert trained.scores["training"]["baseline"]["rmse"] == pytest.approx(y.std())


def test_the_absolute_error_finds_the_median():
    y = XS[:, 0] + 5 * (RANDOM.random(N) < 0.2)
    assert r2(fit(XS, y, loss="absolute_error").model.predict(XS), XS[:, 0]) > 0.9


@pytest.mark.parametrize(
    ("y", "loss", "message"),
    [(LINE, "poisson", "goes down to -"), (LINE > 0, "absolute_error", "is for a quantity")],
)
def test_a_loss_that_does_not_suit_the_target_is_refused(y, loss, message):
    with pytest.raises(ValueError, match=message):
        fit(XS, y, loss=loss, task="classify" if y.dtype == bool else None)


@pytest.mark.parametrize("loss", [objectives.poisson, objectives.absolute_error])
def test_the_losses_for_quantities_pass_the_checker(loss):
    net = network([3, 1], ["softplus"])
    assert hp.check_gradients(net, XS[:5, :3], np.array([0.0, 1, 2, 0, 7]), loss=loss).passed


@pytest.mark.parametrize("shape", [(16, 16), (8, 32), (32, 8)])
def test_muons_step_is_optaxs(shape):
    matrix = RANDOM.normal(size=shape).astype(np.float32)
    muon = optax.contrib.scale_by_muon(ns_steps=3, beta=0, nesterov=False)
    wanted = np.asarray(muon.update(matrix, muon.init(matrix))[0])
    found = optimizer.orthogonalised(matrix)
    np.testing.assert_allclose(found, wanted / np.sqrt(np.mean(wanted**2)), atol=1e-3)


def test_the_lasso_leaves_idle_columns_almost_no_weight():
    def share_of_idle_columns(lasso):
        model = fit(XS, 2 * XS[:, 0] + NOISE, lasso=lasso, bins=0, validation_fraction=0).model
        sizes = np.abs(model.members[0].layers[0].weight).sum(axis=0)
        return sizes[1:].sum() / sizes.sum()

    assert share_of_idle_columns(1.5) < 0.15 < 0.4 < share_of_idle_columns(0)


@pytest.fixture(scope="module")
def orders():
    """600 shops and a review, each of which moves the answer."""
    random, rows = np.random.default_rng(0), 6000
    shop, x, is_good = (
        random.integers(600, size=rows),
        random.normal(size=rows),
        random.random(rows) < 0.5,
    )
    filler = random.choice(["box", "came", "today", "with", "it", "and", "my", "order"], (rows, 5))
    verdicts = np.where(is_good, "wonderful", "terrible")
    reviews = [
        f"{' '.join(words)} {verdict}" for words, verdict in zip(filler, verdicts, strict=True)
    ]
    y = random.normal(size=600)[shop] + x + 2 * is_good
    frame = pd.DataFrame({"shop": [f"s{i}" for i in shop], "review": reviews, "x": x, "y": y})
    return frame, fit(frame, members=2, epochs=12, group="none")


def test_many_ids_and_free_text_are_embedded_and_learnt(orders, tmp_path):
    frame, trained = orders
    assert trained.scores["test"]["r2"] > 0.93
    assert "Left out" not in said(trained)
    hp.save(tmp_path / "m", trained.model)
    model = hp.load(tmp_path / "m")
    assert [layer.kind for layer in model.networks.layers[:3]] == ["Embedding"] * 2 + ["Dense"]
    outputs = np.mean([hp.predict(net, model.encode(frame)) for net in model.members], axis=0)
    np.testing.assert_allclose(
        model.decode(outputs, frame), trained.model.predict(frame), atol=1e-4
    )


def test_new_ids_empty_texts_and_misspelt_words_get_sensible_answers(orders):
    reviews = ["my box came wonderfull", "my box came terribly", None, "?!"]
    good, bad, empty, unknown = orders[1].model.predict(
        {"shop": ["new"] * 4, "review": reviews, "x": [0] * 4}
    )
    assert good - bad > 1
    assert bad - 0.5 < empty == unknown < good + 0.5


def test_the_command_explains_and_reports_a_model_with_embeddings(orders, handprop):
    orders[0][:3000].to_csv("orders.csv", index=False)
    quick = ["--layers", 8, "--epochs", 3, "--members", 1]
    outcome = handprop("train", "orders.csv", "--target", "y", *quick, "--report", "r.html")
    assert outcome.status == 0
    assert outcome.err.count("embedded") >= 2
    assert "vector" in handprop("explain", "orders.safetensors", "orders.csv").out


def test_text_that_says_nothing_does_no_harm():
    words = ["".join(letters) for letters in RANDOM.choice(list("abcdefghij"), (800, 6))]
    notes = [" ".join(each) for each in RANDOM.choice(words, (N, 15))]
    frame = pd.DataFrame({"x": XS[:, 0], "note": notes, "y": np.sin(4 * XS[:, 0]) + NOISE / 3})
    with_text, without = fit(frame, members=4), fit(frame, members=4, ignore="note")
    assert with_text.model.mix[0]["name"] == "unembedded"
    assert with_text.scores["test"]["rmse"] < 1.05 * without.scores["test"]["rmse"]


def test_text_that_was_asked_for_but_has_no_words_in_common_is_explained():
    table = {"t": [f"{i}x" for i in range(N)], "x": LINE, "y": LINE}
    assert "no word is in three rows" in said(fit(table, types={"t": "text"}, epochs=1))


@pytest.mark.parametrize("effort", ["low", "medium"])
def test_no_hidden_layer_gives_a_straight_line_even_for_a_skewed_target(effort):
    xs = np.column_stack([np.exp(NOISE), XS[:, 0] + 1])
    plain = {"layers": [], "bins": 0, "scaling": "standard", "effort": effort}
    assert tables.train(xs, xs @ [3, 1], **plain).scores["test"]["r2"] > 0.999


def test_out_of_fold_rows_are_positions_in_a_file_with_gaps(tmp_path):
    frame = pd.DataFrame({"x": LINE, "y": np.where(NOISE > 1, np.nan, LINE)})
    frame.to_csv(tmp_path / "t.csv", index=False)
    rows, outputs = fit(tmp_path / "t.csv").out_of_fold
    assert r2(outputs, frame["y"].iloc[rows].to_numpy()) > 0.99


def test_a_loaded_estimator_has_the_parameters_that_it_was_given(tmp_path):
    fitted = HandpropRegressor(effort="low", layers=[4], epochs=2).fit(XS, np.exp(LINE))
    fitted.save(tmp_path / "m")
    assert HandpropRegressor.load(tmp_path / "m").get_params() == fitted.get_params()


@pytest.mark.parametrize(
    ("given", "name"),
    [({}, "muon"), ({"layers": [129, 129]}, "adamw"), ({"batch_size": 8}, "adamw")],
)
def test_muon_is_the_default_only_where_its_step_is_cheap(given, name):
    model = fit(XS[:50], LINE[:50], epochs=1, validation_fraction=0, **given).model
    assert model.settings["optimizer"] == name
