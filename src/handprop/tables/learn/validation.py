"""Each network's answers for the rows that it did not learn, and the calibration that they give."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from handprop.core.network import Network
from handprop.interface.batches import evenly
from handprop.tables.act.ranges import Answered
from handprop.tables.learn.calibration import calibration, mean_shift, softmax
from handprop.tables.learn.examples import Examples
from handprop.tables.learn.problem import Problem
from handprop.tables.learn.rounds import Member
from handprop.tables.outputs import mean_outputs
from handprop.training.members import select

MOST_CELLS = 2**23  # rows × classes, of one candidate's answers over all folds
CALIBRATION_CELLS = 100_000


class OutOfFold(NamedTuple):
    """Answers for training rows, each from networks that did not learn that row.

    A row that no network validated on is not among them.
    """

    rows: np.ndarray  # their positions, from 0
    outputs: np.ndarray  # probabilities [rows, classes], or numbers in the target's units


class Validated(NamedTuple):
    """One candidate's networks, calibrated, and their outputs for their folds, end to end."""

    networks: list[Network]
    outputs: np.ndarray


class Validation:
    def __init__(self, problem: Problem, examples: Examples) -> None:
        self._problem, self._examples = problem, examples
        self._expansion = jax.device_put(problem.schema.expansion)
        self._classes = len(problem.schema.target.classes)
        self._folds = []
        for held in [] if examples.held is None else examples.held:
            rows = np.flatnonzero(held * examples.weights)
            most = 1 + MOST_CELLS // max(1, self._classes) // problem.folds
            self._folds.append(rows[evenly(len(rows), most)])

    @property
    def has_folds(self) -> bool:
        return bool(self._folds)

    def rows(self, folds: int) -> np.ndarray:
        """The examples that the first folds hold, end to end."""
        return np.concatenate(self._folds[:folds])

    def _outputs(self, net: Network, rows: Any) -> np.ndarray:
        nets = jax.device_put(select(net, None))
        return mean_outputs(nets, self._expansion, self._classes, self._examples.matrix[rows])

    def unbiased(self, member: Member) -> Network:
        """A network for a skewed target, moved so that its mean answer is the rows' mean.

        Adam damps the rare large errors of a long tail, which leaves the answers a little low.
        """
        net = member.network
        if net.layers[-1].activation.name != "softplus":
            return net
        _, ys, weights, held = self._examples
        weights = weights if held is None else weights * ~held[member.fold]
        return _moved(net, 1, mean_shift(self._outputs(net, slice(None)), ys, weights))

    def validated(self, team: Sequence[Member]) -> Validated:
        """`team` has a member for each of the first folds."""
        nets = [self.unbiased(member) for member in team]
        outputs = np.concatenate(list(map(self._outputs, nets, self._folds, strict=False)))
        if nets[0].layers[-1].activation.name != "softmax":
            return Validated(nets, outputs)
        _, labels, weights, _ = self._examples
        z = np.log(np.maximum(outputs, 1e-300))  # but for a constant in each row, which cancels
        tilt = np.log(np.bincount(labels, weights / weights.mean()) + 1)
        tilt -= tilt.mean()
        some = evenly(len(z), max(1000, CALIBRATION_CELLS // self._classes))
        rows = self.rows(len(nets))[some]
        scale, lean = calibration(z[some], labels[rows], weights[rows].astype(float), tilt)
        calibrated = [_moved(net, scale, lean * tilt) for net in nets]
        return Validated(calibrated, softmax(scale * z + lean * tilt))

    def marks(self, outputs: np.ndarray, folds: int) -> np.ndarray:
        """All that `errors` needs of the outputs. The marks of a mean are the mean of the marks."""
        ys = self._examples.ys[self.rows(folds)]
        return outputs[np.arange(len(ys)), ys] if self._classes else outputs - ys

    def errors(self, marks: np.ndarray, folds: int) -> np.ndarray:
        weights = self._examples.weights[self.rows(folds)]
        if self._classes:
            errors = -np.log(np.maximum(marks, 1e-15))
        elif self._problem.recipe.loss == "absolute_error":
            errors = np.abs(marks)
        else:
            errors = marks**2
        return errors * weights / weights.mean()

    def out_of_fold(self, outputs: np.ndarray, folds: int) -> OutOfFold:
        """One answer for each training row that a fold holds, but none for its copies."""
        rows, matrix = self.rows(folds), self._problem.rows.matrix
        is_original = rows < len(matrix)
        kept, places, counts = np.unique(rows[is_original], return_inverse=True, return_counts=True)
        totals = np.zeros((len(kept), *outputs.shape[1:]))
        np.add.at(totals, places, outputs[is_original])
        means = (totals.T / counts).T
        return OutOfFold(kept, self._problem.schema.from_network(means, matrix[kept]))

    def answered(self, outputs: np.ndarray, folds: int) -> Answered | None:
        """A regression's rows and their copies, whose errors are those for new ids."""
        if self._classes:
            return None
        rows, schema = self.rows(folds), self._problem.schema
        # Folds may overlap, and a row counts once.
        rows, firsts = np.unique(rows, return_index=True)
        matrix, ys = self._examples.matrix[rows], self._examples.ys[rows].astype(float)
        answers, truth = (schema.from_network(each, matrix) for each in (outputs[firsts], ys))
        return Answered(matrix, answers, truth)

    def share_of_baseline(self, outputs: np.ndarray, folds: int) -> float | None:
        """The squared error, over that of always answering the mean."""
        if self._problem.schema.series or self._problem.recipe.loss == "absolute_error":
            return None
        rows, (_, ys, weights, _) = self.rows(folds), self._examples
        shares = weights / weights.sum()
        if self._classes:  # ‖p − one-hot‖² = ‖p‖² − 2 p[y] + 1
            usual = np.bincount(ys, shares)
            errors = (outputs**2).sum(axis=1) - 2 * self.marks(outputs, folds) + 1
            baseline = usual @ usual - 2 * usual[ys[rows]] + 1
        else:
            errors, baseline = self.marks(outputs, folds) ** 2, (ys[rows] - shares @ ys) ** 2
        # Each best epoch was chosen with hindsight, which gains about this much even on noise.
        hindsight = min(0.2, 3 * folds / len(rows))
        total = shares[rows] @ baseline
        return float(shares[rows] @ errors / total + hindsight) if total else None


def _moved(net: Network, scale: float, shift: Any) -> Network:
    """Fold z ← scale · z + shift into the last layer, so that the network stays ordinary."""
    *earlier, last = net.layers
    bias = (scale * last.bias + shift).astype(last.bias.dtype)
    return Network((*earlier, replace(last, weight=scale * last.weight, bias=bias)))
