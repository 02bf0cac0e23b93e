import jax
import numpy as np
import optax
import pytest
from helpers import KEY, assert_close, assert_same, batch, network

import handprop as hp

LOSS = "cross_entropy"


@pytest.fixture
def mesh():
    explicit = (jax.sharding.AxisType.Explicit,)
    return jax.make_mesh((2,), ("batch",), explicit, devices=jax.devices("cpu"))


def net_of(seed=0):
    return network([11, 13, 3], ["tanh", "softmax"], seed)


def test_two_devices_reach_the_weights_of_one_and_each_takes_half_a_batch(mesh, last_loop, x64):
    net = net_of()
    settings = {"loss": LOSS, "optimizer": hp.adam(0.01), "epochs": 4, "batch_size": 14, "key": KEY}
    settings |= {
        "dropout": 0.2,
        "weights": np.arange(300) % 3,
        "validation": batch(net, LOSS, 9, 1),
    }
    alone = hp.fit(net, *batch(net, LOSS, 300), **settings)
    shared = hp.fit(net, *batch(net, LOSS, 300), **settings, mesh=mesh)
    assert_close((shared.state, shared.history), (alone.state, alone.history))
    text = last_loop().compile().as_text()
    assert "f64[7,13]" in text
    assert "f64[14,13]" not in text
    assert "f64[512,11]" not in text.partition("\n")[2]  # nor does any hold all the padded rows


def test_a_run_on_a_mesh_continues_exactly_from_a_file(mesh, tmp_path):
    net, path = net_of(), tmp_path / "run.checkpoint"
    settings = {"loss": LOSS, "batch_size": 5, "key": KEY, "mesh": mesh}
    settings["optimizer"] = optax.chain(optax.add_noise(0.01, 0.5, KEY), optax.adam(0.01))
    settings["validation"] = rows = batch(net, LOSS, 23)
    with jax.set_mesh(mesh):  # as in a program that shards its own work
        whole = hp.fit(net_of(), *rows, epochs=5, **settings)
    hp.fit(net, *rows, epochs=2, callback=hp.checkpoint(path), **settings)
    state = hp.load(path)
    rest = hp.fit(net, *rows, epochs=5 - int(state.epoch), state=state, **settings)
    assert_same(rest.network, whole.network)
    assert len(rest.network.layers[0].weight.devices()) == 1


def test_a_stream_is_shared_out_too(mesh, x64):
    net = net_of()
    batches = [batch(net, LOSS, rows, rows) for rows in (8, 8, 3)]
    settings = {"loss": LOSS, "optimizer": hp.sgd(0.1), "epochs": 2}
    alone = hp.fit(net, batches, **settings)
    assert_close(hp.fit(net, batches, **settings, mesh=mesh).state, alone.state)


def test_members_are_shared_out_even_if_they_do_not_divide(mesh, last_loop, x64):
    nets = [net_of(seed) for seed in range(5)]
    settings = {"loss": LOSS, "epochs": 9, "batch_size": 4, "key": KEY, "patience": 2}
    settings["optimizer"] = hp.adam(np.array([0.3, 0.1, 0.03, 0.01, 0.001]))
    settings["validation"] = batch(nets[0], LOSS, 9, seed=1)
    alone = hp.fit_ensemble(nets, *batch(nets[0], LOSS, 20), **settings)
    shared = hp.fit_ensemble(nets, *batch(nets[0], LOSS, 20), **settings, mesh=mesh)
    assert len(set(shared.state.epoch.tolist())) > 1
    assert_close(shared.state, alone.state)
    assert "f64[3,13,11]" in last_loop().compile().as_text()


def test_something_other_than_a_mesh_is_refused():
    net = net_of()
    settings = {"loss": LOSS, "optimizer": hp.sgd(0.1), "epochs": 1, "key": KEY}
    with pytest.raises(TypeError, match="make_mesh returns, not a list"):
        hp.fit(net, *batch(net, LOSS), **settings, mesh=jax.devices())
