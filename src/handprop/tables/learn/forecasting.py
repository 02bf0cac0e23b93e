"""Let the latest training rows decide how a dated table is learnt."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from handprop.tables.decide.dataset import Dataset
from handprop.tables.decide.splitting import TRIAL_ROWS, Clusters, held_out, ids_of, random_stream
from handprop.tables.learn.finishing import Trial, trial_rows
from handprop.tables.learn.problem import Approach, Problem, prepare
from handprop.tables.learn.second_order import is_second_order
from handprop.tables.learn.trainer import Trainer
from handprop.tables.notes import Notes
from handprop.tables.score.scores import score
from handprop.tables.settings import Settings

TRIAL_NETWORKS = 4
TRIAL_SHARE = 0.2  # of the training rows, the latest
# One period is thin evidence. So a model does without the trend, or without each series' own scale,
# only if that cuts the error to this share.
CLEARLY = 0.85
# A trend may turn, so it is continued only if that cuts the error to this share. But if the line
# leaves less than STEADY of the spread, it need only do about as well as the others.
FAR, STEADY, ABOUT_AS_WELL = 0.75, 0.3, 1.1
FEWEST_ROWS, MOST_ROWS = 50, 50_000


def approaches(data: Dataset, problem: Problem) -> list[Approach]:
    """Those worth a trial. The first is taken if none can be held."""
    if data.timeline is None:
        return [Approach()]
    keys, used = data.timeline.keys, {encoding.name for encoding in problem.schema.used}
    # A series' own scale makes some targets negative, which Poisson's loss cannot take.
    is_free = data.answers.task == "regress" and problem.given.get("loss") != "poisson"
    can_scale = keys and used >= set(keys) and is_free
    can_drop_trend = data.is_split_by_time and problem.trend.any() and not problem.trend.all()
    can_drop_trend &= not is_second_order(problem.given)  # which cannot hold a weight at zero
    every = [
        Approach(share, scales)
        for scales in ([True, False] if can_scale else [False])
        for share in ([1, 0] if can_drop_trend else [1])
    ]
    if data.is_split_by_time and problem.trend.any() and is_free:
        every.append(Approach(1, bool(can_scale), continues_trend=True))
    return every if _can_validate(problem) else every[:1]


def needs_trial(candidates: list[Approach], data: Dataset, problem: Problem) -> bool:
    """Even with nothing to choose, a forecast of a quantity needs the errors for its ranges."""
    has_ranges = data.is_split_by_time and data.answers.task == "regress"
    return len(candidates) > 1 or (has_ranges and _can_validate(problem))


def _can_validate(problem: Problem) -> bool:
    return problem.recipe.validation_fraction > 0 and len(problem.weights) >= FEWEST_ROWS


def best_approach(
    candidates: list[Approach],
    data: Dataset,
    rows: np.ndarray,
    settings: Settings,
    trainer: Trainer,
) -> tuple[Approach, Trial | None]:
    """Train a small model of each kind on the earlier rows, and score it on the later ones."""
    assert data.timeline is not None
    rows = np.sort(random_stream(settings.seed, TRIAL_ROWS).permutation(rows)[:MOST_ROWS])
    moments = data.timeline.moments[rows]
    is_later = held_out(Clusters(ids_of(moments), moments), None, TRIAL_SHARE, settings.seed)
    if not is_later.any():
        return candidates[0], None
    # These rows may lack a class that the user named.
    small = replace(settings, threshold=None, positive=None, class_weight=None)
    small.effort, small.members = "low", None

    outputs, spreads = {}, {}
    for approach in candidates:
        try:
            problem = prepare(data, rows[~is_later], small, approach, Notes())
        except ValueError:  # the earlier rows alone have one class, or nothing to learn from
            return candidates[0], None
        model = trainer.learn(problem).model
        later = trial_rows(model, data, rows[is_later])
        outputs[approach] = model.outputs(later.matrix)
        spreads[approach] = math.hypot(*model.series.spreads) if model.series else 1.0

    def error(answers: np.ndarray) -> float:
        known = slice(is_later.sum())
        scores = score(model.target, answers[known].__getitem__, later.truth[known])
        return scores[model.target.error_name] or 0

    best = _chosen(outputs, spreads, error)
    return best, Trial(rows[is_later], _outputs_of(best, outputs))


def _outputs_of(approach: Approach, outputs: dict[Approach, np.ndarray]) -> np.ndarray:
    """If half of the networks see the trend, the outputs are halfway between two trials'."""
    if approach in outputs:
        return outputs[approach]
    return np.mean([outputs[approach._replace(trend_share=share)] for share in (0, 1)], axis=0)


def _chosen(
    outputs: dict[Approach, np.ndarray],
    spreads: dict[Approach, float],
    error: Callable[[np.ndarray], float],
) -> Approach:
    errors = {each: error(outputs[each]) for each in outputs if not each.continues_trend}
    if (line := list(outputs)[-1]).continues_trend:
        is_steady = spreads[line] < STEADY * spreads[Approach(1, line.scales_series)]
        if error(outputs[line]) < (ABOUT_AS_WELL if is_steady else FAR) * min(errors.values()):
            return line

    def error_of_scaling(scales: bool) -> float:
        found = [value for each, value in errors.items() if each.scales_series == scales]
        return math.prod(found) ** (1 / len(found)) * (CLEARLY if scales else 1)

    scales = min((each.scales_series for each in errors), key=error_of_scaling)
    with_trend, without = Approach(1, scales), Approach(0, scales)
    if without not in errors:
        return with_trend
    with_half = error(_outputs_of(Approach(0.5, scales), outputs))
    if errors[without] < CLEARLY * min(errors[with_trend], with_half):
        return without
    return with_trend if errors[with_trend] <= with_half else Approach(0.5, scales)
