"""Reasons against exact Shapley values, and their time against shap's model-agnostic explainer.

The exact values try every set of columns, with 500 training rows as the background. The peer,
`shap.Explainer`, has its defaults, which take 100. It calls the model on rows that are
already encoded, so that reading a frame costs it nothing. Both are timed on 30 test rows, once
they have compiled.
"""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import shap
from suite import HELD_OUT, Source, Task, as_task, data_folder, read_task, suite_sources
from timing import figure, print_head, print_row

from handprop import tables

ROWS, BACKGROUND, PEER_BACKGROUND = 30, 500, 100


def timed(job: Callable[[], Any]) -> tuple[float, Any]:
    start, result = time.perf_counter(), job()
    return time.perf_counter() - start, result


def compare(task: Task) -> None:
    train, test = task.split(0)
    kind = "classify" if task.has_classes else "regress"
    model = tables.train(task.frame.iloc[train], task.y[train], task=kind, test_fraction=0).model
    rows = task.frame.iloc[test[:ROWS]]
    first, _ = timed(lambda: model.reasons(rows))
    seconds, reasons = min(
        (timed(lambda: model.reasons(rows)) for _ in range(3)), key=lambda r: r[0]
    )

    # shap mixes row numbers, and each stands for that row's cell in that column.
    matrix = model.read(task.frame.iloc[[*train[:BACKGROUND], *test[:ROWS]]], {})
    numbers = np.tile(np.arange(len(matrix), dtype=float)[:, None], len(model.used))

    def answer(mixed: np.ndarray) -> np.ndarray:
        return model.outputs(np.take_along_axis(matrix, mixed.astype(int)[:, model.owners], 0))

    background, asked = numbers[:BACKGROUND], numbers[BACKGROUND:]
    exact = shap.ExactExplainer(answer, shap.maskers.Independent(background, BACKGROUND))(
        asked, silent=True
    ).values
    peer = shap.Explainer(answer, background[:PEER_BACKGROUND])
    peer(asked[:2], silent=True)
    peer_seconds, _ = timed(lambda: peer(asked, silent=True))

    if task.has_classes:
        exact = exact[np.arange(ROWS), :, [model.target.index_of(c) for c in reasons.explained]]
    ours = reasons.values[:, [encoding.kind != "ignore" for encoding in model.encodings]]
    cosines = (ours * exact).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(exact, axis=1)
    times = figure(1e3 * seconds / ROWS), f"{peer_seconds / seconds:.0f}×", f"{first:.1f}"
    print_row(task.name, model.target.summary, len(model.used), f"{cosines.mean():.3f}", *times)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    names = "Cosine", "ms per row", "Faster than shap", "First call, s"
    print_head("Table", "Task", "Columns", *names)
    sources = suite_sources() | HELD_OUT | {"Mroz": Source("carData", "lfp", True)}
    for name in ("diamonds", "txhousing", "cps1988", "taxi", "flchain", "Mroz", "BEPS"):
        compare(read_task(name, sources[name]))
    for name, has_classes in (("concrete", False), ("abalone", False)):
        frame = pd.read_csv(data_folder() / f"{name}.csv")
        compare(as_task(name, frame, frame.columns[-1], has_classes))
