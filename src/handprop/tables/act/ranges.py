"""A range around each answer, from the errors on rows that the networks had not learnt.

A small model predicts the size σ of a row's error. The range is the answer plus σ times two
quantiles of error/σ. That is conformal prediction (Lei and others, 2018), with each side apart.
"""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from handprop.interface.batches import evenly
from handprop.tables.encode.encoding import OTHER
from handprop.tables.encode.schema import Schema
from handprop.tables.encode.series_scales import SPREAD
from handprop.tables.outputs import expand

USUAL_COVERAGE = 0.9  # on the pages
FOLDS = 3
MOST_ROWS, MOST_CELLS, MOST_FEATURES, MOST_RATIOS = 20_000, 2**24, 512, 1001
ANSWER_QUANTILES = [0, 0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98, 1]
INPUT_PENALTY, OTHER_PENALTY = 20.0, 3.0  # the answer itself says most about its error
FEWEST_ROWS = 10


class Answered(NamedTuple):
    """Rows whose answers came from networks that had not learnt them."""

    matrix: np.ndarray
    answers: np.ndarray
    truth: np.ndarray


class Horizon(NamedTuple):
    """How a forecast's ranges widen: by (1 + 10 × time past the last row learnt/span) ** power."""

    entry: int  # of the time in a compact row, whose units the others have
    last: float
    span: float  # of the rows on which the errors were measured
    power: float  # at most a half, as for a random walk

    @classmethod
    def of(cls, entry: int, last: float, rows: Answered, earlier: float) -> Horizon:
        """The answers for `rows` came from a model that had learnt up to `earlier`."""
        trial = cls(entry, earlier, float(rows.matrix[:, entry].max() - earlier) or 1.0, 1.0)
        logs, sizes = np.log(trial.growth(rows.matrix))[:, None], np.abs(rows.truth - rows.answers)
        (power,), _ = _fit(logs, sizes / (sizes.mean() or 1) + 1e-6, np.array([OTHER_PENALTY]))
        return trial._replace(last=last, power=float(np.clip(power, 0, 0.5)))

    def growth(self, matrix: Any) -> Any:
        ahead = (matrix[:, self.entry] - self.last).clip(0) / self.span
        return (1 + 10 * ahead) ** self.power


