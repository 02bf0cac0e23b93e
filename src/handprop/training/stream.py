"""Train on batches that an iterator yields, for data that does not fit in memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from handprop.core.network import Network
from handprop.training.driver import Run, compiled
from handprop.training.loop import Job, Plan, Round, finish_epoch, train_on_rows
from handprop.training.result import DivergenceError
from handprop.training.rows import Rows, checked_pair, padded, round_up
from handprop.training.tuning import Tuning

Batches = Iterable[tuple[Any, Any]] | Callable[[], Iterable[tuple[Any, Any]]]

BATCHES_AHEAD = 32  # of the device; waiting for it now and then bounds the memory


class Stream:
    """An iterable of (xs, ys), or a function that returns one for each epoch."""

    def __init__(self, source: Any, epochs: int) -> None:
        if hasattr(source, "shape") or not (callable(source) or isinstance(source, Iterable)):
            raise TypeError("fit needs xs and ys, or else an iterable of (xs, ys) batches")
        if isinstance(source, Iterator) and epochs > 1:
            raise ValueError(
                "an iterator runs dry after one epoch: pass a function that returns a new one"
            )
        self._source = source
        batches = self._open()
        self.first = next(batches)
        self._started: Iterator[Any] | None = itertools.chain([self.first], batches)

    def _open(self) -> Iterator[tuple[Any, Any]]:
        is_empty = True
        for batch in self._source() if callable(self._source) else self._source:
            if not isinstance(batch, tuple | list) or len(batch) != 2:
                raise TypeError(f"each batch must be (xs, ys), not a {type(batch).__name__}")
            is_empty = False
            yield batch[0], batch[1]
        if is_empty:
            raise ValueError("the iterable gave no batches for this epoch")

    def epoch(self) -> Iterator[tuple[Any, Any]]:
        batches, self._started = self._started or self._open(), None
        return batches


class StreamRun(Run):
    """The same steps as on arrays, with one compiled call for each item of the stream."""

    def __init__(
        self, stream: Stream, net: Network, seed: Any, state: Any, job: Job, plan: Plan
    ) -> None:
        if plan.mesh and plan.mesh.is_multi_process:
            raise ValueError("with several processes, each passes its own rows as arrays")
        super().__init__(net, seed, state, job, plan._replace(capacity=1))
        self.stream = stream

    def _call(self, epochs: np.ndarray) -> Round:
        state, job, plan = self.state, self.job, self.plan
        if epochs == 0:
            return super()._call(epochs)
        total, count, pending = 0.0, 0, []
        for number, (xs, ys) in enumerate(self.stream.epoch(), 1):
            xs, ys = checked_pair(state.network, xs, ys, plan.loss, job.transform)
            size = plan.width * round_up(-(-len(xs) // plan.width))
            # Copies, since the device reads them later, and a reader may reuse its buffers.
            rows = Rows(padded(xs.copy(), size), padded(ys.copy(), size), np.int32(len(xs)))
            state, loss = self.run(
                train_on_rows, state, job._replace(rows=rows, validation=None), job.batch_size
            )
            pending.append(loss)
            count += len(xs)
            if number % BATCHES_AHEAD == 0:
                total, pending = total + float(np.sum(jax.device_get(pending), dtype=float)), []
                if not np.isfinite(total):
                    raise DivergenceError.at(f"epoch {state.epoch + 1}, by batch {number}")
        mean = (total + np.sum(jax.device_get(pending), dtype=float)) / count
        finish = compiled(finish_epoch, None, plan._replace(tuning=Tuning()))
        state, entry = finish(state, job, mean.astype(loss.dtype))
        history = jax.tree.map(lambda value: np.asarray(value)[None], entry)
        return Round(state, np.int32(1), ~np.isfinite(mean), history)  # type: ignore[arg-type]
