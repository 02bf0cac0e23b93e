"""Rows to score a model on, from a table of their own, and a forecast's baseline for them."""

from typing import NamedTuple

import numpy as np

from handprop.tables.cells.labels import Labels, Vocabulary, read_labels
from handprop.tables.cells.values import Conventions
from handprop.tables.decide.dataset import Dataset
from handprop.tables.decide.odd_values import missing_code, name_cells, wild_rows
from handprop.tables.decide.splitting import combined_ids, ids_of
from handprop.tables.encode.schema import Encoded, Schema
from handprop.tables.encode.surprises import Surprises
from handprop.tables.notes import Notes, counted
from handprop.tables.read.table import Table
from handprop.tables.score.scores import LastValues
from handprop.tables.tasks import Target


def read_truth(schema: Schema, table: Table, conventions: Conventions, notes: Notes) -> np.ndarray:
    name = schema.target.name
    if (column := schema.find(table, name)) is None:
        raise ValueError(f"this needs the answers, in column {name!r}. {table.listing()}")
    return schema.target.read_truth(table.cells(column), conventions, notes)


class TestTable(NamedTuple):
    """A table of rows with answers, apart from the training table."""

    table: Table
    conventions: Conventions

    def encoded(self, schema: Schema, notes: Notes) -> tuple[Encoded, np.ndarray]:
        """The rows that have an answer, encoded as in training, and which rows those are."""
        (table, conventions), name, surprises = self, schema.target.name, Surprises()
        truth = read_truth(schema, table, conventions, notes)
        rows = np.flatnonzero(~np.isnan(truth))
        if not len(rows):
            raise ValueError(f"the table has no row with a value in {name!r}")
        if len(rows) < table.rows:
            notes.say(f"Left out {counted(table.rows - len(rows), 'row')} with no {name!r}.")
        matrix = schema.compact_table(table, conventions, surprises)
        for note in surprises.notes():
            notes.say(*note)
        if not schema.target.classes:
            _note_odd_answers(name, truth, rows, table, notes)

        clusters = np.arange(table.rows)
        if schema.group is not None and (group := schema.find(table, schema.group)) is not None:
            codes = read_labels(table.cells(group), conventions).loose_codes
            clusters = ids_of(np.where(codes < 0, np.nan, codes))
        return Encoded(matrix[rows], truth[rows], clusters[rows]), rows

    def series(self, schema: Schema, data: Dataset, rows: np.ndarray) -> np.ndarray:
        """Each row's series in the training table's timeline, or −1 for a new one."""
        assert data.timeline is not None
        known, keys = len(data.answers.values), []
        encodings = {encoding.name: encoding for encoding in schema.used}
        for column in (c for c in data.features if c.name in data.timeline.keys):
            place = schema.find(self.table, column.name)
            if place is None or column.name not in encodings:
                continue
            later = encodings[column.name].read(self.table.cells(place), self.conventions).of(rows)
            if isinstance(column.data, Labels) and isinstance(later.data, Labels):
                codes = Vocabulary(column.data.texts).codes(later.data)
                later_values = np.append(column.data.families, [-2, np.nan])[codes]
            else:
                later_values = later.identities
            keys.append(np.concatenate([column.identities, later_values]))
        if len(keys) < len(data.timeline.keys):
            return np.full(len(rows), -1)
        ids = combined_ids(keys, known + len(rows))
        series = np.full(ids.max() + 1, -1)
        series[ids[:known]] = data.timeline.series
        return series[ids[known:]]


def _note_odd_answers(
    name: str, truth: np.ndarray, rows: np.ndarray, table: Table, notes: Notes
) -> None:
    """They stay in the score, since a score must not choose its own rows."""
    if len(wild := rows[wild_rows(truth[rows])]):
        code, cells = truth[wild[0]], name_cells(truth, wild, table.places)
    elif code := missing_code(truth[rows], is_target=True):
        cells = f"{code:.12g} in {counted(np.sum(truth == code), 'row')}"
    else:
        return
    notes.warn(
        f"{name!r} is {cells}, far from its other values, and that sways the score. If it means"
        f" no value, give --missing {code:.12g}."
    )


def last_values(
    target: Target, data: Dataset, trained: np.ndarray, series: np.ndarray
) -> LastValues:
    """For rows of the given series, the mean answer at each one's last moment in training."""
    assert data.timeline is not None
    timeline, truth = data.timeline.of(trained), target.truth(data.answers.of(trained))
    count = data.timeline.series.max() + 2  # the last stands for a new series
    latest = np.full(count, -np.inf)
    np.maximum.at(latest, timeline.series, timeline.moments)
    is_last = timeline.moments == latest[timeline.series]
    answers = target.as_numbers(truth[is_last])
    totals = np.zeros((count, answers.shape[1]))
    np.add.at(totals, timeline.series[is_last], answers)
    sizes = np.bincount(timeline.series[is_last], minlength=count)
    means = totals / np.where(sizes, sizes, np.nan)[:, None]
    if not timeline.keys:
        return LastValues(means, series, "the last value in the training rows")
    keys = " and ".join(map(repr, timeline.keys))
    return LastValues(means, series, f"each series' last value in the training rows, by {keys}")
