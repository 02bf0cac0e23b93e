"""Train candidates on folds, several at a time, through `fit_ensemble`."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import jax
import numpy as np

from handprop.core.network import Network
from handprop.interface.batches import evenly
from handprop.research.vital_signs import WATCHED_ROWS, gradient_sizes
from handprop.tables.encode.expansion import Expansion
from handprop.tables.learn.candidates import Candidate
from handprop.tables.learn.checkpoint import Checkpoints
from handprop.tables.learn.examples import Examples
from handprop.tables.learn.problem import Problem
from handprop.tables.learn.starts import candidate_key, start, training_width, without_idle_inputs
from handprop.tables.outputs import expand
from handprop.tables.tasks.objectives import squared_or_poisson
from handprop.training.fit import fit_ensemble
from handprop.training.members import select
from handprop.training.result import DivergenceError, FitResult

MOST_EXPANDED = 2**25  # numbers; a larger table is expanded anew for each batch


class Member(NamedTuple):
    """One trained network."""

    candidate: Candidate
    fold: int
    network: Network
    history: dict[str, Any]  # of the epochs that this run has trained
    epochs: int
    best_epoch: int | None


class Rounds:
    """With checkpoints, a run that was cut short goes on from its last saved epoch."""

    def __init__(
        self,
        problem: Problem,
        examples: Examples,
        progress: Callable[[float], Any],
        checkpoints: Checkpoints | None,
        records_gradients: bool,
    ) -> None:
        """`progress` is told how many networks have been trained."""
        self._problem, self._examples, self._progress = problem, examples, progress
        self._checkpoints, self._records_gradients = checkpoints, records_gradients
        self._calls: list[tuple[list[tuple[Candidate, int]], FitResult]] = []  # the latest of each
        schema = problem.schema
        self._expansion = jax.device_put(schema.expansion.widened(training_width(problem)))
        self._transform: Expansion | None = self._expansion
        matrix = examples.matrix
        if len(matrix) * self._expansion.width <= MOST_EXPANDED:
            self._transform, matrix = None, expand(self._expansion, matrix)
        self._matrix = jax.device_put(matrix)
        if checkpoints:
            checkpoints.begin(problem)

    def members(self) -> list[Member]:
        """Those trained so far. Any that are not yet half done count only if there is no other."""
        half = self._problem.recipe.epochs / 2
        calls = [call for call in self._calls if call[1].state.epoch[0] >= half] or self._calls
        members = []
        for pairs, result in calls:
            nets, epochs = jax.device_get((result.network, result.state.epoch))
            for i, (candidate, fold) in enumerate(pairs):
                net = without_idle_inputs(select(nets, i), self._problem.schema)
                best = result.best_epoch and result.best_epoch[i]
                history = select(result.history, i)
                members.append(Member(candidate, fold, net, history, int(epochs[i]), best))
        return members

    def train(self, candidates: Sequence[Candidate], folds: range) -> None:
        """The members of one call share their loss, and may differ in the other settings."""

        def loss_of(candidate: Candidate) -> str:
            return candidate.recipe.loss

        for _, alike in groupby(sorted(candidates, key=loss_of), loss_of):
            if pairs := [(candidate, fold) for candidate in alike for fold in folds]:
                self._fit(pairs)

    def _fit(self, pairs: list[tuple[Candidate, int]]) -> None:
        problem, (_, ys, weights, held) = self._problem, self._examples
        target, recipe = problem.schema.target, pairs[0][0].recipe
        call, before = len(self._calls), sum(len(earlier) for earlier, _ in self._calls)

        def watch(result: FitResult) -> None:
            if result.diverged.any():
                raise DivergenceError.at(f"epoch {result.state.epoch[result.diverged.argmax()]}")
            self._calls[call:] = [(pairs, result)]
            if self._checkpoints:
                self._checkpoints.record([each.state for _, each in self._calls])
            self._progress(before + np.asarray(result.state.epoch).sum() / recipe.epochs)

        validation = None
        if held is not None:
            is_held = held[[fold for _, fold in pairs]]
            validation, weights = (self._matrix, ys, weights * is_held), weights * ~is_held
        most_rows = int(np.count_nonzero(weights, axis=-1).max())
        steps = recipe.epochs * -(-most_rows // recipe.batch_size)
        nets, optimizers = zip(*(start(problem, *pair, steps) for pair in pairs), strict=True)
        dropout = np.array([candidate.recipe.dropout for candidate, _ in pairs], np.float32)
        has_dropout = any(candidate.recipe.dropout for candidate in problem.candidates)
        loss = target.loss(recipe.loss, recipe.label_smoothing)
        targets: Any = ys
        if len({candidate.recipe.loss for candidate in problem.candidates}) > 1:
            loss, targets = squared_or_poisson, (ys, np.full(len(ys), recipe.loss == "poisson"))
        state = None
        if self._checkpoints:
            state = self._checkpoints.state_of(range(before, before + len(pairs)))
        fit_ensemble(
            nets,
            self._matrix,
            targets,
            loss=loss,
            optimizer=list(optimizers),
            epochs=recipe.epochs - (0 if state is None else int(state.epoch[0])),
            batch_size=recipe.batch_size,
            key=self._keys(pairs),
            weights=weights,
            dropout=dropout if has_dropout else None,
            validation=validation,
            # For classes too. Log loss would stop at the first hint of overconfidence, which
            # calibration can mend, while the ranking is still improving.
            validation_loss=target.loss(
                "absolute_error" if recipe.loss == "absolute_error" else "squared_error"
            ),
            transform=self._transform,
            record=self._record() if self._records_gradients else None,
            callback=watch,
            state=state,
        )

    def _keys(self, pairs: list[tuple[Candidate, int]]) -> Any:
        problem = self._problem
        numbers = [candidate_key(problem, *pair) for pair in pairs]
        keys = [(problem.recipe.seed, number * problem.folds + fold) for number, fold in numbers]
        return np.array(keys, np.uint32)

    def _record(self) -> Any:
        (matrix, ys, _, _), recipe = self._examples, self._problem.recipe
        rows = evenly(len(ys), WATCHED_ROWS)
        loss = self._problem.schema.target.loss(recipe.loss, recipe.label_smoothing)
        return gradient_sizes(expand(self._expansion, matrix[rows]), ys[rows], loss=loss)
