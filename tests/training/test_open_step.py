"""What an optimizer or a rule can ask of the step, and what the step refuses."""

import gc
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, assert_close, assert_same, batch, network

import handprop as hp
from handprop.training.backend import programs

LOSS = "cross_entropy"
NET = network([3, 6, 3], ["tanh", "softmax"])
XS, YS = batch(NET, LOSS, 21)
SETTINGS = {"loss": LOSS, "optimizer": hp.sgd(0.1), "epochs": 4, "batch_size": 8, "key": KEY}


def fit(net=NET, xs=XS, ys=YS, **changes):
    return hp.fit(net, xs, ys, **SETTINGS | changes)


def test_a_function_may_name_a_type_that_only_a_checker_imports():
    def record(net: NotImported):  # noqa: F821
        return {"bias": net.layers[0].bias[0]}

    result = fit(record=record)
    assert result.history["bias"][-1] == result.network.layers[0].bias[0]


class FromParts(NamedTuple):
    """Gradient descent, with the gradient made again from what it asks for."""

    def init(self, params):
        return ()

    def update(self, grads, state, params, *, trace, deltas, per_example, batch_size):
        direct = hp.gradients(params, trace, hp.Signals(deltas, None))
        unclipped = per_example.clipped_sum(np.inf)
        return jax.tree.map(lambda a, b: -0.05 * (a + b) / batch_size, direct, unclipped), state


@pytest.mark.parametrize("batch_size", [1, 8, 100])
def test_the_offered_deltas_are_each_rows_own_and_spare_rows_count_for_nothing(batch_size):
    same = {"batch_size": batch_size, "weights": 1 + np.arange(21) % 3}
    assert_close(fit(optimizer=FromParts(), **same).network, fit(**same).network, 1e-5)


class Spread(NamedTuple):
    def init(self, params):
        return jnp.zeros(params.parameter_count), 0

    def update(self, grads, state, params, per_example, row_weights):
        kept = hp.flatten(per_example.variance()), jnp.count_nonzero(row_weights)
        return jax.tree.map(jnp.zeros_like, grads), kept


def test_the_offered_statistics_leave_the_spare_rows_out():
    variance, rows = fit(optimizer=Spread(), shuffle=False).state.optimizer_state
    assert rows == 5
    assert_close(
        variance, hp.flatten(hp.per_example(NET, XS[16:], YS[16:], loss=LOSS).variance()), 1e-5
    )


class Draws(NamedTuple):
    def init(self, params):
        return jnp.zeros(12)

    def update(self, grads, state, params, key):
        return jax.tree.map(jnp.zeros_like, grads), jnp.roll(state, 1).at[0].set(
            jax.random.normal(key)
        )


def test_each_step_of_each_member_gets_its_own_key():
    result = hp.fit_ensemble([NET, NET], XS, YS, **SETTINGS | {"optimizer": Draws()})
    assert len(np.unique(result.state.optimizer_state)) == 24
    with pytest.raises(ValueError, match="needs key="):
        fit(optimizer=Draws(), key=None, shuffle=False)


class Follower(NamedTuple):
    """Feedback weights that get the weights' own updates. It also looks at the activations."""

    feedback: tuple
    steps: int = 0

    def __call__(self, index, weight, delta, output_delta, trace):
        return delta @ self.feedback[index] + 0 * trace.layers[index].input

    def learn(self, updates):
        pairs = zip(self.feedback, updates.layers, strict=True)
        return Follower(tuple(b + update.weight for b, update in pairs), self.steps + 1)


def test_a_rule_learns_in_fit_in_an_ensemble_and_in_train_step():
    mirror = Follower(tuple(layer.weight for layer in NET.layers))
    result = fit(rule=mirror)
    assert_close(result.network, fit().network, 1e-5)  # B starts as W and stays so
    assert result.state.rule.steps == 12
    together = hp.fit_ensemble(
        [NET] * 2, XS, YS, **SETTINGS | {"key": jnp.stack([KEY] * 2)}, rule=mirror
    )
    assert_close(hp.unstack(together.state.rule)[1], result.state.rule, 1e-5)

    step = {"loss": LOSS, "optimizer": hp.sgd(0.1)}
    state, _ = hp.train_step(hp.init_state(NET, hp.sgd(0.1), rule=mirror), XS, YS, **step)
    assert_close(state.rule.feedback[1], state.network.layers[1].weight, 1e-6)
    with pytest.raises(ValueError, match="init_state"):
        hp.train_step(hp.init_state(NET, hp.sgd(0.1)), XS, YS, rule=mirror, **step)


