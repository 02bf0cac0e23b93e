import numpy as np
import pytest
from helpers import KEY

import handprop as hp

RANDOM = np.random.default_rng(0)
XS, NOISE = RANDOM.normal(size=(200, 6)), RANDOM.integers(2, size=200)
XS[:, 0] += 2 * np.sign(XS[:, 0])  # a clear gap between the classes
YS, LOSS = (XS[:, 0] > 0).astype(int), "cross_entropy"


@pytest.mark.parametrize(
    ("sizes", "activation", "rate", "ys", "said"),
    [
        (
            [6, 32, 2],
            "relu",
            0.05,
            YS,
            "No sign of: too high a rate, vanishing gradients, idle units, overfitting",
        ),
        ([6, 32, 2], "relu", 0.3, NOISE, "suggests overfitting"),
        ([6, 32, 2], "tanh", 30, NOISE, "rate is likely too high"),
        ([6, 4, 4, 4, 4, 4, 2], "sigmoid", 0.05, YS, "gradients vanish"),
    ],
)
def test_a_plain_sentence_names_what_went_wrong(sizes, activation, rate, ys, said, tmp_path):
    rows, test = (XS[:100], ys[:100]), (XS[100:], ys[100:])
    net, record = hp.init(KEY, sizes, activation, "softmax"), hp.gradient_sizes(*rows, loss=LOSS)
    result = hp.fit(
        net, *rows, loss=LOSS, optimizer=hp.sgd(rate), epochs=60, key=KEY, record=record
    )
    hp.report(tmp_path / "r.html", result, *rows, loss=LOSS, test=test)
    assert said in (tmp_path / "r.html").read_text("utf-8")


def test_dead_units_are_counted(tmp_path):
    net = hp.from_weights(
        [(np.ones((4, 6)), [0, -99, -99, -99]), (np.ones((1, 4)), [0])], ["relu", "identity"]
    )
    result = hp.fit(net, XS, YS, loss="squared_error", optimizer=hp.sgd(1e-3), epochs=2, key=KEY)
    hp.report(tmp_path / "r.html", result, XS, YS, loss="squared_error")
    assert "75% of layer 0&#39;s units are dead" in (tmp_path / "r.html").read_text("utf-8")
