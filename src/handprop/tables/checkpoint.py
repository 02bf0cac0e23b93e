"""Save a long run now and then, so that the same command can finish it after a kill."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from handprop import storage
from handprop.tables.problem import Problem
from handprop.training.step import TrainState

SECONDS = 5.0


class Checkpoint:
    """One file with every started member's state, and a fingerprint of the data and settings."""

    def __init__(
        self,
        path: Path | None,
        problem: Problem,
        held: np.ndarray | None,
        note: Callable[[str], None],
    ) -> None:
        self._path, self._due = path, time.monotonic() + SECONDS
        self._saved: TrainState | None = None
        if path is None:
            return
        digest = hashlib.sha256(
            repr((problem.wishes, problem.settings, problem.schema.used)).encode()
        )
        for array in (problem.matrix, problem.truth, problem.weights, held):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        self._fingerprint = digest.hexdigest()
        if path.exists():
            try:
                state, fingerprint = storage.load_with_note(path)
            except ValueError:
                state = fingerprint = None
            if fingerprint == self._fingerprint:
                self._saved = jax.device_get(state)
                note(f"Continuing the unfinished run in {path}.")
            else:
                note(f"Starting afresh: {path} is not from this data and these settings.")

    def state_of(self, members: range) -> TrainState | None:
        if self._saved is None or len(self._saved.epoch) < members.stop:
            return None
        return jax.tree.map(lambda array: array[members], self._saved)

    def save(self, stages: list[TrainState]) -> None:
        if self._path is not None:
            state = jax.tree.map(lambda *arrays: np.concatenate(arrays), *stages)
            if self._saved is None or len(state.epoch) >= len(self._saved.epoch):
                storage.save(self._path, state, note=self._fingerprint)

    def save_if_due(self, stages: list[TrainState]) -> None:
        if (start := time.monotonic()) >= self._due:
            self.save(stages)
            # Saving a large model takes at most a twentieth of the time.
            self._due = start + max(SECONDS, 20 * (time.monotonic() - start))
