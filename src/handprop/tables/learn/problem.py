"""The training rows, encoded, with the settings that suit them. No other row gets past here."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handprop.tables.decide.dataset import Dataset
from handprop.tables.decide.evidence import Evidence
from handprop.tables.encode.choosing import choose_encodings
from handprop.tables.encode.encoding import Encoding
from handprop.tables.encode.schema import Encoded, Schema
from handprop.tables.encode.series_scales import SeriesScales
from handprop.tables.encode.surprises import Surprises
from handprop.tables.learn.candidates import Candidate, candidates_for
from handprop.tables.learn.recipe import (
    Effort,
    Given,
    Recipe,
    choose_bins,
    complete,
    effort_for,
    given_settings,
    parameter_count,
)
from handprop.tables.notes import Notes, some
from handprop.tables.settings import Settings
from handprop.tables.tasks import TASKS
from handprop.training.backend.devices import has_small_steps

# Parameters × rows × epochs × networks. Two cores take about ten seconds for this much, and a GPU
# is expected to need as long to start and to compile. That side is not measured.
MOST_QUICK_WORK = 10**11


class Approach(NamedTuple):
    """The choices that can help or hurt a forecast, and that validation therefore makes."""

    trend_share: float = 1.0  # of the networks, that see the count of time as well as the calendar
    scales_series: bool = False  # whether each series has its own level and spread
    continues_trend: bool = False  # whether the answers follow a straight line past the last row


class Problem(NamedTuple):
    schema: Schema
    rows: Encoded
    weights: np.ndarray
    expects_new_groups: bool  # whether the clusters are groups whose ids are an input
    trend: np.ndarray  # whether each input is part of the count of time
    trend_share: float
    given: Given
    recipe: Recipe
    effort: Effort
    candidates: list[Candidate]

    @property
    def folds(self) -> int:
        return self.effort.folds

    @property
    def most_networks(self) -> int:
        """How many will be trained, at most."""
        first = min(self.effort.first_folds, self.folds)
        survivors = min(self.effort.survivors, len(self.candidates))
        return len(self.candidates) * first + survivors * (self.folds - first)

    def sees_trend(self, fold: int) -> bool:
        """A share of a half means every other fold, from the first."""
        return math.ceil(self.trend_share * (fold + 1)) > math.ceil(self.trend_share * fold)

    @property
    def is_quick(self) -> bool:
        """Whether to train on the CPU even where there is a GPU."""
        recipe, schema, rows = self.recipe, self.schema, len(self.weights)
        parameters = parameter_count(recipe, schema)
        work = parameters * rows * recipe.epochs * self.most_networks
        return work <= MOST_QUICK_WORK or has_small_steps(
            parameters, recipe.batch_size, rows, self.most_networks
        )


def prepare(
    data: Dataset, rows: np.ndarray, settings: Settings, approach: Approach, notes: Notes
) -> Problem:
    """Decide everything that depends on the values in these rows, and encode them."""
    given, answers = given_settings(settings), data.answers.of(rows)
    target = TASKS[answers.task].of(answers).with_threshold(settings.threshold, settings.positive)
    truth = target.truth(answers)
    has_series = approach.scales_series or approach.continues_trend
    is_plain = has_series or given.get("layers") == []
    target = target.suited_to(truth, given.get("loss"), is_plain)
    evidence = Evidence(answers, [column.of(rows) for column in data.features])
    bins = choose_bins(given, len(rows), sum(c.kind != "category" for c in data.features))
    is_robust = settings.scaling != "standard"

    timeline = data.timeline
    roles = {data.group, timeline.time, *timeline.keys} if timeline else {data.group}
    chosen = {e.name: e for e in choose_encodings(evidence, roles, bins, is_robust, notes)}
    chosen |= {name: Encoding(name, "ignore", reason) for name, reason in data.left_out.items()}
    schema = Schema(
        [chosen[name] for name in data.names if name in chosen],
        target,
        data.names,
        data.has_header,
        is_robust,
        data.encoding,
        data.missing,
        data.group,
        series=None,
    )
    if not schema.used:
        reasons = some([f"{e.name}: {e.reason}" for e in schema.encodings], 10)
        raise ValueError(
            f"there is no column to learn from ({reasons}). --type overrides a decision"
        )
    columns = {column.name: column for column in evidence.features}
    if timeline and has_series:
        names = timeline.keys if approach.scales_series else []
        keys = {name: chosen[name].identities(columns[name]) for name in names}
        ys, has_slopes = target.for_network(truth), approach.continues_trend
        series = SeriesScales.of(timeline.of(rows), keys, ys, has_slopes)
        if {e.name for e in schema.used} >= set(series.needed_columns):
            schema = replace(schema, series=series)

    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows].astype(float)
    if settings.class_weight is not None:
        weights = weights * target.row_weights(settings.class_weight, truth)
    if not weights.any():
        raise ValueError("every row's weight is zero")
    matrix = schema.compact((columns[e.name] for e in schema.used), len(rows), Surprises())
    recipe, effort = complete(given, len(rows), schema, bins), effort_for(given, len(rows))
    return Problem(
        schema,
        Encoded(matrix, truth, data.clusters.ids[rows]),
        weights / weights.max(),
        any(e.name == data.group for e in schema.used) and not data.is_split_by_time,
        _trend_inputs(schema, timeline.time if timeline else None),
        approach.trend_share,
        given,
        recipe,
        effort,
        candidates_for(recipe, given, schema, effort.candidates),
    )


def _trend_inputs(schema: Schema, time: str | None) -> np.ndarray:
    entry = -1
    for place, encoding in enumerate(schema.used):
        if encoding.name == time and encoding.scales:  # its count is its first entry
            entry = int(np.argmax(schema.owners == place))
    return np.asarray(schema.expansion.source) == entry


def encode_rows(schema: Schema, data: Dataset, rows: np.ndarray) -> Encoded:
    """Other rows of the training table."""
    columns = {column.name: column for column in data.features}
    matrix = schema.compact((columns[e.name].of(rows) for e in schema.used), len(rows), Surprises())
    return Encoded(matrix, schema.target.truth(data.answers.of(rows)), data.clusters.ids[rows])
