"""Read a column as labels, and find later labels among those that a model knows."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np

from handprop.tables.cells.spelling import MISSING, SPREADSHEET_ERRORS
from handprop.tables.cells.values import Conventions
from handprop.tables.read.arrays import cell_text, distinct_values
from handprop.tables.read.names import fold, tidy
from handprop.tables.read.table import Cells

NO_LABEL = MISSING | SPREADSHEET_ERRORS
UNKNOWN = -2  # where −1 is a missing cell

_NUMBER = re.compile(r"[+-]?[0-9]{1,40}(?:[.,][0-9]{1,40})?(?:e[+-][0-9]{1,3})?")
_TRUTHS = {"false": "0", "true": "1"}
_ANSWERS = {"no": "0", "yes": "1"}


def loose_key(label: str) -> str:
    """The same for spellings that people often mix: Bern and BERN, 2 and 2.0, True and 1."""
    key = fold(label)
    return _TRUTHS.get(key) or re.sub(r"^(-?[0-9]+)[.,]00?$", r"\1", key)


def number_key(label: str) -> Decimal | None:
    """The number that a label spells, exactly. 1.000 has none, since it may be a thousand."""
    key = loose_key(label)
    key = _ANSWERS.get(key, key)
    if not _NUMBER.fullmatch(key) or key.endswith((".000", ",000")):
        return None
    return Decimal(key.replace(",", "."))


def _float32_key(label: str) -> float | None:
    """For a fraction that has passed through float32. Whole numbers may be ids, and stay exact."""
    number = number_key(label)
    if number is None or number == number.to_integral_value() or abs(number) > 1e30:
        return None
    return float(np.float32(number))


@dataclass(frozen=True, eq=False)
class Labels:
    """A column of labels, each as it is written."""

    texts: list[str]  # distinct, in order of their loose keys
    codes: np.ndarray  # each row's place among them, or −1 if its cell is missing

    def of(self, rows: np.ndarray) -> Labels:
        return Labels(self.texts, self.codes[rows])

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.texts))

    @cached_property
    def families(self) -> np.ndarray:
        """For each text, a number that it shares with its other spellings."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(loose_key(t), len(numbers)) for t in self.texts], int)

    @property
    def loose_codes(self) -> np.ndarray:
        return np.append(self.families, -1)[self.codes]


def read_labels(cells: Cells, conventions: Conventions, is_exact: bool = False) -> Labels:
    """With `is_exact`, a word such as NA is a label like any other."""
    missing = conventions.missing_words | ({""} if is_exact else NO_LABEL)

    def label(text: str) -> str | None:
        number = number_key(text) if conventions.missing_numbers else None
        is_code = number is not None and float(number) in conventions.missing_numbers
        return None if is_code or fold(text) in missing else tidy(text)

    parts = []
    for part in cells.parts:
        values, codes = distinct_values(part)
        parts.append(([label(cell_text(value, part.type)) for value in values], codes))
    distinct = {text for labels, _ in parts for text in labels if text is not None}
    texts = sorted(distinct, key=lambda text: (loose_key(text), text))
    places: dict[str | None, int] = {text: i for i, text in enumerate(texts)}
    merged = np.full(len(cells), -1, np.int32)
    for labels, codes in parts:
        recoded = np.array([*(places.get(text, -1) for text in labels), -1], np.int32)
        merged = np.maximum(merged, recoded[codes])
    return Labels(texts, merged)


class Vocabulary:
    """The labels that a model knows. Another spelling finds one only if it can mean no other."""

    KEYS: Sequence[Callable[[str], Hashable]] = (tidy, loose_key, number_key, _float32_key)

    def __init__(self, known: Sequence[str]) -> None:
        self._known = known
        self._indexes: dict[int, dict[Hashable, int]] = {}

    def find(self, label: str) -> int:
        for step, key in enumerate(self.KEYS):
            if (wanted := key(label)) is not None and wanted in self._index(step):
                return self._index(step)[wanted]
        return UNKNOWN

    def codes(self, labels: Labels) -> np.ndarray:
        """Each row's place among the known labels, −1 if it is missing, or `UNKNOWN`."""
        places = np.full(len(labels.texts) + 1, -1)
        for code in np.flatnonzero(labels.counts):
            places[code] = self.find(labels.texts[code])
        return places[labels.codes]

    def _index(self, step: int) -> dict[Hashable, int]:
        if step not in self._indexes:
            index: dict[Hashable, int] = {}
            for place, key in enumerate(map(self.KEYS[step], self._known)):
                index[key] = UNKNOWN if key in index else place
            self._indexes[step] = index
        return self._indexes[step]
