"""NumPy arrays and pandas or Polars frames as tables."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import numpy as np

from handprop.tables.spelling import number_text
from handprop.tables.table import Cells, Conventions, Table, text_cells


class Frame(Table):
    """Columns in memory. Text is read by the same rules as a file's cells."""

    def __init__(self, data: Any, conventions: Conventions | None = None) -> None:
        self._columns: Sequence[np.ndarray]
        self._dtypes = [str(dtype) for dtype in getattr(data, "dtypes", [])]
        names = list(data) if isinstance(data, dict) else list(getattr(data, "columns", []))
        if isinstance(data, dict):
            self._columns = [np.asarray(values) for values in data.values()]
        elif names:
            by_position = hasattr(data, "iloc")  # pandas allows repeated names
            series = [data.iloc[:, i] if by_position else data[:, i] for i in range(data.shape[1])]
            self._columns = [np.asarray(each.to_numpy()) for each in series]
        elif np.ndim(data) == 2:
            self._columns = list(np.asarray(data).T)
        else:
            raise ValueError(f"a table has rows and columns, not the shape {np.shape(data)}")
        has_header = bool(names) and all(isinstance(name, str) for name in names)
        names = names if has_header else [str(i + 1) for i in range(len(self._columns))]
        super().__init__(names, has_header, len(self._columns[0]), conventions or Conventions())

    def place(self, row: int) -> str:
        return f"row {row}"

    def is_categorical(self, column: int) -> bool:
        return self._dtypes[column : column + 1] == ["category"]

    def cells(self, column: int, decimal: str | None) -> Cells:
        values = self._columns[column]
        if values.dtype.kind in "iuf" and decimal is not None:
            numbers = values.astype(np.float64)
            return text_cells(map(str, numbers[~np.isfinite(numbers)]), numbers)
        numbers = np.full(len(values), np.nan)
        if values.dtype.kind != "O":  # spell each distinct value once
            distinct, codes = np.unique(values, return_inverse=True)
            return Cells(numbers, [self._text(value) for value in distinct], codes)
        if set(map(type, values)) == {str}:  # the usual case, and many times faster
            return text_cells(values, numbers)
        if decimal is not None:
            numbers[:] = [value if _is_number(value) else np.nan for value in values]
        return text_cells(map(self._text, values[~np.isfinite(numbers)]), numbers)

    def _text(self, value: Any) -> str:
        if isinstance(value, float | np.floating):
            return number_text(float(value))
        if isinstance(value, np.timedelta64 | timedelta):
            return self._text(np.timedelta64(value) / np.timedelta64(1, "s"))
        if isinstance(value, dict | list | set):
            raise TypeError(f"each argument must be a string or a number, not {value!r}")
        return "" if value is None else value.decode() if isinstance(value, bytes) else str(value)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
