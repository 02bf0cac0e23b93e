"""Columns that identify rows, people or moments, and so can leak the answer into a test."""

import re

import numpy as np

from handprop.tables.columns import Column, is_named_like_id, is_named_like_person
from handprop.tables.spelling import name_key
from handprop.tables.table import Labels

_ROW_NAME = re.compile(r"index|idx|row|no|nr|#|serial|instant|unnamed.*|.+(no|nr|num|number|key)")


def _present(column: Column) -> np.ndarray:
    values = column.identities
    return values[~np.isnan(values)]


def is_serial(column: Column) -> bool:
    """Whether nearly every row has a whole number of its own."""
    if column.kind != "number":
        return False
    values = _present(column)
    is_whole = len(values) >= 3 and np.all(values == np.floor(values))
    return bool(is_whole and len(np.unique(values)) >= 0.98 * len(values))


def is_row_id(column: Column, is_sorted_by_class: bool) -> bool:
    """Whether it numbers the rows, which in a sorted file gives the answer away."""
    if column.is_forced or not is_serial(column):
        return False
    if _ROW_NAME.fullmatch(name_key(column.name)):
        return True
    values = _present(column)
    is_dense = np.ptp(values) < 1.5 * len(values)
    return len(values) >= 20 and bool(is_dense or (is_sorted_by_class and _is_in_order(values)))


def is_repeating_id(column: Column) -> bool:
    """Whether it names the customers, patients or the like that several rows belong to."""
    if not isinstance(column.data, Labels):
        return False
    rows = len(_present(column))
    if is_named_like_person(column.name):
        fewest = 10.0
    elif is_named_like_id(
        column.name
    ):  # a few dozen stores are categories, which a model should know
        fewest = max(20, rows / 50)
    elif all(
        re.fullmatch(r"\S+@\S+|[a-z#][a-z_-]*\d{3}[\w-]*", key) for key in column.data.keys[:200]
    ):
        fewest = max(50, rows / 20)
    else:
        return False
    return fewest <= len(column.data.keys) < rows


def is_in_date_order(column: Column) -> bool:
    if column.kind != "date":
        return False
    days = _present(column)
    return 2 * len(days) > len(column.identities) and _is_in_order(days)


def _is_in_order(values: np.ndarray) -> bool:
    """Nearly so, to allow for a late entry, or for one series after another."""
    steps = np.diff(values)
    fewer, more = sorted((np.sum(steps > 0), np.sum(steps < 0)))
    return bool(more >= 4 and fewer <= more // 10)
