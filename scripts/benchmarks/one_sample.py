"""One-sample SGD with momentum, shuffling included: `hp.fit` against FANN and against JAX.

FANN is Debian's libfann-dev, called through ctypes once an epoch. It has no ReLU or softmax, so it
is raced on tanh with squared error. The JAX baseline shuffles with NumPy, its fastest way.
"""

import ctypes
import ctypes.util
import resource
import tempfile
from collections.abc import Callable
from typing import Any

import baseline
import jax
import numpy as np
import optax
from timing import figure, print_head, print_row, race, shape_name, versus

import handprop as hp

ROWS, RATE, MOMENTUM = 800, 0.002, 0.5
SHAPES = [[4, 5, 3], [4, 8, 8, 6, 4, 1], [16, 32, 32, 4], [64, 64, 10], [784, 30, 10]]
DEMOS = [
    ([4, 5, 3], "tanh", "softmax", "squared_error"),
    ([4, 8, 8, 6, 4, 1], "relu", "sigmoid", "binary_cross_entropy"),
]
KEY = jax.random.key(0)


def make_data(sizes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    xs = random.uniform(-1, 1, (ROWS, sizes[0])).astype(np.float32)
    scores = xs @ random.normal(size=(sizes[0], max(2, sizes[-1])))
    return xs, np.eye(scores.shape[1], dtype=np.float32)[scores.argmax(axis=1), : sizes[-1]].copy()


def fann(sizes: list[int], xs: np.ndarray, ys: np.ndarray, epochs: int) -> Callable[[], float]:
    path = ctypes.util.find_library("floatfann")
    if path is None:
        raise SystemExit("FANN is missing: apt-get install libfann-dev")
    library = ctypes.CDLL(path)

    def call(name: str, *args: Any, returns: Any = None) -> Any:
        function = getattr(library, f"fann_{name}")
        function.restype = returns
        return function(*args)

    def new(name: str, *args: Any) -> ctypes.c_void_p:
        return ctypes.c_void_p(call(name, *args, returns=ctypes.c_void_p))

    net = new("create_standard_array", len(sizes), (ctypes.c_uint * len(sizes))(*sizes))
    with tempfile.NamedTemporaryFile() as file:
        header = f"{len(xs)} {sizes[0]} {sizes[-1]}"
        np.savetxt(file.name, np.hstack([xs, ys]), "%.9g", header=header, comments="")
        data = new("read_train_from_file", file.name.encode())
    incremental, linear_error, tanh = 0, 0, 5  # FANN's enums
    call("set_training_algorithm", net, incremental)
    call("set_train_error_function", net, linear_error)
    call("set_learning_rate", net, ctypes.c_float(RATE))
    call("set_learning_momentum", net, ctypes.c_float(MOMENTUM))
    for part in ("hidden", "output"):
        call(f"set_activation_function_{part}", net, tanh)
        call(f"set_activation_steepness_{part}", net, ctypes.c_float(1))

    def train() -> float:
        call("randomize_weights", net, ctypes.c_float(-0.3), ctypes.c_float(0.3))
        for _ in range(epochs):
            call("shuffle_train_data", data)
            error = call("train_epoch", net, data, returns=ctypes.c_float)
        return error

    return train


def compare(sizes: list[int], hidden: str, output: str, loss: str) -> None:
    net, (xs, ys) = hp.init(KEY, sizes, hidden, output), make_data(sizes)
    epochs = max(20, 80_000 // (net.parameter_count + 100))
    settings = {"loss": loss, "optimizer": hp.sgd(RATE, MOMENTUM), "batch_size": 1}
    train = jax.jit(
        baseline.trainer(baseline.loss_function(hidden, output, loss), optax.sgd(RATE, MOMENTUM))
    )
    params, in_order = (
        baseline.params_of(net),
        np.tile(np.arange(ROWS, dtype=np.int32), (epochs, 1)),
    )
    contenders = {
        "handprop": lambda: hp.fit(net, xs, ys, epochs=epochs, key=KEY, **settings).network,
        "JAX": lambda: train(params, xs, ys, np.random.default_rng(0).permuted(in_order, axis=1)),
    }
    if output == "tanh":
        contenders["FANN"] = fann(sizes, xs, ys, epochs)
    times = race(contenders)
    # The same work: in the same order, both reach the same losses.
    ours = hp.fit(net, xs, ys, epochs=3, shuffle=False, **settings).history["loss"]
    np.testing.assert_allclose(ours, train(params, xs, ys, in_order)[1][:3], rtol=1e-3)

    scale = 1e9 / epochs / ROWS
    peers = (versus(times, peer, scale) for peer in ("JAX", "FANN"))
    firsts = f"{times['handprop'].first:.2f}, {times['JAX'].first:.2f}"
    name = f"{shape_name(sizes)} {hidden}, {output}"
    print_row(name, figure(times["handprop"].seconds * scale), *peers, firsts)


def memory_growth() -> None:
    net, (xs, ys) = hp.init(KEY, SHAPES[0], "tanh", "tanh"), make_data(SHAPES[0])
    print()
    for epochs in (1000, 50_000):
        hp.fit(
            net,
            xs,
            ys,
            loss="squared_error",
            optimizer=hp.sgd(RATE),
            epochs=epochs,
            batch_size=1,
            key=KEY,
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(f"Peak memory after a run of {epochs:,} epochs: {peak:.0f} MB")


if __name__ == "__main__":
    memory_growth()
    print_head(
        "Network",
        "handprop, ns per update",
        "JAX baseline",
        "FANN",
        "First call, s (handprop, JAX)",
    )
    for demo in DEMOS:
        compare(*demo)
    for shape in SHAPES:
        compare(shape, "tanh", "tanh", "squared_error")
