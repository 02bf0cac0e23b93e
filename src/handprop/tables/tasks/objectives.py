"""Losses for class labels, written as any user's would be, and the calibration of probabilities."""

from dataclasses import replace
from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.losses import FromZ, Loss
from handprop.core.network import Network
from handprop.interface.losses import LOSSES


@cache  # the same object each time, so that jit compiles once
def on_labels(name: str, smoothing: float) -> Loss:
    """A built-in loss for a class index, whose one-hot vector is smoothed toward uniform."""
    loss = LOSSES[name]

    def spread(a: Array, y: Array) -> Array:
        one_hot = y if a.size == 1 else jnp.arange(a.size) == y
        return (1 - smoothing) * one_hot.astype(a.dtype) + smoothing / a.size

    fused = loss.from_z
    return Loss(
        lambda a, y: loss.value(a, spread(a, y)),
        lambda a, y: loss.derivative(a, spread(a, y)),
        name,
        fused
        and FromZ(
            fused.activation,
            lambda z, y: fused.value(z, spread(z, y)),
            lambda a, y: fused.delta(a, spread(a, y)),
        ),
    )


def calibration(
    z: np.ndarray, labels: np.ndarray, weights: np.ndarray, tilt: np.ndarray
) -> tuple[float, float]:
    """The a and b for which softmax(a z + b tilt) has the least log loss, by Newton's method.

    Label smoothing makes a network timid, and lifts rare classes: a undoes the one and b, with the
    classes' log shares as the tilt, the other. SciPy's solvers take longer to import than a small
    table takes to train.
    """
    rows, classes = z.shape
    features = np.stack([z, np.broadcast_to(tilt, z.shape)])  # [2, rows, classes]
    # One imagined mistake keeps a perfect validation score from claiming certainty.
    doubt = 1 / (rows + 2)
    targets = (1 - doubt) * (labels[:, None] == np.arange(classes)) + doubt / classes
    weights, start = weights / weights.mean(), np.array([1.0, 0.0])

    def assess(ab: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.tensordot(ab, features, 1)
        logits -= logits.max(axis=1, keepdims=True)
        log_p = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
        return -weights @ (targets * log_p).sum(axis=1) + np.sum((ab - start) ** 2) / 2, np.exp(
            log_p
        )

    ab, (value, p), reach = start, assess(start), 1.0
    for _ in range(12):
        centred = features - (p * features).sum(axis=2, keepdims=True)
        gradient = np.tensordot(features, weights[:, None] * (p - targets)) + ab - start
        hessian = np.tensordot(centred * (weights[:, None] * p), centred, ((1, 2), (1, 2)))
        trial = ab - reach * np.linalg.solve(hessian + np.eye(2), gradient)
        trial_value, trial_p = assess(trial)
        if trial_value < value and trial[0] > 0:
            ab, value, p, reach = trial, trial_value, trial_p, 1.0
        else:
            reach /= 2
    return float(ab[0]), float(ab[1])


def calibrated(nets: Network, scale: float, shift: np.ndarray) -> Network:
    """Fold z ← scale · z + shift into the last layer, so that the networks stay ordinary."""
    *hidden, last = nets.layers
    weight, bias = np.asarray(last.weight), np.asarray(last.bias)
    moved = (scale * bias + shift).astype(bias.dtype)
    return jax.device_put(Network((*hidden, replace(last, weight=scale * weight, bias=moved))))
