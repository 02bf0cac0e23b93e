"""The other ways in, each against what someone would write without handprop."""

import warnings
from collections.abc import Callable
from typing import Any

import baseline
import jax
import numpy as np
import optax
from peers import classes_data
from sklearn.neural_network import MLPClassifier
from timing import figure, print_head, print_row, race, shape_name, versus

import handprop as hp
from handprop.sklearn import HandpropClassifier

LOSS, KEY, STEPS = "cross_entropy", jax.random.key(0), 200
value = baseline.loss_function("relu", "softmax", LOSS)
value_and_grad, optimizer = jax.jit(jax.value_and_grad(value)), optax.adam(1e-3)


@jax.jit
def their_step(carry: Any, xs: Any, ys: Any) -> Any:
    loss, grads = value_and_grad(carry[0], xs, ys)
    updates, memory = optimizer.update(grads, carry[1])
    return (optax.apply_updates(carry[0], updates), memory), loss


@jax.jit
def our_step(state: hp.TrainState, xs: Any, ys: Any) -> Any:
    return hp.train_step(state, xs, ys, loss=LOSS, optimizer=hp.adam(1e-3))


def compare(name: str, case: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> None:
    """Both functions give a loss, or None where the peer cannot start from the same weights."""
    times = race({"handprop": ours, "peer": theirs}, turns=5, least=0.15)
    mine, other = times.values()
    if mine.result is not None:
        np.testing.assert_allclose(mine.result, other.result, rtol=2e-2, err_msg=name)
    firsts = f"{mine.first:.2f}, {other.first:.2f}"
    print_row(name, case, figure(mine.seconds * 1e3), versus(times, "peer", 1e3), firsts)


def on_shape(sizes: list[int], batch: int) -> None:
    net, (xs, ys) = hp.init(KEY, sizes, "relu", "softmax"), classes_data(sizes, STEPS * batch)
    params, case = baseline.params_of(net), f"{shape_name(sizes)} at {batch}"
    batches = list(zip(np.split(xs, STEPS), np.split(ys, STEPS), strict=True))

    def loop(step: Callable[..., Any], carry: Any) -> Any:
        losses = []
        for pair in batches:
            carry, loss = step(carry, *pair)
            losses.append(loss)
        return np.mean(jax.device_get(losses))

    def their_loop() -> Any:
        return loop(their_step, (params, memory))

    def from_iterable() -> Any:
        return hp.fit(net, batches, loss=LOSS, optimizer=hp.adam(1e-3), epochs=1).history["loss"][0]

    memory, state, mean = optimizer.init(params), hp.init_state(net, hp.adam(1e-3)), jax.jit(value)
    compare(
        "`loss_and_grad`, jitted `value_and_grad`",
        case,
        lambda: hp.loss_and_grad(net, *batches[0], loss=LOSS)[0],
        lambda: value_and_grad(params, *batches[0])[0],
    )
    compare(f"{STEPS} × `train_step`, optax", case, lambda: loop(our_step, state), their_loop)
    compare(f"`fit` on {STEPS} batches of an iterable, optax", case, from_iterable, their_loop)
    compare(
        f"`evaluate` on {STEPS} batches' rows, jitted loss",
        case,
        lambda: hp.evaluate(net, xs, ys, loss=LOSS).loss,
        lambda: mean(params, xs, ys),
    )

    def train(model: Any) -> None:
        model.fit(xs, ys)

    hidden = sizes[1:-1]
    plain = {"members": 1, "bins": 0, "dropout": 0, "validation_fraction": 0, "activation": "relu"}
    estimator = HandpropClassifier(layers=hidden, batch_size=batch, epochs=10, **plain)
    mlp = MLPClassifier(hidden, batch_size=batch, max_iter=10, n_iter_no_change=10)
    compare("Estimator's `fit`, the MLP's", case, lambda: train(estimator), lambda: train(mlp))


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the MLP says that it has not converged
    print_head("Call, and peer", "Network and batch", "handprop, ms", "Peer", "First call, s")
    on_shape([9, 20, 20, 4], 32)
    on_shape([120, 300, 100, 10], 128)
