"""Save a long run now and then, so that the same command can finish it after a kill."""

import hashlib
from pathlib import Path

import jax
import numpy as np

from handprop import storage
from handprop.checkpoints import now_and_then
from handprop.tables.problem import Problem
from handprop.training.step import TrainState

SECONDS = 5.0


class Checkpoint:
    """Every started member's state, in a file that is named for the run's data and settings."""

    def __init__(self, model_path: Path, problem: Problem) -> None:
        digest = hashlib.sha256(
            repr((problem.wishes, problem.settings, problem.schema.used)).encode()
        )
        for array in (problem.matrix, problem.truth, problem.weights, *problem.units):
            digest.update(b"" if array is None else np.ascontiguousarray(array).data)
        self.path = model_path.with_name(f"{model_path.stem}.{digest.hexdigest()[:12]}.checkpoint")
        self.saved: TrainState | None = (
            jax.device_get(storage.load(self.path)) if self.path.exists() else None
        )
        self.save_if_due = now_and_then(self.save, SECONDS, delay=SECONDS)

    def state_of(self, members: range) -> TrainState | None:
        if self.saved is None or len(self.saved.epoch) < members.stop:
            return None
        return jax.tree.map(lambda array: array[members], self.saved)

    def save(self, stages: list[TrainState]) -> None:
        state = jax.tree.map(lambda *arrays: np.concatenate(arrays), *stages)
        if self.saved is None or len(state.epoch) >= len(self.saved.epoch):
            storage.save(self.path, state)
