from typing import NamedTuple

import jax
import numpy as np
import pytest
from helpers import KEY, assert_close, assert_same, batch, network

import handprop as hp
from handprop.training.backend import Backend

LOSS = "cross_entropy"


def members(count):
    return [network([3, 5, 3], ["tanh", "softmax"], seed) for seed in range(count)]


@pytest.fixture(params=["one by one", "vmapped"])
def grouping(request, monkeypatch):
    if request.param == "vmapped":
        monkeypatch.setattr(Backend, "groups", lambda *_: [slice(0, 2), slice(2, 4)])


def test_each_member_ends_as_it_would_have_alone(grouping, x64):
    nets, keys = members(4), jax.random.split(KEY, 4)
    xs, ys = map(np.stack, zip(*(batch(nets[0], LOSS, 30, s) for s in range(4)), strict=True))
    weights = np.random.default_rng(0).integers(3, size=(4, 30))
    rates, dropouts = np.array([0.3, 0.1, 0.03, 0.01]), np.array([0, 0.1, 0.2, 0.3])
    shared = {"loss": LOSS, "epochs": 12, "batch_size": 4, "patience": 3}
    shared["validation"] = batch(nets[0], LOSS, 20, seed=9)
    together = hp.fit_ensemble(
        nets,
        xs,
        ys,
        optimizer=hp.adam(rates),
        key=keys,
        weights=weights,
        dropout=dropouts,
        **shared,
    )
    lengths = set()
    for i, member in enumerate(hp.unstack(together.network)):
        own = {"key": keys[i], "weights": weights[i], "dropout": dropouts[i]}
        alone = hp.fit(nets[i], xs[i], ys[i], optimizer=hp.adam(rates[i]), **own, **shared)
        assert_close(member, alone.network)
        assert_close(together.history["loss"][i, : alone.epochs], alone.history["loss"])
        assert np.isnan(together.history["loss"][i, alone.epochs :]).all()
        assert together.best_epoch[i] == alone.best_epoch
        lengths.add(alone.epochs)
    assert len(lengths) > 1


def test_one_key_gives_each_member_its_own_randomness_and_a_run_continues(grouping, tmp_path):
    nets = members(1) * 4
    xs, ys = batch(nets[0], LOSS, 30)
    settings = {"loss": LOSS, "optimizer": hp.adam(0.1), "batch_size": 4, "validation": (xs, ys)}
    whole = hp.fit_ensemble(nets, xs, ys, epochs=4, key=KEY, **settings)
    assert len(set(whole.history["loss"][:, 0])) == 4
    hp.save(tmp_path / "state", hp.fit_ensemble(nets, xs, ys, epochs=2, key=KEY, **settings).state)
    rest = hp.fit_ensemble(nets, xs, ys, epochs=2, state=hp.load(tmp_path / "state"), **settings)
    assert_same(rest.state, whole.state)


def test_a_diverging_member_does_not_end_a_sweep(grouping):
    nets = [network([3, 1], ["identity"])] * 4
    xs, ys = batch(nets[0], "squared_error", 30)
    settings = {"loss": "squared_error", "epochs": 20, "batch_size": 4, "key": KEY}
    optimizers = [hp.sgd(rate) for rate in (0.01, 1e3, 0.02, 0.03)]
    with pytest.warns(RuntimeWarning, match=r"members \[1\]"):
        result = hp.fit_ensemble(nets, xs, ys, optimizer=optimizers, **settings)
    assert result.diverged.tolist() == [False, True, False, False]
    assert np.isfinite(result.history["loss"][[0, 2, 3]]).all()
    with pytest.raises(hp.DivergenceError, match="every member"):
        hp.fit_ensemble(nets, xs, ys, optimizer=hp.sgd(1e3), **settings)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"optimizer": hp.sgd(np.ones(3))}, "one value or 2"),
        ({"key": jax.random.split(KEY, 3)}, "one key or 2"),
        ({"weights": np.ones((3, 6))}, "lead with the 2 members"),
        ({"nets": members(1)[0]}, "use fit"),
        ({"nets": [*members(1), network([3, 3], ["softmax"])]}, "alike"),
    ],
)
def test_arguments_that_do_not_fit_the_members_are_refused(changes, message):
    xs, ys = batch(members(1)[0], LOSS)
    settings = {"nets": members(2), "loss": LOSS, "optimizer": hp.sgd(0.1), "epochs": 1, "key": KEY}
    with pytest.raises(ValueError, match=message):
        hp.fit_ensemble(xs=xs, ys=ys, **settings | changes)


def test_a_list_of_optimizers_may_hold_arrays():
    class Masked(NamedTuple):
        mask: np.ndarray

        def init(self, net):
            return ()

        def update(self, grads, state, net):
            return jax.tree.map(lambda grad: -0.1 * self.mask.sum() * grad, grads), state

    net, xs = hp.init(jax.random.key(0), [2, 1]), np.eye(2)
    optimizers = [Masked(np.zeros(3, np.float32)), Masked(np.ones(3, np.float32))]
    options = {"loss": "squared_error", "epochs": 1, "shuffle": False}
    result = hp.fit_ensemble([net, net], xs, np.ones(2), optimizer=optimizers, **options)
    still, moved = result.network.layers[0].bias
    assert still == net.layers[0].bias != moved
