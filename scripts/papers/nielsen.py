"""Michael Nielsen, Neural Networks and Deep Learning, chapter 1: 784-30-10 on MNIST.

Sigmoid layers, squared error, N(0, 1) weights and biases, the first 50,000 images, batches of 10,
rate 3, 30 epochs. The book reports the best epoch of the best of three runs.
"""

import jax
import mnist
import numpy as np

import handprop as hp

PUBLISHED, RUNS, EPOCHS, LOSS = 0.9542, 3, 30, "squared_error"


def score(test: tuple[jax.Array, jax.Array], net: hp.Network) -> dict[str, jax.Array | None]:
    return {"accuracy": hp.evaluate(net, *test, loss=LOSS).accuracy}


xs, ys = (array[:50_000] for array in mnist.read("train"))
normal = np.random.default_rng(0).standard_normal
nets = [
    hp.from_weights(
        [(normal((30, 784)), normal(30)), (normal((10, 30)), normal(10))], ["sigmoid"] * 2
    )
    for _ in range(RUNS)
]
result = hp.fit_ensemble(
    nets,
    xs,
    ys,
    loss=LOSS,
    optimizer=hp.sgd(3.0),
    epochs=EPOCHS,
    batch_size=10,
    key=jax.random.key(0),
    record=jax.tree_util.Partial(score, mnist.read("test")),
)
accuracy = result.history["accuracy"]
for run, curve in enumerate(accuracy, 1):
    print(f"Run {run}: {curve.max():.2%} at epoch {curve.argmax() + 1}, {curve[-1]:.2%} at the end")
print(f"Best of {RUNS} runs of {EPOCHS} epochs: {accuracy.max():.2%}. Published: {PUBLISHED:.2%}.")
