"""Choose a threshold from what each kind of mistake costs, or from the recall that is wanted."""

import math
from dataclasses import fields

import numpy as np

from handprop.interface.checks import as_setting
from handprop.tables.notes import Notes, counted
from handprop.tables.settings import ThresholdSettings
from handprop.tables.tasks.tally import Tally

NO_TALLY = (
    "a recall or costs need out-of-fold answers, and this model has none. Train it with at least 20"
    " rows and a --validation-fraction above 0, or give --threshold"
)


def needs_tally(wish: ThresholdSettings) -> bool:
    """Whether the threshold is to be chosen. This also checks what was asked for."""
    given = [f.name for f in fields(ThresholdSettings) if getattr(wish, f.name) is not None]
    if len(given) > 1 and given != ["miss_cost", "false_alarm_cost"]:
        raise ValueError("give a threshold, a recall or the costs, but only one of the three")
    for name in given:
        value, what = getattr(wish, name), f"the {name.replace('_', ' ')}"
        if name != "threshold" and as_setting(value, what) == 0:
            raise ValueError(f"{what} must be above 0")
    if wish.recall is not None and wish.recall > 1:
        raise ValueError(f"the recall is a share, such as 0.9, not {wish.recall}")
    return bool(given) and wish.threshold is None


def chosen_threshold(tally: Tally, wish: ThresholdSettings, notes: Notes) -> float:
    if wish.recall is None:
        threshold = _for_costs(tally, wish.miss_cost or 1, wish.false_alarm_cost or 1)
    else:
        threshold = _for_recall(tally, wish.recall)
    place = tally.thresholds.index(threshold)
    notes.say(
        f"Chose the threshold {threshold:g} from the out-of-fold answers for"
        f" {counted(tally.rows, 'training row')}. It flags {tally.flagged[place]:,} of them, and"
        f" finds {tally.found[place]:,} of the {tally.positives:,} positive ones."
    )
    return threshold


def _for_recall(tally: Tally, recall: float) -> float:
    """The highest that finds enough. A new positive row ranks anywhere among n + 1 with the old."""
    needed = min(tally.positives, math.ceil(recall * (tally.positives + 1) - 1e-9))
    return max(t for t, found in zip(tally.thresholds, tally.found, strict=True) if found >= needed)


def _for_costs(tally: Tally, miss: float, false_alarm: float) -> float:
    """Of those within a standard error of the cheapest, the nearest to what theory says.

    For true probabilities the best threshold is known, and the cheapest on a few rows is partly
    luck. But class weights or a misfit can move the best one, and then the rows show it.
    """
    theory = false_alarm / (false_alarm + miss)
    misses = tally.positives - np.array(tally.found)
    alarms = np.array(tally.flagged) - np.array(tally.found)
    costs = (1 - theory) * misses + theory * alarms
    best = costs.argmin()
    # Only the rows between two thresholds make their costs differ.
    variances = (1 - theory) ** 2 * abs(misses - misses[best]) + theory**2 * abs(
        alarms - alarms[best]
    )
    good = np.array(tally.thresholds)[costs - costs[best] <= np.sqrt(variances)]
    return float(good[np.abs(good - theory).argmin()])
