"""A table read for training: its features, its answers, and which rows belong together."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from handprop.tables.columns import KINDS, Column, is_named_like_person, read_column
from handprop.tables.ids import is_in_date_order, is_repeating_id, is_row_id, is_serial
from handprop.tables.splitting import Units, duplicate_ids, ids_of, joined
from handprop.tables.table import Table, counted
from handprop.tables.target import Answers, expect_learnable
from handprop.tables.values import read_numbers

NO_COLUMN = "none"


@dataclass(frozen=True)
class Roles:
    """What the user says about the columns. A group or time of None is looked for in the table."""

    types: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None
    time: str | None = None
    weight: str | None = None


@dataclass(frozen=True)
class Dataset:
    names: list[str]  # every column of the table, in order
    has_header: bool
    features: list[Column]
    left_out: dict[str, str]  # the other columns but the target, each with the reason
    answers: Answers
    weights: np.ndarray | None
    rows: np.ndarray  # those that take part
    units: Units
    group: str | None
    time: str | None
    decimal: str | None

    @property
    def strata(self) -> np.ndarray | None:
        return self.answers.values if self.answers.classes else None


def gather(
    table: Table,
    answers: Answers,
    roles: Roles,
    note: Callable[[str], None],
    target: int | None = None,
    weights: np.ndarray | None = None,
) -> Dataset:
    """Read every column but the `target`, and decide which are features."""
    kinds = {table.locate(name): kind for name, kind in roles.types.items()}
    for column, kind in kinds.items():
        if kind not in KINDS:
            raise ValueError(f"unknown column type {kind!r}: choose from {', '.join(KINDS)}")
        if column == target:
            raise ValueError(f"{table.names[column]!r} is the target: --task sets how it is read")
    left_out = {table.names[i]: "as asked" for i, kind in kinds.items() if kind == "ignore"}
    if roles.weight is not None:
        column = _role(table, roles.weight, target)
        weights, left_out[table.names[column]] = _row_weights(table, column), "row weights"
    rows = _rows_in_use(answers, weights, note)
    expect_learnable(answers, rows)

    columns = {
        name: read_column(table, i, kinds.get(i))
        for i, name in enumerate(table.names)
        if i != target and name not in left_out
    }

    # A column that the user leaves out can still show which rows belong together.
    unused = []
    for column in (i for i, kind in kinds.items() if kind == "ignore"):
        with contextlib.suppress(ValueError):
            unused.append(read_column(table, column))

    def special(name: str | None, is_one: Callable[[Column], bool]) -> Column | None:
        if name is None:
            found = filter(is_one, [*columns.values(), *unused])
            return max(found, key=lambda column: is_named_like_person(column.name), default=None)
        if name == NO_COLUMN and name not in table.names:
            return None
        column = _role(table, name, target)
        return columns.get(table.names[column]) or read_column(table, column)

    group, time = special(roles.group, is_repeating_id), special(roles.time, is_in_date_order)
    if time is not None and time.kind == "category":
        raise ValueError(f"--time needs dates or numbers, but {time.name!r} holds other text")
    if group is not None and not group.is_forced:
        left_out[group.name] = "names the groups"
    if time is not None and time.kind == "number" and not time.is_forced:
        left_out[time.name] = "a count of time, which does not carry over to the future"
    changes = int(np.count_nonzero(np.diff(answers.values[rows])))
    is_sorted = changes < 2 * len(answers.classes)
    row_ids = {name: "a row id" for name, column in columns.items() if is_row_id(column, is_sorted)}
    if columns.keys() - left_out.keys() - row_ids.keys():  # else it is the x of a plain y = f(x)
        left_out = row_ids | left_out
    features = [column for name, column in columns.items() if name not in left_out]
    if not features:
        raise ValueError(f"there is no column to learn from. {table.listing()}")

    return Dataset(
        table.names,
        table.has_header,
        features,
        left_out,
        answers,
        weights,
        rows,
        _units(features, group, time, roles, note),
        group.name if group else None,
        time.name if time else None,
        table.conventions.decimal or table.conventions.usual_decimal,
    )


def _role(table: Table, name: str, target: int | None) -> int:
    if (column := table.locate(name)) == target:
        raise ValueError(f"{name!r} is the target, so it cannot also group, order or weight rows")
    return column


def _row_weights(table: Table, column: int) -> np.ndarray:
    weights = read_numbers(table, column).strictly(table, column, "weight")
    if not np.all(weights >= 0):
        row = int(np.argmin(weights >= 0))
        raise ValueError(f"{table.cite(column, row)}, but a weight is a number, 0 or more")
    return weights


def _rows_in_use(
    answers: Answers, weights: np.ndarray | None, note: Callable[[str], None]
) -> np.ndarray:
    is_used = ~np.isnan(answers.values)
    if not is_used.all():
        note(f"Left out {counted(np.sum(~is_used), 'row')} with no {answers.name!r}.")
    if weights is not None and not weights.all():
        if not weights.any():
            raise ValueError("every row's weight is zero")
        note(f"Left out {counted(np.sum(is_used & (weights == 0)), 'row')} of weight 0.")
        is_used &= weights > 0
    return np.flatnonzero(is_used)


def _units(
    features: list[Column],
    group: Column | None,
    time: Column | None,
    roles: Roles,
    note: Callable[[str], None],
) -> Units:
    if time is not None:
        why = "" if roles.time else " The rows are in date order; --time none splits at random."
        whole = f", whole groups of {group.name!r} by when each began" if group else ""
        note(f"Holding out the latest rows by {time.name!r}{whole}.{why}")
        return Units(ids_of((group or time).identities), time.identities)
    # A serial number or a comment that differs between two copies does not make them different.
    telling = [column for column in features if not (column.is_scattered or is_serial(column))]
    ids = duplicate_ids([column.identities for column in telling or features])
    copies = len(ids) - ids.max() - 1
    if copies:
        note(f"Keeping {counted(copies, 'duplicate row')} on the same side as the original.")
    if group is not None:
        why = "" if roles.group else " It looks like a repeating id; --group none splits by row."
        note(f"Keeping rows with the same {group.name!r} on one side.{why}")
        ids = joined(ids, ids_of(group.identities)) if copies else ids_of(group.identities)
    return Units(ids)
