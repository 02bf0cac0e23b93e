"""The series that a forecast's report draws."""

from typing import Any

import numpy as np

from handprop.interface.batches import evenly
from handprop.research.insights import Subject
from handprop.tables.pipeline import Workings
from handprop.views.charts import MOST_POINTS, Forecast
from handprop.views.text import shortened

MOST_SERIES = 6


def forecasts(subject: Subject, workings: Workings, bounds: np.ndarray) -> list[Forecast]:
    """Some of the series, evenly from the highest to the lowest."""
    timeline, training, test = workings.timeline, subject.training, subject.test
    if (
        timeline is None
        or test is None
        or not {timeline.time, *timeline.keys} <= {*subject.columns}
    ):
        return []
    rows = np.concatenate([training.rows, test.rows])
    truth, start = np.concatenate([training.truth, test.truth]), len(training.truth)
    times = subject.values(rows, subject.columns.index(timeline.time))
    keys: list[Any] = [subject.values(rows, subject.columns.index(name)) for name in timeline.keys]
    if times is None or times.dtype == object or any(key is None for key in keys):
        return []
    labels = [
        [f"{name}: {_text(value)}" for value in key]
        for name, key in zip(timeline.keys, keys, strict=True)
    ]
    names = np.array(
        [", ".join(each) for each in zip(*labels, strict=True)] or ["All rows"] * len(rows)
    )
    distinct, series = np.unique(names[start:], return_inverse=True)
    by_level = distinct[np.argsort(-np.bincount(series, test.truth) / np.bincount(series))]

    found = []
    for name in by_level[evenly(len(by_level), MOST_SERIES)]:
        own = np.flatnonzero((names == name) & ~np.isnan(times))
        own = own[np.argsort(times[own], kind="stable")]
        later = own[own >= start]
        earlier = own[own < start][-2 * len(later) :]
        earlier, later = (part[evenly(len(part), MOST_POINTS)] for part in (earlier, later))
        past, ahead = np.concatenate([earlier, later]), later - start
        title = shortened(str(name), 300)
        found.append(
            Forecast(
                title, times[past], truth[past], times[later], test.outputs[ahead], bounds[ahead]
            )
        )
    return found


def _text(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)