def halved(index, weight, delta, output_delta):
    return delta @ weight / 2


FIXED = hp.feedback_alignment(KEY, NET)


@pytest.mark.parametrize("rule", [FIXED, halved, Follower(FIXED.feedback)])
def test_a_run_continues_with_its_own_rule_or_stops(rule, tmp_path):
    whole, half = fit(rule=rule), fit(rule=rule, epochs=2)
    assert_same(fit(state=half.state, epochs=2).state, whole.state)
    hp.save(tmp_path / "state", half.state)
    state = hp.load(tmp_path / "state")
    assert_same(fit(state=state, epochs=2, rule=rule).state, whole.state)
    with pytest.raises(ValueError, match=r"with the rule (FeedbackAlignment|halved|Follower)"):
        fit(state=state)
    assert fit(state=state, rule=hp.backpropagation).state.rule is None


def test_recorded_gradient_sizes_and_explain_show_the_rules_own():
    result = fit(rule=halved, record=hp.gradient_sizes(XS, YS, loss=LOSS))
    true = hp.per_example(result.network, XS, YS, loss=LOSS).layer_norms().mean(axis=0)
    assert_close(result.history["gradient_size"][-1], true * np.array([0.5, 1]), 1e-5)
    plain, ruled = (hp.explain(NET, XS[0], YS[0], loss=LOSS, **r) for r in ({}, {"rule": halved}))
    assert_close(2 * ruled.numbers.grads.layers[0].weight, plain.numbers.grads.layers[0].weight)
    assert "the rule sends" in str(ruled)
    assert "Wᵀ δ" not in str(ruled)


def test_updates_of_another_shape_are_refused():
    with pytest.raises(ValueError, match=r"update at \.layers\[0\]\.weight has shape \(3,\)"):
        fit(network([3, 3], ["softmax"]), optimizer=optax.contrib.dpsgd(0.1, 1.0, 0.1, 0))


def test_a_schedule_free_optimizer_validates_and_returns_its_evaluation_weights():
    optimizer = optax.contrib.schedule_free_adamw(0.05)
    result = fit(optimizer=optimizer, validation=(XS, YS), keep_best=False)
    state = result.state
    expected = optax.contrib.schedule_free_eval_params(state.optimizer_state, state.network)
    assert_close(result.network, expected, 1e-6)
    loss = hp.evaluate(expected, XS, YS, loss=LOSS).loss
    assert_close(result.history["validation_loss"][-1], loss, 1e-5)
    together = hp.fit_ensemble(
        [NET] * 2, XS, YS, **SETTINGS | {"optimizer": optimizer, "key": jnp.stack([KEY] * 2)}
    )
    assert_close(hp.unstack(together.network)[1], expected, 1e-5)


ASCENT = optax.chain(optax.contrib.normalize(), optax.sgd(0.01))


@pytest.mark.parametrize(
    "optimizer",
    [
        optax.noisy_sgd(0.1, 1e-4, key=0),
        optax.MultiSteps(optax.polyak_sgd(0.5), 2),
        optax.contrib.sam(optax.sgd(0.1), ASCENT),
        optax.contrib.sam(optax.sgd(0.1), ASCENT, opaque_mode=True),
    ],
)
def test_unusual_optax_optimizers_train_an_ensemble(optimizer):
    result = hp.fit_ensemble([NET] * 2, XS, YS, **SETTINGS | {"optimizer": optimizer, "epochs": 20})
    assert np.all(result.history["loss"][:, -1] < 0.95 * result.history["loss"][:, 0])


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_adam_keeps_its_moments_in_float32(dtype):
    optimizer, params = hp.adam(0.01), jnp.ones(1, dtype)

    def step(state, _):
        return optimizer.update(300 * params, state, params)[::-1]

    updates = jax.lax.scan(step, optimizer.init(params), length=2000)[1]
    assert_close(updates, np.full((2000, 1), -0.01), 1e-4)


