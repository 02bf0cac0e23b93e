import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import batch, network, random_problem

import handprop as hp

SOFTSIGN = hp.elementwise(lambda z: z / (1 + jnp.abs(z)), lambda z: 1 / (1 + jnp.abs(z)) ** 2)
SLIGHTLY_WRONG = hp.elementwise(jnp.sin, lambda z: 1.0001 * jnp.cos(z), "slightly_wrong")


def scaled_squared_error(scale):
    return hp.Loss(lambda a, y: scale * jnp.sum((a - y) ** 2) / 2, lambda a, y: scale * (a - y))


@pytest.mark.parametrize("name", hp.ACTIVATIONS)
def test_built_in_activations_are_right_over_the_whole_range(name):
    assert hp.check_activation(name).passed


@pytest.mark.parametrize("seed", range(20, 23))
def test_random_float32_networks_pass_and_leave_jax_as_it_was(seed):
    net, xs, ys, loss = random_problem(seed)
    report = hp.check_gradients(net, xs, ys, loss=loss)
    assert report.passed, report
    assert report.origin is None
    assert not jax.config.jax_enable_x64


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_a_slightly_wrong_derivative_fails_at_any_scale_from_its_layer_down(scale):
    net = network([3, 4, 4, 2], ["tanh", SLIGHTLY_WRONG, SOFTSIGN])
    report = hp.check_gradients(net, *batch(net, "squared_error"), loss=scaled_squared_error(scale))
    assert not report.passed
    assert report.origin == "layer 1 (slightly_wrong)"
    assert [c.layer for c in report.comparisons if c.passed] == [None, 2, 2]
    assert "the error starts at layer 1" in str(report)


def test_a_wrong_loss_derivative_is_blamed_on_the_loss():
    net = network([3, 2], ["tanh"])
    loss = hp.Loss(lambda a, y: jnp.sum((a - y) ** 2), lambda a, y: a - y)
    assert hp.check_gradients(net, *batch(net, "squared_error"), loss=loss).origin == "the loss"


def test_differences_catch_what_fools_jax_grad_too():
    fooling = hp.elementwise(lambda z: z + jax.lax.stop_gradient(z) / 100, jnp.ones_like)
    net = network([3, 2], [fooling])
    report = hp.check_gradients(net, *batch(net, "squared_error"), loss="squared_error")
    assert not report.passed
    assert all(c.autodiff_error < 1e-9 for c in report.comparisons)


def test_a_derivative_that_is_wrong_where_the_data_never_goes():
    relu6 = hp.elementwise(lambda z: jnp.clip(z, 0, 6), lambda z: z > 0, "relu6")
    net = network([3, 4, 2], [relu6, "identity"])
    report = hp.check_gradients(net, *batch(net, "squared_error"), loss="squared_error")
    assert all(c.passed for c in report.comparisons)
    assert report.origin == "layer 0 (relu6)"
    z, expected, given = report.slopes[0].wrong.T
    assert (z.min() > 6, set(expected), set(given)) == (True, {0}, {1})
    assert "expected slope" in str(report)


def test_a_slope_that_is_nan_at_one_point_fails():
    report = hp.check_activation(hp.elementwise(jnp.abs, lambda z: z / jnp.abs(z)))
    assert report.wrong[:, 0].tolist() == [0]


@pytest.mark.parametrize("relu", ["relu", hp.elementwise(jax.nn.relu, lambda z: z >= 0, "own")])
def test_a_kink_is_reported_but_raises_no_alarm(relu):
    net = hp.init(jax.random.key(0), [3, 6, 6, 2], relu)
    report = hp.check_gradients(net, np.zeros((2, 3)), np.ones((2, 2)), loss="squared_error")
    assert report.passed, report
    assert "kink in layer 0, layer 1" in str(report)


def test_a_kink_in_the_loss_raises_no_alarm():
    loss = hp.Loss(lambda a, y: jnp.abs(a - y).sum(), lambda a, y: jnp.sign(a - y))
    net = hp.from_weights([(np.eye(2), np.zeros(2))], ["identity"])
    report = hp.check_gradients(net, [[1, 2]], [[1, 0]], loss=loss)
    assert report.passed, report
    assert "kink in the loss" in str(report)


