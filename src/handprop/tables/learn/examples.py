"""What the networks see: the training rows, copies with their ids hidden, and validation folds."""

from typing import NamedTuple

import numpy as np

from handprop.tables.decide.splitting import (
    CLUSTER_FOLDS,
    HIDDEN_IDS,
    ROW_FOLDS,
    random_stream,
    validation_rows,
)
from handprop.tables.encode.encoding import OTHER
from handprop.tables.encode.schema import Encoded, Schema
from handprop.tables.encode.series_scales import NEW_SERIES, SPREAD
from handprop.tables.learn.problem import Problem

HIDDEN_SHARE, MOST_COPIES = 0.2, 200_000


class Examples(NamedTuple):
    matrix: np.ndarray
    ys: np.ndarray
    weights: np.ndarray
    held: np.ndarray | None  # [members, examples]: whether each network validates on each


def examples_of(problem: Problem) -> Examples:
    schema, rows, weights, held = problem.schema, problem.rows, problem.weights, folds_of(problem)
    if (schema.series and schema.series.columns) or schema.id_entries:
        sources, copies = _with_hidden_ids(problem)
        every = np.concatenate([np.arange(len(weights)), sources])
        rows = Encoded(np.concatenate([rows.matrix, copies]), rows.truth[every])
        weights, held = weights[every], None if held is None else held[:, every]
    if schema.series:  # an error in a series that moves a lot costs more, in the target's units
        weights, spreads = weights.copy(), problem.rows.matrix[:, SPREAD]
        weights[: len(spreads)] *= spreads / spreads.mean()
    return Examples(rows.matrix, schema.for_network(rows), weights.astype(np.float32), held)


def with_new_series(schema: Schema, rows: Encoded) -> Encoded:
    """A forecast's rows, and then every fifth again as if its series were new."""
    copies = rows.matrix[::5].copy()
    copies[:, schema.id_entries] = OTHER
    if schema.series and schema.series.columns:
        copies[:, -len(NEW_SERIES) :] = NEW_SERIES
    return Encoded(np.concatenate([rows.matrix, copies]), np.append(rows.truth, rows.truth[::5]))


def _with_hidden_ids(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Some rows again, as if their ids were new. So one model answers for known and new ids."""
    schema, matrix = problem.schema, problem.rows.matrix
    random = random_stream(problem.recipe.seed, HIDDEN_IDS)
    share = 1 if problem.expects_new_groups else HIDDEN_SHARE
    sources = random.permutation(len(matrix))[: min(MOST_COPIES, round(share * len(matrix)))]
    copies, entries = matrix[sources], schema.id_entries
    if entries:  # each copy hides one id, and each of the others half the time
        first = random.integers(len(entries), size=len(copies))
        for number, entry in enumerate(entries):
            copies[(first == number) | (random.random(len(copies)) < 0.5), entry] = OTHER
    if schema.series and schema.series.columns:
        copies[:, -len(NEW_SERIES) :] = NEW_SERIES
    return sources, copies


def folds_of(problem: Problem) -> np.ndarray | None:
    """[folds, rows]: whether each validates on each. None if there can be no validation."""
    recipe, (_, truth, clusters) = problem.recipe, problem.rows
    assert clusters is not None
    strata = truth if problem.schema.target.classes else None

    def folds(ids: np.ndarray, share: float, use: int) -> np.ndarray | None:
        return validation_rows(ids, strata, share, problem.folds, random_stream(recipe.seed, use))

    held = folds(clusters, recipe.validation_fraction, CLUSTER_FOLDS)
    if problem.expects_new_groups:  # whole groups alone would not reward learning a known id
        single = folds(np.arange(len(truth)), recipe.validation_fraction / 2, ROW_FOLDS)
        if single is not None:
            held = single if held is None else held | single
    if held is None or not all(
        (side * problem.weights).any(axis=1).all() for side in (held, ~held)
    ):
        return None
    return held
