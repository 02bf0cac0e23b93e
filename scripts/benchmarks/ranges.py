"""90% ranges on the suite's larger regressions, against MAPIE's conformalised quantile boosting.

The interval score is a range's width, plus 20 times any distance by which it misses. The peer is
LightGBM with its own handling of categories, conformalised on a fifth of the training rows. It runs
with its defaults and with 500 slower trees, and the better score on the test rows counts.
`--held-out` uses the tables that had no part in tuning.
"""

import logging
import sys
import warnings

import numpy as np
from lightgbm import LGBMRegressor
from mapie.regression import ConformalizedQuantileRegressor
from suite import HELD_OUT, Task, read_task, suite_sources
from timing import print_head, print_row

from handprop.sklearn import HandpropRegressor

COVERAGE, FEWEST_TEST_ROWS = 0.9, 700
PEER_SETTINGS = [{}, {"n_estimators": 500, "learning_rate": 0.05}]


def interval_score(y: np.ndarray, bounds: np.ndarray) -> float:
    low, high = bounds.T
    misses = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return float(np.mean(high - low + 2 / (1 - COVERAGE) * misses))


def peer_score(task: Task, train: np.ndarray, test: np.ndarray, settings: dict) -> float:
    texts = task.frame.select_dtypes(exclude="number").columns
    frame = task.frame.astype(dict.fromkeys(texts, "category"))
    frame.columns = [f"x{i}" for i in range(frame.shape[1])]
    trees = LGBMRegressor(objective="quantile", alpha=0.5, verbose=-1, **settings)
    learn, calibrate = np.split(train, [4 * len(train) // 5])
    model = ConformalizedQuantileRegressor(trees, COVERAGE).fit(frame.iloc[learn], task.y[learn])
    model.conformalize(frame.iloc[calibrate], task.y[calibrate])
    return interval_score(task.y[test], model.predict_interval(frame.iloc[test])[1][:, :, 0])


def compare(task: Task) -> float:
    covered, of_highest, ours, theirs = [], [], [], []
    for seed in task.seeds:
        train, test = task.split(seed)
        model = HandpropRegressor(random_state=seed).fit(task.frame.iloc[train], task.y[train])
        rows, y = task.frame.iloc[test], task.y[test]
        bounds, answers = model.predict_interval(rows, COVERAGE), model.predict(rows)
        is_covered = (bounds[:, 0] <= y) & (y <= bounds[:, 1])
        covered.append(is_covered.mean())
        of_highest.append(is_covered[answers >= np.quantile(answers, 0.75)].mean())
        ours.append(interval_score(y, bounds))
        theirs.append([peer_score(task, train, test, each) for each in PEER_SETTINGS])
    ratio = np.mean(ours) / np.mean(theirs, axis=0).min()
    print_row(task.name, f"{np.mean(covered):.1%}", f"{np.mean(of_highest):.1%}", f"{ratio:.2f}")
    return ratio


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)  # MAPIE reports each pair of quantiles that cross
    sources = HELD_OUT if "--held-out" in sys.argv else suite_sources()
    tasks = (read_task(name, source) for name, source in sources.items() if not source.has_classes)
    print_head("Table", "Covered", "Of the highest quarter", "Interval score over MAPIE's")
    ratios = [compare(task) for task in tasks if len(task.y) >= 4 * FEWEST_TEST_ROWS]
    print_row("Geometric mean", "", "", f"{np.exp(np.log(ratios).mean()):.2f}")
