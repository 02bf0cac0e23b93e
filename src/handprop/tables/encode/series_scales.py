"""Each series' own level and spread, so that a small shop is forecast as well as a large one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from handprop.tables.decide.series import Timeline
from handprop.tables.decide.splitting import combined_ids

FEWEST_ROWS = 3  # a mean of fewer would give a row's own answer away
RECENT_ROWS = 12

# The entries that follow the columns' in a compact row. The first two are inputs too.
INPUT_NAMES = ("the series is new", "the series' level")
NEW_SERIES = (1.0, 0.0, 1.0)
LEVEL, SPREAD = -2, -1


@dataclass(frozen=True)
class SeriesScales:
    """The networks give (s − level)/spread, where s is the target on its usual scale."""

    columns: list[str]
    keys: list[list[float]]  # for each series, the identity of its value in each column
    levels: list[float]
    spreads: list[float]

    @classmethod
    def of(
        cls, timeline: Timeline, identities: Sequence[np.ndarray], targets: np.ndarray
    ) -> "SeriesScales":
        series = combined_ids(identities, len(targets))
        order = np.lexsort((timeline.moments, series))
        keys, levels, spreads = [], [], []
        for rows in np.split(order, np.flatnonzero(np.diff(series[order])) + 1):
            key = [float(values[rows[0]]) for values in identities]
            if len(rows) >= FEWEST_ROWS and not np.isnan(key).any():
                keys.append(key)
                levels.append(float(targets[rows[-RECENT_ROWS:]].mean()))
                spreads.append(float(targets[rows].std()))
        least = 0.1 * float(np.median(spreads or [1])) or 0.01
        return cls(timeline.keys, keys, levels, [max(spread, least) for spread in spreads])

    @cached_property
    def _entries(self) -> dict[tuple[float, ...], tuple[float, float, float]]:
        found = zip(self.keys, self.levels, self.spreads, strict=True)
        return {tuple(key): (0.0, level, spread) for key, level, spread in found}

    def compact(self, identities: Sequence[np.ndarray]) -> np.ndarray:
        """[rows, 3], from the identities of each row's values in the series' columns."""
        keys = np.column_stack(identities).astype(float)
        series = combined_ids(identities, len(keys))
        distinct = keys[np.unique(series, return_index=True)[1]].tolist()
        return np.array([self._entries.get(tuple(key), NEW_SERIES) for key in distinct])[series]
