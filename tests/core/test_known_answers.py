"""Values worked by hand, and faults that other libraries have shipped."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import handprop as hp


def test_one_layer_by_hand():
    net = hp.from_weights([([[1, 2], [3, 4]], [0.5, 1])], ["identity"])
    trace = hp.forward(net, [2, 3])
    signals = hp.backward(net, trace, [0.1, 0.2])
    grads = hp.gradients(net, trace, signals).layers[0]
    assert_allclose(trace.output, [8.5, 19])
    assert_allclose(grads.weight, [[0.2, 0.3], [0.4, 0.6]], rtol=1e-6)
    assert_allclose(grads.bias, [0.1, 0.2], rtol=1e-6)
    assert_allclose(signals.input, [0.7, 1], rtol=1e-6)


def test_two_layers_by_hand():
    net = hp.from_weights([([[1, 2], [3, 4]], [0, 0]), ([[5, 6]], [0])], ["identity"] * 2)
    trace = hp.forward(net, [1, 2])
    assert_allclose(trace.output, [91])
    assert_allclose(hp.backward(net, trace, [1]).input, [23, 34])


def test_binary_cross_entropy_by_hand():
    assert_allclose(hp.binary_cross_entropy.value(0.9, 1), -np.log(0.9), rtol=1e-6)
    assert_allclose(hp.binary_cross_entropy.derivative(0.9, 1), -1 / 0.9, rtol=1e-6)


def test_matt_mazurs_example(x64):
    weights = [([[0.15, 0.2], [0.25, 0.3]], [0.35] * 2), ([[0.4, 0.45], [0.5, 0.55]], [0.6] * 2)]
    net = hp.from_weights(weights, ["sigmoid"] * 2)
    result = hp.fit(
        net,
        [[0.05, 0.1]],
        [[0.01, 0.99]],
        loss="squared_error",
        optimizer=hp.sgd(0.5),
        epochs=1,
        shuffle=False,
    )
    assert_allclose(result.history["loss"], [0.298371109], atol=1e-9)
    assert_allclose(result.network.layers[1].weight[0, 0], 0.35891648, atol=1e-8)
    assert_allclose(result.network.layers[0].weight[0, 0], 0.149780716, atol=1e-9)


def with_z(z, activation):
    return hp.from_weights([(np.zeros((len(z), 1)), z)], [activation])


@pytest.mark.parametrize(("z", "label", "delta"), [(-50.0, 1, -1), (50.0, 0, 1)])
def test_a_saturated_sigmoid_keeps_its_loss_and_delta(z, label, delta):
    value, _, signals = hp.backprop(with_z([z], "sigmoid"), [0], label, loss="binary_cross_entropy")
    assert_allclose([value, signals.deltas[0][0]], [50, delta])


def test_a_saturated_softmax_keeps_its_loss_and_delta():
    value, _, signals = hp.backprop(with_z([-200.0, 0], "softmax"), [0], 0, loss="cross_entropy")
    assert_allclose([value, *signals.deltas[0]], [200, -1, 1])


def test_zero_times_infinity_is_zero():
    value, _, signals = hp.backprop(with_z([-np.inf, 0], "softmax"), [0], 1, loss="cross_entropy")
    assert_allclose([value, *signals.deltas[0]], [0, 0, 0], equal_nan=False)
    for loss, y in ((hp.cross_entropy, 1), (hp.binary_cross_entropy, [0, 1])):
        assert loss.value([0.0, 1.0], y) == 0
        assert np.isfinite(loss.derivative([0.0, 1.0], y)).all()


def test_softmax_uses_its_whole_jacobian():
    net = with_z([0.0, 0.0], "softmax")
    assert_allclose(hp.backward(net, hp.forward(net, [0]), [1, 0]).deltas[0], [0.25, -0.25])


@pytest.mark.parametrize(
    "loss",
    [
        "squared_error",
        "binary_cross_entropy",
        hp.Loss(lambda a, y: jnp.abs(a - y)[0], lambda a, y: jnp.sign(a - y)),
    ],
)
def test_one_output_takes_flat_or_column_targets(loss):
    net = hp.from_weights([([[1.0, -1.0]], [0.0])], ["sigmoid"])
    xs, ys = np.arange(8.0).reshape(4, 2) ** 2 / 9, np.array([0.0, 1, 1, 0])
    flat, column = (hp.loss_and_grad(net, xs, y, loss=loss) for y in (ys, ys[:, None]))
    assert flat[0] == column[0] == pytest.approx(hp.evaluate(net, xs, ys, loss=loss).loss)
    assert_allclose(hp.flatten(flat[1]), hp.flatten(column[1]))


@pytest.mark.parametrize("label", [3, -1, 0.5])
def test_a_label_out_of_range_is_named_or_nan(label):
    net, xs, ys = with_z([0.0, 0, 0], "softmax"), np.zeros((2, 1)), np.array([0, label])
    settings = {"loss": "cross_entropy", "optimizer": hp.sgd(0.1), "epochs": 1, "shuffle": False}
    with pytest.raises(ValueError, match=rf"label at \[1\] is {label}"):
        hp.fit(net, xs, ys, **settings)
    with pytest.raises(ValueError, match=f"label is {label}"):
        hp.backprop(net, xs[0], label, loss="cross_entropy")
    value, grads = jax.jit(lambda ys: hp.loss_and_grad(net, xs, ys, loss="cross_entropy"))(ys)
    scores = jax.jit(lambda ys: hp.evaluate(net, xs, ys, loss="cross_entropy"))(ys)
    assert np.isnan([value, *grads.layers[0].bias, *scores]).all()
