"""Many copies of each demo network at once: `hp.fit_ensemble` against vmap of the JAX baseline.

Each member has its own weights and its own shuffle, and trains one sample at a time. PyTorch is
raced too on a GPU, or with `--torch`.
"""

import sys
from functools import partial

import baseline
import jax
import numpy as np
import optax
from one_sample import DEMOS, KEY, MOMENTUM, RATE, ROWS, make_data
from peers import TORCH_MODES, torch_peer
from timing import figure, print_head, print_row, race, shape_name, versus

import handprop as hp


def compare(members: int, sizes: list[int], hidden: str, output: str, loss: str) -> None:
    nets = jax.vmap(lambda key: hp.init(key, sizes, hidden, output))(jax.random.split(KEY, members))
    (xs, ys), epochs = make_data(sizes), 10_240 // members
    alone = baseline.trainer(
        baseline.loss_function(hidden, output, loss), optax.sgd(RATE, MOMENTUM)
    )
    theirs = partial(jax.jit(jax.vmap(alone, (0, None, None, 0))), baseline.params_of(nets), xs, ys)
    ours = partial(
        hp.fit_ensemble, nets, xs, ys, loss=loss, optimizer=hp.sgd(RATE, MOMENTUM), batch_size=1
    )
    in_order = np.tile(np.arange(ROWS, dtype=np.int32), (members, epochs, 1))

    def shuffled() -> np.ndarray:
        return np.random.default_rng(0).permuted(in_order, axis=2)

    contenders = {
        "handprop": lambda: ours(epochs=epochs, key=KEY).network,
        "JAX": lambda: theirs(shuffled()),
    }
    trainers = {
        mode: torch_peer.ensemble_trainer(nets, xs, ys, loss, RATE, MOMENTUM, mode)
        for mode in TORCH_MODES * (jax.default_backend() != "cpu" or "--torch" in sys.argv)
    }
    for mode, train in trainers.items():
        contenders[mode] = lambda train=train: train(shuffled().transpose(1, 2, 0))
    times = race(contenders, turns=3)
    # The same work: in the same order, all reach the same losses.
    losses = ours(epochs=1, shuffle=False).history["loss"][:, 0]
    np.testing.assert_allclose(losses, theirs(in_order)[1][:, 0], rtol=1e-2)
    for train in trainers.values():
        total = train(in_order[:, :1].transpose(1, 2, 0))[0]
        np.testing.assert_allclose(losses.sum(), total, rtol=1e-2)
    if trainers:
        times["PyTorch"] = min(map(times.get, trainers), key=lambda timing: timing.seconds)
    scale = 1e9 / members / epochs / ROWS
    cells = (versus(times, peer, scale) for peer in ("JAX", "PyTorch"))
    print_row(shape_name(sizes), members, figure(times["handprop"].seconds * scale), *cells)


if __name__ == "__main__":
    print_head("Network", "Members", "handprop, ns per update", "`vmap` of the baseline", "PyTorch")
    for demo in DEMOS:
        for count in (64, 256, 1024):
            compare(count, *demo)
