import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import KEY, assert_close, assert_same, batch, network, reference_mean_loss

import handprop as hp

LOSS = "cross_entropy"
NET = network([3, 6, 3], ["tanh", "softmax"])
XS, YS = batch(NET, LOSS, 40)
HELD_OUT = batch(NET, LOSS, 30, seed=1)  # labels are random, so training soon overfits


def fit(net=NET, xs=XS, ys=YS, **changes):
    settings = {"loss": LOSS, "optimizer": hp.adam(0.05), "epochs": 3, "batch_size": 8, "key": KEY}
    return hp.fit(net, xs, ys, **settings | changes)


@pytest.mark.parametrize("size", [1, 8])
def test_fit_equals_a_loop_of_jax_grad_and_optax(size, x64):
    net = network([3, 6, 3], ["tanh", "softmax"])
    optimizer = optax.adamw(0.05, weight_decay=0.1)

    def step(carry, rows):
        net, state = carry
        value, grads = jax.value_and_grad(reference_mean_loss)(net, *rows, LOSS)
        updates, state = optimizer.update(grads, state, net)
        return (optax.apply_updates(net, updates), state), value

    batches = np.tile(XS, (2, 1)).reshape(-1, size, 3), np.tile(YS, 2).reshape(-1, size)
    (expected, _), values = jax.lax.scan(step, (net, optimizer.init(net)), batches)
    for ours in (hp.adamw(0.05, weight_decay=0.1), optimizer):
        result = fit(net, optimizer=ours, epochs=2, batch_size=size, shuffle=False, key=None)
        assert_close(result.network, expected)
        assert_close(result.history["loss"], np.reshape(values, (2, -1)).mean(axis=1))


def test_fit_is_a_loop_over_the_public_step():
    optimizer = hp.adam(0.05)
    step = jax.jit(lambda *args: hp.train_step(*args, loss=LOSS, optimizer=optimizer, dropout=0.3))
    state = hp.init_state(NET, optimizer, KEY)
    for start in range(0, 40, 8):
        state, _ = step(state, XS[start : start + 8], YS[start : start + 8])
    assert_close(fit(epochs=1, shuffle=False, dropout=0.3).network, state.network, 1e-5)


def test_every_row_of_a_short_last_batch_counts_equally(x64):
    net, rate, decay = network([3, 6, 3], ["tanh", "softmax"]), 1e-7, 0.5
    result = fit(net, XS[:33], YS[:33], optimizer=hp.sgd(rate, weight_decay=decay), epochs=1)
    value, grads = hp.loss_and_grad(net, XS[:33], YS[:33], loss=LOSS)
    moved = (hp.flatten(net) - hp.flatten(result.network)) / rate
    assert_close(moved, 33 / 8 * (hp.flatten(grads) + decay * hp.flatten(net)), 1e-5)
    assert_close(result.history["loss"][0], value, 1e-6)


def test_a_batch_larger_than_the_data_is_all_of_it():
    result = fit(xs=XS[:37], ys=YS[:37], optimizer=hp.sgd(1), epochs=1, batch_size=1000)
    _, grads = hp.loss_and_grad(NET, XS[:37], YS[:37], loss=LOSS)
    assert_close(hp.flatten(result.network), hp.flatten(NET) - hp.flatten(grads), 1e-6)


def test_weights_act_as_repeats_and_zero_as_absence():
    weights = np.arange(40) % 3
    repeated = np.repeat(np.arange(40), weights)
    weighted = fit(weights=weights * 1e-3, batch_size=40, validation=(XS, YS, weights))
    plain = fit(NET, XS[repeated], YS[repeated], batch_size=40)
    assert_close(weighted.state.network, plain.network, 1e-4)
    assert_close(weighted.history["validation_loss"][:-1], plain.history["loss"][1:], 1e-5)


