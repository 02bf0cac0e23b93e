import os
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.numpy
from helpers import KEY, assert_close, assert_same, batch, network

import handprop as hp
from handprop.storage import container
from handprop.tables import TableWarning

NET = network([3, 4, 2], ["gelu", "softmax"])


@pytest.fixture
def path(tmp_path):
    hp.save(tmp_path / "model.safetensors", NET)
    return tmp_path / "model.safetensors"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_any_weights_load_bit_for_bit(dtype, path, x64):
    weight = np.array([[0.1, -0.0, np.inf], [np.nan, 1e-7, 3]]).astype(dtype).T  # not contiguous
    built = hp.from_weights([(weight, weight[::-1, 1])], ["silu"])
    by_hand = hp.Network((hp.Dense(weight, weight[::-1, 1], activation=hp.ACTIVATIONS["silu"]),))
    for net in (built, by_hand):
        hp.save(path, net)
        layer = hp.load(path).layers[0]
        assert np.asarray(layer.weight).tobytes() == weight.tobytes()
        assert np.asarray(layer.bias).tobytes() == weight[::-1, 1].tobytes()
        assert (layer.weight.dtype, layer.activation.name) == (dtype, "silu")


def test_float64_is_never_narrowed(path):
    hp.save(path, hp.Network((hp.Dense(np.ones((1, 1)), np.ones(1)),)))
    with pytest.raises(ValueError, match="enable_x64"):
        hp.load(path)


def test_a_users_activation_is_handed_back_even_under_a_built_in_name(path):
    own = hp.elementwise(jnp.sin, jnp.cos, "relu")
    hp.save(path, network([2, 2, 2], [own, "relu"]))
    with pytest.raises(ValueError, match="user-made activation 'relu'"):
        hp.load(path)
    assert [x.activation for x in hp.load(path, [own]).layers] == [own, hp.ACTIVATIONS["relu"]]


def test_two_activations_of_one_name_are_refused(path):
    twins = [hp.elementwise(f, jnp.cos, "wave") for f in (jnp.sin, jnp.cos)]
    with pytest.raises(ValueError, match="both named 'wave'"):
        hp.save(path, network([2, 2, 2], twins))


def test_any_flipped_bit_or_lost_tail_is_noticed(path):
    whole = path.read_bytes()
    flipped = [whole[:i] + bytes([whole[i] ^ 1]) + whole[i + 1 :] for i in range(0, len(whole), 3)]
    for content in [*flipped, whole[:-1], whole[:20], b"", b"a,b\n1,2\n"]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"damaged|not a handprop model|newer"):
            hp.load(path)


def test_foreign_and_newer_files_are_named_as_such(path, monkeypatch):
    monkeypatch.setattr(container, "FORMAT_VERSION", 3)
    hp.save(path, NET)
    monkeypatch.undo()
    with pytest.raises(ValueError, match=r"version 3.*upgrade"):
        hp.load(path)
    safetensors.numpy.save_file({"weight": np.ones(2)}, path)
    with pytest.raises(ValueError, match="not a handprop model"):
        hp.load(path)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_torn_save_leaves_the_earlier_file(failure, path, monkeypatch):
    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        hp.save(path, network([1, 1], ["relu"]))
    assert_same(hp.load(path), NET)
    assert list(path.parent.iterdir()) == [path]


def test_a_save_follows_a_link_and_keeps_permissions(path):
    path.chmod(0o600)
    link, other = path.with_name("link"), network([1, 1], ["relu"])
    link.symlink_to(path)
    hp.save(link, other)
    assert_same(hp.load(path), other)
    assert (link.is_symlink(), path.stat().st_mode & 0o777) == (True, 0o600)


FIXTURES = Path(__file__).parent / "fixtures"


def test_version_1_files_still_load_whole():
    """The files hold `NET`, that network after two epochs, and a model of the sample shop."""
    assert_same(hp.load(FIXTURES / "v1-network.safetensors"), NET)

    rows, state = batch(NET, "cross_entropy"), hp.load(FIXTURES / "v1-state.safetensors")
    settings = {"loss": "cross_entropy", "optimizer": hp.adam(0.1), "validation": rows, "key": KEY}
    continued = hp.fit(NET, *rows, epochs=1, state=state, **settings)
    assert_close(continued.state, hp.fit(NET, *rows, epochs=3, **settings).state, 1e-4)

    model = hp.load(FIXTURES / "v1-table.safetensors")
    table = {
        "size": [9.5, 12],
        "año": [None, 2001],
        "town": ["GÄVLE", "Rome"],
        "joined": ["2021-03-04", ""],
    }
    with pytest.warns(TableWarning, match="'town'|'joined'"):
        assert_close(model.predict_proba(table)[:, 1], np.array([0.98027, 0.96203]), 1e-4)


LATER_ROWS = """weight;start;town;share;member;day;seller
70,5 kg;10:30;bern;12%;True;02/03/2020;n1
41;6:00:30;OSLO;1;FALSE;2020-05-06;n3
90 kg;19:30;731;55%;false;31/12/2020;nobody
;;4.1;;;;
"""


def test_a_version_1_regression_reads_cells_and_answers_as_it_did(tmp_path):
    """It learnt `0731` and `4.10` as towns, and has no floor. Version 1 gave these answers."""
    (rows := tmp_path / "rows.csv").write_text(LATER_ROWS)
    model = hp.load(FIXTURES / "v1-regression.safetensors")
    hp.save(tmp_path / "again", model)
    for each in (model, hp.load(tmp_path / "again")):
        with pytest.warns(TableWarning):
            assert_close(each.predict(rows), np.array([3.63653, -1.8757, 6.278965, 2.185866]), 1e-4)


@pytest.mark.parametrize("unit", [" kg", " days", "K"])
def test_a_version_1_regression_drops_the_unit_of_its_target_as_it_did(unit, handprop, tmp_path):
    def score(suffix):
        model, (header, *lines) = FIXTURES / "v1-regression.safetensors", LATER_ROWS.splitlines()
        rows = [f"{header};{hp.load(model).target.name}", *(f"{x};3{suffix}" for x in lines)]
        (tmp_path / "rows.csv").write_text("\n".join(rows))
        return handprop("evaluate", model, "rows.csv", "--json").json()["rmse"]

    assert score(unit) == score("")


def test_version_2_files_still_load_whole():
    """A network with every kind of layer, and a forecast of two shops with their own trends."""
    net = hp.load(FIXTURES / "v2-network.safetensors")
    assert (net.skips, net.frozen) == (((1, 3),), (1,))
    assert_close(
        hp.predict(net, [[0.5, 3, -1], [1, 0, 2]]), np.array([[0.857105], [-0.098696]]), 1e-5
    )
    model = hp.load(FIXTURES / "v2-forecast.safetensors")
    rows = {"date": ["2021-03-20"] * 2, "shop": ["a", "b"]}
    assert_close(model.predict(rows), np.array([656.34248, 421.89833]), 1e-5)
    assert_close(model.predict_interval(rows)[0], np.array([653.82995, 658.85501]), 1e-5)
    assert_close(model.reasons(rows).values[0], np.array([61.16081, 80.33385]), 1e-4)


def test_a_version_2_classifier_with_text_still_loads_whole():
    model, rows = hp.load(FIXTURES / "v2-classifier.safetensors"), {"note": ["fine fit"], "x": [1]}
    assert_close(model.predict_proba(rows)[0], np.array([0.07482, 0.92518]), 1e-4)
    assert_close(model.reasons(rows).values[0], np.array([0.28616, 0.16794]), 1e-3)
    assert model.with_threshold(recall=0.9).target.threshold == 0.19
