"""Give a trained model what its ranges, its reasons and its choice of threshold need."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from handprop.tables.act.centres import SAMPLE_ROWS, Centres
from handprop.tables.act.ranges import Answered, Ranges
from handprop.tables.decide.dataset import Dataset
from handprop.tables.decide.splitting import CENTRE_ROWS, random_stream
from handprop.tables.encode.schema import Encoded
from handprop.tables.learn.examples import with_new_series
from handprop.tables.learn.learning import Learnt
from handprop.tables.learn.problem import encode_rows
from handprop.tables.model import TableModel
from handprop.tables.tasks import Classification
from handprop.tables.tasks.tally import Tally


class Trial(NamedTuple):
    """Forecasts for the latest training rows, by a model that had learnt only the earlier ones."""

    rows: np.ndarray
    outputs: np.ndarray  # for `trial_rows`


def trial_rows(model: TableModel, data: Dataset, rows: np.ndarray) -> Encoded:
    """A series that the model has never seen needs a range too."""
    later = encode_rows(model, data, rows)
    return with_new_series(model, later) if data.timeline and data.timeline.keys else later


def finished(learnt: Learnt, data: Dataset, trial: Trial | None) -> TableModel:
    model, training, found = learnt.model, learnt.training, learnt.out_of_fold
    random = random_stream(model.settings["seed"], CENTRE_ROWS)
    sample = training.matrix[random.permutation(len(training.truth))[:SAMPLE_ROWS]]
    model = replace(model, centres=Centres.of(model, model.networks, sample))

    if isinstance(model.target, Classification):
        if found is None or (positive := model.target.positive) is None:
            return model
        is_positive = training.truth[found.rows] == positive
        return replace(model, tally=Tally.of(found.outputs[:, positive], is_positive))
    if not data.is_split_by_time:
        return replace(model, ranges=learnt.answered and Ranges.of(model, learnt.answered))
    if trial is None or data.timeline is None:  # out-of-fold errors would flatter a forecast
        return model
    later = trial_rows(model, data, trial.rows)
    answered = Answered(later.matrix, trial.outputs, later.truth)
    return replace(
        model, ranges=Ranges.of_forecast(model, answered, data.timeline.time, training.matrix)
    )


def with_threshold_of(scored: TableModel, final: TableModel) -> TableModel:
    """A forecast's final model has learnt the test rows, which must not choose its threshold."""
    old, new = scored.target, final.target
    if not (isinstance(old, Classification) and isinstance(new, Classification)):
        return final
    if old.positive is None or new.positive is None:
        return final
    target = new.with_threshold(old.threshold, old.classes[old.positive])
    return replace(final, target=target, tally=scored.tally)
