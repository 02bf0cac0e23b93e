"""How good predictions are, with an interval for each score and a trivial baseline beside it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from handprop.tables.target import Target

Z_95 = 1.959964
Measure = Callable[[np.ndarray], dict[str, float]]  # from each row's count in a resample


class Exam(NamedTuple):
    """Held-out rows, encoded."""

    matrix: np.ndarray
    truth: np.ndarray
    units: np.ndarray


def score(
    target: Target, outputs: np.ndarray, truth: np.ndarray, units: np.ndarray | None = None
) -> dict[str, Any]:
    """Scores as JSON values. With `units`, also 95% intervals that resample whole units.

    A class index of −1 is a label that the model does not know. Such a row is a wrong answer, and
    has no log loss.
    """
    rows, measure = len(truth), _measure(target, outputs, truth)
    with np.errstate(invalid="ignore", divide="ignore"):  # one class alone has no ROC curve
        values = measure(np.ones(rows))
        result: dict[str, Any] = {"rows": rows, **_finite(values)}
        if units is None:
            return result
        result["intervals"] = _intervals(measure, values, units)
        trivial = np.broadcast_to(target.shares or target.centre, outputs.shape)
        plain = target.with_threshold(0.5) if target.positive is not None else target
        result["baseline"] = _finite(_measure(plain, trivial, truth)(np.ones(rows)))
    if target.classes:
        result["classes"] = _by_class(target, target.decide(outputs), truth.astype(int))
    if target.positive is not None:
        result |= {"positive": target.classes[target.positive], "threshold": target.threshold}
    return result


def _finite(values: dict[str, float]) -> dict[str, float | None]:
    return {name: float(value) if np.isfinite(value) else None for name, value in values.items()}


def _measure(target: Target, outputs: np.ndarray, truth: np.ndarray) -> Measure:
    if not target.classes:
        return _regression(outputs / target.spread, truth / target.spread, target.spread)
    labels = truth.astype(int)
    is_right, is_known = target.decide(outputs) == labels, labels >= 0
    losses = -np.log(np.maximum(outputs[np.arange(len(labels)), labels], 1e-15)) * is_known
    ranking: Measure | None = None
    if target.positive is not None:
        ranking = _ranking(outputs[:, target.positive], labels == target.positive)

    def measure(counts: np.ndarray) -> dict[str, float]:
        return {
            "accuracy": counts @ is_right / counts.sum(),
            "log_loss": counts @ losses / (counts @ is_known),
            **(ranking(counts) if ranking else {}),
        }

    return measure


def _regression(outputs: np.ndarray, truth: np.ndarray, unit: float) -> Measure:
    errors, truth = np.abs(outputs - truth), truth - truth[0]

    def measure(counts: np.ndarray) -> dict[str, float]:
        shares = counts / counts.sum()
        square, variance = shares @ errors**2, shares @ (truth - shares @ truth) ** 2
        return {
            "rmse": unit * np.sqrt(square),
            "mae": unit * shares @ errors,
            "r2": 1 - square / variance,
        }

    return measure


def _ranking(scores: np.ndarray, is_positive: np.ndarray) -> Measure:
    """The area under the ROC curve, and average precision. Tied scores form one step."""
    _, step = np.unique(-scores, return_inverse=True)

    def measure(counts: np.ndarray) -> dict[str, float]:
        hits, misses = (np.bincount(step, counts * side) for side in (is_positive, ~is_positive))
        found, flagged = np.cumsum(hits), np.cumsum(hits + misses)
        return {
            "roc_auc": misses @ (found - hits / 2) / (hits.sum() * misses.sum()),
            "pr_auc": hits @ (found / np.maximum(flagged, 1)) / hits.sum(),
        }

    return measure


def _intervals(measure: Measure, values: dict[str, float], units: np.ndarray) -> dict[str, Any]:
    _, unit = np.unique(units, return_inverse=True)
    count, random = unit.max() + 1, np.random.default_rng(0)
    resamples = [
        measure(
            np.bincount(random.integers(count, size=count), minlength=count)[unit].astype(float)
        )
        for _ in range(np.clip(4_000_000 // len(unit), 100, 400))
    ]
    intervals: dict[str, Any] = {}
    for name in values:
        found = [each[name] for each in resamples if np.isfinite(each[name])]
        intervals[name] = (
            np.quantile(found, [0.025, 0.975]).tolist() if found and count > 1 else None
        )
    if "accuracy" in values:
        # Resamples of a perfect score are all perfect. Wilson's interval still shows the doubt.
        p, k = values["accuracy"], Z_95**2 / len(unit)
        half = np.sqrt(k * p * (1 - p) + k * k / 4)
        ends = [(p + k / 2 + side * half) / (1 + k) for side in (-1, 1)] + (
            intervals["accuracy"] or []
        )
        intervals["accuracy"] = [max(0.0, float(min(ends))), min(1.0, float(max(ends)))]
    return intervals


def _by_class(target: Target, answers: np.ndarray, labels: np.ndarray) -> list[dict[str, Any]]:
    true, said, right = (
        np.bincount(indices, minlength=len(target.classes)).tolist()
        for indices in (labels[labels >= 0], answers, answers[answers == labels])
    )
    return [
        {
            "class": label,
            "rows": true[i],
            "precision": right[i] / said[i] if said[i] else None,
            "recall": right[i] / true[i] if true[i] else None,
        }
        for i, label in enumerate(target.classes)
    ]


def suggests_overfitting(training: dict[str, Any], test: dict[str, Any]) -> bool:
    """Whether the training score is well above the test score, and above its whole interval."""
    name, margin = ("accuracy", 0.05) if "accuracy" in test else ("r2", 0.1)
    if None in (training[name], test[name], test["intervals"][name]):
        return False
    # Rows with a label that the model never saw are wrong for another reason.
    known = sum(c["rows"] for c in test["classes"]) / test["rows"] if "classes" in test else 1
    return bool(known * training[name] > max(test[name] + margin, test["intervals"][name][1]))
