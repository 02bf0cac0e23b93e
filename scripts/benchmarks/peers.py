"""Data for the races, scikit-learn's MLP, and PyTorch if it is installed."""

import importlib.util
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier

import handprop as hp

torch_peer: Any = importlib.util.find_spec("torch") and importlib.import_module("torch_peer")
TORCH_MODES = torch_peer.MODES if torch_peer else []


def classes_data(sizes: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    xs = random.standard_normal((rows, sizes[0]), np.float32)
    ys = (xs @ random.standard_normal((sizes[0], sizes[-1]), np.float32)).argmax(axis=1)
    ys[: sizes[-1]] = np.arange(sizes[-1])[:rows]  # scikit-learn needs to see every class
    return xs, ys


def sklearn_model(net: hp.Network, **settings: Any) -> MLPClassifier:
    """With a ReLU network's weights. Its next `fit` starts from them, with a fresh optimizer."""
    inputs, *hidden, classes = net.sizes
    model = MLPClassifier(hidden, alpha=0, warm_start=True, max_iter=1, n_iter_no_change=10**9)
    model.fit(np.zeros((classes, inputs), np.float32), np.arange(classes))
    model.coefs_ = [np.array(np.asarray(layer.weight).T, order="C") for layer in net.layers]
    model.intercepts_ = [np.array(layer.bias) for layer in net.layers]
    model.loss_curve_ = []
    return model.set_params(**settings)
