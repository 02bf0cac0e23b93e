"""Exported models in onnxruntime: how far they are from `predict`, and one row against CatBoost.

A twentieth of the test rows' cells are emptied, and another twentieth of the categories are new.
The difference is the largest in any probability, or in any answer over the answers' deviation.
The timed row is made beforehand. CatBoost gets it as a frame, as a list, and as a `Pool`,
in which its categories have already been hashed.
"""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from suite import Task, read_task, suite_sources
from timing import figure, print_head, print_row, race, versus

import handprop as hp
from handprop import tables


def spoilt(frame: pd.DataFrame) -> pd.DataFrame:
    random, frame = np.random.default_rng(0), frame.copy()
    for name in frame:
        draws = random.random(len(frame))
        if frame[name].dtype.kind not in "iuf":
            frame[name] = frame[name].astype(object).mask(draws > 0.95, "never seen")
        frame[name] = frame[name].mask(draws < 0.05)
    return frame


def feed_for(session: onnxruntime.InferenceSession, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    return {
        each.name: frame[each.name].to_numpy(float)
        if each.type == "tensor(double)"
        else frame[each.name].astype(object).fillna("").map(str).to_numpy(object)
        for each in session.get_inputs()
    }


def compare(task: Task, path: Path) -> None:
    train, test = task.split(0)
    kind = "classify" if task.has_classes else "regress"
    model = tables.train(task.frame.iloc[train], task.y[train], task=kind, test_fraction=0).model
    hp.export(path, model)
    session, rows = onnxruntime.InferenceSession(path), spoilt(task.frame.iloc[test])
    found = session.run(None, feed_for(session, rows))
    if task.has_classes:
        difference = np.abs(found[1] - model.predict_proba(rows)).max()
        np.testing.assert_array_equal(found[0], model.predict(rows))
    else:
        difference = np.abs(found[0] - model.predict(rows)).max() / found[0].std()

    texts = list(task.frame.select_dtypes(exclude="number").columns)
    frame = task.frame.assign(**{name: task.frame[name].fillna("").map(str) for name in texts})
    peer = (CatBoostClassifier if task.has_classes else CatBoostRegressor)(
        cat_features=texts, verbose=False, allow_writing_files=False
    ).fit(frame.iloc[train], task.y[train])
    answer, row = peer.predict_proba if task.has_classes else peer.predict, frame.iloc[test[:1]]
    jobs = {
        "handprop": partial(session.run, None, feed_for(session, task.frame.iloc[test[:1]])),
        "list": partial(answer, row.to_numpy(object)[0].tolist(), thread_count=1),
        "frame": partial(answer, row, thread_count=1),
        "pool": partial(answer, Pool(row, cat_features=texts), thread_count=1),
    }
    times = race(jobs, turns=5, least=0.05)
    cells = [figure(times["handprop"].seconds * 1e6)]
    cells += [versus(times, form, 1e6) for form in ("frame", "list", "pool")]
    print_row(task.name, f"{difference:.0e}", f"{path.stat().st_size / 1e6:.1f}", *cells)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_head(
        "Table", "Difference", "File, MB", "One row, µs", "CatBoost, a frame", "A list", "A `Pool`"
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, source in suite_sources().items():
            compare(read_task(name, source), Path(folder) / "model.onnx")
