"""Choose among candidates by their answers for the same validation rows."""

from collections.abc import Callable, Sequence

import numpy as np

type Errors = Callable[[np.ndarray], np.ndarray]  # from answers to each row's weighted error


def best_mix(answers: Sequence[np.ndarray], errors: Errors, places: int) -> np.ndarray:
    """How many places each candidate gets in an average (Caruana and others, 2004).

    Each place in turn goes to the candidate that then makes the average best.
    """
    counts, total = np.zeros(len(answers), int), np.zeros_like(answers[0])
    for filled in range(1, places + 1):
        best = int(np.argmin([errors((total + each) / filled).mean() for each in answers]))
        counts[best] += 1
        total += answers[best]
    return counts


def survivors(answers: Sequence[np.ndarray], errors: Errors, most: int) -> list[int]:
    """The candidates that are worth more training: those that help a mix, or may yet be best."""
    counts = best_mix(answers, errors, places=6)
    by_row = np.array([errors(each) for each in answers])
    behind = by_row - by_row[by_row.mean(axis=1).argmin()]
    is_close = behind.mean(axis=1) <= behind.std(axis=1) / np.sqrt(behind.shape[1])
    order = np.lexsort((behind.mean(axis=1), -counts))
    return sorted([int(i) for i in order if counts[i] or is_close[i]][:most])
