"""From a table to a model, its scores and its notes: read, decide, split, encode, train, score.

The command and the estimators both call `train`.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from handprop.tables.act.thresholds import NO_TALLY, expect_one_aim, needs_tally
from handprop.tables.decide.dataset import Dataset, gather
from handprop.tables.decide.odd_values import odd_values
from handprop.tables.decide.series import Timeline
from handprop.tables.decide.splitting import held_out
from handprop.tables.encode.schema import Encoded, Schema
from handprop.tables.learn.examples import folds_of
from handprop.tables.learn.finishing import finished, with_threshold_of
from handprop.tables.learn.forecasting import TRIAL_NETWORKS, approaches, best_approach, needs_trial
from handprop.tables.learn.learning import Interrupted, Learnt
from handprop.tables.learn.problem import Approach, encode_rows, prepare
from handprop.tables.learn.recipe import given_settings
from handprop.tables.learn.trainer import Trainer, Watcher
from handprop.tables.learn.validation import OutOfFold
from handprop.tables.model import TableModel
from handprop.tables.notes import Note, Notes, counted
from handprop.tables.read.files import read_table
from handprop.tables.read.layout import Expected
from handprop.tables.read.table import Places
from handprop.tables.score.held_out import TestTable, last_values
from handprop.tables.score.scores import LastValues, Scores, score_model, score_new_rows
from handprop.tables.score.verdict import verdict
from handprop.tables.settings import Settings
from handprop.tables.telling import (
    note_approach,
    note_guesses,
    note_shared_rows,
    note_split,
)


class Origin(NamedTuple):
    """Where some rows are in the user's table."""

    places: Places
    positions: np.ndarray  # among its rows of data, from 0
    is_test_table: bool = False


class Workings(NamedTuple):
    """What a report needs: the model that was scored, and its rows."""

    learnt: Learnt
    training: Encoded
    test: Encoded | None
    wild: Encoded  # the rows that were left out for their target
    origins: list[Origin]  # of the training rows, the wild ones and the test rows
    is_file: bool
    timeline: Timeline | None  # after a split by time


@dataclass(frozen=True, repr=False)
class TrainedTable:
    model: TableModel
    scores: dict[str, Scores]  # under "training" and, if any rows were held out, "test"
    notes: list[Note]  # the verdict comes first, if there is one
    verdict: Note | None  # that the model is no better than its baseline, or overfits
    out_of_fold: OutOfFold | None  # of the scored model, with positions in the whole table
    workings: Workings
    remove_checkpoints: Callable[[], None]  # for a caller that asked for them, once it has saved

    def __repr__(self) -> str:
        return f"TrainedTable({self.model!r}, {counted(len(self.notes), 'note')})"


class Split(NamedTuple):
    training: np.ndarray
    test: np.ndarray
    wild: np.ndarray


