"""A table read for training: its features, its answers, and how its rows belong together."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from handprop.interface.batches import checked_weights
from handprop.tables.cells.columns import KINDS, Column, TrainingReader, is_named_like_person
from handprop.tables.cells.values import Conventions
from handprop.tables.decide.evidence import Evidence, merge_classes
from handprop.tables.decide.ids import is_in_date_order, is_repeating_id, may_count_rows
from handprop.tables.decide.series import Timeline, find_series
from handprop.tables.decide.splitting import Clusters, duplicate_ids, ids_of, joined
from handprop.tables.notes import Notes, counted
from handprop.tables.read.frames import from_memory
from handprop.tables.read.table import Cells, Places, Table
from handprop.tables.settings import Settings, as_list
from handprop.tables.tasks.answers import Answers, read_answers

NO_COLUMN = "none"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Only the rows that have an answer and a weight."""

    names: list[str]  # every column of the table, in order
    has_header: bool
    encoding: str | None  # of its file
    missing: list[str]  # the user's codes for an empty cell
    places: Places
    positions: np.ndarray  # among the table's rows
    features: list[Column]
    left_out: dict[str, str]  # the other columns but the target, each with the reason
    answers: Answers
    is_target_forced: bool  # the user said that it is a number
    weights: np.ndarray | None
    group: str | None
    clusters: Clusters
    copies: int  # rows that repeat an earlier one
    timeline: Timeline | None  # if the split is by time, or if the table is a panel of series

    @property
    def is_split_by_time(self) -> bool:
        return self.clusters.times is not None

    def strata(self, rows: np.ndarray) -> np.ndarray | None:
        return self.answers.values[rows] if self.answers.classes else None


def gather(table: Table, target: Any, weights: Any, settings: Settings, notes: Notes) -> Dataset:
    """Read every column, and decide what each is for. `target` is a name, or the answers."""
    reader = TrainingReader(table, Conventions.of(settings, is_training=True))
    position, types = _target_position(table, target), dict(settings.types or {})
    is_target_forced = False
    if position is None and not isinstance(target, Answers):  # the answers come by themselves
        target = _given_cells(target)
        if target.name not in table.names and types.get(target.name) == "number":
            is_target_forced = bool(types.pop(target.name))
    kinds = _given_kinds(table, types, settings.ignore)
    is_target_forced |= _pop_target_kind(table, kinds, position)
    answers = _answers(reader, target, position, settings, is_target_forced, notes)

    def feature(name: str) -> int:
        if (found := table.locate(name)) == position:
            raise ValueError(f"{name!r} is the target, so it cannot group, order or weight rows")
        return found

    left_out = {table.names[i]: "as asked" for i, kind in kinds.items() if kind == "ignore"}
    if weights is not None:
        weights = checked_weights(np.asarray(weights), table.rows, np.dtype(np.float32))
    elif settings.weight is not None:
        weights = _row_weights(reader, feature(settings.weight), answers)
        left_out[table.names[feature(settings.weight)]] = "row weights"
    rows = _rows_in_use(answers, weights, notes)

    def read(column: int, kind: str | None = None) -> Column:
        whole = reader.column(column, kind)
        return whole if len(rows) == table.rows else whole.of(rows)

    features = {
        name: read(i, kinds.get(i))
        for i, name in enumerate(table.names)
        if i != position and name not in left_out
    }
    if not features:
        raise ValueError(f"there is no column to learn from. {table.listing()}")
    known = dict(features)
    for column in (i for i, kind in kinds.items() if kind == "ignore"):
        with contextlib.suppress(ValueError):  # it can still show which rows belong together
            known[table.names[column]] = read(column)

    def role(name: str | None, fits: Callable[[Column], bool]) -> Column | None:
        if name is None:
            found = filter(fits, known.values())
            return max(found, key=lambda column: is_named_like_person(column.name), default=None)
        if name == NO_COLUMN and name not in table.names:
            return None
        return known.get(table.names[feature(name)]) or read(feature(name))

    group, time = role(settings.group, is_repeating_id), role(settings.time, is_in_date_order)
    if time and time.kind == "category":
        raise ValueError(f"--time needs dates or numbers, but {time.name!r} holds other text")
    if group and group.is_whole and not group.is_forced and not (time and time.name == group.name):
        group = known[group.name] = replace(read(feature(group.name), "category"), is_forced=False)
    columns = [known[name] for name in features]
    clusters, copies = _clusters(columns, group, time)
    return Dataset(
        table.names,
        table.has_header,
        table.encoding,
        reader.conventions.missing,
        table.places.of(rows),
        rows,
        columns,
        left_out,
        merge_classes(Evidence(answers.of(rows), columns), notes),
        is_target_forced,
        None if weights is None else weights[rows],
        group.name if group else None,
        clusters,
        copies,
        _timeline(list(known.values()), group, time),
    )


