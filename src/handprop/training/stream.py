"""Train on batches that an iterator yields, for data that does not fit in memory."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import numpy as np

from handprop.training.backend.padding import round_up, with_room
from handprop.training.loop import Round, finish_epoch, train_on_rows
from handprop.training.result import DivergenceError
from handprop.training.rows import Rows, checked_pair
from handprop.training.run import Run

type Batches = Iterable[tuple[Any, Any]] | Callable[[], Iterable[tuple[Any, Any]]]

CALLS_AHEAD = 4  # of the device; waiting for the one before them bounds the memory
BUNDLE_STEPS, BUNDLE_BYTES = 32, 2**21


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
    """The same steps as on arrays, with one compiled call for each bundle of items."""

    def __init__(self, stream: Stream, *args: Any) -> None:
        super().__init__(*args)
        self.stream = stream

    def _bundles(self) -> Iterator[tuple[int, Rows]]:
        """The epoch's items, joined while that leaves every batch as it was. Counts them too."""
        job, plan, bundle, count = self.job, self.plan, None, 0
        for number, item in enumerate(self.stream.epoch(), 1):
            checked = checked_pair(self.state.network, *item, plan.loss, job.transform)
            arrays, structure = jax.tree.flatten(checked)
            size = len(arrays[0])
            if bundle and (count % plan.width or not _has_room(bundle, count, arrays)):
                yield number - 1, _as_rows(structure, bundle, count)
                bundle = None
            if bundle is None:
                steps = min(BUNDLE_STEPS, BUNDLE_BYTES * size // arrays[0].nbytes // plan.width)
                room = plan.width * round_up(max(steps, -(-size // plan.width)))
                bundle, count = [with_room(np.asarray(array)[:0], room) for array in arrays], 0
            for whole, array in zip(bundle, arrays, strict=True):
                whole[count : count + size] = array  # a copy, as a reader may reuse its buffers
            count += size
        assert bundle is not None
        yield number, _as_rows(structure, bundle, count)

    def _run_epochs(self, epochs: np.ndarray) -> Round:
        state, job = self.state, self.job
        if epochs == 0:
            return super()._run_epochs(epochs)
        total, count, pending = 0.0, 0, []
        for number, rows in self._bundles():
            state, loss = self.call(
                train_on_rows, state, job._replace(rows=rows, validation=None), job.batch_size
            )
            pending.append(loss)
            count += int(rows.count)
            if len(pending) > CALLS_AHEAD:
                total += float(pending.pop(0))
                if not np.isfinite(total):
                    raise DivergenceError.at(f"epoch {state.epoch + 1}, by batch {number}")
        mean = (total + np.sum(jax.device_get(pending), dtype=float)) / count
        state, entry = self.call_plainly(finish_epoch, state, job, mean.astype(loss.dtype))
        history = jax.tree.map(lambda value: np.asarray(value)[None], entry)
        return Round(state, np.int32(1), ~np.isfinite(mean), history)  # type: ignore[arg-type]


def _as_rows(structure: Any, arrays: list[Any], count: int) -> Rows:
    xs, ys = jax.tree.unflatten(structure, arrays)
    return Rows(xs, ys, np.int32(count))


def _has_room(bundle: list[Any], count: int, arrays: list[Any]) -> bool:
    return count + len(arrays[0]) <= len(bundle[0]) and all(
        array.shape[1:] == whole.shape[1:]
        and jax.dtypes.canonicalize_dtype(array.dtype) == whole.dtype
        for whole, array in zip(bundle, arrays, strict=True)
    )
