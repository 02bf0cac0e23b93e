"""Save a run now and then, so that a kill loses only its last few seconds."""

import time
from collections.abc import Callable
from pathlib import Path

from handprop.interface.checks import as_setting
from handprop.storage.container import StrPath, expect_writable
from handprop.storage.states import save_state
from handprop.training.result import FitResult


def checkpoint(path: StrPath, every: float = 5.0) -> Callable[[FitResult], None]:
    """A callback for `fit` that saves the state at once, and then about `every` seconds.

    To resume, pass `state=hp.load(path)`. The file may be behind a finished run: save the result
    too. Of several processes that share a run, only the first saves.
    """
    path = Path(path)

    def save(result: FitResult) -> None:
        if result.is_leader:
            expect_writable(path)
            save_state(path, result.state)

    return now_and_then(save, as_setting(every, "every"))


def now_and_then[T](
    save: Callable[[T], None], seconds: float, delay: float = 0
) -> Callable[[T], None]:
    due = time.monotonic() + delay

    def save_if_due(thing: T) -> None:
        nonlocal due
        if (start := time.monotonic()) >= due:
            save(thing)
            # Saving a large model takes at most a twentieth of the time.
            due = start + max(seconds, 20 * (time.monotonic() - start))

    return save_if_due
