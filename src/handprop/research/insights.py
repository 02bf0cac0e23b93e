"""What a trained model says about its data: which columns matter, and which labels look wrong."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.batches import evenly, takes_ids
from handprop.research.vital_signs import examine

MOST_COLUMNS, SAMPLE_ROWS, GRID = 15, 256, 64
MOST_LABELS, MOST_NUMBERS = 8, 32  # at which a column's effect is measured


class Scored(NamedTuple):
    rows: np.ndarray
    truth: np.ndarray  # class indices (−1 if unknown), or numbers
    outputs: np.ndarray  # probabilities [rows, classes], or numbers
    answers: np.ndarray  # class indices, which a threshold may have moved; or the numbers again

    @classmethod
    def of(cls, rows: np.ndarray, truth: np.ndarray, outputs: np.ndarray) -> Scored:
        return cls(rows, truth, outputs, outputs.argmax(axis=1) if outputs.ndim == 2 else outputs)

    def losses(self) -> np.ndarray:
        """Each row's log loss, or its absolute error."""
        if self.outputs.ndim == 1:
            return np.abs(self.outputs - self.truth)
        return -np.log(
            np.maximum(self.outputs[np.arange(len(self.truth)), self.truth.astype(int)], 1e-15)
        )

    def sample(self, most: int) -> Scored:
        known = np.flatnonzero((self.truth >= 0) | (self.outputs.ndim == 1))
        return Scored(*(array[known[evenly(len(known), most)]] for array in self))


class Axis(NamedTuple):
    """A numeric column, where the user's value is centre + spread × the row's entry."""

    name: str
    slot: int
    centre: float = 0.0
    spread: float = 1.0


class Subject(NamedTuple):
    """A trained model as a report sees it, whether it is a table model or a bare network."""

    target: str
    unit: str
    classes: list[str]
    positive: int | None  # of two classes
    histories: list[dict[str, Any]]  # for each network; "epoch" numbers the entries
    kept: list[int | None]
    training: Scored
    suspected: (
        Scored  # the training rows, any that were left out for a wild target, and the test rows
    )
    test: Scored | None
    predict: Callable[[np.ndarray], np.ndarray]
    columns: list[str]
    values: Callable[
        [np.ndarray, int], np.ndarray | None
    ]  # of rows in a column, as a user sees them
    with_column_of: Callable[
        [np.ndarray, int, np.ndarray], np.ndarray
    ]  # rows, a column, other rows
    axes: list[Axis]  # if two numbers are all the input
    place: Callable[[int], dict[str, str]]  # of a suspected row, under each heading
    net: Network  # the first, with what it takes:
    loss: Loss
    for_net: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # from training rows' numbers
    input_owners: np.ndarray

    @property
    def judged(self) -> Scored:
        return self.test or self.training