def test_the_key_decides_the_run_and_the_callers_arrays_stay():
    before, xs = jax.tree.map(np.array, NET), jnp.asarray(XS, jnp.float32)
    assert_same(fit(xs=xs).network, fit().network)
    assert not np.allclose(
        hp.flatten(fit().network), hp.flatten(fit(key=jax.random.key(1)).network)
    )
    assert_same((NET, xs), (before, XS.astype(np.float32)))


def test_each_epoch_is_shuffled_anew():
    first = fit(epochs=1).state
    replayed = fit(epochs=1, state=first._replace(epoch=jnp.int32(0)))
    assert not np.allclose(replayed.history["loss"], fit(epochs=1, state=first).history["loss"])


@pytest.mark.parametrize(
    "optimizer", [hp.adam(hp.cosine_schedule(0.05, 50)), optax.noisy_sgd(0.1, 0.01, 0.5, key=0)]
)
def test_five_epochs_saved_and_five_more_are_ten(optimizer, tmp_path):
    settings = {"optimizer": optimizer, "dropout": 0.2, "validation": HELD_OUT}
    whole, first = fit(epochs=10, **settings), fit(epochs=5, **settings)
    hp.save(tmp_path / "state", first.state)
    second = fit(epochs=5, state=hp.load(tmp_path / "state"), key=None, **settings)
    assert_same((second.network, second.state.network), (whole.network, whole.state.network))
    assert_same(second.history["loss"], whole.history["loss"][5:])
    assert (second.state.epoch, second.state.step) == (10, 50)


def test_early_stopping_keeps_the_best_weights_and_can_go_on():
    def loss_of(net, rows=HELD_OUT):
        return pytest.approx(float(hp.evaluate(net, *rows, loss=LOSS).loss), rel=1e-5)

    result = fit(epochs=500, validation=HELD_OUT, patience=4)
    losses = result.history["validation_loss"]
    assert result.best_epoch == losses.argmin() + 1 == len(losses) - 4
    assert (losses.min(), losses[-1]) == (loss_of(result.network), loss_of(result.state.network))
    last = fit(epochs=500, validation=HELD_OUT, patience=4, keep_best=False)
    assert_same(last.network, result.state.network)

    further = fit(epochs=500, validation=HELD_OUT, patience=4, state=result.state)
    assert further.epochs == 4
    assert_same(further.network, result.network)
    on_new_rows = fit(validation=(XS, YS), state=result.state, epochs=0)
    assert on_new_rows.state.best.loss == loss_of(result.network, (XS, YS))


def test_a_callback_sees_progress_and_can_stop_the_run():
    seen = []
    result = fit(epochs=10**9, callback=lambda so_far: seen.append(so_far.epochs) or len(seen) == 2)
    assert 0 < seen[0] < seen[1] == result.epochs == result.state.epoch


def test_record_and_transform_run_inside_the_loop():
    def record(net):
        return {"bias": net.layers[0].bias}

    result = fit(xs=np.repeat(XS, 2, axis=1), transform=lambda xs: xs[:, ::2], record=record)
    assert_close(result.network, fit().network, 1e-5)
    assert_same(result.history["bias"][-1], np.asarray(result.network.layers[0].bias))
    assert result.history["bias"].shape == (3, 6)


def test_divergence_names_the_epoch_and_the_cause():
    net = network([3, 1], ["identity"])
    with pytest.raises(hp.DivergenceError, match=r"epoch [1-9]:.*learning rate"):
        fit(net, loss="squared_error", optimizer=hp.sgd(100), epochs=10**6)


def test_new_rates_seeds_epochs_and_row_counts_compile_nothing(compilations):
    def run(n):
        net = network([3, 7, 3], ["tanh", "softmax"], n)
        optimizer = hp.adam(hp.cosine_schedule(1 / n, 10 * n), weight_decay=n / 100)
        fit(
            net, XS[:n], YS[:n], optimizer=optimizer, epochs=n, key=jax.random.key(n), dropout=1 / n
        )

    run(20)
    assert any("run_epochs" in name for name in compilations())
    for n in (21, 33, 40):
        run(n)
    assert compilations() == []


