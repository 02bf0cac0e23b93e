"""Mini-batch Adam from NumPy arrays, shuffling included: `hp.fit` against JAX, PyTorch and the MLP.

PyTorch and scikit-learn run in each of their modes, and the fastest counts. `--no-peers` races
only JAX. So does `--cliffs`, on both sides of each size rule in training/backend/kernel.py.
"""

import copy
import sys
import warnings
from functools import partial
from typing import Any

import baseline
import jax
import numpy as np
import optax
from peers import TORCH_MODES, classes_data, sklearn_model, torch_peer
from threadpoolctl import threadpool_limits
from timing import figure, print_head, print_row, race, shape_name, versus

import handprop as hp

RATE, KEY, IS_GPU = 1e-3, jax.random.key(0), jax.default_backend() != "cpu"
SIDE, PRODUCTS = 8192 if IS_GPU else 2048, 8
PRODUCT_WORK = PRODUCTS * 2 * SIDE**3
TARGETS = [
    ([8, 16, 16, 3], 32),
    ([16, 100, 26], 200),
    ([54, 256, 256, 256, 7], 256),
    ([784, 256, 128, 10], 128),
    ([784, 1024, 1024, 10], 512),
]
UNTUNED = [([5, 12, 4], 24), ([22, 40, 20, 6], 48), ([90, 200, 50, 12], 96), ([400, 600, 30], 64)]
CLIFFS = [
    *(([15, 35, 5], batch) for batch in (54, 55)),  # the kernel's most work
    *(([6, units, 2], 8) for units in (512, 513)),  # the kernel's longest side
    *(([300, units, 10], 1) for units in (240, 244)),  # the kernel's most parameters
]


def fit(net: hp.Network, xs: Any, ys: Any, batch: int, epochs: int, shuffle: bool) -> np.ndarray:
    settings = {"optimizer": hp.adam(RATE), "batch_size": batch, "key": KEY, "shuffle": shuffle}
    return hp.fit(net, xs, ys, loss="cross_entropy", epochs=epochs, **settings).history["loss"]


def contenders(net: hp.Network, xs: Any, ys: Any, batch: int, has_peers: bool) -> dict[str, Any]:
    """Functions from the epochs, and whether to shuffle, to each epoch's loss."""

    def orders(epochs: int, shuffle: bool) -> np.ndarray:
        order = np.tile(np.arange(len(xs), dtype=np.int32), (epochs, 1))
        order = np.random.default_rng(0).permuted(order, axis=1) if shuffle else order
        return order.reshape((epochs, -1, batch) if batch > 1 else (epochs, -1))

    def on_gpu(precision: str | None, *run: Any) -> np.ndarray:
        with jax.default_device(jax.devices()[0]), jax.default_matmul_precision(precision):
            return fit(net, xs, ys, batch, *run)

    def mlp(threads: int | None, epochs: int, shuffle: bool) -> np.ndarray:
        with threadpool_limits(threads):
            model = copy.deepcopy(fresh).set_params(max_iter=epochs, shuffle=shuffle)
            return np.array(model.fit(xs, ys).loss_curve_)

    loss = baseline.loss_function("relu", "softmax", "cross_entropy")
    train = jax.jit(baseline.trainer(loss, optax.adam(RATE)))
    found = {
        "handprop": partial(fit, net, xs, ys, batch),
        "JAX": lambda *run: train(baseline.params_of(net), xs, ys, orders(*run))[1],
    }
    if IS_GPU:
        found |= {"on the GPU": partial(on_gpu, None), "bfloat16": partial(on_gpu, "BF16_BF16_F32")}
    elif has_peers:
        fresh = sklearn_model(net, batch_size=batch, learning_rate_init=RATE)
        found |= {f"scikit-learn, {threads}": partial(mlp, threads) for threads in (1, None)}
    for mode in TORCH_MODES * has_peers:
        trainer = torch_peer.adam_trainer(net, xs, ys, RATE, mode)
        found[f"PyTorch, {mode}"] = lambda *run, trainer=trainer: trainer(orders(*run))
    return found


def compare(sizes: list[int], batch: int, has_peers: bool) -> None:
    net = hp.init(KEY, sizes, "relu", "softmax")
    weights = [layer.weight.size for layer in net.layers]
    operations = 2 * batch * (3 * sum(weights) - weights[0])  # no delta goes to the inputs
    steps = 200 if batch == 1 else 16 if operations > 1e9 else 32
    jobs = contenders(net, *classes_data(sizes, steps * batch), batch, has_peers)

    def epochs(name: str) -> int:
        """For about half a second. PyTorch and scikit-learn need far longer for a small step."""
        least = 3e-4 if "," in name else 5e-5 if IS_GPU else 5e-6
        return max(3, round(0.5 / steps / (least + operations / (1e13 if IS_GPU else 6e10))))

    runs = {name: partial(job, epochs(name), True) for name, job in jobs.items()}
    products = large_products() if operations > 1e9 else {}
    times = race(runs | products, turns=5)
    for name in runs:
        times[name] = times[name]._replace(warm=times[name].warm / steps / epochs(name))
    # The same work: from the same weights and in the same order, all reach the same losses.
    expected = jobs["handprop"](2, False)
    for name, job in jobs.items():
        tolerance = 0.1 if name == "bfloat16" else 2e-2
        np.testing.assert_allclose(job(2, False), expected, rtol=tolerance, err_msg=name)

    for peer in ("PyTorch", "scikit-learn"):
        if modes := [timing for name, timing in times.items() if name.startswith(peer)]:
            times[peer] = min(modes, key=lambda timing: timing.seconds)
    ours, theirs, name = times["handprop"], times["JAX"], f"{shape_name(sizes)} at {batch}"
    cells = [versus(times, peer, 1e6) for peer in peer_names(has_peers)]
    firsts, peak = (
        f"{ours.first:.1f}, {theirs.first:.1f}",
        f"{ours.megabytes:.0f}, {theirs.megabytes:.0f}",
    )
    print_row(name, figure(ours.seconds * 1e6), *cells, firsts, peak)
    if products:
        rate, best = (
            operations / ours.seconds,
            PRODUCT_WORK / min(times[p].seconds for p in products),
        )
        print(f"\n{name}: {rate / 1e9:.0f} GFLOP/s, {rate / best:.0%} of {best / 1e9:.0f}")


def peer_names(has_peers: bool) -> list[str]:
    names = ["JAX", "PyTorch"] if has_peers else ["JAX"]
    if IS_GPU:
        return [*names, "on the GPU", "bfloat16"]
    return [*names, "scikit-learn"] if has_peers else names


def large_products() -> dict[str, Any]:
    """The machine's own rate is that of the faster of XLA and NumPy on square matrices."""
    square = np.ones((SIDE, SIDE), np.float32)
    arrays = {"XLA": jax.device_put(square)} | ({} if IS_GPU else {"NumPy": square})

    def multiply(a: Any) -> None:
        for _ in range(PRODUCTS):
            jax.block_until_ready(a @ a)

    return {name: partial(multiply, array) for name, array in arrays.items()}


if __name__ == "__main__":
    warnings.simplefilter("ignore")  # the MLP says that it has not converged
    has_peers, shapes = len(sys.argv) == 1, CLIFFS if "--cliffs" in sys.argv else UNTUNED + TARGETS
    names = "Network and batch", "handprop, µs per step", *peer_names(has_peers)
    print_head(*names, "First call, s (handprop, JAX)", "Peak MB")
    for shape in shapes:
        compare(*shape, has_peers)
