"""Data frames, arrays and records as tables."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from handprop.tables.read.table import Places, Table, column_names


def from_memory(data: Any, has_index: bool = True) -> Table:
    """A pandas, Polars or Arrow table, an array, a dict of columns, or one record or a list.

    With `has_index`, a pandas index that has a name or holds dates counts as a column.
    """
    header, columns = _columns(data)
    if not columns:
        raise ValueError("the table has no columns")
    if len(lengths := {len(column) for column in columns}) > 1:
        raise ValueError(f"the columns differ in length: from {min(lengths)} to {max(lengths)}")
    if header is not None and _counts_from_zero(header):  # as pandas labels an array's columns
        columns = [columns[i] for i in np.argsort(header)]
        header = None
    if has_index and header is not None and hasattr(data, "columns") and hasattr(data, "iloc"):
        levels = [data.index.get_level_values(i) for i in range(data.index.nlevels)]
        kept = [x for x in levels if (x.name or hasattr(x, "year")) and x.name not in header]
        header = [*(level.name or "" for level in kept), *header]
        columns = [*(level.to_series() for level in kept), *columns]
    places = Places("row", np.arange(lengths.pop()))
    return Table(column_names(header, len(columns)), columns, header is not None, places)


def _columns(data: Any) -> tuple[list[Any] | None, list[Any]]:
    if hasattr(data, "items") and getattr(data, "ndim", 2) == 1:  # one row of a pandas frame
        data = dict(data.items())
    if isinstance(data, Mapping) and not any(map(_is_column, data.values())):
        data = [data]
    if isinstance(data, Mapping):
        if single := [name for name, values in data.items() if not _is_column(values)]:
            raise ValueError(f"{single[0]!r} holds one value, but other columns hold several")
        return list(data), [_as_column(values) for values in data.values()]
    if hasattr(data, "items"):  # pandas, where a column may mix types and names may repeat
        return list(data.columns), [series for _, series in data.items()]
    if hasattr(data, "__arrow_c_stream__"):
        table = pa.table(data)
        return table.column_names, table.columns
    if isinstance(data, Sequence) and data and all(isinstance(row, Mapping) for row in data):
        names = list(dict.fromkeys(name for row in data for name in row))
        return names, [[row.get(name) for row in data] for name in names]

    array = np.asarray(data, object if isinstance(data, Sequence) else None)
    if array.ndim == 1 and array.dtype.names:
        return list(array.dtype.names), [array[name] for name in array.dtype.names]
    if array.ndim == 0:
        kinds = "a path, a data frame, an array, a dict or a list of records"
        raise ValueError(f"a table must be {kinds}, not a {type(data).__name__}")
    if array.ndim != 2:
        raise ValueError(f"a table has rows and columns, not the shape {array.shape}")
    return None, list(array.T)


def _is_column(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _as_column(values: Any) -> Any:
    if isinstance(values, np.ndarray | list | pa.Array) or hasattr(values, "iloc"):
        return values
    if hasattr(values, "__arrow_c_stream__"):
        return pa.chunked_array(values)
    return np.asarray(values) if hasattr(values, "__array__") else list(values)


def _counts_from_zero(header: list[Any]) -> bool:
    are_numbers = all(isinstance(name, numbers.Integral) for name in header)
    return are_numbers and sorted(header) == list(range(len(header)))