def test_an_optimizer_that_needs_the_loss_works():
    losses = fit(optimizer=optax.lbfgs(), batch_size=40, epochs=10).history["loss"]
    assert (np.diff(losses) < 0).all()


def test_a_plain_object_is_an_optimizer_and_may_change_between_calls():
    class Descent:
        rate = 0.0

        def init(self, params):
            return ()

        def update(self, grads, state, params):
            return jax.tree.map(lambda g: -self.rate * g, grads), state

    optimizer = Descent()
    assert_same(fit(optimizer=optimizer).network, NET)
    optimizer.rate = 0.1
    assert_close(fit(optimizer=optimizer).network, fit(optimizer=hp.sgd(0.1)).network, 1e-6)


def test_bfloat16_networks_train():
    result = fit(jax.tree.map(lambda array: array.astype("bfloat16"), NET), validation=HELD_OUT)
    assert result.network.dtype == "bfloat16"
    assert_close(result.history["loss"], fit().history["loss"], 0.05)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"key": None}, "key="),
        ({"key": 0}, "jax.random.key"),
        ({"epochs": 1.5}, "epochs must be"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"patience": 3}, "validation="),
        ({"optimizer": hp.sgd(np.full(3, 0.1))}, "fit_ensemble"),
        ({"rule": "feedback_alignment"}, "rule must be a function"),
        ({"dropout": 1}, "dropout is 1"),
        ({"optimizer": "adam"}, "init and update"),
        ({"validation": XS}, r"\(xs, ys\)"),
        ({"weights": -np.ones(40)}, "negative"),
        ({"weights": np.zeros(40)}, "above zero"),
        ({"xs": np.where(XS > 2, np.nan, XS)}, r"input at \[\d+, \d\] is nan"),
        ({"xs": XS[:0], "ys": YS[:0]}, "no rows"),
        ({"state": hp.init_state(NET, hp.sgd(0.1))}, "another kind of optimizer"),
        ({"state": hp.init_state(network([3, 3], ["softmax"]), hp.adam(0.1))}, "state is for"),
    ],
)
def test_bad_arguments_are_refused(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(**changes)


def test_functions_that_read_a_changed_variable_are_compiled_anew():
    def record(net):
        return {"seen": jnp.sum(shift) + 0 * net.layers[0].bias[0]}

    def transform(xs):
        return xs * scale

    losses = []
    for scale, shift in ((1.0, np.ones(3)), (0.5, np.ones(3)), (0.5, np.zeros(3))):
        history = fit(record=record, transform=transform).history
        assert history["seen"][0] == shift.sum(), scale
        losses.append(history["loss"][0])
    assert losses[0] != losses[1] == losses[2]


def test_a_validation_loss_that_is_never_finite_leaves_the_last_weights():
    endless = hp.Loss(lambda a, y: jnp.inf * a.sum(), lambda a, y: a)
    assert_close(fit(validation=HELD_OUT, validation_loss=endless).network, fit().network, 1e-6)


def test_a_state_without_randomness_takes_the_key_that_it_is_continued_with():
    state = hp.init_state(NET, hp.adam(0.05))
    assert_same(fit(state=state).network, fit().network)
    with pytest.raises(ValueError, match="key="):
        fit(state=state, key=None)


def test_a_rule_that_is_not_linear_sees_each_rows_own_delta(x64):
    def clipped(index, weight, delta, output_delta):
        return jnp.clip(delta @ weight, -0.05, 0.05)

    net = network([3, 4, 2], ["tanh", "identity"])
    xs, ys = batch(net, "squared_error")
    settings = {"loss": "squared_error", "rule": clipped}
    moved = hp.fit(net, xs, ys, optimizer=hp.sgd(1), epochs=1, shuffle=False, **settings).network
    mean = hp.per_example(net, xs, ys, **settings).mean()
    assert_close(hp.flatten(net) - hp.flatten(moved), hp.flatten(mean))
