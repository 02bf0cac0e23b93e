import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from helpers import assert_close

import handprop as hp

PAIRS = {
    "sgd": (hp.sgd(0.1), optax.sgd(0.1)),
    "momentum": (hp.sgd(0.1, 0.9), optax.sgd(0.1, 0.9)),
    "nesterov": (hp.sgd(0.1, 0.9, nesterov=True), optax.sgd(0.1, 0.9, nesterov=True)),
    "decay": (
        hp.sgd(0.1, weight_decay=0.2),
        optax.chain(optax.add_decayed_weights(0.2), optax.sgd(0.1)),
    ),
    "adam": (hp.adam(0.1), optax.adam(0.1)),
    "adamw": (hp.adamw(0.1), optax.adamw(0.1)),
    "tuned adamw": (
        hp.adamw(0.1, 0.8, 0.9, 1e-3, weight_decay=0.3),
        optax.adamw(0.1, 0.8, 0.9, 1e-3, weight_decay=0.3),
    ),
    "cosine": (
        hp.adam(hp.cosine_schedule(0.5, 16, warmup=4, final=0.125)),
        optax.adam(optax.warmup_cosine_decay_schedule(0, 0.5, 4, 16, 0.125)),
    ),
    "exponential": (
        hp.sgd(hp.exponential_schedule(0.5, 0.25, 4)),
        optax.sgd(optax.exponential_decay(0.5, 4, 0.25)),
    ),
    "function": (hp.sgd(lambda step: 1 / (1 + step)), optax.sgd(lambda step: 1 / (1 + step))),
}


def descend(optimizer, dtype=float):
    def step(carry, _):
        params, state = carry
        updates, state = optimizer.update(jax.tree.map(jnp.sin, params), state, params)
        return (optax.apply_updates(params, updates), state), updates

    params = {"a": np.arange(6).reshape(2, 3).astype(dtype), "b": np.ones(2, dtype)}
    return jax.lax.scan(step, (params, optimizer.init(params)), length=20)[1]


@pytest.mark.parametrize("name", PAIRS)
def test_optimizers_give_optaxs_numbers(name, x64):
    # optax computes some schedules in float32.
    tolerance = 1e-6 if name in ("cosine", "exponential", "function") else 1e-12
    assert_close(*map(descend, PAIRS[name]), tolerance)


def test_a_sweep_of_rates_is_a_vmap():
    swept = jax.vmap(lambda rate: descend(hp.adam(rate), "float32"))(np.float32([0.1, 0.01]))
    assert_close(swept["a"][1], descend(hp.adam(0.01), "float32")["a"], 1e-6)


def test_the_step_count_does_not_wrap():
    optimizer, params = hp.adam(0.1), jnp.ones(1)
    state = optimizer.init(params)._replace(step=jnp.int32(2**31 - 1))
    updates, state = optimizer.update(params, state, params)
    assert state.step == 2**31 - 1
    assert np.isfinite(updates).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hp.sgd(-1), "learning rate is -1"),
        (lambda: hp.adam(np.nan), "learning rate is nan"),
        (lambda: hp.sgd(0.1, 1), "momentum is 1"),
        (lambda: hp.cosine_schedule(0.1, 5, warmup=5), "warmup"),
    ],
)
def test_bad_settings_are_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
