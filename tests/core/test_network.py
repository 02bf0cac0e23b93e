import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_same, network

import handprop as hp


def test_the_start_suits_each_activation():
    net = hp.init(KEY, [400, 300, 200, 100], ["relu", "tanh"], "softmax")
    variances = [float(np.var(layer.weight)) for layer in net.layers]
    assert variances == pytest.approx([2 / 400, 2 / 500, 2 / 300], rel=0.04)
    assert not any(np.any(layer.bias) for layer in net.layers)


def test_a_network_is_a_pytree_of_its_arrays_alone():
    nets = jax.vmap(lambda key: hp.init(key, [4, 5, 3]))(jax.random.split(KEY, 2))
    assert [a.shape for a in jax.tree.leaves(nets)] == [(2, 5, 4), (2, 5), (2, 3, 5), (2, 3)]
    assert (nets.sizes, nets.parameter_count) == ((4, 5, 3), 43)
    assert_same(pickle.loads(pickle.dumps(nets)), nets)


def test_flatten_goes_by_layer_with_weights_by_rows_then_biases():
    net = hp.from_weights([([[1, 2], [3, 4]], [5, 6]), ([[7, 8]], [9])], ["tanh"] * 2)
    assert hp.flatten(net).tolist() == list(range(1, 10))
    assert_same(hp.unflatten(network([2, 2, 1], ["tanh"] * 2), np.arange(1, 10)), net)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_given_weights_keep_their_dtype_and_are_copied(dtype, x64):
    weight = np.ones((64, 64), dtype)
    net = hp.from_weights([(weight, np.zeros(64, int))], ["tanh"])
    weight[:] = 0
    assert net.dtype == hp.predict(net, np.ones((1, 64))).dtype == dtype
    assert np.all(net.layers[0].weight == 1)


def test_the_same_functions_make_an_equal_activation():
    assert hp.elementwise(jnp.sin, jnp.cos) == hp.elementwise(jnp.sin, jnp.cos)
    assert hp.elementwise(jnp.sin, jnp.cos) != hp.elementwise(jnp.sin, jnp.sin)


W, B = np.ones((2, 3)), np.ones(2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hp.from_weights([(W, B), (W, B)], ["tanh"] * 2), "layer 1 takes 3.*layer 0 has 2"),
        (lambda: hp.from_weights([(W.T, B)], ["tanh"]), "layer 0's bias"),
        (lambda: hp.from_weights([(B, B)], ["tanh"]), "layer 0's weight"),
        (lambda: hp.from_weights([(W, B)], ["tanh"] * 2), "as many activations"),
        (lambda: hp.init(KEY, [3]), "at least one layer"),
        (lambda: hp.init(KEY, [3, 0]), "not 0"),
        (lambda: hp.init(KEY, [3, 1], output="softmax"), "softmax over one unit.*sigmoid"),
        (lambda: hp.init(KEY, [3, 2], "rleu"), "unknown activation 'rleu'"),
        (lambda: hp.init(KEY, [3, 2], dtype=jnp.float64), "enable_x64"),
        (lambda: hp.unflatten(network([3, 2], ["tanh"]), np.ones(7)), r"\(7,\).*\(8,\)"),
    ],
)
def test_bad_networks_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_activation_has_no_default_derivative():
    with pytest.raises(TypeError, match=r"must be a name or a handprop\.Activation"):
        hp.init(KEY, [3, 3, 2], jnp.tanh)
