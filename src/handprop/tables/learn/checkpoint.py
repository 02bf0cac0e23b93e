"""Save a long run now and then, so that the same command can finish it after a kill."""

import contextlib
import hashlib
from pathlib import Path

import jax
import numpy as np

from handprop.storage import container
from handprop.storage.checkpoints import now_and_then
from handprop.storage.states import save_state, unpack
from handprop.tables.learn.problem import Problem
from handprop.tables.notes import Notes
from handprop.training.state import TrainState

SECONDS = 5.0


class Checkpoints:
    """A file for each model that a run trains, named for that model's data and settings.

    They only save time, so one that cannot be read or written never stops the run.
    """

    def __init__(self, model_path: Path, notes: Notes) -> None:
        self._model_path, self._notes = model_path, notes
        self._paths: list[Path] = []
        self._unsaved: dict[Path, list[TrainState]] = {}
        self._loaded: TrainState | None = None
        self._has_failed = self._has_resumed = False
        self._save_if_due = now_and_then(Checkpoints.save, SECONDS, delay=SECONDS)

    def begin(self, problem: Problem) -> None:
        """Turn to the next model, and load what an earlier run saved of it."""
        settings = problem.candidates, problem.effort, problem.trend_share, problem.schema.used
        digest = hashlib.sha256(repr(settings).encode())
        for array in (*problem.rows, problem.weights):
            digest.update(np.ascontiguousarray(array).data)
        name = f"{self._model_path.stem}.{digest.hexdigest()[:12]}.checkpoint"
        path, self._loaded = self._model_path.with_name(name), None
        self._paths.append(path)
        if not path.exists():
            return
        try:
            self._loaded = jax.device_get(unpack(container.read(path), path))
        except ValueError, OSError:
            self._notes.say(f"The checkpoint {path} is damaged, so training starts again.")
            return
        if not self._has_resumed:
            self._notes.say(f"Continuing the unfinished run in {path}.")
        self._has_resumed = True

    def state_of(self, members: range) -> TrainState | None:
        if self._loaded is None or len(self._loaded.epoch) < members.stop:
            return None
        return jax.tree.map(lambda array: array[members], self._loaded)

    def record(self, stages: list[TrainState]) -> None:
        members = sum(len(stage.epoch) for stage in stages)
        if self._loaded is None or members >= len(self._loaded.epoch):
            self._unsaved[self._paths[-1]] = stages
        self._save_if_due(self)

    def save(self) -> None:
        while self._unsaved:
            path, stages = self._unsaved.popitem()
            try:
                save_state(path, jax.tree.map(lambda *arrays: np.concatenate(arrays), *stages))
            except OSError as error:
                if not self._has_failed:
                    self._notes.say(f"Training goes on without a checkpoint: {error}.")
                self._has_failed = True

    def remove(self) -> None:
        for path in self._paths:
            with contextlib.suppress(OSError):
                path.unlink()
