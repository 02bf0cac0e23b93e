"""How good answers are, with an interval for each score and a trivial baseline beside it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from handprop.tables.encode.schema import Encoded
from handprop.tables.model import TableModel, row_blocks
from handprop.tables.tasks import Target
from handprop.tables.tasks.classification import Measure

Z_95 = 1.959964
SCORED_COVERAGES = (0.5, 0.8, 0.9, 0.95)

type Scores = dict[str, Any]  # as JSON values
type Outputs = Callable[[slice], np.ndarray]  # for some rows, since all may not fit in memory


class LastValues(NamedTuple):
    """A forecast's baseline: the latest known answer of each row's series."""

    table: np.ndarray  # [series, ...] as the target's `as_numbers`, with NaN if there is none
    series: np.ndarray  # of each row
    description: str


def score_model(model: TableModel, rows: Encoded, last: LastValues | None = None) -> Scores:
    def outputs(block: slice) -> np.ndarray:
        return model.outputs(rows.matrix[block])

    return score(model.target, outputs, rows.truth, rows.clusters, last)


def score_new_rows(model: TableModel, rows: Encoded, last: LastValues | None = None) -> Scores:
    """For rows that the model has not learnt. Only those can show how often its ranges hold."""
    if model.ranges is None:
        return score_model(model, rows, last)
    answers, ranges = model.outputs(rows.matrix), []
    for coverage in (each for each in SCORED_COVERAGES if each <= model.ranges.most_coverage):
        low, high = model.bounds(rows.matrix, answers, coverage).T
        covered = float(np.mean((low <= rows.truth) & (rows.truth <= high)))
        ranges.append(
            {"coverage": coverage, "covered": covered, "width": float(np.mean(high - low))}
        )
    scores = score(model.target, answers.__getitem__, rows.truth, rows.clusters, last)
    return scores | {"ranges": ranges}


def score(
    target: Target,
    outputs: Outputs,
    truth: np.ndarray,
    clusters: np.ndarray | None = None,
    last: LastValues | None = None,
) -> Scores:
    """With `clusters`, also the baseline, and 95% intervals that resample whole clusters."""
    marks, once = _marks(target, outputs, truth), np.ones(len(truth))
    with np.errstate(invalid="ignore", divide="ignore"):  # one class alone has no ROC curve
        measure = target.measure(marks)
        values = measure(once)
        scores: Scores = {"rows": len(truth), **_finite(values)}
        if clusters is None:
            return scores
        scores["intervals"] = _intervals(measure, values, clusters)

        unknown = np.nan * target.as_numbers(truth[:1])
        usual = f"{target.usual_answer} of the training rows"
        constant = _baseline(target, truth, LastValues(unknown, np.zeros(len(truth), int), usual))
        scores["baseline"] = constant if last is None else _baseline(target, truth, last)
    scores["beats_baseline"] = _beats(target, scores, scores["baseline"])
    scores["beats_constant"] = _beats(target, scores, constant)
    return scores | target.details(marks)


def _marks(target: Target, outputs: Outputs, truth: np.ndarray) -> np.ndarray:
    blocks = row_blocks(len(target.classes), len(truth))
    return np.concatenate([target.marks(outputs(block), truth[block]) for block in blocks])


def _baseline(target: Target, truth: np.ndarray, last: LastValues) -> Scores:
    if getattr(target, "positive", None) is not None:
        target = target.with_threshold(0.5)
    marks = _marks(target, lambda block: target.baseline(last.table[last.series[block]]), truth)
    return _finite(target.measure(marks)(np.ones(len(truth)))) | {"answer": last.description}


def _beats(target: Target, scores: Scores, baseline: Scores) -> bool:
    """Whether the error is at least 1% lower.

    Class weights spoil the log loss, so a clearly better accuracy or ranking counts too.
    """
    error, trivial = scores[target.error_name], baseline[target.error_name]
    if error is not None and trivial is not None and error < 0.99 * trivial:
        return True
    intervals = {name: scores["intervals"].get(name) for name in ("accuracy", "roc_auc")}
    return any(ends and ends[0] > baseline[name] for name, ends in intervals.items())


def _finite(values: dict[str, float]) -> dict[str, Any]:
    return {name: float(value) if np.isfinite(value) else None for name, value in values.items()}


def _intervals(measure: Measure, values: dict[str, float], clusters: np.ndarray) -> dict[str, Any]:
    _, cluster = np.unique(clusters, return_inverse=True)
    count, random = cluster.max() + 1, np.random.default_rng(0)
    resamples = [
        measure(
            np.bincount(random.integers(count, size=count), minlength=count)[cluster].astype(float)
        )
        for _ in range(np.clip(4_000_000 // len(cluster), 100, 400))
    ]
    intervals: dict[str, Any] = {}
    for name in values:
        found = [each[name] for each in resamples if np.isfinite(each[name])]
        intervals[name] = (
            np.quantile(found, [0.025, 0.975]).tolist() if found and count > 1 else None
        )
    if "accuracy" in values:
        # Resamples of a perfect score are all perfect. Wilson's interval still shows the doubt.
        p, k = values["accuracy"], Z_95**2 / len(cluster)
        half = np.sqrt(k * p * (1 - p) + k * k / 4)
        wilson = [(p + k / 2 - half) / (1 + k), (p + k / 2 + half) / (1 + k)]
        ends = wilson + (intervals["accuracy"] or [])
        intervals["accuracy"] = [max(0.0, float(min(ends))), min(1.0, float(max(ends)))]
    return intervals


def suggests_overfitting(training: dict[str, Any], test: dict[str, Any]) -> bool:
    """Whether the training score is well above the test score, and above its whole interval."""
    name, margin = ("accuracy", 0.05) if "accuracy" in test else ("r2", 0.1)
    if None in (training[name], test[name], test["intervals"][name]):
        return False
    # Rows with a label that the model never saw are wrong for another reason.
    known = sum(c["rows"] for c in test["classes"]) / test["rows"] if "classes" in test else 1
    return bool(known * training[name] > max(test[name] + margin, test["intervals"][name][1]))
