import sys

import jax.numpy as jnp
import optax
import pytest
from helpers import KEY, assert_close, batch, network

import handprop as hp
from handprop.training import backend
from handprop.training.backend import kernel

SORTED = hp.Activation(jnp.sort, lambda z, a, d_a: d_a[jnp.argsort(jnp.argsort(z))], "sorted")
CLIPPED = optax.chain(optax.clip_by_global_norm(1), optax.adamw(optax.linear_schedule(0.1, 0, 50)))


def fit(hidden="tanh", sizes=(4, 5, 3), **changes):
    net = network(sizes, [*[hidden] * (len(sizes) - 2), "softmax"])
    settings = {"optimizer": hp.sgd(0.05, 0.5), "epochs": 3, "batch_size": 1, "key": KEY}
    return hp.fit(net, *batch(net, "cross_entropy", 21), loss="cross_entropy", **settings | changes)


@pytest.fixture
def is_one_kernel(last_loop):
    return lambda: "xla_cpu_small_call" in last_loop().as_text()


@pytest.mark.optimised
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"optimizer": CLIPPED, "dropout": 0.2, "hidden": "gelu"},
        {"optimizer": optax.set_to_zero()},  # leaves most of the kernel's arguments unused
        {"optimizer": hp.adam(0.01), "sizes": (784, 90, 10)},  # near the size limit
        {"batch_size": 4},
        {"batch_size": 3, "sizes": (131, 37, 130, 3), "dropout": 0.2},  # in tiles, all three ways
    ],
)
def test_small_networks_run_as_one_kernel_and_match_the_plain_loop(
    changes, is_one_kernel, monkeypatch, capfd, x64
):
    fast = fit(**changes)
    assert is_one_kernel()
    assert capfd.readouterr().err == ""
    monkeypatch.setattr(kernel, "suits", lambda *_: False)
    plain = fit(**changes)
    assert not is_one_kernel()
    assert_close((fast.network, fast.history), (plain.network, plain.history), 1e-9)


def test_a_sort_runs_quietly_on_the_plain_loop(is_one_kernel, capfd):
    losses = fit(SORTED).history["loss"]
    assert losses[-1] < losses[0]
    assert not is_one_kernel()
    assert capfd.readouterr().err == ""


def lose_an_option(monkeypatch):
    monkeypatch.setattr(kernel, "OPTIONS", {"no_such_option": True})


def lose_a_module(monkeypatch):
    monkeypatch.delattr(backend, "kernel")
    monkeypatch.delitem(sys.modules, kernel.__name__)
    monkeypatch.setitem(sys.modules, "jax.experimental.xla_metadata", None)


def change_a_signature(monkeypatch):
    monkeypatch.setattr(kernel, "set_xla_metadata", lambda value: value)


@pytest.mark.parametrize("change", [lose_an_option, lose_a_module, change_a_signature])
def test_the_plain_loop_takes_over_if_jax_drops_a_hook(change, is_one_kernel, monkeypatch):
    expected = fit()
    assert is_one_kernel()
    change(monkeypatch)
    result = fit(record=lambda net: {change.__name__: 0.0})  # so that it compiles anew
    assert not is_one_kernel()
    assert_close(result.network, expected.network, 1e-5)
