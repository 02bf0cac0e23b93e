"""Compact rows, column by column, for a report that varies one column at a time."""

import numpy as np

from handprop.tables.encode.encoding import MISSING
from handprop.tables.encode.schema import Schema
from handprop.tables.encode.series_scales import NEW_SERIES


def column_values(schema: Schema, rows: np.ndarray, column: int) -> np.ndarray | None:
    """A used column's numbers, dates or labels. None for text, whose words cannot be won back."""
    encoding = schema.used[column]
    if encoding.kind == "category":
        labels = np.array([*encoding.levels, "(other values)", "(empty)"], object)
        return labels[_entries(schema, rows, column)[:, 0].astype(int)]
    if not encoding.scales or encoding.scales[0].part != "value":
        return None
    numbers = _numbers(schema, rows, column)
    return numbers if encoding.kind == "number" else (86400 * numbers).round().astype("M8[s]")


def with_column_of(schema: Schema, rows: np.ndarray, column: int, others: np.ndarray) -> np.ndarray:
    """The rows, with one column's values taken from the others. A row's series follows them."""
    mixed = np.where(schema.owners == column, others, rows)
    if series := schema.series:
        names, identities = [encoding.name for encoding in schema.used], {}
        for name in series.needed_columns:
            place = names.index(name)
            if schema.used[place].kind == "category":
                identities[name] = _entries(schema, mixed, place)[:, 0]
            else:  # a key is a whole number, which float32 has only blurred
                numbers = _numbers(schema, mixed, place)
                identities[name] = numbers if name == series.time else numbers.round()
        mixed[:, -len(NEW_SERIES) :] = series.compact(identities, len(mixed))
    return mixed


def _entries(schema: Schema, rows: np.ndarray, column: int) -> np.ndarray:
    start = int(np.argmax(schema.owners == column))
    return rows[:, start : start + schema.used[column].entries].astype(float)


def _numbers(schema: Schema, rows: np.ndarray, column: int) -> np.ndarray:
    encoding, entries = schema.used[column], _entries(schema, rows, column)
    numbers = encoding.scales[0].centre + encoding.scales[0].spread * entries[:, 0]
    return np.where(entries[:, -1] == MISSING, np.nan, numbers) if encoding.has_missing else numbers
