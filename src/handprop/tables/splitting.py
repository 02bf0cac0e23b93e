"""Which rows are held out. Rows that belong together, a unit, always fall on the same side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Units(NamedTuple):
    ids: np.ndarray  # for each row
    times: np.ndarray | None = None  # for each row, if the latest are to be held out

    def of(self, rows: np.ndarray) -> "Units":
        return Units(self.ids[rows], None if self.times is None else self.times[rows])


def ids_of(values: np.ndarray) -> np.ndarray:
    """Equal values get equal ids, in order of first appearance. Each NaN gets its own."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True, equal_nan=False)
    return np.argsort(np.argsort(first))[inverse]


def duplicate_ids(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Equal ids for rows that are copies of each other, or else an id for each row.

    With a few coarse columns, rows coincide by chance, as new rows will too. Those are no copies.
    """
    rows = len(columns[0])
    ids, possible = np.zeros(rows, np.int64), 1.0
    for values in columns:
        distinct, codes = np.unique(values, return_inverse=True)
        ids, possible = (
            np.unique(ids * len(distinct) + codes, return_inverse=True)[1],
            possible * len(distinct),
        )
        if ids.max() == rows - 1:
            break
    return ids_of(ids) if possible > 10 * (ids.max() + 1) else np.arange(rows)


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Ids under which rows are together if either set of ids links them."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and seldom needed

    rows = len(first)
    links = coo_array((np.ones(rows), (first, rows + second)), shape=(2 * rows, 2 * rows))
    return ids_of(csgraph.connected_components(links, directed=False)[1][first])


def positions(units: Units, strata: np.ndarray | None, random: np.random.Generator) -> np.ndarray:
    """A place in [0, 1) for each row, such that any interval holds that share of every stratum.

    Units are in random order, or in order of time. A stratum's only unit gets NaN, which lies in
    no interval, so that it is always trained on.
    """
    _, first, unit, sizes = np.unique(
        units.ids, return_index=True, return_inverse=True, return_counts=True
    )
    stratum = np.zeros(len(sizes), int)
    if units.times is not None:
        ranks = np.full(len(sizes), np.inf)
        np.minimum.at(ranks, unit, np.nan_to_num(units.times, nan=-np.inf))  # undated rows train
    else:
        ranks = random.random(len(sizes))
        if strata is not None:
            stratum = ids_of(strata[first])
    order = np.lexsort((ranks, stratum))
    totals = np.bincount(stratum, sizes)
    before = np.empty(len(sizes))
    before[order] = np.cumsum(sizes[order]) - sizes[order]
    before -= (np.cumsum(totals) - totals)[stratum]
    # A random offset gives even a class of two rows its fair chance of being held out.
    offsets = (
        random.random(len(totals))
        if units.times is None and len(totals) > 1
        else np.full(len(totals), 0.5)
    )
    places = (before + offsets[stratum] * sizes) / totals[stratum]
    return np.where(sizes == totals[stratum], np.nan, places)[unit]


def held_out(units: Units, strata: np.ndarray | None, share: float, seed: int) -> np.ndarray:
    """Whether each row is a test row."""
    places = positions(units, strata, np.random.default_rng([seed, 0]))
    return (places >= 1 - share) & (places > np.fmin.reduce(places))


def validation_rows(
    units: Units, strata: np.ndarray | None, share: float, folds: int, seed: int
) -> np.ndarray | None:
    """[folds, rows]: whether each fold validates on each row. None if there are too few units."""
    places = positions(units, strata, np.random.default_rng([seed, 1]))
    shifts = np.arange(folds)[:, None] * (share if units.times is None else 0)
    is_validation = (places + shifts) % 1 >= 1 - share
    is_usable = is_validation.any(axis=1) & ~is_validation.all(axis=1)
    return is_validation if is_usable.all() else None
