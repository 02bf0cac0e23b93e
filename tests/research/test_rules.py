import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import KEY, assert_close, batch, network, reference_z

import handprop as hp

LOSS = "cross_entropy"
RULES = {
    "feedback": hp.feedback_alignment,
    "direct": hp.direct_feedback_alignment,
    "sign": lambda key, net: hp.sign_symmetry(1),
}


def make():
    return network([4, 6, 5, 3], ["tanh", "tanh", "softmax"])


def by_the_papers(name, rule, net, x, label):
    """The three-layer equations, in NumPy. e is the output error, and B takes Wᵀ's place."""
    (w1, b1), (w2, b2), (w3, b3) = ((np.asarray(x.weight), np.asarray(x.bias)) for x in net.layers)
    h1 = np.tanh(w1 @ x + b1)
    h2 = np.tanh(w2 @ h1 + b2)
    exp = np.exp(w3 @ h2 + b3)
    e = exp / exp.sum() - np.eye(3)[label]
    feedback = (np.sign(w2), np.sign(w3)) if name == "sign" else rule.feedback[1:]
    back1, back2 = (np.asarray(matrix).T for matrix in feedback)
    d2 = (back2 @ e) * (1 - h2**2)
    d1 = (back1 @ (e if name == "direct" else d2)) * (1 - h1**2)
    return [np.outer(d1, x), d1, np.outer(d2, h1), d2, np.outer(e, h2), e]


@pytest.mark.parametrize("name", RULES)
def test_each_rule_equals_its_papers_equations_alone_and_in_fit(name, x64):
    net = make()
    rule, (xs, ys) = RULES[name](KEY, net), batch(net, LOSS, 1)
    expected = by_the_papers(name, rule, net, xs[0], ys[0])
    assert_close(hp.loss_and_grad(net, xs, ys, loss=LOSS, rule=rule)[1], expected)
    moved = hp.fit(
        net, xs, ys, loss=LOSS, optimizer=hp.sgd(1), epochs=1, key=KEY, rule=rule
    ).network
    assert_close(jax.tree.map(np.subtract, net, moved), expected)

    true = jax.tree.leaves(hp.loss_and_grad(net, xs, ys, loss=LOSS)[1])
    u, v = (np.concatenate([np.ravel(g[0]), g[1]]) for g in (true, expected))
    angles = hp.alignment(net, xs, ys, loss=LOSS, rule=rule)
    assert angles[0] == pytest.approx(np.degrees(np.arccos(u @ v / np.sqrt(u @ u * (v @ v)))))
    assert angles[2] == pytest.approx(0, abs=1e-6)


def test_feedback_aligns_as_training_goes_and_each_member_can_have_its_own():
    net, xs = make(), batch(make(), LOSS, 200)[0]
    ys, rules = (
        xs[:, :3].argmax(1),
        [hp.feedback_alignment(key, net) for key in jax.random.split(KEY)],
    )

    def record(net):
        return {"angle": hp.alignment(net, xs, ys, loss=LOSS, rule=rules[1])}

    settings = {"loss": LOSS, "optimizer": hp.adam(0.02), "epochs": 40, "shuffle": False}
    together = hp.fit_ensemble([net, net], xs, ys, rule=rules, **settings)
    alone = hp.fit(net, xs, ys, rule=rules[1], record=record, **settings)
    assert_close(together.history["loss"][1], alone.history["loss"], 1e-4)
    assert alone.history["loss"][-1] < 0.3
    assert np.median(alone.history["angle"][5:], axis=0).max() < 90


def test_a_rule_for_another_network_is_refused():
    rule = hp.feedback_alignment(KEY, network([4, 3], ["softmax"]))
    with pytest.raises(ValueError, match="layer 2 needs feedback weights"):
        hp.loss_and_grad(make(), *batch(make(), LOSS), loss=LOSS, rule=rule)


def test_a_block_in_a_larger_model_has_the_true_gradient(x64):
    net = network([4, 6, 3], ["gelu", "identity"])
    tokens, table = np.array([[0, 1, 1], [2, 0, 3]]), np.cos(np.arange(16.0)).reshape(4, 4)

    def gradient(block):
        def model(net, table):
            return jnp.sum(jnp.sin(block(net, table[tokens])))

        return jax.jit(jax.value_and_grad(model, (0, 1)))(net, table)

    plain = jax.vmap(jax.vmap(reference_z, (None, 0)), (None, 0))
    assert_close(gradient(hp.apply), gradient(plain))
    assert_close(gradient(jax.vmap(jax.vmap(hp.apply, (None, 0)), (None, 0))), gradient(plain))


def test_jax_grad_of_a_block_follows_the_chosen_rule(x64):
    net = make()
    rule, (xs, ys) = hp.direct_feedback_alignment(KEY, net), batch(net, LOSS)

    def model(net, rule):
        return -jnp.log(hp.apply(net, xs, rule=rule)[np.arange(6), ys]).mean()

    grads, d_rule = jax.jit(jax.grad(model, (0, 1)))(net, rule)
    assert_close(grads, hp.loss_and_grad(net, xs, ys, loss=LOSS, rule=rule)[1])
    assert not any(map(np.any, d_rule.feedback))


def test_a_rule_reaches_the_jacobian_and_curvature():
    net = make()
    xs, ys = batch(net, LOSS)
    doubled = {"rule": lambda index, weight, delta, output_delta: 2 * delta @ weight}
    assert_close(hp.input_jacobian(net, xs, **doubled), 8 * hp.input_jacobian(net, xs), 1e-5)
    plain, changed = (hp.kfac(net, xs, ys, loss=LOSS, **rule)[0] for rule in ({}, doubled))
    assert_close(changed.deltas, 16 * plain.deltas, 1e-5)
