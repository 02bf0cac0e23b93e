"""Columns that identify rows, people or moments, and so can leak the answer into a test."""

import re

import numpy as np

from handprop.tables.cells.columns import Column, is_named_like_id, is_named_like_person
from handprop.tables.cells.labels import Labels
from handprop.tables.decide.evidence import Evidence
from handprop.tables.read.names import name_key
from handprop.tables.statistics import ranks

_ROW_NAME = r"index|idx|row|no|nr|#|serial|instant|unnamed.*|.+(no|nr|num|number|key)"
_TIME_NAME = r"t|(year|yr|quarter|month|week|day|hour|minute|second|time|period|step|age)s?"
_CODE = r"\S+@\S+|[a-z#][a-z_-]*\d{3}[\w-]*"


def _is_serial(column: Column) -> bool:
    """Whether nearly every row has a whole number of its own."""
    if column.kind != "number" or not column.is_whole:
        return False
    values = column.present
    return len(values) >= 3 and len(np.unique(values)) >= 0.98 * len(values)


def _is_dense(values: np.ndarray) -> bool:
    return bool(np.ptp(values) < 2 * len(values))


def may_count_rows(column: Column) -> bool:
    """Whether it looks like a serial number by itself. A mileage is unique too, but has gaps."""
    if not _is_serial(column):
        return False
    values, is_named = column.present, re.fullmatch(_ROW_NAME, name_key(column.name))
    return bool(is_named) or _is_dense(values) or _is_in_order(values)


def is_row_id(column: Column, evidence: Evidence) -> bool:
    """Whether it only numbers the rows, which in a sorted file gives the answer away."""
    if column.is_forced or not _is_serial(column):
        return False
    name, values = name_key(column.name), column.present
    is_years = 1700 <= values.min() <= values.max() <= 2100
    if re.fullmatch(f"({_TIME_NAME})(no|nr|num|number|index)?", name):
        return False
    if re.fullmatch(_ROW_NAME, name):
        return True
    if len(values) < 20 or is_years:
        return False
    answers, is_dense = evidence.answers, _is_dense(values)
    steps = np.diff(answers.values)
    if answers.classes:
        is_sorted = bool(np.count_nonzero(steps) < 2 * len(answers.classes))
    else:  # the x of a rising y = f(x) looks the same, unless the column counts from the start
        is_monotone = np.all(steps >= 0) or np.all(steps <= 0)
        is_sorted = bool(is_monotone and is_dense and values.min() < 5)
    if is_sorted and _is_in_order(values):
        return True
    tenths = np.floor(10 * ranks(column.identities))
    return is_dense and not evidence.bears_on_answer(tenths)


def is_repeating_id(column: Column) -> bool:
    """Whether it names the customers, patients or the like that several rows belong to."""
    if not isinstance(column.data, Labels):
        return False
    rows, ids = len(column.present), len(np.unique(column.present))
    codes = (re.fullmatch(_CODE, text.casefold()) for text in column.data.texts[:200])
    if is_named_like_person(column.name):
        fewest = 10.0
    elif is_named_like_id(column.name):
        fewest = max(20, rows / 50)  # a few dozen stores will be the same ones tomorrow
    elif all(codes):
        fewest = max(50, rows / 20)
    else:
        return False
    return fewest <= ids < rows


def is_in_date_order(column: Column) -> bool:
    if column.kind != "date":
        return False
    days = column.present
    return 2 * len(days) > len(column.identities) and _is_in_order(days)


def _is_in_order(values: np.ndarray) -> bool:
    """Nearly so, to allow for a late entry, or for one series after another."""
    steps = np.diff(values)
    fewer, more = sorted((np.sum(steps > 0), np.sum(steps < 0)))
    return bool(more >= 4 and fewer <= more // 10)
