"""The report's parts for acting on answers: a threshold to move, or the ranges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from handprop.research.insights import Scored, Subject
from handprop.tables.act.ranges import USUAL_COVERAGE
from handprop.tables.tasks.tally import EVERY_THRESHOLD, Tally
from handprop.views import charts, scoring
from handprop.views.charts import Forecast
from handprop.views.scoring import Scores, share


class Acting(NamedTuple):
    """What a table model adds to a bare network's report."""

    is_table_model: bool = False
    out_of_fold: Scored | None = None
    bounds: np.ndarray | None = None  # of the rows that are judged
    forecasts: Sequence[Forecast] = ()


def slider(subject: Subject, scores: Scores, acting: Acting) -> dict[str, Any] | None:
    if (positive := subject.positive) is None:
        return None
    lowest = min(0.01, float(np.mean(subject.training.truth == positive)) / 10)
    # Below a tenth, steps of about a tenth of the threshold are fine enough.
    usual = [
        t for i, t in enumerate(EVERY_THRESHOLD) if lowest <= t < 1 and (t >= 0.1 or i % 5 == 1)
    ]
    thresholds = sorted({*usual, scores["threshold"]})
    sets = {"training rows": subject.training}
    if acting.out_of_fold:
        sets = {"training rows, out of fold": acting.out_of_fold}
    if subject.test:
        sets["test rows"] = subject.test
    tallies = {
        name: Tally.of(rows.outputs[:, positive], rows.truth == positive, thresholds)
        for name, rows in sets.items()
    }
    names = ["rows flagged", "recall", "precision", "missed", "false alarms"]
    stops = [
        {
            "threshold": f"{threshold:g}",
            "rows": list(
                zip(names, *(_cells(t, threshold) for t in tallies.values()), strict=True)
            ),
        }
        for threshold in thresholds
    ]
    return {
        "positive": subject.classes[positive],
        "sets": list(tallies),
        "stops": stops,
        "start": thresholds.index(scores["threshold"]),
        "is_saved": acting.is_table_model,
    }


def _cells(tally: Tally, threshold: float) -> list[str]:
    rates, place = tally.rates(threshold), tally.thresholds.index(threshold)
    found, flagged = tally.found[place], tally.flagged[place]
    shares = (share(rates[name]) for name in ("flagged", "recall", "precision"))
    return [*shares, f"{tally.positives - found:,}", f"{flagged - found:,}"]


def ranges_section(subject: Subject, scores: Scores, acting: Acting) -> dict[str, Any] | None:
    if acting.bounds is None:
        return None
    judged, (low, high) = subject.judged, acting.bounds.T
    text = "No rows were held out to measure the ranges on, so these are training rows."
    if subject.test:
        is_covered = (low <= judged.truth) & (judged.truth <= high)
        is_high = judged.outputs >= np.quantile(judged.outputs, 0.75)
        text = (
            f"The {USUAL_COVERAGE:.0%} ranges hold {is_covered.mean():.1%} of the test rows'"
            f" true values, and {is_covered[is_high].mean():.1%} in the quarter with the highest"
            " answers."
        )
    return {
        "text": text,
        "warning": scoring.ranges_warning(scores),
        "table": "ranges" in scores and scoring.ranges_table(scores),
        "chart": charts.svg(charts.ranges, subject, acting.bounds),
        "forecasts": [
            (each.name, charts.svg(charts.forecast, subject, each, size=(4.2, 2.6)))
            for each in acting.forecasts
        ],
    }
