"""Any column as Arrow arrays of a few types: text, numbers, booleans, moments and durations."""

import datetime
import decimal
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

TEXT = pa.large_string()


def is_declared_category(column: Any) -> bool:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return types.is_dictionary(column.type)
    return getattr(getattr(column, "dtype", None), "name", None) == "category"


def typed_parts(column: Any) -> list[pa.Array]:
    """An array for each type among the cells. Nothing passes through a type that would round it."""
    if not isinstance(column, pa.Array | pa.ChunkedArray):
        dtype = getattr(column, "dtype", np.dtype(object))
        if str(dtype).startswith("period"):
            column = column.dt.to_timestamp()
        if str(dtype).startswith("interval") or (isinstance(dtype, np.dtype) and dtype.kind == "O"):
            return _parts_of_objects(list(column))
        try:
            column = pa.array(column)
        except pa.ArrowException, TypeError:  # such as categories of several types
            return _parts_of_objects(list(column))
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if getattr(column.type, "extension_name", "").startswith("pandas."):
        return typed_parts(column.to_pandas())
    if types.is_dictionary(column.type):
        return [part.take(column.indices) for part in typed_parts(column.dictionary)]
    return [_in_common_type(column)]


def _in_common_type(array: pa.Array) -> pa.Array:
    kind = array.type
    if types.is_integer(kind) or types.is_boolean(kind):
        return array
    if types.is_floating(kind):
        return array.cast(pa.float32()) if types.is_float16(kind) else array
    if types.is_decimal(kind):
        numbers = [None if x is None else _from_decimal(x) for x in array.to_pylist()]
        is_whole = kind.scale == 0 and all(x is None or abs(x) < 2**63 for x in numbers)
        return pa.array(numbers if is_whole else [x and float(x) for x in numbers])
    if types.is_timestamp(kind) or types.is_date(kind):
        return array.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False)
    if types.is_duration(kind):
        return array.cast(pa.duration("us"), safe=False)
    if types.is_time(kind):
        return array.cast(pa.time64("us"), safe=False)
    try:
        return array.cast(TEXT)
    except pa.ArrowException:  # lists and the like, which can only be labels
        return pa.array([None if x is None else str(x) for x in array.to_pylist()], TEXT)


def _from_decimal(number: decimal.Decimal) -> int | float:
    return int(number) if number.is_finite() and number == int(number) else float(number)


def _parts_of_objects(values: Sequence[Any]) -> list[pa.Array]:
    if set(map(type, values)) <= {str, type(None)}:  # the usual case, and many times faster
        return [pa.array(values, TEXT)]
    parts: dict[Any, list[Any]] = defaultdict(lambda: [None] * len(values))
    for row, value in enumerate(map(_plain, values)):
        if value is not None:
            # Arrow would move all moments into the zone of the first.
            parts[type(value), str(getattr(value, "tzinfo", None))][row] = value
    return [_in_common_type(pa.array(part)) for part in parts.values()] or [
        pa.nulls(len(values), TEXT)
    ]


def _plain(value: Any) -> Any:
    """The value as a type that Arrow knows, or None if it is missing."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        value = value.astype(f"{value.dtype.kind}8[us]")
    if isinstance(value, np.generic) and not isinstance(value, np.float32):
        value = value.item()
    if isinstance(value, decimal.Decimal):
        value = _from_decimal(value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):  # from pandas
        return None
    if isinstance(value, int) and abs(value) >= 2**63:
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    temporal = datetime.date | datetime.time | datetime.timedelta
    return value if isinstance(value, int | float | np.float32 | temporal) else str(value)


def cell_text(value: Any, kind: pa.DataType | None = None) -> str:
    """A typed value as a CSV file would hold it, for a label, a message or a kept column."""
    if isinstance(value, float):
        if value != value:
            return ""
        if value.is_integer() and abs(value) < 1e19:
            return str(int(value))
        return str(np.float32(value)) if kind == pa.float32() else repr(value)
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def holds_typed_numbers(array: pa.Array) -> bool:
    return types.is_integer(array.type) or types.is_floating(array.type)


def to_floats(array: pa.Array) -> np.ndarray:
    """A writable array, with NaN for null."""
    floats = array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    return np.require(floats, requirements="W")


def to_flags(array: pa.Array) -> np.ndarray:
    return array.fill_null(False).to_numpy(zero_copy_only=False)


def distinct_values(array: pa.Array) -> tuple[list[Any], np.ndarray]:
    """The values, and for each row its value's position, or −1 for null."""
    encoded = pc.dictionary_encode(array)
    return encoded.dictionary.to_pylist(), encoded.indices.fill_null(-1).to_numpy()
