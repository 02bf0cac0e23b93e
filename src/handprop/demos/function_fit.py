"""Adam and two second-order optimizers fit the same smooth function, from the same weights."""

import time
from functools import partial

import jax
import numpy as np

import handprop as hp

SIZES = [5, 20, 20, 1]
LOSS = "squared_error"
ROWS, BATCH_SIZE = 2000, 100


def make_data(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Friedman's first function (1991), with no noise, and scaled to a deviation of 1."""
    x = np.random.default_rng(seed).random((5, 2 * ROWS))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return 2 * x.T - 1, ((y - y.mean()) / y.std())[:, None]


def run(seed: int = 0) -> bool:
    """Print the demonstration, and return whether Levenberg-Marquardt ended with less error."""
    (xs, test_xs), (ys, test_ys) = (np.split(array, 2) for array in make_data(seed))
    init_key, shuffle_key = jax.random.split(jax.random.key(seed))
    net = hp.init(init_key, SIZES, activation="tanh")
    fit = partial(hp.fit, net, xs, ys, loss=LOSS, key=shuffle_key)
    print(f"A 5-20-20-1 network learns Friedman's function from {ROWS:,} rows.")
    print("The error is the RMSE on other rows. The times leave out compilation.\n")
    print(f"{'optimizer':20}{'steps':>9}{'seconds':>9}{'error':>10}")

    def show(name: str, steps: int, train: partial[hp.FitResult], epochs: int) -> float:
        train(epochs=1)  # compiles
        start, trained = time.perf_counter(), train(epochs=epochs).network
        seconds = time.perf_counter() - start
        error = float(np.sqrt(np.mean((np.asarray(hp.predict(trained, test_xs)) - test_ys) ** 2)))
        print(f"{name:20}{steps:9,}{seconds:9.2f}{error:10.5f}", flush=True)
        return error

    for epochs in (100, 1000, 4000):
        steps = epochs * ROWS // BATCH_SIZE
        adam = partial(
            fit, optimizer=hp.adam(hp.cosine_schedule(0.01, steps)), batch_size=BATCH_SIZE
        )
        adams_error = show("Adam", steps, adam, epochs)
    natural = partial(fit, optimizer=hp.natural_gradient())
    for epochs in (100, 1000):
        show("Natural gradient", int(natural(epochs=1).state.step) * epochs, natural, epochs)
    second_order = partial(fit, optimizer=hp.levenberg_marquardt())
    for steps in (15, 30, 120):
        error = show("Levenberg-Marquardt", steps, second_order, steps)
    print("\nAdam has a rate and a schedule that suit this function. The others need neither.")
    return error < adams_error
