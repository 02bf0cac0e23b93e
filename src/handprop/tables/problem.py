"""The training rows, encoded, with the settings that suit them. No other row gets past here."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from handprop.tables.dataset import Dataset
from handprop.tables.encoding import Encoding, choose_encoding
from handprop.tables.recipe import Settings, choose_bins, complete, parameter_count
from handprop.tables.schema import Schema
from handprop.tables.splitting import Units
from handprop.tables.table import some
from handprop.tables.target import choose_target
from handprop.training.devices import has_small_steps

# Parameters × rows × epochs × members. Two cores take about ten seconds for this much, and a GPU is
# expected to need as long to start and to compile. That side is not measured.
MOST_QUICK_WORK = 10**11


class Problem(NamedTuple):
    schema: Schema
    matrix: np.ndarray
    truth: np.ndarray  # class indices, or numbers in the target's units
    weights: np.ndarray
    units: Units
    wishes: Settings  # what the user fixed
    settings: Settings  # the same, with the rest filled in

    @property
    def is_quick(self) -> bool:
        """Whether to train on the CPU even where there is a GPU."""
        settings, schema, rows = self.settings, self.schema, len(self.matrix)
        parameters = parameter_count(settings, schema.expansion.width, schema.target)
        work = parameters * rows * settings.epochs * settings.members
        return work <= MOST_QUICK_WORK or has_small_steps(
            parameters, settings.batch_size, rows, settings.members
        )

    def with_threshold(self, threshold: float | None, positive: Any) -> "Problem":
        target = self.schema.target.with_threshold(threshold, positive)
        return self._replace(schema=replace(self.schema, target=target))


def pose(
    data: Dataset,
    rows: np.ndarray,
    wishes: Settings,
    class_weights: str | Mapping[Any, float] | None = None,
) -> Problem:
    target = choose_target(data.answers, rows)
    numbers = sum(column.kind != "category" for column in data.features)
    bins, is_robust = choose_bins(wishes, len(rows), numbers), wishes.scaling != "standard"
    chosen = {name: Encoding(name, "ignore", reason) for name, reason in data.left_out.items()}
    for column in data.features:
        chosen[column.name] = choose_encoding(column, rows, bins, is_robust, data.time is not None)
    encodings = [chosen[name] for name in data.names if name in chosen]
    schema = Schema(
        encodings, target, data.names, data.has_header, is_robust, data.decimal, data.group
    )
    if not schema.used:
        reasons = some([f"{e.name}: {e.reason}" for e in encodings], 10)
        raise ValueError(
            f"there is no column to learn from ({reasons}). --type overrides a decision"
        )

    truth = target.truth(data.answers)[rows]
    weights = np.ones(len(rows)) if data.weights is None else data.weights[rows].astype(float)
    if class_weights is not None:
        weights = weights * target.class_weights(class_weights)[truth.astype(int)]
    if not weights.any():
        raise ValueError("every row's weight is zero")
    settings = complete(replace(wishes, bins=bins), len(rows), schema.expansion.width, target)
    matrix = schema.compact_rows(data, rows)
    return Problem(
        schema, matrix, truth, weights / weights.max(), data.units.of(rows), wishes, settings
    )
