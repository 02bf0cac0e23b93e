"""Arild Nøkland, Direct Feedback Alignment Provides Learning in Deep Neural Networks (2016).

The 7×240 row on MNIST: tanh layers, sigmoid outputs with binary cross-entropy, RMSprop at 1e-4,
batches of 64. A run ends when its training error is down to 0.01%, or at the epoch limit, and the
test error is that of its last epoch.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import jax
import mnist
import numpy as np
import optax

import handprop as hp

SIZES, LOSS = [784, *[240] * 7, 10], "binary_cross_entropy"
RMSPROP = optax.rmsprop(1e-4, decay=0.99, eps_in_sqrt=False)
RULES = {
    "backpropagation": (lambda key, net: hp.backpropagation, 2.16),
    "feedback alignment": (hp.feedback_alignment, 2.20),
    "direct feedback alignment": (hp.direct_feedback_alignment, 2.32),
}
TRAIN, TEST = mnist.read("train"), mnist.read("test")


def error(net: hp.Network, rows: tuple[np.ndarray, np.ndarray]) -> float:
    return 100 * (1 - float(hp.evaluate(net, *rows, loss=LOSS).accuracy))


def train(name: str, seed: int, epochs: int) -> tuple[float, float, int]:
    # Layers start uniform within ±1/√inputs, or at zero, as in the author's own program.
    drawn = {"backpropagation": 8, "feedback alignment": 1, "direct feedback alignment": 0}[name]
    uniform = partial(np.random.default_rng(seed).uniform, -1, 1)
    weights = [
        tuple((i < drawn) * uniform(shape) / m**0.5 for shape in ((n, m), n))
        for i, (m, n) in enumerate(pairwise(SIZES))
    ]
    net, key = hp.from_weights(weights, [*["tanh"] * 7, "sigmoid"]), jax.random.key(seed)
    result = hp.fit(
        net,
        *TRAIN,
        loss=LOSS,
        optimizer=RMSPROP,
        epochs=epochs,
        batch_size=64,
        key=key,
        rule=RULES[name][0](key, net),
        # The training error is dear to measure, and cannot be that low while the loss is high.
        callback=lambda so_far: (
            so_far.history["loss"][-1] < 0.005 and error(so_far.network, TRAIN) <= 0.01
        ),
    )
    return error(result.network, TEST), error(result.network, TRAIN), result.epochs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--epochs", type=int, default=300, help="the limit (default: the author's 300)"
    )
    parser.add_argument("--runs", type=int, default=1)
    options = parser.parse_args()
    jobs = [(name, seed, options.epochs) for name in RULES for seed in range(options.runs)]
    with ThreadPoolExecutor(len(RULES)) as pool:
        for (name, seed, _), found in zip(
            jobs, pool.map(lambda job: train(*job), jobs), strict=True
        ):
            print(
                f"{name}, run {seed + 1}: test error {found[0]:.2f}%"
                f" (published: {RULES[name][1]:.2f}%), training error {found[1]:.2f}%,"
                f" after {found[2]} epochs",
                flush=True,
            )
