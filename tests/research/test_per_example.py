import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import assert_close, batch, network, random_problem, reference_loss

import handprop as hp
from handprop.research import memory

LOSSES = ["squared_error", "binary_cross_entropy", "cross_entropy"]
WEIGHTS = np.array([0.5, -1, 0, 2, 3, 1])


def statistics(net, xs, ys, loss, limit):
    each, others = (hp.per_example(net, xs[:n], ys[:n], loss=loss) for n in (6, 2))
    sums = each.mean(), each.variance(), each.weighted_sum(WEIGHTS), each.clipped_sum(limit)
    norms = each.norms(), each.layer_norms()
    return each.gradients(), norms, each.gram(), each.gram(others), *map(hp.flatten, sums)


def oracle(net, xs, ys, loss, limit):
    grads = jax.vmap(jax.grad(lambda *args: reference_loss(*args, loss)), (None, 0, 0))(net, xs, ys)
    g = jax.vmap(hp.flatten)(grads)
    by_layer = [jnp.sum(x.weight**2, (1, 2)) + jnp.sum(x.bias**2, 1) for x in grads.layers]
    norms = jnp.linalg.norm(g, axis=1)
    clipped = jnp.minimum(1, limit / norms) @ g
    all_norms = norms, jnp.sqrt(jnp.stack(by_layer, 1))
    return grads, all_norms, g @ g.T, g @ g[:2].T, g.mean(0), g.var(0), WEIGHTS @ g, clipped


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("seed", range(2))
def test_every_statistic_equals_its_oracle_under_jit_and_vmap(seed, loss, x64):
    net, xs, ys, _ = random_problem(seed, loss)
    nets = hp.stack([net, jax.tree.map(lambda array: -np.asarray(array) / 2, net)])

    def both(net):
        limit = jnp.median(
            oracle(net, xs, ys, loss, 1.0)[1][0]
        )  # so that half the rows are clipped
        return statistics(net, xs, ys, loss, limit), oracle(net, xs, ys, loss, limit)

    assert_close(*jax.jit(jax.vmap(both))(nets))


NET = network([3, 4, 2], ["tanh", "identity"])
XS, YS = batch(NET, "squared_error")


def test_the_variance_of_nearly_equal_gradients_is_never_negative():
    each = hp.per_example(NET, 100 + 1e-6 * XS, 100 + 1e-6 * YS, loss="squared_error")
    assert hp.flatten(each.variance()).min() >= 0


def test_clipping_at_its_edges():
    each = hp.per_example(NET, XS, hp.predict(NET, XS).at[1:].add(1), loss="squared_error")
    assert_close(each.clipped_sum(np.inf), each.weighted_sum(np.ones(6)), 1e-6)
    assert not np.any(hp.flatten(each.clipped_sum(0)))
    with pytest.raises(ValueError, match="max_norm is -1"):
        each.clipped_sum(-1)


def test_a_rule_and_dropout_reach_the_statistics():
    extras = {"rule": hp.sign_symmetry(), "masks": [None, 2.0 * (XS[:, [0, 1, 2, 0]] > 0)]}
    mean = hp.per_example(NET, XS, YS, loss="squared_error", **extras).mean()
    assert_close(mean, hp.loss_and_grad(NET, XS, YS, loss="squared_error", **extras)[1], 1e-6)


def test_no_statistic_holds_a_batch_by_parameters_array():
    net = network([200, 200, 5], ["relu", "softmax"])
    xs, ys = batch(net, "cross_entropy", 128)

    def everything(net, xs):
        each, loss = hp.per_example(net, xs, ys, loss="cross_entropy"), {"loss": "cross_entropy"}
        curvature = hp.gauss_newton_diagonal(net, xs, ys, **loss), hp.kfac(net, xs, ys, **loss)
        return each.norms(), each.variance(), each.clipped_sum(1), each.gram(), curvature

    analysis = jax.jit(everything).lower(net, xs).compile().memory_analysis()
    assert analysis.temp_size_in_bytes < 128 * net.parameter_count * 4 / 5


def test_a_result_that_cannot_fit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "device_bytes", lambda: 1e6)
    xs, ys = batch(NET, "squared_error", 30_000)
    each = hp.per_example(NET, xs, ys, loss="squared_error")
    for call, size in [
        (each.gram, r"30,000 × 30,000 numbers, or 3\.6 GB"),
        (each.gradients, "30,000 × 26"),
        (lambda: hp.ntk(NET, xs), r"14\.4 GB"),
        (lambda: hp.input_jacobian(NET, xs), "30,000 × 2 × 3"),
    ]:
        with pytest.raises(ValueError, match=size):
            call()
