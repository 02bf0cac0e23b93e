from itertools import pairwise

import numpy as np
import pytest
from helpers import KEY, assert_close, batch, network

import handprop as hp

NET = network([3, 6, 3], ["tanh", "softmax"])
XS, YS = batch(NET, "cross_entropy", 37)
SETTINGS = {"loss": "cross_entropy", "optimizer": hp.adamw(0.05, weight_decay=0.1), "key": KEY}


def pieces(size):
    """Like a reader that fills the same buffer again and again."""
    buffer = np.empty((size, 3), np.float32)
    for start in range(0, len(XS), size):
        rows = len(XS[start : start + size])
        buffer[:rows] = XS[start : start + size]
        yield buffer[:rows], YS[start : start + size]


@pytest.mark.parametrize(("size", "batch_size"), [(8, None), (1, None), (16, 4)])
def test_a_stream_trains_as_the_same_rows_in_arrays_do(size, batch_size):
    shared = SETTINGS | {"epochs": 3, "dropout": 0.2, "validation": (XS, YS)}
    shared["record"] = lambda net: {"bias": net.layers[0].bias}
    streamed = hp.fit(NET, lambda: pieces(size), batch_size=batch_size, **shared)
    held = hp.fit(NET, XS, YS, batch_size=batch_size or size, shuffle=False, **shared)
    assert_close((streamed.state, streamed.history), (held.state, held.history), 1e-4)


@pytest.mark.parametrize(
    ("source", "changes", "message"),
    [
        (pieces(8), {"epochs": 2}, "runs dry"),
        ([], {}, "no batches"),
        (XS, {}, "needs xs and ys"),
        ([XS], {}, r"must be \(xs, ys\)"),
        ([(XS, YS), (XS, YS + 3)], {}, "class label"),
        ([(XS, YS)], {"weights": np.ones(37)}, "weights"),
    ],
)
def test_a_bad_stream_is_refused(source, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hp.fit(NET, source, **SETTINGS | {"epochs": 1} | changes)


def test_an_endless_stream_that_diverges_stops():
    def endless():
        while True:
            yield XS, YS

    with pytest.raises(hp.DivergenceError, match="epoch 1, by batch"):
        hp.fit(
            network([3, 1], ["identity"]),
            endless(),
            loss="squared_error",
            optimizer=hp.sgd(1e3),
            epochs=1,
        )


def test_each_item_ends_its_own_last_batch_whatever_its_size_or_kind_of_target(x64):
    ends = [0, 4, 8, 11, 15, 25, 29, 33, 37]
    items = [(XS[a:b], YS[a:b] if a != 29 else np.eye(3)[YS[a:b]]) for a, b in pairwise(ends)]
    net = network([3, 6, 3], ["tanh", "softmax"])
    state = None
    for item in items:
        state = hp.fit(net, [item], batch_size=4, epochs=1, state=state, **SETTINGS).state
    assert state.step == 10
    assert_close(hp.fit(net, items, epochs=1, **SETTINGS).network, state.network)


def test_targets_that_the_loss_never_reads_do_not_abort_the_compiler():
    toward_zero = hp.Loss(lambda output, y: (output**2).sum() / 2, lambda output, y: output)
    settings = {"loss": toward_zero, "optimizer": hp.sgd(0.1), "epochs": 3}
    first, *_, last = hp.fit(NET, lambda: pieces(8), **settings).history["loss"]
    assert last < first
