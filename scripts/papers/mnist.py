"""MNIST, from the Keras-style mnist.npz in the folder that HANDPROP_DATA names."""

import os
from pathlib import Path

import numpy as np


def read(part: str) -> tuple[np.ndarray, np.ndarray]:
    """Pixels in [0, 1] and one-hot labels, for "train" or "test"."""
    if "HANDPROP_DATA" not in os.environ:
        raise SystemExit("Set HANDPROP_DATA to a folder that holds mnist.npz.")
    with np.load(Path(os.environ["HANDPROP_DATA"]) / "mnist.npz") as file:
        images, labels = file[f"x_{part}"], file[f"y_{part}"]
    return images.reshape(-1, 784) / np.float32(255), np.eye(10, dtype=np.float32)[labels]
