"""Cells unlike any in training. Their rows get an answer, and the user gets a warning."""

from collections import Counter, defaultdict

import numpy as np

from handprop.tables.notes import Note, counted, listed, quoted

UNSEEN = "a category that training never saw"
FAR = "a number far outside the training range"
EMPTY = "an empty cell where training had none"


class Surprises:
    """A tally over one table, or over a file's parts."""

    def __init__(self) -> None:
        self._columns: dict[str, dict[str, str]] = defaultdict(dict)  # each with an example
        self._earlier_rows = Counter[str]()
        self._rows: dict[str, np.ndarray] = {}  # of the present part

    def add(self, kind: str, column: str, rows: np.ndarray, example: str = "") -> None:
        self._columns[kind].setdefault(column, example)
        self._rows[kind] = self._rows.get(kind, False) | rows

    def end_part(self) -> None:
        self._earlier_rows.update({kind: int(rows.sum()) for kind, rows in self._rows.items()})
        self._rows = {}

    def notes(self) -> list[Note]:
        notes = []
        for kind, examples in self._columns.items():
            columns = [
                f"{name!r} (such as {quoted(example)})" if example else repr(name)
                for name, example in examples.items()
            ]
            rows = counted(self._earlier_rows[kind], "row")
            text = f"Found {kind} in {rows}. See {listed(columns)}."
            if kind == UNSEEN:
                text += " A value that it saw only once counts as new."
            notes.append(Note(text, is_warning=True))
        return notes
