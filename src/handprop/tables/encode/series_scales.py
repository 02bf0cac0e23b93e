"""Each series' own level and spread, so that a small shop is forecast as well as a large one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from handprop.tables.decide.series import Timeline
from handprop.tables.decide.splitting import combined_ids

FEWEST_ROWS = 3  # a mean of fewer would give a row's own answer away
RECENT_ROWS = 12

# The entries that follow the columns' in a compact row. The first two are inputs too.
INPUT_NAMES = ("the series is new", "the series' level")
NEW_SERIES = (1.0, 0.0, 0.0, 1.0)
LEVEL, BASE, SPREAD = -3, -2, -1


@dataclass(frozen=True)
class SeriesScales:
    """The networks give (s − base)/spread, where s is the target on its usual scale.

    A row's base is its series' recent level, plus the series' slope times the time since then.
    """

    columns: list[str]  # none, if the table is one series
    time: str | None  # its column, if the series have slopes
    keys: list[list[float]]  # for each series, the identity of its value in each column
    levels: list[float]
    spreads: list[float]
    slopes: list[float]
    moments: list[float]  # when each series was at its level

    @classmethod
    def of(
        cls,
        timeline: Timeline,
        identities: dict[str, np.ndarray],
        targets: np.ndarray,
        has_slopes: bool,
    ) -> SeriesScales:
        series = combined_ids(list(identities.values()), len(targets))
        order = np.lexsort((timeline.moments, series))
        order = order[np.isfinite(timeline.moments[order])]
        keys, levels, spreads, slopes, moments = [], [], [], [], []
        for rows in np.split(order, np.flatnonzero(np.diff(series[order])) + 1):
            if len(rows) < FEWEST_ROWS:
                continue
            key = [float(values[rows[0]]) for values in identities.values()]
            if np.isnan(key).any():
                continue
            times, values = timeline.moments[rows], targets[rows].astype(float)
            slope = _slope(times, values) if has_slopes else 0.0
            keys.append(key)
            levels.append(float(values[-RECENT_ROWS:].mean()))
            spreads.append(float(np.std(values - slope * times)))
            slopes.append(slope)
            moments.append(float(times[-RECENT_ROWS:].mean()))
        least = 0.1 * float(np.median(spreads or [1])) or 0.01
        spreads = [max(spread, least) for spread in spreads]
        time = timeline.time if has_slopes else None
        return cls(list(identities), time, keys, levels, spreads, slopes, moments)

    @property
    def needed_columns(self) -> list[str]:
        return self.columns if self.time is None else [*self.columns, self.time]

    @cached_property
    def numbers(self) -> np.ndarray:
        """[series + 1, 5]: what `entries` needs of each series, and last of a new one."""
        known = zip(self.levels, self.spreads, self.slopes, self.moments, strict=True)
        return np.array([*((0, *numbers) for numbers in known), (1, 0, 1, 0, 0)], float)

    @cached_property
    def _places(self) -> dict[tuple[float, ...], int]:
        return {tuple(key): place for place, key in enumerate(self.keys)}

    def compact(self, identities: dict[str, np.ndarray], rows: int) -> np.ndarray:
        """[rows, 4], from the identities of each row's values in the needed columns."""
        keys: Sequence[np.ndarray] = [identities[name] for name in self.columns]
        series = combined_ids(keys, rows)
        firsts = np.unique(series, return_index=True)[1]
        distinct = [tuple(float(values[row]) for values in keys) for row in firsts]
        places = np.array([self._places.get(key, -1) for key in distinct])
        times = None if self.time is None else identities[self.time]
        return series_entries(self.numbers[places[series]], times)


def series_entries(numbers: Any, times: Any) -> Any:
    """[rows, 4], from the numbers of each row's series. The arrays may be NumPy's or JAX's."""
    xp = numbers.__array_namespace__()
    is_new, level, spread, slope, moment = (numbers[:, i] for i in range(5))
    elapsed = 0 if times is None else xp.where(xp.isnan(times), 0, times - moment)
    return xp.stack([is_new, level, level + slope * elapsed, spread], axis=1)


def _slope(times: np.ndarray, values: np.ndarray) -> float:
    """Of the straight line that fits best."""
    centred = times - times.mean()
    return float(centred @ values / (centred @ centred)) if centred.any() else 0.0