def flat_units_and_importance(subject: Subject) -> tuple[list[Any], list[tuple[int, float]]]:
    """A column's importance is how much the mean loss rises when its values are shuffled.

    That takes a prediction for each column. So in a wide table the input gradient, which estimates
    all at once, picks the columns to try.
    """
    sample, random = subject.judged.sample(4 * SAMPLE_ROWS), np.random.default_rng(0)
    xs, ys = subject.for_net(evenly(len(subject.training.rows), SAMPLE_ROWS))
    flat, d_xs = jax.device_get(examine(subject.net, xs, ys, subject.loss))
    effects = np.zeros((len(subject.columns), len(xs)))
    np.add.at(effects, subject.input_owners, (d_xs * (random.permutation(xs) - xs)).T)
    tried = np.argsort(-np.abs(effects).mean(axis=1))[: 2 * MOST_COLUMNS]
    if takes_ids(subject.net):  # an id has no gradient, however much it matters
        tried = np.union1d(tried, np.flatnonzero(~effects.any(axis=1)))

    repeats = max(1, SAMPLE_ROWS // len(sample.rows))
    rows, truth = np.tile(sample.rows, (repeats, 1)), np.tile(sample.truth, repeats)
    others = random.permutation(rows)
    shuffled = np.concatenate([subject.with_column_of(rows, i, others) for i in tried.tolist()])
    losses = Scored.of(shuffled, np.tile(truth, len(tried)), subject.predict(shuffled)).losses()
    rises = losses.reshape(len(tried), -1).mean(axis=1) - sample.losses().mean()
    return flat, [(int(tried[i]), float(rises[i])) for i in np.argsort(-rises)[:MOST_COLUMNS]]


class Shape(NamedTuple):
    values: np.ndarray  # numbers or dates in order, or labels
    outputs: np.ndarray  # the mean for each
    left_out: int  # labels


def shape(subject: Subject, column: int) -> Shape | None:
    """The mean output when the column takes each value: its partial dependence (Friedman, 2001)."""
    sample = subject.training.sample(20_000)
    rows = np.random.default_rng(0).permutation(sample.rows)
    if (values := subject.values(rows, column)) is None:
        return None
    left_out = 0
    if values.dtype == object:
        _, firsts, counts = np.unique(values, return_index=True, return_counts=True)
        chosen = firsts[np.argsort(-counts, kind="stable")[:MOST_LABELS]]
        left_out = len(firsts) - len(chosen)
    else:
        order = np.argsort(values)[: np.sum(~np.isnan(values))]
        chosen = order[middles(len(order), MOST_NUMBERS)]
        if len(np.unique(values[chosen])) < 2:  # nearly all the rows have one value
            chosen = order
        chosen = chosen[np.unique(values[chosen], return_index=True)[1]]
        chosen = chosen[evenly(len(chosen), MOST_NUMBERS)]
    # From the lowest outputs to the highest, so that their mean is near that of all the rows.
    by_output = np.argsort(sample.outputs.reshape(len(rows), -1)[:, 0], kind="stable")
    others = sample.rows[by_output[middles(len(rows), SAMPLE_ROWS)]]
    tiled, givers = np.tile(others, (len(chosen), 1)), np.repeat(rows[chosen], len(others), axis=0)
    outputs = subject.predict(subject.with_column_of(tiled, column, givers))
    means = outputs.reshape(len(chosen), len(others), *outputs.shape[1:]).mean(axis=1)
    return Shape(values[chosen], means, left_out)


def middles(rows: int, most: int) -> np.ndarray:
    """The middle row of each of that many equal parts. Of sorted rows, those are no outliers."""
    count = min(rows, most)
    return ((np.arange(count) + 0.5) * rows / count).astype(int)


def suspects(scored: Scored, most: int) -> np.ndarray:
    """The rows that the model fits worst. Of classes, only wrong answers that doubt their label."""
    losses = scored.losses()
    order = np.argsort(-losses, kind="stable")
    if scored.outputs.ndim == 2:
        is_suspect = (scored.truth >= 0) & (scored.answers != scored.truth) & (losses > np.log(2))
        order = order[is_suspect[order]]
    return order[:most]


def surface(subject: Subject) -> tuple[list[np.ndarray], np.ndarray]:
    """Each axis's values in the user's units, and the model's outputs on the grid between them."""
    spans = np.quantile(subject.training.sample(5000).rows, [0.002, 0.998], axis=0)
    spans += 0.05 * (np.diff(spans, axis=0) + 1e-6) * np.array([[-1], [1]])
    ticks = [np.linspace(spans[0, axis.slot], spans[1, axis.slot], GRID) for axis in subject.axes]
    rows = np.zeros((GRID * GRID, subject.training.rows.shape[1]), np.float32)
    rows[:, [axis.slot for axis in subject.axes]] = np.stack(np.meshgrid(*ticks), -1).reshape(-1, 2)
    outputs = subject.predict(rows)
    values = [
        axis.centre + axis.spread * tick for axis, tick in zip(subject.axes, ticks, strict=True)
    ]
    return values, outputs.reshape(GRID, GRID, *outputs.shape[1:])
