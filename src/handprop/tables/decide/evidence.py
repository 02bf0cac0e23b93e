"""What the rows show about a guess, such as that two spellings mean the same."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from handprop.tables.cells.columns import Column
from handprop.tables.cells.labels import Labels
from handprop.tables.notes import Notes, listed, quoted, some
from handprop.tables.statistics import groups_differ, indicators, ranks
from handprop.tables.tasks.answers import Answers, as_answered
from handprop.tables.tasks.classification import is_yes_or_no

FEWEST_ROWS = 3  # a spelling in fewer is a slip, and shows nothing
MOST_COLUMNS = 30


@dataclass(eq=False)
class Evidence:
    """Some rows' answers and features."""

    answers: Answers
    features: Sequence[Column]

    @cached_property
    def outcomes(self) -> np.ndarray:
        """The answers as numbers, and then what a linear fit on the numeric columns leaves of them.

        The second shows an effect that a stronger column would drown.
        """
        values = self.answers.values
        plain = indicators(values) if self.answers.classes else ranks(values)[:, None]
        numbers = [
            ranks(c.identities) for c in self.features[:MOST_COLUMNS] if c.kind != "category"
        ]
        inputs = np.column_stack([np.ones(len(values)), *numbers])
        return np.hstack([plain, plain - inputs @ np.linalg.lstsq(inputs, plain)[0]])

    @cached_property
    def inputs(self) -> np.ndarray:
        columns = [
            indicators(c.identities) if c.kind == "category" else ranks(c.identities)
            for c in self.features[:MOST_COLUMNS]
        ]
        return np.column_stack(columns)

    def bears_on_answer(self, groups: np.ndarray) -> bool:
        return groups_differ(groups, self.outcomes[:, : self.outcomes.shape[1] // 2])


def _families(labels: Labels) -> list[list[int]]:
    """The sets of spellings that could be one label, each with the commonest first."""
    families: dict[int, list[int]] = {}
    for code in np.argsort(-labels.counts, kind="stable")[: np.count_nonzero(labels.counts)]:
        families.setdefault(labels.families[code], []).append(code)
    return [family for family in families.values() if len(family) > 1]


def _common(labels: Labels, family: list[int]) -> list[int]:
    return [code for code in family if labels.counts[code] >= FEWEST_ROWS]


def _differ(labels: Labels, codes: list[int], measures: np.ndarray) -> bool:
    rows = np.isin(labels.codes, codes)
    return groups_differ(labels.codes[rows], measures[rows])


def _merged(labels: Labels, families: list[list[int]]) -> Labels:
    recoded = np.append(np.arange(len(labels.texts)), -1)
    for family in families:
        recoded[family] = family[0]
    return Labels(labels.texts, recoded[labels.codes])


def _spelled(labels: Labels, family: list[int]) -> str:
    return " = ".join(quoted(labels.texts[code]) for code in family[:4])


def merge_spellings(column: Column, evidence: Evidence) -> tuple[Column, list[str]]:
    """Take `Bern` and `BERN` as one value, unless their rows have different outcomes.

    Also gives the merges, for a note.
    """
    labels = column.data
    if not isinstance(labels, Labels):
        return column, []
    is_all_one_family = len(np.unique(column.present)) == 1  # then the spelling is all that it says
    merges = []
    for family in _families(labels):
        common = _common(labels, family)
        if len(common) < 2 or not (is_all_one_family or _differ(labels, common, evidence.outcomes)):
            merges.append(family)
    if not merges:
        return column, []
    return replace(column, data=_merged(labels, merges)), [_spelled(labels, f) for f in merges]


def merge_classes(evidence: Evidence, notes: Notes) -> Answers:
    """Take `Yes` and `yes` as one class. `BB` and `Bb` stay apart, if their rows differ."""
    answers = evidence.answers
    if answers.is_exact or not answers.classes:
        return answers
    labels = Labels(answers.labels, answers.values.astype(int))
    merges, apart = [], []
    for family in _families(labels):
        common = _common(labels, family)
        texts = [labels.texts[code] for code in common]
        could_differ = len(common) > 1 and not (is_yes_or_no(labels.texts) or _are_words(texts))
        if could_differ and _differ(labels, common, evidence.inputs):
            apart += texts
        else:
            merges.append(family)
    if apart:
        notes.say(f"Keeping {some(apart)} apart as classes, since their rows differ.")
    if not merges:
        return answers
    spelled = listed([_spelled(labels, family) for family in merges], separator="; ")
    notes.say(f"Taking as one class: {spelled}. --exact-labels keeps them apart.")
    kept, values = np.unique(_merged(labels, merges).codes, return_inverse=True)
    texts = [labels.texts[code] for code in kept]
    return replace(answers, values=values.astype(float), labels=texts, classes=as_answered(texts))


def _are_words(texts: list[str]) -> bool:
    """Whether they are one word or number in the ways that people type it, and not a short code."""
    return all(len(t) > 3 and t in (t.lower(), t.upper(), t.title(), t.capitalize()) for t in texts)