def _given_kinds(table: Table, types: dict[Any, str], ignore: Any) -> dict[int, str]:
    kinds = {}
    ignored = dict.fromkeys(as_list(ignore), "ignore")
    for name, kind in (types | ignored).items():
        if kind not in KINDS:
            raise ValueError(f"unknown column type {kind!r}: choose from {', '.join(KINDS)}")
        is_name = isinstance(name, str) or (table.has_header and str(name) in table.names)
        if not is_name and not -len(table.names) <= name < len(table.names):
            raise ValueError(f"there is no column at position {name}. {table.listing()}")
        kinds[table.locate(name) if is_name else name % len(table.names)] = kind
    return kinds


def _target_position(table: Table, target: Any) -> int | None:
    if table.rows == 0:
        raise ValueError("the table has a header, but no rows")
    if target is None and table.has_header:
        raise ValueError(f"say which column to predict, with --target. {table.listing()}")
    if target is None:
        return len(table.names) - 1
    return table.locate(target) if isinstance(target, str | int) else None


def _pop_target_kind(table: Table, kinds: dict[int, str], position: int | None) -> bool:
    if position is None or position not in kinds:
        return False
    if kinds.pop(position) != "number":
        raise ValueError(f"{table.names[position]!r} is the target: --task sets how it is read")
    return True


def _answers(
    reader: TrainingReader,
    target: Any,
    position: int | None,
    settings: Settings,
    is_forced: bool,
    notes: Notes,
) -> Answers:
    if isinstance(target, Answers):
        answers = target
    else:
        cells = target if position is None else reader.table.cells(position)
        is_quantity = is_forced or settings.loss in ("absolute_error", "poisson")
        task = settings.task or ("regress" if is_quantity else None)
        answers = read_answers(reader, cells, task, settings.exact_labels, is_forced, notes)
    if len(answers.values) != reader.table.rows:
        raise ValueError(
            f"the table has {counted(reader.table.rows, 'row')}, but the target has"
            f" {len(answers.values):,}: the numbers of samples are inconsistent"
        )
    return answers


def _given_cells(answers: Any) -> Cells:
    """From a series, an array or a list, or from a table of that one column."""
    if not (isinstance(answers, dict) or hasattr(answers, "columns")):
        name = getattr(answers, "name", None)
        answers = {name if isinstance(name, str) and name else "target": answers}
    table = from_memory(answers, has_index=False)
    if len(table.names) > 1:
        raise ValueError(f"the target must be one column, not {len(table.names)}")
    return table.cells(0)


def _row_weights(reader: TrainingReader, position: int, answers: Answers) -> np.ndarray:
    cells = reader.table.cells(position)
    weights = reader.read_as(cells, "number", advice="").identities
    if np.any(is_wrong := ~(weights >= 0) & ~np.isnan(answers.values)):
        row = int(is_wrong.argmax())
        raise ValueError(f"{cells.cite(row)}, but a weight is a number, 0 or more")
    return weights


def _rows_in_use(answers: Answers, weights: np.ndarray | None, notes: Notes) -> np.ndarray:
    is_used = ~np.isnan(answers.values)
    if not is_used.all():
        notes.say(f"Left out {counted(np.sum(~is_used), 'row')} with no {answers.name!r}.")
    if weights is not None and np.any(weights == 0):
        if not np.any(weights > 0):
            raise ValueError("every row's weight is zero")
        notes.say(f"Left out {counted(np.sum(is_used & (weights == 0)), 'row')} of weight 0.")
        is_used &= weights > 0
    if is_used.sum() < 2:
        found = counted(is_used.sum(), "sample")
        raise ValueError(f"training needs at least 2 rows with a target, but got {found}")
    return np.flatnonzero(is_used)


def _clusters(
    features: list[Column], group: Column | None, time: Column | None
) -> tuple[Clusters, int]:
    """The rows that must stay on one side of a split, and how many of them are copies."""
    if time is not None:
        return Clusters(ids_of(time.identities), time.identities), 0
    # A serial number or a comment that differs between two copies does not make them different.
    telling = [c for c in features if not (c.is_scattered or may_count_rows(c))]
    ids = duplicate_ids([column.identities for column in telling or features])
    copies = int(len(ids) - ids.max() - 1)
    if group is not None:
        ids = joined(ids, ids_of(group.identities)) if copies else ids_of(group.identities)
    return Clusters(ids), copies


def _timeline(columns: list[Column], group: Column | None, time: Column | None) -> Timeline | None:
    if time is not None:
        keys = find_series(time, columns)
        if not keys and group and group.name != time.name:
            keys = [group]
        return Timeline.along(time, keys)
    for dates in [column for column in columns if column.kind == "date"][:3]:
        if keys := find_series(dates, columns):
            return Timeline.along(dates, keys)
    return None
