import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, REFERENCE, assert_close, batch, network, random_problem, reference_z

import handprop as hp

PAIRS = [
    ("tanh", "squared_error"),
    ("softmax", "squared_error"),
    ("sigmoid", "binary_cross_entropy"),
    ("softmax", "binary_cross_entropy"),
    ("softmax", "cross_entropy"),
]
OF_OUTPUT = {
    "squared_error": lambda a, y: jnp.sum((a - y) ** 2) / 2,
    "binary_cross_entropy": lambda a, y: -jnp.sum(y * jnp.log(a) + (1 - y) * jnp.log(1 - a)),
    "cross_entropy": lambda a, y: -jnp.log(a[y]),
}


def gauss_newton(net, x, y, loss):
    """One row's whole matrix, Jᵀ H J."""
    name = net.layers[-1].activation.name
    is_in_z = (name, loss) in (("softmax", "cross_entropy"), ("sigmoid", "binary_cross_entropy"))
    before, after = (lambda z: z, REFERENCE[name]) if is_in_z else (REFERENCE[name], lambda a: a)

    def head(flat):
        return before(reference_z(hp.unflatten(net, flat), x))

    jacobian = jax.jacobian(head)(hp.flatten(net))
    hessian = jax.hessian(lambda u: OF_OUTPUT[loss](after(u), y))(head(hp.flatten(net)))
    return jacobian.T @ hessian @ jacobian


def two_like(net):
    return hp.stack([net, jax.tree.map(lambda array: -np.asarray(array) / 2, net)])


@pytest.mark.parametrize(("seed", "pair"), list(enumerate(PAIRS)))
def test_the_diagonal_and_the_factors_equal_their_oracles_under_jit_and_vmap(seed, pair, x64):
    drawn, (output, loss) = random_problem(seed)[0], pair
    net = network(drawn.sizes, [*(x.activation for x in drawn.layers[:-1]), output], seed)
    xs, ys = batch(net, loss)

    def both(net):
        whole = jax.vmap(lambda x, y: gauss_newton(net, x, y, loss))(xs, ys).mean(0)
        positions = hp.unflatten(net, jnp.arange(net.parameter_count))
        factors, x = [], xs
        for layer, where in zip(net.layers, positions.layers, strict=True):
            extended, biases = jnp.column_stack([x, jnp.ones(6)]), where.bias.astype(int)
            # A bias's gradient is δ itself, so the biases' block is the factor for the deltas.
            factors.append((extended.T @ extended / 6, whole[biases][:, biases]))
            x = REFERENCE[layer.activation.name](x @ layer.weight.T + layer.bias[None])
        ours = hp.flatten(hp.gauss_newton_diagonal(net, xs, ys, loss=loss))
        return (ours, hp.kfac(net, xs, ys, loss=loss)), (jnp.diag(whole), factors)

    assert_close(*jax.jit(jax.vmap(both))(two_like(net)), 1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_the_kernel_and_the_input_jacobian_equal_their_oracles(seed, x64):
    net, xs, _, _ = random_problem(seed)

    def both(net):
        def output(x):
            return REFERENCE[net.layers[-1].activation.name](reference_z(net, x))

        of_z = jax.jacobian(lambda flat, x: reference_z(hp.unflatten(net, flat), x))
        j = jax.vmap(of_z, (None, 0))(hp.flatten(net), xs)
        expected = jax.vmap(jax.jacobian(output))(xs)
        ours = hp.ntk(net, xs[:2], xs), hp.input_jacobian(net, xs), hp.input_jacobian(net, xs[0])
        return ours, (jnp.einsum("njp,mkp->nmjk", j[:2], j), expected, expected[0])

    assert_close(*jax.jit(jax.vmap(both))(two_like(net)))


def test_sampled_factors_average_to_the_exact_ones():
    net = network([3, 4, 3], ["tanh", "softmax"])
    xs, ys = batch(net, "cross_entropy")
    keys = jax.random.split(KEY, 4000)
    drawn = jax.vmap(lambda key: hp.kfac(net, xs, ys, loss="cross_entropy", key=key))(keys)
    mean = jax.tree.map(lambda array: np.mean(np.asarray(array, float), axis=0), drawn)
    assert_close(mean, hp.kfac(net, xs, ys, loss="cross_entropy"), 5e-3)
    assert np.std(drawn[1].deltas, axis=0).min() > 0.01


def test_a_users_loss_brings_its_own_hessian_factor():
    net = network([3, 2], ["tanh"])
    xs, ys = batch(net, "squared_error")
    value, derivative = lambda a, y: 2 * jnp.sum((a - y) ** 2), lambda a, y: 4 * (a - y)
    with pytest.raises(ValueError, match="hessian_factor"):
        hp.kfac(net, xs, ys, loss=hp.Loss(value, derivative))
    own = hp.Loss(value, derivative, hessian_factor=lambda a, y: 2 * jnp.eye(len(a)))
    found = [
        hp.flatten(hp.gauss_newton_diagonal(net, xs, ys, loss=x)) for x in (own, "squared_error")
    ]
    assert_close(found[0], 4 * found[1], 1e-5)
