import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import (
    PAIRS,
    REFERENCE,
    assert_close,
    batch,
    network,
    random_problem,
    reference_loss,
    reference_mean_loss,
)

import handprop as hp


def assert_matches_jax_grad_and_differences(net, xs, ys, loss):
    def reference(net, xs):
        return reference_mean_loss(net, xs, ys, loss)

    @jax.jit
    def both(net, xs):
        d_xs = jax.vmap(lambda x, y: hp.backprop(net, x, y, loss=loss)[2].input)(xs, ys)
        value, grads = hp.loss_and_grad(net, xs, ys, loss=loss)
        flat, steps = hp.flatten(net), 1e-6 * jnp.eye(net.parameter_count)
        moved = jax.vmap(lambda step: reference(hp.unflatten(net, flat + step), xs))
        above, below = moved(jnp.concatenate([steps, -steps])).reshape(2, -1)
        ours = value, (grads, d_xs / len(xs))
        return ours, jax.value_and_grad(reference, (0, 1))(net, xs), (above - below) / 2e-6

    ours, by_jax, by_differences = both(net, xs)
    assert_close(ours, by_jax)
    flat = np.concatenate([np.ravel(array) for array in jax.tree.leaves(ours[1][0])])
    assert_close(flat, by_differences, 1e-7)


@pytest.mark.parametrize("name", hp.ACTIVATIONS)
def test_every_activation_agrees_with_jax_nn(name, x64):
    activation, z = hp.ACTIVATIONS[name], np.linspace(-30, 30, 121)
    d_a = np.cos(z)

    @jax.jit
    def both(z):
        a, (expected, pull_back) = activation.forward(z), jax.vjp(REFERENCE[name], z)
        return (a, activation.backward(z, a, d_a)), (expected, *pull_back(d_a))

    assert_close(*both(z))  # z includes 0, where a kink's slope is a convention


@pytest.mark.parametrize(("output", "loss"), PAIRS)
def test_every_activation_and_every_pair_of_output_and_loss(output, loss, x64):
    net = network([3, 4, 3], [output, output])
    assert_matches_jax_grad_and_differences(net, *batch(net, loss), loss)


@pytest.mark.parametrize("seed", range(8))
def test_random_architectures(seed, x64):
    assert_matches_jax_grad_and_differences(*random_problem(seed))


def test_dropout_masks_are_in_both_passes(x64):
    net = network([3, 5, 4, 2], ["tanh", "gelu", "softmax"])
    x, masks = np.array([0.3, -1, 2]), [np.array([2.0, 0, 2]), None, np.array([0, 2.0, 2, 0])]

    @jax.jit
    def both(net, x):
        _, trace, signals = hp.backprop(net, x, 1, loss="cross_entropy", masks=masks)
        expected = jax.grad(reference_loss, (0, 1))(net, x, 1, "cross_entropy", masks)
        return (hp.gradients(net, trace, signals), signals.input), expected

    assert_close(*both(net, x))


def test_a_class_index_is_a_one_hot_distribution():
    net = network([3, 3], ["softmax"])
    xs, ys = batch(net, "cross_entropy")
    results = [hp.loss_and_grad(net, xs, y, loss="cross_entropy") for y in (ys, np.eye(3)[ys])]
    assert_close(*results, 1e-6)


def test_backward_can_start_from_the_last_delta():
    net = network([3, 4, 2], ["tanh", "softmax"])
    _, trace, signals = hp.backprop(net, [1, 2, 3], 0, loss="cross_entropy")
    assert_close(hp.backward(net, trace, delta=trace.output - jnp.array([1, 0])), signals)
    assert_close(
        hp.backward(net, trace, hp.cross_entropy.derivative(trace.output, 0)), signals, 1e-6
    )


def test_pure_functions_work_under_a_callers_grad_scan_and_jit():
    net = network([3, 4, 2], ["tanh", "softmax"])
    xs, ys = batch(net, "cross_entropy")

    def step(net, _):
        by_jax = jax.grad(lambda net: hp.evaluate(net, xs, ys, loss="cross_entropy").loss)(net)
        return net, (by_jax, hp.loss_and_grad(net, xs, ys, loss="cross_entropy")[1])

    assert_close(*jax.lax.scan(step, net, length=1)[1], 1e-5)
    assert_close(jax.jit(lambda: hp.predict(net, xs))(), hp.predict(net, xs), 1e-6)


NET = network([3, 4, 2], ["tanh", "sigmoid"])
X = np.ones(3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hp.forward(NET, np.ones(5)), r"layer 0's input has shape \(5,\).*\(3,\)"),
        (lambda: hp.forward(NET, [1, np.nan, 1]), r"input at \[1\] is nan"),
        (lambda: hp.forward(NET, X, masks=[None, np.ones(3)]), "layer 1's mask"),
        (lambda: hp.predict(NET, X), r"layer 0 takes 3 inputs.*\(3,\)"),
        (lambda: hp.predict(NET, [[1e300, 0, 0]]), "finite float32"),
        (lambda: hp.backward(NET, hp.forward(NET, X), np.ones(3)), "last layer"),
        (
            lambda: hp.backward(NET, hp.forward(network([3, 5, 2], ["tanh"] * 2), X), X[:2]),
            "layer 0's trace",
        ),
        (lambda: hp.backprop(NET, X, 1.0, loss="squared_error"), "target has shape"),
        (lambda: hp.backprop(NET, X, [1.0], loss="squared_error"), "target has shape"),
        (lambda: hp.backprop(NET, X, [0, 2], loss="binary_cross_entropy"), r"is 2.*\[0, 1\]"),
        (lambda: hp.binary_cross_entropy.value(1.5, 1), r"output is 1.5.*\[0, 1\]"),
        (lambda: hp.cross_entropy.value([0.5, 0.5], [0.5, 0.2]), "sum is 0.7"),
        (lambda: hp.loss_and_grad(NET, [X, X], [[0, 1]], loss="squared_error"), "2 rows"),
        (lambda: hp.backprop(NET, X, 0, loss="cross_entropy"), "write output='softmax'"),
        (
            lambda: hp.backprop(network([3, 1], ["relu"]), X, 0, loss="binary_cross_entropy"),
            "write output='sigmoid'",
        ),
        (lambda: hp.backprop(NET, X, 0, loss="mse"), "unknown loss 'mse'.*squared_error"),
        (
            lambda: hp.backprop(NET, X, X[:2], loss=hp.Loss(jnp.subtract, jnp.subtract)),
            "sum over the outputs",
        ),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_text_labels_are_refused_with_advice():
    with pytest.raises(TypeError, match="number the classes"):
        hp.evaluate(NET, [X], ["cat"], loss="squared_error")
