"""A deep, narrow network learns a yes-or-no question, one sample at a time.

After github.com/peymanpro/HowDeepLearningWorks. The data is cleanly separable, so the result is a
check of the pipeline, not a claim about real data.
"""

import jax
import numpy as np

import handprop as hp

SIZES = [4, 8, 8, 6, 4, 1]
LOSS = "binary_cross_entropy"
TRAINING_ROWS, HELD_OUT_ROWS = 160, 20


def make_data(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Points in a cube, labelled by their side of a plane. None lies close to the plane."""
    xs = np.random.default_rng(seed).uniform(-1, 1, (1000, 4))
    side = xs @ [1.0, -1.0, 0.5, 0.5]
    clear = np.flatnonzero(np.abs(side) > 0.4)[: TRAINING_ROWS + HELD_OUT_ROWS]
    return xs[clear], (side[clear] > 0).astype(int)


def run(seed: int = 0, page: str | None = None) -> bool:
    """Print the demonstration, and return whether all its checks passed."""
    xs, ys = make_data(seed)
    train_xs, test_xs = np.split(xs, [TRAINING_ROWS])
    train_ys, test_ys = np.split(ys, [TRAINING_ROWS])
    init_key, shuffle_key = jax.random.split(jax.random.key(seed))
    net = hp.init(init_key, SIZES, activation="relu", output="sigmoid")
    print(f"A 4-8-8-6-4-1 network, ReLU with a sigmoid output: {net.parameter_count} parameters.")

    print("\n1. Is the hand-written backward pass right?\n")
    check = hp.check_gradients(net, train_xs[:8], train_ys[:8], loss=LOSS)
    print(check)
    if not check.passed:
        return False
    if page:
        caption = "The first training row, through the untrained network."
        hp.explain(net, xs[0], ys[0], loss=LOSS, rate=0.01, caption=caption).save(page)

    print(f"\n2. Gradient descent on {TRAINING_ROWS} rows, one at a time, for 200 epochs.\n")
    trained = hp.fit(
        net,
        train_xs,
        train_ys,
        loss=LOSS,
        optimizer=hp.sgd(0.01),
        epochs=200,
        batch_size=1,
        key=shuffle_key,
    ).network
    print(f"Loss before: {hp.evaluate(net, train_xs, train_ys, loss=LOSS).loss:.6f}")
    print(f"Loss after:  {hp.evaluate(trained, train_xs, train_ys, loss=LOSS).loss:.6f}")

    print(f"\n3. {HELD_OUT_ROWS} rows that it has never seen.\n")
    print(f"{'input':^27}  probability  prediction  label")
    probabilities = np.asarray(hp.predict(trained, test_xs))[:, 0]
    for x, p, y in zip(test_xs, probabilities, test_ys, strict=True):
        print(*(f"{value:6.2f}" for value in x), f"{p:12.4f}{int(p > 0.5):12}{y:7}")
    right = int(np.sum((probabilities > 0.5) == test_ys))
    print(f"\nHeld-out accuracy: {right / HELD_OUT_ROWS:.0%} ({right} of {HELD_OUT_ROWS})")
    return right == HELD_OUT_ROWS
