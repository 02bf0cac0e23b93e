"""Numbers that may not be what they seem: a wild target, or a code for "missing"."""

from collections.abc import Sequence

import numpy as np

from handprop.tables.cells.columns import Column
from handprop.tables.decide.dataset import Dataset
from handprop.tables.notes import Notes, counted, listed, some
from handprop.tables.read.table import Places

WILD = 10  # times as far from the median as any ordinary value


def wild_rows(values: np.ndarray) -> np.ndarray:
    """The rows beyond a wide gap, if one in twenty at most. A long tail has no such gap."""
    if len(values) < 20:
        return np.zeros(0, int)
    distances = np.abs(values / 2 - np.median(values) / 2)  # halved, so that none overflows
    order = np.argsort(-distances, kind="stable")[: 1 + max(2, len(values) // 20)]
    furthest = distances[order]
    # Where most claims are nil, the large values are the signal. Only many others can show a gap.
    varied = np.count_nonzero(distances > max(1e-9, 1e-12 * np.median(np.abs(values))))
    others = varied - np.arange(1, len(furthest))
    has_others = others >= min(20, len(values) // 4)
    gaps = np.flatnonzero((furthest[:-1] / WILD > furthest[1:]) & has_others)
    return np.sort(order[: gaps[-1] + 1]) if len(gaps) else np.zeros(0, int)


def are_few(wild: np.ndarray, rows: int) -> bool:
    """Whether they can be slips. More than this are a part of the data."""
    return len(wild) <= max(2, rows // 100)


def explains(column: Column, wild: np.ndarray) -> bool:
    """Whether the rows stand apart in this column too, as castles do in a list of flats."""
    values = column.identities
    if len(wild) < 2 or np.isnan(values[wild]).any():
        return False
    if column.kind == "category":
        is_alike = np.isin(values, values[wild])
        return len(np.unique(values[wild])) < len(wild) and int(is_alike.sum()) <= 2 * len(wild)
    least_reach = min(np.sum(values >= values[wild].min()), np.sum(values <= values[wild].max()))
    return bool(least_reach <= 2 * len(wild))


def name_cells(values: np.ndarray, rows: np.ndarray, places: Places) -> str:
    return listed([f"{values[row]:.12g} at {places.name(row)}" for row in rows], 3)


def missing_code(values: np.ndarray, is_target: bool = False) -> float | None:
    """A value that repeats at one end of the column, and stands apart from the others."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 12:
        return None
    for end, rest in ((0, distinct[1:]), (-1, distinct[:-1])):
        code = float(distinct[end])
        if code == 0 or counts[end] < max(3, len(values) / 500):
            continue
        gap, reach = np.abs(rest / 2 - code / 2).min(), rest[-1] / 2 - rest[0] / 2
        is_only_negative = code < 0 <= rest[0] and (code <= -9 or (is_target and code == -1))
        is_nines = f"{abs(code):g}".replace(".", "").strip("9") == "" and abs(code) > 9
        if gap > reach or is_only_negative or (is_nines and gap > reach / 4):
            return code
    return None


def note_missing_codes(target: Column | None, features: Sequence[Column], notes: Notes) -> str:
    """Name any such values. Gives the target's, as a likely cause of a poor score, or ''."""
    columns: dict[float, list[str]] = {}
    for column in features:
        if column.kind == "number" and (code := missing_code(column.present)):
            columns.setdefault(code, []).append(column.name)
    cause = ""
    if target and (code := missing_code(target.present, is_target=True)):
        rows, others = np.count_nonzero(target.present == code), columns.pop(code, [])
        also = f", as it does in {counted(len(others), 'other column')}" if others else ""
        cause = (
            f"{target.name!r} is {code:.12g} in {counted(rows, 'row')}, which stands far from its"
            f" other values{also}. If that means no value, give --missing {code:.12g}."
        )
        notes.warn(cause)
    if columns:
        places = listed(
            [f"{code:.12g} in {some(names, 3)}" for code, names in columns.items()], 3, "; "
        )
        notes.say(
            f"A repeated value stands far from the others: {places}. If it means no value, give"
            f" --missing {next(iter(columns)):.12g}."
        )
    return cause


def odd_values(data: Dataset, notes: Notes) -> tuple[np.ndarray, str]:
    """The rows to leave out, and any note about the target that would explain a poor score."""
    answers, none = data.answers, np.zeros(0, int)
    target = None if answers.classes else Column(answers.name, "number", answers.values)
    cause = note_missing_codes(target, data.features, notes)
    wild = none if target is None or data.is_target_forced else wild_rows(answers.values)
    if not len(wild) or any(explains(column, wild) for column in data.features):
        return none, cause
    found = (
        f"{counted(len(wild), 'row')} whose {answers.name!r} is far beyond all others:"
        f" {name_cells(answers.values, wild, data.places)}"
    )
    if are_few(wild, len(answers.values)):
        option = f"--type {answers.name + '=number'!r}"
        notes.warn(f"Left out {found}. If that is right, keep it with {option}.")
        return wild, cause
    if not cause:
        notes.warn(cause := f"There are {found}. If they are mistakes, mend or empty the cells.")
    return none, cause
