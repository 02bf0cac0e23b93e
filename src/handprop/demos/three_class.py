"""A 4-5-3 network learns the three classes that another, random, network has made up.

After James McCaffrey's article "Coding Neural Network Back-Propagation Using C#". The article's
rule differs from the textbook in two ways. Both are written below as any user could write them.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import handprop as hp
from handprop.demos.article_rows import article_rows

LOSS = "squared_error"
RATE, MOMENTUM = 0.05, 0.01
TRAINING_ROWS, OTHER_STARTS = 800, 20

# First: its output delta keeps only the diagonal, a (1 − a), of the softmax's Jacobian.
diagonal_softmax = hp.Activation(
    forward=hp.ACTIVATIONS["softmax"].forward,
    backward=lambda z, a, d_a: d_a * a * (1 - a),
    name="diagonal_softmax",
)


class OneStepMomentum(NamedTuple):
    """Second: w −= η (gₜ + μ gₜ₋₁). It remembers the last gradient, not a running velocity."""

    rate: float
    momentum: float

    def init(self, net: hp.Network) -> hp.Network:
        return jax.tree.map(jnp.zeros_like, net)

    def update(
        self, grads: hp.Network, last: hp.Network, net: hp.Network
    ) -> tuple[hp.Network, hp.Network]:
        return jax.tree.map(lambda g, h: -self.rate * (g + self.momentum * h), grads, last), grads


def uniform_network(
    random: np.random.Generator, low: float, high: float, output: str | hp.Activation = "softmax"
) -> hp.Network:
    shapes = [((5, 4), 5), ((3, 5), 3)]
    weights = [(random.uniform(low, high, w), random.uniform(low, high, b)) for w, b in shapes]
    return hp.from_weights(weights, activations=["tanh", output])


def classify(net: hp.Network, xs: np.ndarray) -> np.ndarray:
    return np.asarray(hp.predict(net, xs)).argmax(axis=1)


def run(seed: int = 0, as_published: bool = False, page: str | None = None) -> bool:
    """Print the demonstration, and return whether the checker gave the verdict that it should."""
    random, (xs, labels) = np.random.default_rng(seed), article_rows()
    train_xs, train_ys = xs[:TRAINING_ROWS], np.eye(3)[labels[:TRAINING_ROWS]]
    counts = np.bincount(labels, minlength=3).tolist()
    print(f"The article's random 4-5-3 network has sorted {len(xs)} rows into classes of {counts}.")

    output: str | hp.Activation = diagonal_softmax if as_published else "softmax"
    net, *others = (uniform_network(random, 0.0001, 0.001, output) for _ in range(1 + OTHER_STARTS))
    optimizer = OneStepMomentum(RATE, MOMENTUM) if as_published else hp.sgd(RATE, MOMENTUM)
    rule = "the article's rule" if as_published else "the backward pass"
    print(f"\n1. Does {rule} give the gradient of the loss?\n")
    check = hp.check_gradients(net, train_xs[:8], train_ys[:8], loss=LOSS)
    print(check)
    if as_published and not check.passed:
        print("\nAs expected: the rule is not the gradient. It points downhill enough to learn.")

    print(f"\n2. Training on {TRAINING_ROWS} rows, one at a time, reshuffled each epoch.\n")
    print("epoch  mean squared error")
    state = None
    for epoch in range(100, 1001, 100):
        result = hp.fit(
            net,
            train_xs,
            train_ys,
            loss=LOSS,
            optimizer=optimizer,
            epochs=100,
            batch_size=1,
            key=jax.random.key(seed),
            state=state,  # carry on from the last hundred
        )
        net, state = result.network, result.state
        # The article reports ‖a − y‖², which is twice the loss.
        print(f"{epoch:5}{2 * hp.evaluate(net, train_xs, train_ys, loss=LOSS).loss:20.4f}")

    if page:
        row = np.square(hp.predict(net, train_xs) - train_ys).sum(axis=1).argmax()
        caption = "The training row that the trained network finds hardest."
        hp.explain(net, train_xs[row], train_ys[row], loss=LOSS, rate=RATE, caption=caption).save(
            page
        )

    weights = np.asarray(hp.flatten(net))
    print(f"\n3. The {len(weights)} final weights, layer by layer: weights by rows, then biases.\n")
    for start in range(0, len(weights), 9):
        print(*(f"{weight:7.2f}" for weight in weights[start : start + 9]))

    is_right = classify(net, xs) == labels
    print(f"\nTraining accuracy: {is_right[:TRAINING_ROWS].mean():.2%}")
    print(f"Test accuracy:     {is_right[TRAINING_ROWS:].mean():.2%}")
    print("The article reports 99.13% and 98.50%, from one run on these same rows.")

    print(f"\n4. One run has its luck, so here are {OTHER_STARTS} more, from other starts.\n")
    settings: dict[str, Any] = {
        "loss": LOSS,
        "optimizer": optimizer,
        "epochs": 1000,
        "batch_size": 1,
    }
    stack = hp.fit_ensemble(
        others, train_xs, train_ys, key=jax.random.key(seed), **settings
    ).network
    scores = [(classify(each, xs) == labels)[TRAINING_ROWS:].mean() for each in hp.unstack(stack)]
    low, median, high = np.quantile(scores, [0, 0.5, 1])
    print(f"Median test accuracy: {median:.2%}, from {low:.2%} to {high:.2%}")
    return check.passed != as_published
