"""A target that is one of several classes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from handprop.core.losses import Loss
from handprop.tables.cells.labels import NO_LABEL, UNKNOWN, Vocabulary, number_key, read_labels
from handprop.tables.cells.values import Conventions
from handprop.tables.notes import Notes, counted, some
from handprop.tables.read.arrays import cell_text
from handprop.tables.read.names import fold
from handprop.tables.read.table import Cells
from handprop.tables.tasks.answers import Answers
from handprop.tables.tasks.objectives import on_labels
from handprop.tables.tasks.tally import Tally

MOST_CLASSES = 10_000
NEEDS_TWO_CLASSES = (
    "a threshold, a recall, costs or a positive class need a target with two classes"
)
SCORED_THRESHOLDS = (0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)

type Measure = Callable[[np.ndarray], dict[str, float]]


def is_yes_or_no(labels: list[str]) -> bool:
    numbers = set(map(number_key, labels))
    return numbers in ({0, 1}, {-1, 1}) or set(map(fold, labels)) == {"n", "y"}


@dataclass(frozen=True)
class Classification:
    """The networks give each class's probability. A true class is its index, or −1 if unknown."""

    name: str
    classes: list[Any]  # as they are answered
    labels: list[str]  # as they are written in a file
    shares: list[float]  # of the training rows
    positive: int | None = None  # of two classes, the index of the one that the threshold is for
    threshold: float = 0.5

    task: ClassVar = "classify"
    loss_names: ClassVar = ("cross_entropy", "binary_cross_entropy", "squared_error")
    usual_answer: ClassVar = "the commonest class"
    error_name: ClassVar = "log_loss"

    @classmethod
    def of(cls, answers: Answers) -> Classification:
        name, rows = answers.name, len(answers.values)
        present, counts = np.unique(answers.values.astype(int), return_counts=True)
        classes, labels = (
            [answers.classes[i] for i in present],
            [answers.labels[i] for i in present],
        )
        if len(classes) == 1:
            raise ValueError(f"{name!r} has only one class, {classes[0]!r}, in the training rows")
        if len(classes) > min(MOST_CLASSES, max(100, rows / 2)):
            raise ValueError(
                f"{name!r} has {len(classes):,} classes in {rows:,} rows. The limit is"
                f" {MOST_CLASSES:,}, or half the rows. Is it a quantity, an id or free text?"
            )
        positive = None
        if len(classes) == 2:  # the rarer class is usually the one that matters
            positive = 1 if counts[1] <= counts[0] else 0
            if is_yes_or_no(labels):
                positive = int(number_key(labels[1]) == 1 or fold(labels[1]) == "y")
        return cls(name, classes, labels, (counts / rows).tolist(), positive)

    @classmethod
    def from_description(cls, fields: dict[str, Any]) -> Classification:
        return cls(**fields)

    @property
    def summary(self) -> str:
        return f"{len(self.classes):,} classes"

    def index_of(self, label: Any) -> int:
        if label in self.classes:
            return self.classes.index(label)
        if (index := Vocabulary(self.labels).find(cell_text(label))) == UNKNOWN:
            listing = some(self.classes, 20)
            raise ValueError(f"there is no class {label!r}: the classes are {listing}")
        return index

    def with_threshold(self, threshold: float | None, positive: Any = None) -> Classification:
        """Answer with the positive class from that probability up. None changes nothing."""
        if threshold is not None or positive is not None:
            self.expect_two_classes()
        if threshold is not None and not 0 <= threshold <= 1:
            raise ValueError(f"the threshold is a probability, from 0 to 1, not {threshold}")
        return replace(
            self,
            threshold=self.threshold if threshold is None else float(threshold),
            positive=self.positive if positive is None else self.index_of(positive),
        )

    def expect_two_classes(self) -> None:
        if self.positive is None:
            raise ValueError(NEEDS_TWO_CLASSES)

    # The true answers

    def truth(self, answers: Answers) -> np.ndarray:
        index = {label: i for i, label in enumerate(self.labels)}
        indices = np.array([index.get(label, -1) for label in answers.labels], float)
        return indices[answers.values.astype(int)]

    def read_truth(self, cells: Cells, conventions: Conventions, notes: Notes) -> np.ndarray:
        labels = read_labels(cells, conventions, is_exact=True)
        codes = Vocabulary(self.labels).codes(labels)
        no_answers = [i for i, text in enumerate(labels.texts) if fold(text) in NO_LABEL]
        is_unknown = (codes == UNKNOWN) & ~np.isin(labels.codes, no_answers)  # NA may be a class
        if is_unknown.any():
            unknown = some([labels.texts[code] for code in np.unique(labels.codes[is_unknown])])
            problem = f"has labels unknown to the model, {unknown}. It knows {some(self.classes)}."
            if not np.any(codes >= 0):
                raise ValueError(f"the table {problem}")
            notes.warn(f"The table {problem} Counting {counted(is_unknown.sum(), 'row')} as wrong.")
        return np.where(codes >= 0, codes, np.where(is_unknown, -1, np.nan))

    def row_weights(self, wanted: str | Mapping[Any, float], truth: np.ndarray) -> np.ndarray:
        if isinstance(wanted, str):
            if wanted != "balanced":
                raise ValueError(f"class weights are 'balanced' or one per class, not {wanted!r}")
            return 1 / np.array(self.shares)[truth.astype(int)]
        weights = np.ones(len(self.classes))
        for label, weight in wanted.items():
            if not 0 <= weight < np.inf:
                raise ValueError(f"the weight of class {label!r} must be 0 or more, not {weight}")
            weights[self.index_of(label)] = weight
        return weights[truth.astype(int)]

    def as_numbers(self, truth: np.ndarray) -> np.ndarray:
        """[rows, classes]: the answers in the form of the model's outputs."""
        return (truth[:, None] == np.arange(len(self.classes))).astype(float)

    # The networks

    @property
    def smoothing(self) -> float:
        """The default label smoothing, which must not drown a rare class."""
        return float(f"{min(0.1, 1 - max(self.shares)):.1g}")

    def for_network(self, truth: np.ndarray) -> np.ndarray:
        return truth.astype(np.int32)

    def suited_to(self, truth: np.ndarray, loss: str | None, is_plain: bool) -> Classification:
        return self

    def last_layer(self, loss: str, smoothing: float = 0.0) -> tuple[str, np.ndarray]:
        """Its activation, and the biases that give the usual answer."""
        shares = (1 - smoothing) * np.array(self.shares) + smoothing / len(self.shares)
        if loss == "binary_cross_entropy":
            odds = shares / (1 - shares)
            return "sigmoid", np.log(odds[1:] if len(odds) == 2 else odds)
        return "softmax", np.log(shares) - np.log(shares).mean()

    def loss(self, name: str, smoothing: float = 0.0) -> Loss:
        return on_labels(name, smoothing)

    def outputs(self, mean: np.ndarray) -> np.ndarray:
        return mean

    # The answers

    def decide(self, outputs: Any) -> Any:
        """Each row's class, as an index. The outputs may be NumPy's or JAX's."""
        if self.positive is None:
            return outputs.argmax(axis=1)
        is_positive = outputs[:, self.positive] >= self.threshold
        return (is_positive == bool(self.positive)).astype(int)

    def answers(self, outputs: np.ndarray) -> np.ndarray:
        return np.array(self.classes)[self.decide(outputs)]

    # The scores

    def baseline(self, last: np.ndarray) -> np.ndarray:
        """Outputs from `as_numbers` of each row's last known answer, which is NaN if it has none.

        Certainty would make the log loss infinite, so half the probability follows the shares.
        """
        return np.where(np.isnan(last), self.shares, (last + self.shares) / 2)

    def marks(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """All that the scores need to know of each row."""
        of_truth = outputs[np.arange(len(truth)), truth.astype(int)]
        return np.column_stack(
            [truth, self.decide(outputs), of_truth, outputs[:, self.positive or 0]]
        )

    def measure(self, marks: np.ndarray) -> Measure:
        """The scores, as a function of how often each row counts.

        A row with an unknown label is a wrong answer, and has no log loss.
        """
        truth, said, of_truth, of_positive = marks.T
        is_right, is_known = said == truth, truth >= 0
        losses = -np.log(np.maximum(of_truth, 1e-15)) * is_known
        ranking = None if self.positive is None else _ranking(of_positive, truth == self.positive)

        def measure(counts: np.ndarray) -> dict[str, float]:
            return {
                "accuracy": counts @ is_right / counts.sum(),
                "log_loss": counts @ losses / (counts @ is_known),
                **(ranking(counts) if ranking else {}),
            }

        return measure

    def details(self, marks: np.ndarray) -> dict[str, Any]:
        truth, answers = marks[:, :2].astype(int).T
        true, said, right = (
            np.bincount(indices, minlength=len(self.classes)).tolist()
            for indices in (truth[truth >= 0], answers, answers[answers == truth])
        )
        by_class = [
            {
                "class": label,
                "rows": true[i],
                "precision": right[i] / said[i] if said[i] else None,
                "recall": right[i] / true[i] if true[i] else None,
            }
            for i, label in enumerate(self.classes)
        ]
        if self.positive is None:
            return {"classes": by_class}
        lowest = min(0.1, self.shares[self.positive] / 3)  # below that, nearly all are flagged
        thresholds = sorted({self.threshold, *(t for t in SCORED_THRESHOLDS if t >= lowest)})
        tally = Tally.of(marks[:, 3], truth == self.positive, thresholds)
        return {
            "classes": by_class,
            "positive": self.classes[self.positive],
            "threshold": self.threshold,
            "thresholds": [tally.rates(threshold) for threshold in thresholds],
        }


def _ranking(scores: np.ndarray, is_positive: np.ndarray) -> Measure:
    """The area under the ROC curve, and average precision. Tied scores form one step."""
    _, step = np.unique(-scores, return_inverse=True)

    def measure(counts: np.ndarray) -> dict[str, float]:
        hits, misses = (np.bincount(step, counts * side) for side in (is_positive, ~is_positive))
        found, flagged = np.cumsum(hits), np.cumsum(hits + misses)
        return {
            "roc_auc": misses @ (found - hits / 2) / (hits.sum() * misses.sum()),
            "pr_auc": hits @ (found / np.maximum(flagged, 1)) / hits.sum(),
        }

    return measure