@dataclass(frozen=True)
class Ranges:
    """σ = exp(weights · features + bias), held within the limits that it had in training."""

    edges: list[float]  # of the answer's bins
    weights: list[float]
    bias: float
    limits: list[float]  # of ln σ
    ratios: list[float]  # error/σ, at evenly spaced ranks
    rows: int  # that those ranks count
    horizon: Horizon | None = None  # of a forecast

    @classmethod
    def from_description(cls, **fields: Any) -> Ranges:
        return replace(cls(**fields), horizon=fields["horizon"] and Horizon(*fields["horizon"]))

    @classmethod
    def of_forecast(
        cls, schema: Schema, rows: Answered, time: str, learnt: np.ndarray
    ) -> Ranges | None:
        """`rows` are the latest training rows, and `learnt` all the model's, as compact rows."""
        place = next((i for i, e in enumerate(schema.used) if e.name == time and e.scales), None)
        if place is None:
            return cls.of(schema, rows, time)
        entry = int(np.argmax(schema.owners == place))
        times, start = learnt[:, entry], rows.matrix[:, entry].min()
        earlier = float(times[times < start].max(initial=times.min()))
        horizon = Horizon.of(entry, float(times.max()), rows, earlier)
        errors = (rows.truth - rows.answers) / horizon._replace(last=earlier).growth(rows.matrix)
        ranges = cls.of(schema, rows._replace(truth=rows.answers + errors), time)
        return ranges and replace(ranges, horizon=horizon)

    @classmethod
    def of(cls, schema: Schema, rows: Answered, time: str | None = None) -> Ranges | None:
        """None if the rows are too few."""
        if len(rows.truth) < FEWEST_ROWS:
            return None
        most = min(MOST_ROWS, max(1000, MOST_CELLS // schema.expansion.width))
        matrix, answers, truth = (array[evenly(len(array), most)] for array in rows)
        edges = np.unique(np.quantile(answers, ANSWER_QUANTILES))
        features = _features(schema, matrix, expand(schema.expansion, matrix), answers, edges)
        features = features.astype(np.float32)
        inputs = np.arange(features.shape[1]) < schema.plain_inputs
        penalties = np.where(inputs, INPUT_PENALTY, OTHER_PENALTY)
        # Which days were hard to forecast says nothing about the days to come.
        owners = [encoding.name for encoding, _ in schema.dense_inputs[: schema.plain_inputs]]
        features[:, np.flatnonzero(np.array(owners, object) == time)] = 0

        # Each row's σ comes from a fit to the other rows, so its ratio is like a new row's.
        errors, folds = truth - answers, np.arange(len(truth)) % FOLDS
        sizes = np.abs(errors) / schema.target.spread + 1e-6  # type: ignore[union-attr]
        fits = [_fit(features[folds != k], sizes[folds != k], penalties) for k in range(FOLDS)]
        weights, biases = map(np.array, zip(*fits, strict=True))
        logs = (features @ weights.T + biases)[np.arange(len(truth)), folds]
        ratios = errors / np.exp(logs)
        if time is not None:  # that one period ran high or low is no sign that the next will
            ratios = np.concatenate([ratios, -ratios])
        return cls(
            edges.tolist(),
            weights.mean(axis=0).tolist(),
            float(biases.mean()),
            [float(logs.min()), float(logs.max())],
            np.sort(ratios)[evenly(len(ratios), MOST_RATIOS)].tolist(),
            len(ratios),
        )

    @property
    def most_coverage(self) -> float:
        """A new row falls beyond each end of n earlier ones with the chance 1/(n + 1)."""
        return 1 - 2 / (self.rows + 1)

    def expect_coverage(self, coverage: Any) -> None:
        if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
            raise ValueError(
                f"the coverage is a share between 0 and 1, such as 0.9, not {coverage!r}"
            )
        if float(coverage) > self.most_coverage + 1e-12:
            raise ValueError(
                f"the model has seen too few errors for a coverage of {coverage}. The most that it"
                f" can give is {math.floor(self.most_coverage * 1e4) / 1e4}"
            )

    def bounds(self, schema: Schema, matrix: Any, xs: Any, answers: Any, coverage: float) -> Any:
        """[rows, 2], for compact rows and their network inputs. They may be NumPy's or JAX's."""
        xp = answers.__array_namespace__()
        features = _features(schema, matrix, xs, answers, np.array(self.edges))
        sigma = xp.exp((features @ np.array(self.weights) + self.bias).clip(*self.limits))
        if self.horizon:
            sigma = sigma * self.horizon.growth(matrix)
        low, high = self._ratios_for(coverage)
        both = xp.stack([answers + low * sigma, answers + high * sigma], axis=1)
        return schema.target.floored(both)  # type: ignore[union-attr]

    def _ratios_for(self, coverage: float) -> tuple[float, float]:
        """The range always holds the answer itself."""
        left_out = max(0, math.floor((self.rows + 1) * (1 - coverage) / 2 + 1e-9) - 1)
        ranks = evenly(self.rows, MOST_RATIOS)
        low = np.searchsorted(ranks, left_out, side="right") - 1
        high = np.searchsorted(ranks, self.rows - 1 - left_out)
        return min(0.0, self.ratios[low]), max(0.0, self.ratios[high])


def _features(schema: Schema, matrix: Any, xs: Any, answers: Any, edges: np.ndarray) -> Any:
    """The inputs, the answer's progress through its bins, which ids are new, and a series' size."""
    xp = answers.__array_namespace__()
    parts = [
        xs[:, : schema.plain_inputs],
        ((answers[:, None] - edges[None, :-1]) / np.diff(edges)[None]).clip(0, 1),
        *(matrix[:, entry, None] == OTHER for entry in schema.id_entries),
    ]
    if schema.series:
        parts.append(xp.log(matrix[:, SPREAD, None]))
    return xp.concat([part.astype(answers.dtype) for part in parts if part.shape[1]], axis=1)


def _fit(features: np.ndarray, sizes: np.ndarray, penalties: np.ndarray) -> tuple[Any, float]:
    """A ridge gamma regression with a log link, by Fisher scoring, whose matrix never changes."""
    means, weights = features.mean(axis=0), np.zeros(features.shape[1], np.float32)
    centred, logs = features - means, np.log(sizes + sizes.mean() / 10).astype(np.float32)
    evidence = np.abs((logs - logs.mean()) @ centred) / np.sqrt((centred**2).sum(0) + penalties)
    chosen = np.argsort(-evidence)[:MOST_FEATURES]
    x, penalties = centred[:, chosen], penalties[chosen]
    inverse = np.linalg.inv(x.T @ x + np.diag(penalties))
    for _ in range(8):
        ratios = sizes / np.exp(x @ weights[chosen])
        pulls = np.minimum(ratios / ratios.mean() - 1, 4)  # so that no one error decides
        weights[chosen] += (
            0.8 * inverse @ (pulls.astype(np.float32) @ x - penalties * weights[chosen])
        )
    bias = np.log(np.mean(sizes / np.exp(x @ weights[chosen]))) - means @ weights
    return weights, float(bias)
