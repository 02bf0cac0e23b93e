"""Train one run's models in turn. They share a device, a measure of progress and checkpoints."""

from contextlib import AbstractContextManager
from pathlib import Path

from handprop.tables.learn.checkpoint import Checkpoints
from handprop.tables.learn.learning import Learnt, learn
from handprop.tables.learn.problem import Problem
from handprop.tables.notes import Note, Notes, raise_warnings
from handprop.training.backend.devices import device_for, running_on


class Watcher:
    """How a caller follows a run. This one is silent, but for its warnings at the end."""

    records_gradients = False  # for a report
    wants_scores = True  # even if no rows are held out
    checkpoints_beside: Path | None = None  # the model's future file

    def note(self, text: str) -> None:
        """A note has been made."""

    def planned(self, problem: Problem) -> None:
        """The table has been read, and JAX has not yet started any device."""

    def progress(self, share: float) -> None:
        """This share of the training is done. Raise KeyboardInterrupt to stop."""

    def finished(self, notes: list[Note]) -> None:
        raise_warnings(notes, depth=2)


class Trainer:
    def __init__(self, watcher: Watcher, notes: Notes, is_quick: bool, networks: int) -> None:
        """`networks` is how many the whole run will train, at most."""
        self._watcher, self._device = watcher, device_for(is_quick)
        self._done, self._networks = 0, networks
        path = watcher.checkpoints_beside
        self.checkpoints = None if path is None else Checkpoints(path, notes)

    def on_device(self) -> AbstractContextManager[None]:
        return running_on(self._device)

    def learn(self, problem: Problem, is_reported: bool = False) -> Learnt:
        networks = problem.most_networks

        def progress(share: float) -> None:
            self._watcher.progress(min(1, (self._done + share * networks) / self._networks))

        records = is_reported and self._watcher.records_gradients
        try:
            with self.on_device():
                learnt = learn(problem, progress, self.checkpoints, records)
        except KeyboardInterrupt:
            if self.checkpoints:
                self.checkpoints.save()
            raise
        self._done += networks
        return learnt
