"""Time to a test error on smooth functions: the second-order optimizers against optax.

Both have their defaults. The ratio is for the one that the manual advises at the network's size.

Adam and Muon each get three rates with a warm-up and a cosine schedule, and on many rows two batch
sizes. L-BFGS has its line search. Each run lasts about three seconds. The best one sets the error
to reach, and the time to beat. SciPy's `least_squares` runs on the small problems, with the exact
Jacobian in float64, until it reaches that error or has had six seconds.
"""

import contextlib
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import baseline
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from scipy.optimize import least_squares
from smooth_functions import PROBLEMS, Problem
from timing import print_head, print_row, shape_name

import handprop as hp

SECONDS, PATIENCE, KEY = 3.0, 6.0, jax.random.key(0)
RATES = 3e-3, 1e-2, 3e-2
MOST_FOR_SCIPY, MOST_FOR_LEVENBERG_MARQUARDT = 600, 1000  # parameters
loss = baseline.loss_function("tanh", "identity", "squared_error")


class Run(NamedTuple):
    loss: float  # on the test rows
    seconds: float
    compiling: float
    name: str


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return jax.block_until_ready(job()), time.perf_counter() - start


def first_order(
    name: str, batch: int, params: Any, xs: Any, ys: Any, rate: Any, epochs: Any
) -> Any:
    steps = epochs * (len(xs) // batch)

    def schedule(step: jax.Array) -> jax.Array:
        return rate * jnp.minimum(1, 50 * step / steps) * (1 + jnp.cos(jnp.pi * step / steps)) / 2

    optimizer = optax.adam(schedule) if name == "Adam" else optax.contrib.muon(schedule)
    # Sixteen shuffles take turns, since a new one for each epoch would cost more than the epoch.
    orders = np.random.default_rng(0).permuted(np.tile(np.arange(len(xs)), (16, 1)), axis=1)
    batches = jnp.asarray(orders.reshape(-1, batch))

    def step(i: jax.Array, carry: Any) -> Any:
        (params, state), rows = carry, batches[i % len(batches)]
        updates, state = optimizer.update(jax.grad(loss)(params, xs[rows], ys[rows]), state, params)
        return optax.apply_updates(params, updates), state

    return jax.lax.fori_loop(0, steps, step, (params, optimizer.init(params)))[0]


def lbfgs(params: Any, xs: Any, ys: Any, test: Any) -> Run:
    """It needs no schedule, and can stall. So its time is when it came within 2% of its best."""
    optimizer, value_fn = optax.lbfgs(), lambda params: loss(params, xs, ys)

    def step(_: jax.Array, carry: Any) -> Any:
        params, state = carry
        value, grad = optax.value_and_grad_from_state(value_fn)(params, state=state)
        extras = {"value": value, "grad": grad, "value_fn": value_fn}
        updates, state = optimizer.update(grad, state, params, **extras)
        return optax.apply_updates(params, updates), state

    @jax.jit
    def fifty_steps(carry: Any) -> Any:
        carry = jax.lax.fori_loop(0, 50, step, carry)
        return carry, loss(carry[0], *test)

    carry, runs = jax.tree.map(np.asarray, (params, optimizer.init(params))), []
    (_, compiling), start = timed(partial(fifty_steps, carry)), time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        carry, value = fifty_steps(carry)
        runs.append(Run(float(value), time.perf_counter() - start, compiling, "L-BFGS"))
    return next(run for run in runs if run.loss <= 1.02**2 * min(runs).loss)


def best_peer(net: hp.Network, xs: Any, ys: Any, test: Any) -> Run:
    runs = [lbfgs(baseline.params_of(net), xs, ys, test)]
    for name, batch in product(("Adam", "Muon"), (100, 250) if len(xs) >= 10_000 else (100,)):
        train = partial(jax.jit(partial(first_order, name, batch)), baseline.params_of(net), xs, ys)
        _, compiling = timed(partial(train, RATES[0], 1))
        trial = 100_000 // len(xs)
        epochs = round(SECONDS * trial / timed(partial(train, RATES[0], trial))[1])
        for rate in RATES:
            params, seconds = timed(partial(train, rate, epochs))
            found = float(np.nan_to_num(loss(params, *test), nan=1))
            runs.append(Run(found, seconds, compiling, name))
    return min(runs)


def ours(optimizer: Any, net: hp.Network, xs: Any, ys: Any, test: Any, goal: float) -> Run:
    """The first run finds how many epochs it takes, and the second is timed."""
    settings = {"loss": "squared_error", "optimizer": optimizer, "key": KEY}
    fit = partial(hp.fit, net, xs, ys, validation=test, **settings)
    _, first = timed(lambda: fit(epochs=1).network)
    compiling, end = first - timed(lambda: fit(epochs=1).network)[1], time.time() + PATIENCE

    def is_done(result: hp.FitResult) -> bool:
        return result.history["validation_loss"].min() <= goal or time.time() > end

    losses = fit(epochs=10**6, callback=is_done).history["validation_loss"]
    if losses.min() > goal:
        return Run(losses.min(), np.inf, compiling, "")
    epochs = 1 + int(np.argmax(losses <= goal))
    return Run(losses[epochs - 1], timed(lambda: fit(epochs=epochs).network)[1], compiling, "")


def scipy_seconds(net: hp.Network, xs: Any, ys: Any, test: Any, goal: float) -> float:
    with jax.enable_x64(True):
        start, unravel = ravel_pytree(jax.tree.map(np.float64, baseline.params_of(net)))

        def residual(flat: jax.Array, x: jax.Array, y: jax.Array) -> jax.Array:
            *hidden, last = unravel(flat)
            for weight, bias in hidden:
                x = jnp.tanh(weight @ x + bias)
            return last[0] @ x + last[1] - y

        residuals = jax.jit(lambda flat: jax.vmap(residual, (None, 0, 0))(flat, xs, ys).ravel())
        rows = jax.vmap(jax.jacrev(residual), (None, 0, 0))
        jacobian = jax.jit(lambda flat: rows(flat, xs, ys).reshape(-1, len(flat)))
        test_loss, reached = jax.jit(lambda flat: loss(unravel(flat), *test)), [np.inf]
        jax.block_until_ready(
            [each(np.asarray(start)) for each in (residuals, jacobian, test_loss)]
        )
        begin = time.perf_counter()

        def watched(flat: np.ndarray) -> np.ndarray:
            if test_loss(flat) <= goal:
                reached.append(time.perf_counter() - begin)
            if len(reached) > 1 or time.perf_counter() - begin > PATIENCE:
                raise TimeoutError
            return np.array(jacobian(flat))

        with contextlib.suppress(TimeoutError):
            least_squares(
                lambda flat: np.array(residuals(flat)),
                np.array(start),
                watched,
                method="lm",
                x_scale=1.0,
            )
    return reached[-1]


def compare(problem: Problem) -> tuple[float, float]:
    xs, ys, *test = problem.data()
    net = hp.init(KEY, [problem.inputs, *problem.layers, ys.shape[1]], "tanh")
    peer = best_peer(net, xs, ys, test)
    runs = [ours(hp.natural_gradient(), net, xs, ys, test, peer.loss)]
    if net.parameter_count <= 2 * MOST_FOR_LEVENBERG_MARQUARDT:
        runs.append(ours(hp.levenberg_marquardt(), net, xs, ys, test, peer.loss))
    mine = runs[-1] if net.parameter_count <= MOST_FOR_LEVENBERG_MARQUARDT else runs[0]
    scipy = "-"
    if net.parameter_count <= MOST_FOR_SCIPY:
        scipy = f"{scipy_seconds(net, xs, ys, test, peer.loss):.1f}"
    ratios = (
        mine.seconds / peer.seconds,
        (mine.seconds + mine.compiling) / (peer.seconds + peer.compiling),
    )
    name = f"{problem.function.__name__}, {problem.rows:,} rows, {shape_name(net.sizes)}"
    error, theirs = (
        f"{np.sqrt(2 * peer.loss / ys.shape[1]):.1e}",
        f"{peer.name}, {peer.seconds:.1f}",
    )
    times = [f"{run.seconds:.2f}" for run in runs] + ["-"] * (2 - len(runs))
    print_row(name, error, theirs, *times, *(f"{ratio:.2f}" for ratio in ratios), scipy)
    return ratios


if __name__ == "__main__":
    names = "RMSE", "Peer, s", "Natural gradient, s", "Levenberg-Marquardt, s"
    names += "Ratio", "With compilation"
    print_head("Problem", *names, "SciPy, s")
    means = np.exp(np.log([compare(problem) for problem in PROBLEMS]).mean(axis=0))
    print_row("Geometric mean", "", "", "", "", *(f"{mean:.2f}" for mean in means), "")
