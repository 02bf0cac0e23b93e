"""Choosing a device. Where there is no GPU, the second CPU device stands in for the host."""

import pickle
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close, batch, network

import handprop as hp
from handprop.interface import checks
from handprop.sklearn import HandpropClassifier
from handprop.training import backend
from handprop.training.backend import devices

LOSS = "cross_entropy"
SETTINGS = {"loss": LOSS, "optimizer": hp.adam(0.01), "epochs": 3, "batch_size": 8, "key": KEY}


def problem():
    net = network([3, 5, 3], ["tanh", "softmax"])
    return net, *batch(net, LOSS, 20)


@pytest.fixture
def host(monkeypatch):
    device = jax.devices("cpu")[1]
    monkeypatch.setattr(devices, "host_device", lambda: device)
    return device


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_small_jobs_go_to_the_cpu_unless_the_caller_has_chosen(host, monkeypatch):
    (net, xs, ys), default = problem(), jax.devices()[0]
    assert hp.fit(net, jnp.asarray(xs), ys, **SETTINGS).device == host
    assert hp.fit_ensemble([net, net], xs, ys, **SETTINGS).device == host
    model = HandpropClassifier(epochs=1, members=1).fit(xs, ys)
    assert model.model_.networks.layers[0].weight.device == host
    assert hp.fit(jax.device_put(net, default), xs, ys, **SETTINGS).device == default
    pinned = hp.stack([jax.device_put(net, default)] * 2)
    first = hp.fit_ensemble(pinned, xs, ys, **SETTINGS)
    assert hp.fit_ensemble(first.network, xs, ys, state=first.state, **SETTINGS).device == default
    with jax.default_device(default):
        assert hp.fit(net, xs, ys, **SETTINGS).device == default
    monkeypatch.setattr(devices, "MOST_CPU_WORK", 0)
    assert hp.fit(net, xs, ys, **SETTINGS).device == default


def test_the_networks_device_wins_over_the_other_arguments(host):
    (net, xs, ys), other = problem(), jax.devices()[0]
    net, (xs, key) = jax.device_put(net, host), jax.device_put((xs, KEY), other)
    assert hp.fit(net, xs, ys, **SETTINGS | {"key": key}).device == host
    assert {hp.predict(net, xs[:rows]).device for rows in (1, 16, 19)} == {host}
    assert hp.evaluate(net, xs, ys, loss=LOSS).loss.device == host


def test_a_model_from_the_default_device_predicts_the_same_on_a_cpu(host, tmp_path):
    net, xs, ys = problem()
    with jax.default_device(jax.devices()[0]):
        trained = hp.fit(net, xs, ys, **SETTINGS).network
    hp.save(tmp_path / "model", trained)
    with jax.default_device(host):
        outputs = hp.predict(hp.load(tmp_path / "model"), xs)
    assert outputs.device == host
    assert_close(outputs, hp.predict(trained, xs), 1e-5)


def test_an_accelerators_loop_has_a_known_length_and_the_same_result(monkeypatch, last_loop, x64):
    """With a known length, XLA's GPU runtime does not read the loop's condition at each step."""
    (net, xs, ys), settings = problem(), SETTINGS | {"batch_size": 2}
    expected = hp.fit(net, xs, ys, **settings)
    accelerator = backend.Backend(is_one_cpu=False)
    monkeypatch.setattr(backend, "Backend", lambda is_one_cpu: accelerator)
    assert_close(hp.fit(net, xs, ys, **settings).state, expected.state)
    assert '"known_trip_count":{"n":"5"}' in last_loop().compile().as_text()  # two steps in each

    uneven = settings | {"weights": np.stack([np.ones(20), np.arange(20) < 7])}
    on_accelerator = hp.fit_ensemble([net, net], xs, ys, **uneven)
    assert '"known_trip_count":{"n":"5"}' in last_loop().compile().as_text()
    monkeypatch.undo()
    expected = hp.fit_ensemble([net, net], xs, ys, **uneven)
    assert_close((on_accelerator.state, on_accelerator.history), (expected.state, expected.history))


@pytest.mark.filterwarnings("ignore:The model is no better")
def test_loading_and_unpickling_claim_no_memory_on_the_default_device(host, tmp_path):
    net, xs, ys = problem()
    hp.save(tmp_path / "state", hp.fit(net, xs, ys, **SETTINGS).state)
    assert {array.device for array in jax.tree.leaves(hp.load(tmp_path / "state"))} == {host}
    fitted = HandpropClassifier(epochs=1, members=1).fit(xs, ys)
    expected, before = fitted.predict_proba(xs), jax.live_arrays()
    copy = pickle.loads(pickle.dumps(fitted))
    assert_close(copy.predict_proba(xs), expected, 0)
    known = set(map(id, before))
    assert {array.device for array in jax.live_arrays() if id(array) not in known} <= {host}
    assert copy.model_.networks.first_array.device == host


def test_values_on_an_accelerator_are_checked_there(monkeypatch):
    net = hp.build(KEY, 2, [hp.embedding(4, 2), hp.dense(3, "softmax")])
    xs, ys = jnp.ones((50, 2)), jnp.ones(50, int)
    copied, as_array = [], np.asarray
    monkeypatch.setattr(checks, "is_on_host", lambda array: not isinstance(array, jax.Array))
    with monkeypatch.context() as spy:
        spy.setattr(np, "asarray", lambda a, *b, **c: copied.append(a) or as_array(a, *b, **c))
        hp.loss_and_grad(net, xs, ys, loss=LOSS)
    assert not any(array is xs or array is ys for array in copied)
    assert jax.jit(lambda net: hp.loss_and_grad(net, xs, ys, loss=LOSS)[0])(net) > 0
    for rows, labels, message in [
        (xs.at[7, 1].set(jnp.inf), ys, r"input at \[7, 1\] is inf"),
        (xs.at[7, 1].set(4), ys, "row 7 holds 4 at position 1"),
        (xs, ys.at[9].set(3), r"label at \[9\] is 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            hp.loss_and_grad(net, rows, labels, loss=LOSS)


def test_a_job_on_the_cpu_takes_a_precision_that_was_meant_for_the_gpu():
    net, xs, ys = problem()
    with jax.default_matmul_precision("TF32_TF32_F32"):
        outputs = hp.predict(hp.fit(net, xs, ys, **SETTINGS).network, xs)
    assert_close(outputs, hp.predict(hp.fit(net, xs, ys, **SETTINGS).network, xs), 1e-5)


def test_bfloat16_products_train_float32_weights_and_do_not_alarm_the_checker(last_loop):
    net, xs, ys = problem()
    exact = hp.fit(net, xs, ys, **SETTINGS).network
    with jax.default_matmul_precision("BF16_BF16_F32"):  # coarser than a GPU's TF32
        rough = hp.fit(net, xs, ys, **SETTINGS).network
        assert "bf16" in last_loop().as_text()
        assert hp.check_gradients(net, xs, ys, loss=LOSS).passed
    assert rough.dtype == np.float32
    assert_close(rough, exact, 0.03)


def test_the_command_chooses_the_cpu_for_a_small_table_before_jax_starts_any_device(tmp_path):
    script = """
import jax
from jax._src import xla_bridge
from handprop import cli
from handprop.cli import train

def stop():
    raise SystemExit(40 + xla_bridge.backends_are_initialized())

train.stay_on_cpu = stop
cli.environment._cache_compilations = lambda: None
cli.main(["train"])
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 40
