"""A target that is a quantity."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from handprop.core.losses import Loss
from handprop.tables.cells.numbers import NumberFormat, read_numbers
from handprop.tables.cells.values import Conventions
from handprop.tables.notes import Notes
from handprop.tables.read.table import Cells
from handprop.tables.statistics import mean_and_deviation
from handprop.tables.tasks.answers import Answers
from handprop.tables.tasks.classification import NEEDS_TWO_CLASSES
from handprop.tables.tasks.objectives import FOR_QUANTITIES

SKEWED = 1.0  # the mean cube of the standardised targets


@dataclass(frozen=True)
class Regression:
    """The networks give (y − centre)/spread."""

    name: str
    centre: float
    spread: float
    floor: float | None = None  # no answer is lower
    form: NumberFormat = field(default_factory=NumberFormat)
    output: str = "identity"  # the networks' last activation
    usual: float = 0.0  # what they give for the mean of y

    task: ClassVar = "regress"
    classes: ClassVar[list[Any]] = []
    loss_names: ClassVar = tuple(FOR_QUANTITIES)
    smoothing: ClassVar = 0.0
    usual_answer: ClassVar = "the mean"
    error_name: ClassVar = "rmse"

    @classmethod
    def of(cls, answers: Answers) -> Regression:
        centre, spread = mean_and_deviation(answers.values)
        is_never_negative = answers.values.min() >= -1e-9 * spread  # but for rounding residue
        floor = 0.0 if is_never_negative else None
        return cls(answers.name, centre, spread or 1.0, floor, answers.form)

    def suited_to(self, truth: np.ndarray, loss: str | None, is_plain: bool) -> Regression:
        """For counts and for amounts with a long tail, the networks end in a softplus.

        That is an exponential for small answers, where effects multiply, and a straight line for
        large ones, which cannot explode. No logarithm is taken of y, so the mean has no bias.
        A model that `is_plain`, as a linear one must be, gets it only for Poisson's loss.
        """
        if loss == "poisson" and self.floor is None:
            raise ValueError(
                f"the poisson loss is for counts and amounts, but {self.name!r} goes down to"
                f" {truth.min():.6g}"
            )
        usual, skew = self.centre / self.spread, np.mean(self.for_network(truth) ** 3)
        is_skewed = self.floor is not None and skew > SKEWED and usual < 3
        if loss == "poisson" or (loss is None and is_skewed and not is_plain):
            return replace(self, centre=0.0, output="softplus", usual=usual)
        return self

    @classmethod
    def from_description(cls, fields: dict[str, Any]) -> Regression:
        return replace(cls(**fields), form=NumberFormat.from_description(fields["form"]))

    @property
    def summary(self) -> str:
        return f"a regression in {self.form.unit}" if self.form.unit else "a regression"

    def with_threshold(self, threshold: float | None, positive: Any = None) -> Regression:
        if threshold is not None or positive is not None:
            self.expect_two_classes()
        return self

    def expect_two_classes(self) -> None:
        raise ValueError(NEEDS_TWO_CLASSES)

    # The true answers

    def truth(self, answers: Answers) -> np.ndarray:
        return answers.values

    def read_truth(self, cells: Cells, conventions: Conventions, notes: Notes) -> np.ndarray:
        read = read_numbers(cells, self.form, conventions)
        read.expect_no_strays(cells, self.form.wanted)
        return read.values

    def row_weights(self, wanted: str | Mapping[Any, float], truth: np.ndarray) -> np.ndarray:
        raise ValueError("class weights need classes, but the task is a regression")

    def as_numbers(self, truth: np.ndarray) -> np.ndarray:
        """[rows, 1]: the answers in the form of the model's outputs, with one column."""
        return truth[:, None]

    # The networks

    def for_network(self, truth: np.ndarray) -> np.ndarray:
        return ((truth - self.centre) / self.spread).astype(np.float32)

    def last_layer(self, loss: str, smoothing: float = 0.0) -> tuple[str, np.ndarray]:
        """Its activation, and the biases that give the usual answer."""
        if self.output == "identity":
            return self.output, np.zeros(1)
        usual = max(self.usual, 1e-6)
        return self.output, np.array([usual + math.log(-math.expm1(-usual))])

    def loss(self, name: str, smoothing: float = 0.0) -> Loss:
        return FOR_QUANTITIES[name]

    def outputs(self, mean: np.ndarray) -> np.ndarray:
        """From the networks' mean to the target's units."""
        return self.floored(self.centre + self.spread * mean)

    def floored(self, numbers: Any) -> Any:
        """The numbers may be NumPy's or JAX's."""
        xp = numbers.__array_namespace__()
        return numbers if self.floor is None else xp.maximum(numbers, self.floor)

    # The answers

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def answers(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    @property
    def digits(self) -> int:
        """float32's seven digits apply to the distance from the centre."""
        return min(17, 7 + int(math.log10(1 + abs(self.centre) / self.spread)))

    # The scores

    def baseline(self, last: np.ndarray) -> np.ndarray:
        """Outputs from `as_numbers` of each row's last known answer, or NaN if it has none."""
        return np.nan_to_num(last[:, 0], nan=self.centre + self.spread * self.usual)

    def marks(self, outputs: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """All that the scores need to know of each row."""
        return np.column_stack([np.abs(outputs - truth), truth - self.centre]) / self.spread

    def measure(self, marks: np.ndarray) -> Callable[[np.ndarray], dict[str, float]]:
        """The scores, as a function of how often each row counts."""
        errors, truth = marks[:, 0], marks[:, 1] - marks[0, 1]

        def measure(counts: np.ndarray) -> dict[str, float]:
            shares = counts / counts.sum()
            square, variance = shares @ errors**2, shares @ (truth - shares @ truth) ** 2
            return {
                "rmse": self.spread * np.sqrt(square),
                "mae": self.spread * shares @ errors,
                "r2": 1 - square / variance,
            }

        return measure

    def details(self, marks: np.ndarray) -> dict[str, Any]:
        return {"unit": self.form.unit} if self.form.unit else {}
