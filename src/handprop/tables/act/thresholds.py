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


def threshold_options(settings: ThresholdSettings) -> dict[str, float]:
    """Those that were given."""
    values = {field.name: getattr(settings, field.name) for field in fields(ThresholdSettings)}
    return {name: value for name, value in values.items() if value is not None}


def needs_tally(settings: ThresholdSettings) -> bool:
    return bool(threshold_options(settings)) and settings.threshold is None


def expect_one_aim(settings: ThresholdSettings) -> None:
    given = threshold_options(settings)
    if len(given) > 1 and list(given) != ["miss_cost", "false_alarm_cost"]:
        raise ValueError("give a threshold, a recall or the costs, but only one of the three")
    for name, value in given.items():
        what = f"the {name.replace('_', ' ')}"
        if name != "threshold" and as_setting(value, what) == 0:
            raise ValueError(f"{what} must be above 0")
    if given.get("recall", 0) > 1:
        raise ValueError(f"the recall is a share, such as 0.9, not {settings.recall}")


def chosen_threshold(tally: Tally, settings: ThresholdSettings, notes: Notes) -> float:
    if settings.recall is None:
        threshold = _for_costs(tally, settings.miss_cost or 1, settings.false_alarm_cost or 1)
    else:
        threshold = _for_recall(tally, settings.recall, notes)
    place = tally.thresholds.index(threshold)
    notes.say(
        f"Chose the threshold {threshold:g} from the out-of-fold answers for"
        f" {counted(tally.rows, 'training row')}. It flags {tally.flagged[place]:,} of them, and"
        f" finds {tally.found[place]:,} of the {tally.positives:,} positive ones."
    )
    return threshold


def _for_recall(tally: Tally, recall: float, notes: Notes) -> float:
    """The highest that finds enough. A new positive row ranks anywhere among n + 1 with the old."""
    thresholds, found = np.array(tally.thresholds), np.array(tally.found)
    needed = math.ceil(recall * (tally.positives + 1) - 1e-9)
    is_enough = found >= min(needed, tally.positives)
    if needed > tally.positives:
        notes.warn(
            f"The out-of-fold answers have {counted(tally.positives, 'positive row')}, too few to"
            f" prove a recall of {recall:g}. So the threshold also relies on the model's"
            " probabilities. More rows, or an --effort above low, would give more."
        )
        in_each_step = -np.diff(tally.flagged, append=0)
        expected = np.cumsum((thresholds * in_each_step)[::-1])[::-1]  # positives from there up
        is_enough &= expected >= recall * expected[0]
    return float(thresholds[is_enough].max())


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
    # Only the rows between two thresholds make their costs differ. Where none was seen, one may be.
    variances = (1 - theory) ** 2 * (1 + abs(misses - misses[best]))
    variances += theory**2 * (1 + abs(alarms - alarms[best]))
    good = np.array(tally.thresholds)[costs - costs[best] <= np.sqrt(variances)]
    return float(good[np.abs(good - theory).argmin()])