def train(
    table: Any,
    target: Any = None,
    settings: Settings | None = None,
    *,
    test: Any = None,
    sample_weight: Any = None,
    watcher: Watcher | None = None,
    **options: Any,
) -> TrainedTable:
    """Train the default model on a table, and score it on rows that it has not seen.

    `table` is a file's path, a pandas, Polars or Arrow table, an array, a dict of columns or a list
    of records. `target` is a column's name, or the answers themselves. `options` are those of
    `handprop train`, as `Settings` names them. `test` is a second table to score on, in place of
    a share of the first.

    The result has the `model`, its `scores` and the `notes`. A note which says that answers may be
    wrong is also raised as a `TableWarning`. Bad or ambiguous input raises a `ValueError`.
    """
    settings, watcher = replace(settings or Settings(), **options), watcher or Watcher()
    _expect_valid(settings)
    notes = Notes(watcher.note)

    # Read the table, and decide what its columns and rows are for.
    expected = Expected(names=[target] if isinstance(target, str) else [])
    data = gather(
        read_table(table, settings, expected, notes), target, sample_weight, settings, notes
    )
    wild_targets, known_cause = odd_values(data, notes)

    # Split and encode. Every fault in the input shows here, before any training.
    split = _split(
        data, wild_targets, settings, 0 if test is not None else settings.test_fraction, notes
    )
    problem = prepare(data, split.training, settings, Approach(), notes)
    if needs_tally(settings):
        problem.schema.target.expect_two_classes()
        if folds_of(problem) is None:
            raise ValueError(NO_TALLY)
    note_guesses(problem.schema, notes)
    test_table = None if test is None else _read_test(test, settings, problem.schema, notes)
    watcher.planned(problem)

    # Train. A forecast first tries a few approaches, and at the end learns the test rows too.
    candidates = approaches(data, problem)
    has_trial = needs_trial(candidates, data, problem)
    learns_latest = data.is_split_by_time and len(split.test) > 0
    networks = problem.most_networks * (2 if learns_latest else 1)
    networks += TRIAL_NETWORKS * len(candidates) if has_trial else 0
    trainer = Trainer(watcher, notes, problem.is_quick, networks)
    approach, trial = candidates[0], None
    if has_trial:
        approach, trial = best_approach(candidates, data, split.training, settings, trainer)
    if approach != Approach():
        problem = prepare(data, split.training, settings, approach, Notes())
        note_approach(approach, data, notes)

    def finish(learnt: Learnt) -> Learnt:
        with trainer.on_device():
            return learnt._replace(model=finished(learnt, data, trial))

    def with_threshold(learnt: Learnt) -> Learnt:
        return learnt._replace(model=learnt.model.with_threshold_for(settings, notes))

    try:
        learnt = with_threshold(finish(trainer.learn(problem, is_reported=True)))
    except Interrupted as stop:
        raise Interrupted(with_threshold(finish(stop.learnt))) from None
    model = scored_model = learnt.model
    if learns_latest:
        every = np.union1d(split.training, split.test)
        try:
            model = finish(trainer.learn(prepare(data, every, settings, approach, Notes()))).model
        except KeyboardInterrupt:
            raise Interrupted(learnt) from None
        model = with_threshold_of(scored_model, model)
        notes.say("The saved model has also learnt the test rows, since they are the latest.")
    watcher.progress(1)

    # Score.
    test_rows, answered, last = _test_rows(scored_model, data, split, test_table)
    # Only the last set of scores needs intervals, and those need the clusters.
    training = problem.rows if test_rows is None else problem.rows._replace(clusters=None)
    scores = {}
    if test_rows is not None or watcher.wants_scores:
        scores["training"] = score_model(scored_model, training)
    if test_rows is not None:
        scores["test"] = score_new_rows(scored_model, test_rows, last)
    if test_table and test_rows:
        note_shared_rows(training, test_rows, notes)
    finding = verdict(scores, learnt.validation_error, data, scored_model, known_cause)
    every_note = list(notes)
    if finding:  # which may repeat a note, as its cause
        every_note = [finding, *(note for note in notes if note.text not in finding.text)]
    watcher.finished(every_note)

    wild = encode_rows(scored_model, data, split.wild)
    rows = np.concatenate([split.training, split.wild, split.test])
    origins = [Origin(data.places.of(rows), data.positions[rows])]
    if test_table:
        origins.append(Origin(test_table.table.places.of(answered), answered, is_test_table=True))
    timeline = data.timeline if data.is_split_by_time else None
    is_file = isinstance(table, str | os.PathLike)
    workings = Workings(learnt, training, test_rows, wild, origins, is_file, timeline)
    remove = trainer.checkpoints.remove if trainer.checkpoints else lambda: None
    found = learnt.out_of_fold
    found = found and found._replace(rows=data.positions[split.training[found.rows]])
    return TrainedTable(model, scores, every_note, finding, found, workings, remove)


def _expect_valid(settings: Settings) -> None:
    settings.expect_known_words()
    given_settings(settings)
    expect_one_aim(settings)
    if not 0 <= settings.test_fraction < 1:
        raise ValueError(f"--test-fraction must lie in [0, 1), not {settings.test_fraction}")


def _split(
    data: Dataset, wild: np.ndarray, settings: Settings, share: float, notes: Notes
) -> Split:
    rows = np.setdiff1d(np.arange(len(data.answers.values)), wild)
    is_test = held_out(data.clusters.of(rows), data.strata(rows), share, settings.seed)
    if share and not is_test.any():
        notes.say("There are too few rows, groups or moments to hold any out.")
    elif share:
        note_split(data, settings, notes)
    return Split(rows[~is_test], rows[is_test], wild)


def _read_test(source: Any, settings: Settings, schema: Schema, notes: Notes) -> TestTable:
    try:
        table = read_table(source, settings, schema.expected, notes)
        test_table = TestTable(table, schema.conventions(settings))
        test_table.encoded(schema, notes)
    except ValueError as error:
        what = "--test file" if isinstance(source, str | os.PathLike) else "test table"
        raise ValueError(f"in the {what}, {error}") from error
    return test_table


def _test_rows(
    schema: Schema, data: Dataset, split: Split, test_table: TestTable | None
) -> tuple[Encoded | None, np.ndarray, LastValues | None]:
    """The rows to score on, which rows those are and, after a split by time, their baseline."""
    timeline = data.timeline if data.is_split_by_time else None
    if test_table is not None:
        encoded, rows = test_table.encoded(schema, Notes())
        series = test_table.series(schema, data, rows) if timeline else None
    elif len(split.test):
        encoded, rows = encode_rows(schema, data, split.test), split.test
        series = timeline.series[split.test] if timeline else None
    else:
        return None, split.test, None
    if series is None:
        return encoded, rows, None
    return encoded, rows, last_values(schema.target, data, split.training, series)
