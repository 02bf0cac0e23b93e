"""Grokking (Power et al., 2022): a network memorises sums modulo 97, and only later learns to add.

    python scripts/papers/grokking.py [--plot grokking.png] [--weight-decay 1]

The paper trains a transformer. This is an embedding and one hidden layer, on 40% of the 97² sums,
with full-batch AdamW.
"""

import argparse

import jax
import numpy as np
from matplotlib.figure import Figure

import handprop as hp

MODULUS, TRAINING_SHARE, LOSS = 97, 0.4, "cross_entropy"


def accuracies(train: tuple, test: tuple, net: hp.Network) -> dict:
    parts = {"training": train, "test": test}
    return {name: hp.evaluate(net, *rows, loss=LOSS).accuracy for name, rows in parts.items()}


def run(steps: int, weight_decay: float, seed: int) -> dict:
    pairs = np.random.default_rng(seed).permutation(np.indices((MODULUS, MODULUS)).reshape(2, -1).T)
    train, test = (
        (xs, xs.sum(axis=1) % MODULUS) for xs in np.split(pairs, [int(TRAINING_SHARE * len(pairs))])
    )
    layers = [hp.embedding(MODULUS, 64), hp.dense(256, "relu"), hp.dense(MODULUS, "softmax")]
    return hp.fit(
        hp.build(jax.random.key(seed), 2, layers),
        *train,
        loss=LOSS,
        optimizer=hp.adamw(3e-3, b2=0.98, weight_decay=weight_decay),
        epochs=steps,
        batch_size=len(train[0]),
        shuffle=False,
        record=jax.tree_util.Partial(accuracies, train, test),
    ).history


def plot(history: dict, path: str) -> None:
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, style in (("training", "--"), ("test", "-")):
        axes.semilogx(np.arange(len(history[name])) + 1, 100 * history[name], style, label=name)
    axes.set(title=f"Addition modulo {MODULUS}", xlabel="Step", ylabel="Accuracy, %")
    axes.legend()
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=4000)
    parser.add_argument("--weight-decay", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", default="grokking.png")
    options = parser.parse_args()
    history = run(options.steps, options.weight_decay, options.seed)
    for name in ("training", "test"):
        reached = np.flatnonzero(history[name] >= 0.99)
        when = f"passes 99% at step {reached[0] + 1:,}" if len(reached) else "never reaches 99%"
        print(f"The {name} accuracy {when}, and ends at {history[name][-1]:.1%}.")
    plot(history, options.plot)
    print(f"Wrote {options.plot}.")
