"""Which rows are held out. Rows that belong together, a cluster, always fall on the same side."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# Each use of the seed has a stream of its own. NumPy pads a seed with zeros, so stream 0 would
# repeat the numbers of `default_rng(seed)`, from which a user's table may have been drawn.
CLUSTER_FOLDS, STARTING_WEIGHTS, TEST_ROWS, ROW_FOLDS, HIDDEN_IDS, TRIAL_ROWS = range(1, 7)
SEEN_COLUMNS, CENTRE_ROWS = 7, 8


def random_stream(seed: int, *uses: int) -> np.random.Generator:
    return np.random.default_rng([seed, *uses])


class Clusters(NamedTuple):
    ids: np.ndarray  # for each row
    times: np.ndarray | None = None  # for each row, if the latest are to be held out

    def of(self, rows: np.ndarray) -> Clusters:
        return Clusters(self.ids[rows], None if self.times is None else self.times[rows])


def ids_of(values: np.ndarray) -> np.ndarray:
    """Equal values get equal ids, in order of first appearance. Each NaN gets its own."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True, equal_nan=False)
    return np.argsort(np.argsort(first))[inverse]


def combined_ids(columns: Sequence[np.ndarray], rows: int) -> np.ndarray:
    """Equal ids, counted from 0, for rows that agree in every column."""
    ids = np.zeros(rows, np.int64)
    for values in columns:
        if ids.max() < rows - 1:
            distinct, codes = np.unique(values, return_inverse=True)
            ids = np.unique(ids * len(distinct) + codes, return_inverse=True)[1]
    return ids


def duplicate_ids(columns: Sequence[np.ndarray]) -> np.ndarray:
    """Equal ids for rows that are copies of each other, or else an id for each row.

    With a few coarse columns, rows coincide by chance, as new rows will too. Those are no copies.
    """
    rows = len(columns[0])
    ids = combined_ids(columns, rows)
    if ids.max() == rows - 1:
        return np.arange(rows)
    possible = math.prod(len(np.unique(values)) for values in columns)
    return ids_of(ids) if possible > 10 * int(ids.max() + 1) else np.arange(rows)


def joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Ids under which rows are together if either set of ids links them."""
    from scipy.sparse import coo_array, csgraph  # slow to import, and seldom needed

    rows = len(first)
    links = coo_array((np.ones(rows), (first, rows + second)), shape=(2 * rows, 2 * rows))
    return ids_of(csgraph.connected_components(links, directed=False)[1][first])


def positions(
    clusters: Clusters, strata: np.ndarray | None, random: np.random.Generator
) -> np.ndarray:
    """A place in [0, 1) for each row, such that any interval holds that share of every stratum.

    Clusters are in random order, or in order of time. A stratum's only cluster gets NaN, which
    lies in no interval, so that it is always trained on.
    """
    _, first, cluster, sizes = np.unique(
        clusters.ids, return_index=True, return_inverse=True, return_counts=True
    )
    stratum = np.zeros(len(sizes), int)
    if clusters.times is not None:
        ranks = np.full(len(sizes), np.inf)
        times = np.nan_to_num(clusters.times, nan=-np.inf)  # undated rows train
        np.minimum.at(ranks, cluster, times)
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
        if clusters.times is None and len(totals) > 1
        else np.full(len(totals), 0.5)
    )
    places = (before + offsets[stratum] * sizes) / totals[stratum]
    return np.where(sizes == totals[stratum], np.nan, places)[cluster]


def held_out(clusters: Clusters, strata: np.ndarray | None, share: float, seed: int) -> np.ndarray:
    """Whether each row is a test row."""
    places = positions(clusters, strata, random_stream(seed, TEST_ROWS))
    start = 1 - share
    if share and clusters.times is not None:  # of a few moments, at least the last
        start = min(start, np.fmax.reduce(places))
    return (places >= start) & (places > np.fmin.reduce(places))


def validation_rows(
    ids: np.ndarray,
    strata: np.ndarray | None,
    share: float,
    folds: int,
    random: np.random.Generator,
) -> np.ndarray | None:
    """[folds, rows]: whether each fold validates on each row. None if there are too few ids."""
    places = positions(Clusters(ids), strata, random)
    is_validation = (places + np.arange(folds)[:, None] * share) % 1 >= 1 - share
    is_usable = is_validation.any(axis=1) & ~is_validation.all(axis=1)
    return is_validation if is_usable.all() else None