@pytest.mark.parametrize(("hidden", "output"), [("tanh", "softmax"), ("relu", "sigmoid")])
def test_saturated_and_badly_scaled_networks_raise_no_alarm(hidden, output):
    loss = "cross_entropy" if output == "softmax" else "binary_cross_entropy"
    for seed, scale in enumerate([1e-6, 1e-2, 10, 30, 100, 1e4] * 3):
        net = network([3, 8, 8, 2], [hidden, hidden, output], seed)
        net = jax.tree.map(lambda array: np.asarray(array) * 4, net)
        xs = scale * batch(net, loss, 1, seed)[0]
        outputs = np.asarray(hp.predict(net, xs))
        ys = outputs.argmax(1) if output == "softmax" else outputs.round()  # so that 1 − a cancels
        report = hp.check_gradients(net, xs, ys, loss=loss)
        assert report.passed, f"{scale}\n{report}"


def test_a_nan_from_jax_grad_alone_raises_no_alarm():
    def f(z):
        return jnp.where(z > 1, jnp.sqrt(z), z / 2 + 0.5)

    net = network(
        [3, 4, 2], [hp.elementwise(f, lambda z: 0.5 / jnp.sqrt(jnp.maximum(z, 1))), "tanh"]
    )
    report = hp.check_gradients(net, *batch(net, "squared_error"), loss="squared_error")
    assert report.passed, report
    assert "differences decide alone" in str(report)


def test_dropout_is_checked_like_the_rest():
    net = network([3, 5, 2], ["silu", "softmax"])
    masks = [None, 2.0 * np.random.default_rng(0).integers(2, size=(40, 5))]
    xs, ys = batch(net, "cross_entropy", 40)
    assert hp.check_gradients(net, xs, ys, loss="cross_entropy", masks=masks).passed


@pytest.mark.parametrize(
    "activation",
    [
        hp.elementwise(np.tanh, jnp.cos),
        hp.elementwise(jnp.tanh, lambda z: 1 - np.tanh(z) ** 2),
        hp.elementwise(lambda z: z if z > 0 else 0 * z, jnp.sign),
    ],
)
def test_a_function_that_jax_cannot_trace_is_explained(activation):
    net = network([3, 4, 2], [activation, "tanh"])
    with pytest.raises(TypeError, match=r"cannot trace.*layer 0's activation.*jnp\.where"):
        hp.check_gradients(net, *batch(net, "squared_error"), loss="squared_error")


def test_a_wide_relu_network_passes():
    net = network([300, 500, 200, 10], ["relu", "relu", "softmax"])
    report = hp.check_gradients(net, *batch(net, "cross_entropy", 16), loss="cross_entropy")
    assert report.passed, report


def test_a_helper_that_is_edited_between_two_checks_is_seen():
    helpers = [jnp.cos]
    net = network([3, 2], [hp.elementwise(jnp.sin, lambda z: helpers[-1](z))])
    rows = batch(net, "squared_error")
    assert hp.check_gradients(net, *rows, loss="squared_error").passed
    helpers.append(jnp.sin)
    report = hp.check_gradients(net, *rows, loss="squared_error")
    assert (report.comparisons[-1].passed, report.slopes[0].passed) == (False, False)


def test_differences_cover_the_range_where_jax_grad_is_nan():
    def slope(z):
        return jnp.where(z > 6, jnp.sqrt(1.5 / z), jnp.where(z < -6, 99.0, 1.0))

    report = hp.check_activation(
        hp.elementwise(lambda z: jnp.where(z > 6, jnp.sqrt(6 * z), z), slope)
    )
    assert len(report.wrong) > 50
    assert report.wrong[:, 0].max() < -6


def test_a_tie_between_units_is_a_kink():
    def backward(z, a, d_a):
        return d_a - d_a.sum() * (jnp.arange(len(z)) == z.argmax())

    net = hp.init(jax.random.key(0), [3, 4, 2], hp.Activation(lambda z: z - z.max(), backward))
    report = hp.check_gradients(net, np.zeros((2, 3)), np.ones((2, 2)), loss="squared_error")
    assert report.passed, report
