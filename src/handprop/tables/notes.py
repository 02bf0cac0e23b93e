"""What the pipeline has to say. The command prints it, and Python gets it as data and warnings."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, SupportsInt


class TableWarning(UserWarning):
    """Something about a table may make a model's answers wrong."""


class Note(NamedTuple):
    text: str
    is_warning: bool = False  # whether answers may be wrong


class Notes(list[Note]):
    """The notes so far. `show` gets the text of each as it is made."""

    def __init__(self, show: Callable[[str], object] = lambda text: None) -> None:
        self._show = show

    def say(self, text: str, is_warning: bool = False) -> None:
        self.append(Note(text, is_warning))
        self._show(text)

    def warn(self, text: str) -> None:
        self.say(text, is_warning=True)


def raise_warnings(notes: Iterable[Note], depth: int = 1) -> None:
    """`depth` counts the calls between the user's code and this function."""
    for note in notes:
        if note.is_warning:
            warnings.warn(note.text, TableWarning, stacklevel=2 + depth)


def counted(count: SupportsInt, noun: str) -> str:
    return f"{int(count):,} {noun}{'' if int(count) == 1 else 's'}"


def listed(phrases: Sequence[str], most: int = 5, separator: str = ", ") -> str:
    rest = f" and {len(phrases) - most:,} more" if len(phrases) > most else ""
    return separator.join(phrases[:most]) + rest


def quoted(value: object) -> str:
    """A user's value for a message: short, and in quotes so that text stays text."""
    if isinstance(value, str) and len(value) > 60:
        value = value[:60] + "…"
    return repr(value)


def some(values: Sequence[object], most: int = 5) -> str:
    return listed([quoted(value) for value in values], most)