def test_float16_norms_are_summed_in_float32():
    net = hp.from_weights([(np.zeros((1, 1), "float16"), np.zeros(1, "float16"))], ["identity"])
    each = hp.per_example(net, [[0.0]], [265.0], loss="squared_error")
    assert each.norms()[0] == 265
    assert each.gram()[0, 0] == 265**2
    assert each.clipped_sum(1.0).layers[0].bias[0] == -1


def test_row_weights_in_a_step_may_be_negative():
    state, weights = hp.init_state(NET, hp.sgd(1.0)), np.linspace(-1, 1, 21)
    moved, _ = hp.train_step(state, XS, YS, loss=LOSS, optimizer=hp.sgd(1.0), weights=weights)
    expected = hp.per_example(NET, XS, YS, loss=LOSS).weighted_sum(weights / 21)
    assert_close(hp.flatten(NET) - hp.flatten(moved.network), hp.flatten(expected), 1e-6)


def test_float64_is_the_default_where_jax_has_it(x64):
    assert hp.init(KEY, [2, 1]).dtype == hp.build(KEY, 2, [hp.dense(1)]).dtype == np.float64
    assert hp.init(KEY, [2, 1], dtype="float32").dtype == np.float32


def test_input_is_checked_even_if_the_user_has_turned_chex_off():
    chex.disable_asserts()
    try:
        for loss in ("squared_error", hp.Loss(lambda a, y: jnp.sum(a - y), jnp.subtract)):
            with pytest.raises(ValueError, match=r"target has shape \(1,\)"):
                fit(ys=np.ones((21, 1)), loss=loss)
        with pytest.raises(ValueError, match="target has shape"):
            fit(ys=np.ones(21), loss="squared_error")
    finally:
        chex.enable_asserts()


def test_logits_stay_finite_where_the_probabilities_saturate():
    net = hp.from_weights([([[200.0], [0]], [0, 0])], ["softmax"])
    assert hp.predict(net, [[1.0]])[0, 1] == 0
    assert jax.nn.log_softmax(hp.apply(net, [1.0], logits=True))[1] == -200


MASKED = hp.Loss(
    lambda a, y: jnp.sum(y["known"] * (a - y["values"]) ** 2) / 2,
    lambda a, y: y["known"] * (a - y["values"]),
    hessian_factor=lambda a, y: jnp.diag(y["known"].astype(a.dtype)),
)


def test_targets_may_be_a_pytree():
    values, squared = np.eye(3)[YS], {"loss": "squared_error"}
    ys = {"values": values, "known": np.ones((21, 3), bool)}
    expected = fit(ys=values, validation=(XS, values), shuffle=False, **squared)
    result = fit(ys=ys, validation=(XS, ys), loss=MASKED, shuffle=False)
    assert_close((result.network, result.history), (expected.network, expected.history), 1e-6)

    stream = [jax.tree.map(lambda a, i=i: a[i : i + 8], (XS, ys)) for i in (0, 8, 16)]
    assert_close(fit(xs=stream, ys=None, loss=MASKED).network, expected.state.network, 1e-6)
    own = jax.tree.map(lambda array: np.stack([array] * 2), (XS, ys))
    together = hp.fit_ensemble([NET] * 2, *own, **SETTINGS | {"loss": MASKED, "shuffle": False})
    assert_close(hp.unstack(together.network)[1], expected.state.network, 1e-6)

    for function in (hp.loss_and_grad, hp.gauss_newton_diagonal):
        assert_close(function(NET, XS, ys, loss=MASKED), function(NET, XS, values, **squared), 1e-6)
    assert_close(
        hp.evaluate(NET, XS, ys, loss=MASKED).loss,
        hp.evaluate(NET, XS, values, **squared).loss,
        1e-6,
    )
    assert hp.check_gradients(NET, XS, ys, loss=MASKED).passed
    with pytest.raises(ValueError, match="21 rows of inputs"):
        fit(ys=ys | {"known": np.ones((20, 3))}, loss=MASKED)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it counts Linux's memory maps")
def test_the_programs_of_old_shapes_are_let_go(monkeypatch):
    def maps_after(widths):
        for width in widths:
            fit(network([3, width, 3], ["tanh", "softmax"]), epochs=1)
        gc.collect()
        return len(Path("/proc/self/maps").read_text().splitlines())

    monkeypatch.setattr(programs, "_program", lru_cache(2)(programs._program.__wrapped__))
    filled = maps_after([600, 601])
    assert maps_after(range(602, 606)) - filled < 100  # each program holds about that many
