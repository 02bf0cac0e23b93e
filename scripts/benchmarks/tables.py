"""The default table model against scikit-learn's MLP, boosted trees and RealMLP.

    HANDPROP_DATA=folder python scripts/benchmarks/tables.py [--models handprop,trees] [--others]

Each handprop fit runs in a fresh process with no cache, so its time includes compiling.
Three quarters of the rows train, for seeds 0 to 2, or seed 0 alone from 10,000 rows up. Error is
the error rate, or RMSE over the test targets' standard deviation. All models use their defaults.
"""

import argparse
import multiprocessing
import os
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets, ensemble, neural_network
from sklearn.compose import (
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.impute import SimpleImputer
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

# The target column (None for the last of a file with no header), and whether it holds classes.
TABLES = {
    "adult_train": ("target", True),
    "bank": ("y", True),
    "letter": ("letter", True),
    "spambase": (None, True),
    "credit-g": ("default", True),
    "abalone": (None, False),
    "concrete": ("strength", False),
    "winequality-white": ("quality", False),
    "seoul_bike": ("Rented Bike Count", False),
}
# The defaults were chosen without looking at these.
OTHERS = {
    "winequality-red": ("quality", False),
    "auto-mpg": ("mpg", False),
    "digits": ("target", True),
    "breast_cancer": ("target", True),
    "diabetes": ("target", False),
}
MODELS = ["handprop", "mlp", "trees", "realmlp"]


def read(name: str) -> tuple[pd.DataFrame, np.ndarray]:
    target, has_classes = (TABLES | OTHERS)[name]
    if hasattr(datasets, f"load_{name}"):
        frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    else:
        path = Path(os.environ["HANDPROP_DATA"]) / f"{name}.csv"
        separator = ";" if name.startswith(("bank", "wine")) else ","
        frame = pd.read_csv(path, sep=separator, header=0 if target else None).rename(columns=str)
        if name == "auto-mpg":  # RealMLP takes no missing numbers
            frame = frame.drop(columns="name").apply(pd.to_numeric, errors="coerce").dropna()
    y = frame.pop(target or frame.columns[-1]).to_numpy()
    frame = frame.drop(columns="Date", errors="ignore")
    frame = frame.astype(dict.fromkeys(frame.select_dtypes(exclude="number"), "category"))
    return frame, np.unique(y, return_inverse=True)[1] if has_classes else y.astype(float)


def build(model: str, has_classes: bool, seed: int) -> Any:
    kind = "Classifier" if has_classes else "Regressor"
    if model == "handprop":
        from handprop import sklearn

        return getattr(sklearn, f"Handprop{kind}")(random_state=seed)
    if model == "realmlp":
        import pytabkit

        return getattr(pytabkit, f"RealMLP_TD_{kind}")(random_state=seed)
    if model == "trees":
        return getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=seed)
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_include="category")),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
        sparse_threshold=0,
    )
    mlp = make_pipeline(encoder, getattr(neural_network, f"MLP{kind}")(random_state=seed))
    return mlp if has_classes else TransformedTargetRegressor(mlp, transformer=StandardScaler())


def trial(model: str, name: str, seed: int) -> tuple[float, float, float]:
    """Error, log loss and seconds."""
    warnings.simplefilter("ignore")
    (frame, y), has_classes = read(name), (TABLES | OTHERS)[name][1]
    train, test = np.split(np.random.default_rng(seed).permutation(len(y)), [3 * len(y) // 4])
    estimator, rows = build(model, has_classes, seed), frame.iloc[train]
    start = time.perf_counter()
    estimator.fit(rows, y[train])
    seconds = time.perf_counter() - start
    answers = np.ravel(estimator.predict(frame.iloc[test]))
    if not has_classes:
        return np.sqrt(np.mean((answers - y[test]) ** 2)) / y[test].std(), np.nan, seconds
    loss = log_loss(y[test], estimator.predict_proba(frame.iloc[test]))
    return np.mean(answers != y[test]), loss, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", default=",".join(MODELS), help="handprop first")
    parser.add_argument("--others", action="store_true", help="tables that tuned no default")
    options = parser.parse_args()
    models, tables = options.models.split(","), OTHERS if options.others else TABLES
    spawn = multiprocessing.get_context("spawn")

    def run(model: str, name: str, seed: int) -> tuple[float, float, float]:
        if model != "handprop":
            return trial(model, name, seed)
        with ProcessPoolExecutor(1, spawn) as fresh:
            return fresh.submit(trial, model, name, seed).result()

    print("Error / log loss (seconds per fit)\n")
    print("| Table |", " | ".join(models), "|\n| --- |" + " --- |" * len(models), flush=True)
    results = []
    for name in tables:
        seeds = range(3 if len(read(name)[1]) < 10_000 else 1)
        runs = [[run(m, name, seed) for m in models] for seed in seeds]
        results.append(np.mean(runs, axis=0))
        cells = (
            f"{e:.4f} / {loss:.3f} ({s:.1f})".replace(" / nan", "") for e, loss, s in results[-1]
        )
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
    means = np.exp(np.nanmean(np.log(results), axis=0))
    print(
        "\nGeometric means:",
        *(
            f"{m} {e:.4f} / {loss:.3f} ({s:.2f});"
            for m, (e, loss, s) in zip(models, means, strict=True)
        ),
    )
    for model, (error, loss, seconds) in zip(models[1:], means[0] / means[1:], strict=True):
        print(
            f"Against {model}: error ×{error:.3f}, log loss ×{loss:.3f}, speed ×{1 / seconds:.2f}"
        )


if __name__ == "__main__":
    main()
