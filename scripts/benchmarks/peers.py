"""A handprop network of ReLU layers and a softmax, as PyTorch and scikit-learn hold it."""

import importlib.util
from typing import Any

import jax
import numpy as np
from sklearn.neural_network import MLPClassifier

import handprop as hp

HAS_TORCH = importlib.util.find_spec("torch") is not None
TORCH_DEVICE = "cpu" if jax.default_backend() == "cpu" else "cuda"
if HAS_TORCH:
    import torch

    torch.set_float32_matmul_precision("high")  # TF32 on a GPU, which is JAX's default there


def tensor(array: Any) -> Any:
    return torch.tensor(np.asarray(array), device=TORCH_DEVICE)


def torch_model(net: hp.Network) -> Any:
    modules = []
    for layer in net.layers:
        linear = torch.nn.Linear(*layer.weight.shape[::-1])
        linear.weight.data, linear.bias.data = tensor(layer.weight), tensor(layer.bias)
        modules += [linear, torch.nn.ReLU()]
    return torch.nn.Sequential(*modules[:-1])


def sklearn_model(net: hp.Network, **settings: Any) -> MLPClassifier:
    """Its next `fit` starts from the network's weights, with a fresh optimizer."""
    inputs, *hidden, classes = net.sizes
    model = MLPClassifier(hidden, alpha=0, warm_start=True, max_iter=1, n_iter_no_change=10**9)
    model.fit(np.zeros((classes, inputs), np.float32), np.arange(classes))
    model.coefs_ = [np.array(np.asarray(layer.weight).T, order="C") for layer in net.layers]
    model.intercepts_ = [np.array(layer.bias) for layer in net.layers]
    model.loss_curve_ = []
    return model.set_params(**settings)


def classes_data(sizes: Any, rows: int) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    xs = random.standard_normal((rows, sizes[0]), np.float32)
    ys = (xs @ random.standard_normal((sizes[0], sizes[-1]), np.float32)).argmax(axis=1)
    ys[: sizes[-1]] = np.arange(sizes[-1])[:rows]  # scikit-learn needs to see every class
    return xs, ys
