"""Corrections to the last layer's z, so that probabilities and means come out right."""

import numpy as np


def softmax(z: np.ndarray) -> np.ndarray:
    powers = np.exp(z - z.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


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
        pull = np.sum((ab - start) ** 2) / 2
        return pull - weights @ (targets * log_p).sum(axis=1), np.exp(log_p)

    ab, (value, p), reach = start, assess(start), 1.0
    for _ in range(12):
        centred = features - (p * features).sum(axis=2, keepdims=True)
        gradient = np.tensordot(features, weights[:, None] * (p - targets)) + ab - start
        hessian = np.tensordot(centred * (weights[:, None] * p), centred, ((1, 2), (1, 2)))
        trial = ab - reach * np.linalg.solve(hessian + np.eye(2), gradient)
        if np.abs(trial - ab).max() < 1e-3:
            break
        trial_value, trial_p = assess(trial)
        if trial_value < value and trial[0] > 0:
            ab, value, p, reach = trial, trial_value, trial_p, 1.0
        else:
            reach /= 2
    return float(ab[0]), float(ab[1])


def mean_shift(outputs: np.ndarray, ys: np.ndarray, weights: np.ndarray) -> float:
    """The b for which softplus(z + b) has the mean of y, given the outputs softplus(z)."""
    outputs, shares = np.maximum(outputs, 1e-30), weights / weights.sum(dtype=float)
    z = outputs + np.log(-np.expm1(-outputs))
    shift = 0.0
    for _ in range(4):  # Newton's method; the slope of softplus is 1 − e^(−softplus)
        moved = np.logaddexp(0, z + shift)
        step = shares @ (ys - moved) / (shares @ -np.expm1(-moved))
        shift += float(np.clip(step, -1, 1))
    return shift
