"""Random problems, and a slow, obvious network in jax.nn that shares no code with handprop."""

from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np

import handprop as hp

REFERENCE = {name: getattr(jax.nn, name) for name in hp.ACTIVATIONS}
PAIRS = [
    *((output, "squared_error") for output in hp.ACTIVATIONS),
    ("sigmoid", "binary_cross_entropy"),
    ("softmax", "binary_cross_entropy"),
    ("softmax", "cross_entropy"),
]
KEY = jax.random.key(0)


def network(sizes, activations, seed=0):
    random = np.random.default_rng(seed)
    weights = [
        (random.normal(size=(n, m)) / np.sqrt(m), random.normal(size=n) / 2)
        for m, n in pairwise(sizes)
    ]
    return hp.from_weights(weights, activations)


def batch(net, loss, rows=6, seed=0):
    random = np.random.default_rng(seed + 1000)
    xs, outputs = random.normal(size=(rows, net.sizes[0])), net.sizes[-1]
    if loss == "cross_entropy":
        return xs, random.integers(outputs, size=rows)
    return xs, random.uniform(size=(rows, outputs))


def random_problem(seed, loss=None, rows=6):
    random = np.random.default_rng(seed)
    pairs = [pair for pair in PAIRS if loss in (None, pair[1])]
    output, loss = pairs[random.integers(len(pairs))]
    sizes = random.integers(2, 8, size=random.integers(2, 6)).tolist()
    net = network(sizes, [*random.choice(list(hp.ACTIVATIONS), len(sizes) - 2), output], seed)
    return net, *batch(net, loss, rows, seed), loss


def reference_z(net, x, masks=None):
    for i, layer in enumerate(net.layers):
        z = layer.weight @ (x if masks is None or masks[i] is None else x * masks[i]) + layer.bias
        x = REFERENCE[layer.activation.name](z)
    return z


def reference_loss_of_z(net, z, y, loss):
    a = REFERENCE[net.layers[-1].activation.name](z)
    if loss == "squared_error":
        return jnp.sum((a - y) ** 2) / 2
    if loss == "cross_entropy":
        return -jnp.log(a[y])
    return -jnp.sum(y * jnp.log(a) + (1 - y) * jnp.log(1 - a))


def reference_loss(net, x, y, loss, masks=None):
    return reference_loss_of_z(net, reference_z(net, x, masks), y, loss)


def reference_mean_loss(net, xs, ys, loss):
    return jax.vmap(lambda x, y: reference_loss(net, x, y, loss))(xs, ys).mean()


def assert_close(actual, expected, tolerance=1e-10):
    actual, expected = jax.tree.leaves(actual), jax.tree.leaves(expected)
    for a, e in zip(actual, expected, strict=True):
        assert np.shape(a) == np.shape(e)
        np.testing.assert_allclose(a, e, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_same(actual, expected):
    for a, e in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_array_equal(a, e, strict=True)


def waves(rows=200):
    xs = np.random.default_rng(0).uniform(-1, 1, (rows, 2))
    return xs, np.stack([np.sin(2 * xs[:, 0]) * xs[:, 1], np.exp(xs[:, 1])], axis=1)


def error(net, xs, ys):
    return np.sqrt(np.mean((np.asarray(hp.predict(net, xs)) - ys) ** 2))
