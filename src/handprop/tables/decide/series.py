"""Find the series in a dated table: the stores, products or cities with one row at each moment."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from handprop.tables.cells.columns import Column, is_named_like_id
from handprop.tables.decide.splitting import combined_ids
from handprop.tables.read.names import name_key

MOST_CANDIDATES, MOST_KEYS = 12, 3
MOST_GAPS = 10  # series × moments, over the rows
FEWEST_MOMENTS = 3  # in a series, on average


class Timeline(NamedTuple):
    time: str
    moments: np.ndarray  # each row's; −inf if it has none
    keys: list[str]  # the columns that name a series; none if the table is one series
    series: np.ndarray  # each row's, counted from 0

    def of(self, rows: np.ndarray) -> Timeline:
        return self._replace(moments=self.moments[rows], series=self.series[rows])

    @classmethod
    def along(cls, time: Column, keys: Sequence[Column]) -> Timeline:
        moments = np.nan_to_num(time.identities, nan=-np.inf)
        series = combined_ids([key.identities for key in keys], len(moments))
        return cls(time.name, moments, [key.name for key in keys], series)


def find_series(time: Column, columns: Sequence[Column]) -> list[Column]:
    """The fewest columns whose values come once at each moment, and again at most others."""
    moments = combined_ids([time.identities], len(time.identities))
    rows, counts = len(moments), np.bincount(moments)
    if len(counts) > 0.7 * rows:
        return []
    most_series = min(MOST_GAPS * rows / len(counts), rows / FEWEST_MOMENTS)
    candidates = [
        column
        for column in sorted(columns, key=_preference)
        if column.name != time.name
        and (column.kind == "category" or column.is_whole)
        and 1 < len(np.unique(column.identities)) <= most_series
    ][:MOST_CANDIDATES]
    values = {column.name: column.identities for column in candidates}
    busiest = np.flatnonzero(moments == counts.argmax())  # a quick first test

    for size in range(1, MOST_KEYS + 1):
        for keys in itertools.combinations(candidates, size):
            at_one_moment = combined_ids([values[key.name][busiest] for key in keys], len(busiest))
            if at_one_moment.max() + 1 < 0.5 * len(busiest):
                continue
            series = combined_ids([values[key.name] for key in keys], rows)
            is_once_a_moment = combined_ids([series, moments], rows).max() + 1 >= 0.99 * rows
            if is_once_a_moment and series.max() < most_series:
                return list(keys)
    return []


def yearly_panel(columns: Sequence[Column]) -> str | None:
    """The name of a column of years or periods, if series recur along it."""
    for column in columns:
        is_named = name_key(column.name) in ("year", "yr", "period", "wave")
        if is_named and column.is_whole and find_series(column, columns):
            return column.name
    return None


def _preference(column: Column) -> tuple[bool, bool]:
    return not is_named_like_id(column.name), column.kind != "category"
