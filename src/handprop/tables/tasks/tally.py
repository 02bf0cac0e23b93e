"""How many rows each threshold flags, and how many of those are positive."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Two digits from 0.0001 up, and as fine toward 1.
_SMALL = [digits / 10**places for places in (5, 4, 3) for digits in range(10, 100)]
_LARGE = [round(1 - digit / 10**places, places) for places in (3, 4) for digit in range(9, 0, -1)]
EVERY_THRESHOLD = [0.0, *_SMALL, *(percent / 100 for percent in range(10, 100)), *_LARGE, 1.0]


@dataclass(frozen=True)
class Tally:
    thresholds: list[float]
    flagged: list[int]  # the rows whose probability is that or more
    found: list[int]  # the positive ones among them
    rows: int
    positives: int

    @classmethod
    def of(
        cls,
        probabilities: np.ndarray,
        is_positive: np.ndarray,
        thresholds: Sequence[float] = EVERY_THRESHOLD,
    ) -> Tally:
        flagged, found = (
            (len(each) - np.searchsorted(np.sort(each), thresholds)).tolist()
            for each in (probabilities, probabilities[is_positive])
        )
        return cls(list(thresholds), flagged, found, len(probabilities), int(is_positive.sum()))

    def rates(self, threshold: float) -> dict[str, float | None]:
        place = self.thresholds.index(threshold)
        flagged, found = self.flagged[place], self.found[place]
        return {
            "threshold": threshold,
            "precision": found / flagged if flagged else None,
            "recall": found / self.positives if self.positives else None,
            "flagged": flagged / self.rows,
        }
