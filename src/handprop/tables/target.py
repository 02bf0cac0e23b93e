"""The column to predict: classes or a number."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from handprop.tables.columns import holds_numbers
from handprop.tables.encoding import mean_and_deviation
from handprop.tables.spelling import label_key, name_key, parse_number
from handprop.tables.table import Labels, Table, counted, some
from handprop.tables.values import read_numbers

MOST_CLASSES = 10_000
YES_OR_NO = [{"0", "1"}, {"-1", "1"}, {"no", "yes"}, {"n", "y"}, {"false", "true"}]


class Answers(NamedTuple):
    """A target column as it has been read."""

    name: str
    values: np.ndarray  # numbers, or positions in `classes`; NaN where missing
    classes: list[Any]  # as the user spells them; empty for a regression
    keys: list[str]


@dataclass(frozen=True)
class Target:
    """What a model knows of its target, from the training rows."""

    name: str
    classes: list[Any] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    shares: list[float] = field(default_factory=list)
    positive: int | None = None  # of two classes, the one that the threshold is for
    threshold: float = 0.5
    centre: float = 0.0  # a regression's output is (y − centre)/spread
    spread: float = 1.0

    @property
    def task(self) -> str:
        return "classify" if self.classes else "regress"

    @property
    def is_exact(self) -> bool:
        """Whether labels must be matched as written, since folding would merge or lose some."""
        return any(label_key(key) != key for key in self.keys)

    def index_of(self, label: Any) -> int:
        if label in self.classes:
            return self.classes.index(label)
        if (key := label_key(str(label))) not in self.keys:
            raise ValueError(
                f"there is no class {label!r}: the classes are {some(self.classes, 20)}"
            )
        return self.keys.index(key)

    def with_threshold(self, threshold: float | None, positive: Any = None) -> "Target":
        """Answer with the positive class from that probability up. None changes nothing."""
        if self.positive is None and (threshold, positive) != (None, None):
            raise ValueError("a threshold or a positive class needs a target with two classes")
        if threshold is not None and not 0 <= threshold <= 1:
            raise ValueError(f"the threshold is a probability, from 0 to 1, not {threshold}")
        return replace(
            self,
            threshold=self.threshold if threshold is None else float(threshold),
            positive=self.positive if positive is None else self.index_of(positive),
        )

    def for_network(self, truth: np.ndarray) -> np.ndarray:
        return ((truth - self.centre) / self.spread).astype(
            np.int32 if self.classes else np.float32
        )

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        if self.positive is None:
            return probabilities.argmax(axis=1)
        is_positive = probabilities[:, self.positive] >= self.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)

    def truth(self, answers: Answers) -> np.ndarray:
        """The answers as numbers, or as this model's class indices with −1 for an unknown one."""
        if not self.classes or answers.keys == self.keys:
            return answers.values
        position = {key: i for i, key in enumerate(self.keys)}
        indices = np.array([*(position.get(key, -1) for key in answers.keys), np.nan])
        return indices[np.nan_to_num(answers.values, nan=-1).astype(int)]

    def class_weights(self, wanted: str | Mapping[Any, float]) -> np.ndarray:
        if not self.classes:
            raise ValueError("class weights need classes, but the task is a regression")
        if isinstance(wanted, str):
            if wanted != "balanced":
                raise ValueError(f"class weights are 'balanced' or one per class, not {wanted!r}")
            return 1 / np.array(self.shares)
        weights = np.ones(len(self.classes))
        for label, weight in wanted.items():
            if not 0 <= weight < np.inf:
                raise ValueError(f"the weight of class {label!r} must be 0 or more, not {weight}")
            weights[self.index_of(label)] = weight
        return weights


def read_answers(
    table: Table, column: int, task: str | None, is_exact: bool = False
) -> tuple[Answers, list[str]]:
    """The target column, and notes on how it was read. With no task given, its cells decide."""
    name = table.names[column]
    notes: list[str] = []
    if task == "regress" or (task is None and not is_exact):
        numbers = read_numbers(table, column)
        if task == "regress" or holds_numbers(table, column, numbers):
            advice = ", or give --task classify" if task is None else ""
            values = numbers.strictly(table, column, "finite number", advice)
            if task == "regress" or not _are_class_numbers(name, values[~np.isnan(values)]):
                return Answers(name, values, [], []), notes
            notes.append(f"Taking {name!r} as classes. For a quantity, give --task regress.")
    labels = table.labels(column, is_exact)
    notes += [
        f"Taking {some(forms)} as one class." for forms in labels.spellings if len(forms) > 1
    ][:5]
    if words := sorted(
        {
            t.strip()
            for t in table.cells(column, None).texts
            if not is_exact and label_key(t) is None
        }
        - {""}
    ):
        notes.append(f"Taking {some(words)} as no answer. If that is a class, give --exact-labels.")
    return _classes_of(name, labels), notes


def _are_class_numbers(name: str, values: np.ndarray) -> bool:
    distinct = np.unique(values)
    if len(distinct) <= 2:
        return True
    if np.any(distinct % 1) or 4 * len(distinct) > len(values):
        return False
    if re.search("label|class|category", name_key(name)):
        return True
    return len(distinct) <= 20 and np.ptp(distinct) < 2 * len(distinct)


def _classes_of(name: str, labels: Labels) -> Answers:
    keys = labels.keys
    classes: dict[str, Any] = {
        key: forms[0] for key, forms in zip(keys, labels.spellings, strict=True)
    }
    numbers = {key: parse_number(key) for key in keys}
    if all(number is not None and np.isfinite(number) for number in numbers.values()):
        keys = sorted(keys, key=lambda key: numbers[key] or 0)
    are_whole = all(
        re.fullmatch(r"-?(0|[1-9]\d{0,14})([.,]00?)?", classes[key], re.ASCII) for key in keys
    )
    if are_whole and all(label_key(key) == key for key in keys):
        classes = {key: int(numbers[key] or 0) for key in keys}
    codes = labels.codes_among(keys, unknown=-1)
    return Answers(name, np.where(codes < 0, np.nan, codes), [classes[key] for key in keys], keys)


def expect_learnable(answers: Answers, rows: np.ndarray) -> None:
    name, distinct = answers.name, len(np.unique(answers.values[rows]))
    if len(rows) < 2:
        raise ValueError(
            f"training needs at least 2 rows with a target, but got {counted(len(rows), 'sample')}"
        )
    if answers.classes and distinct == 1:
        only = answers.classes[int(answers.values[rows[0]])]
        raise ValueError(f"{name!r} has only one class, {only!r}, in the training rows")
    if answers.classes and (
        distinct > MOST_CLASSES or (distinct > 100 and 2 * distinct > len(rows))
    ):
        raise ValueError(
            f"{name!r} has {distinct:,} classes in {len(rows):,} rows. The limit is"
            f" {MOST_CLASSES:,}, or half the rows. Is it a quantity, an id or free text?"
        )


def choose_target(answers: Answers, rows: np.ndarray) -> Target:
    expect_learnable(answers, rows)
    values = answers.values[rows]
    if not answers.classes:
        centre, spread = mean_and_deviation(values)
        return Target(answers.name, centre=centre, spread=spread or 1.0)
    present, counts = np.unique(values.astype(int), return_counts=True)
    keys, positive = [answers.keys[i] for i in present], None
    if len(keys) == 2:  # the rarer class is usually the one that matters
        positive = 1 if set(keys) in YES_OR_NO or counts[1] <= counts[0] else 0
    classes = [answers.classes[i] for i in present]
    return Target(answers.name, classes, keys, (counts / len(rows)).tolist(), positive)
