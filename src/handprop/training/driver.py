"""The host's side of training: call the compiled loop in rounds, and gather what it reports."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np

from handprop.core.network import Network
from handprop.training import kernel
from handprop.training.loop import Job, Plan, Round, rescored, run_epochs, sum_dtype
from handprop.training.step import Best, TrainState, first_state, restored

ROUND_SECONDS = 0.2  # often enough for a progress bar and Ctrl-C, rarely enough to cost nothing


@lru_cache(maxsize=64)
def compiled(function: Callable[..., Any], in_axes: Any, plan: Plan | None = None) -> Any:
    if plan is not None:
        function = partial(function, plan=plan)
    is_kernel = plan is not None and plan.one_kernel
    return jax.jit(
        function if in_axes is None else jax.vmap(function, in_axes),
        compiler_options=kernel.COMPILER_OPTIONS if is_kernel else None,
    )


class Run:
    """One network, or one vmapped group of them, between calls of the compiled loop.

    For a group, `axes` is shaped like the job, with 0 at each part that has a member axis.
    """

    def __init__(
        self,
        net: Network,
        seed: Any,
        state: TrainState | None,
        job: Job,
        plan: Plan,
        axes: Job | None = None,
    ) -> None:
        self.job, self.plan = job, plan
        self.axes: Any = axes
        self.state = self._starting_state(net, seed, state)
        members = np.shape(self.state.epoch)
        self.epochs = np.zeros(members, int)
        self.diverged, self.stopped = np.zeros(members, bool), np.zeros(members, bool)
        self._parts: list[dict[str, Any]] = []

    def _starting_state(self, net: Network, seed: Any, state: TrainState | None) -> TrainState:
        job, axes = self.job, self.axes
        fresh = compiled(first_state, axes and (0, axes.optimizer, 0))(net, job.optimizer, seed)
        if state is not None:
            memory = restored(state.optimizer_state, fresh.optimizer_state)
            seed = seed if state.seed is None else state.seed
            fresh = state._replace(optimizer_state=memory, seed=seed)
        state = fresh
        if job.validation is None:
            return state
        if state.best is not None:
            plain = self.plan._replace(one_kernel=False)
            return compiled(rescored, axes and (0, axes), plain)(state, job)
        zero: Any = np.zeros(np.shape(state.epoch), np.int32)
        worst: Any = np.full(zero.shape, np.inf, sum_dtype(net))
        return state._replace(best=Best(state.network, worst, zero, zero))

    def run(self, function: Callable[..., Any], *args: Any, in_axes: Any = None) -> Any:
        """Call a function of the loop, compiled for this run's plan."""
        try:
            return compiled(function, in_axes, self.plan)(*args)
        except jax.errors.JaxRuntimeError:
            if not self.plan.one_kernel:
                raise
        self.plan = self.plan._replace(one_kernel=False)  # it is experimental: XLA may refuse it
        return self.run(function, *args, in_axes=in_axes)

    def _call(self, epochs: np.ndarray) -> Round:
        in_axes = self.axes and (0, self.axes, 0)
        return self.run(run_epochs, self.state, self.job, epochs, in_axes=in_axes)

    def advance(self, epochs: int) -> None:
        if self.stopped.all():
            return
        done = self._call(np.where(self.stopped, 0, epochs).astype(np.int32))
        ran = np.asarray(done.epochs)
        filled = (slice(None),) * ran.ndim + (slice(ran.max()),)
        self._parts.append(jax.tree.map(lambda a: np.asarray(a)[filled].copy(), done.history))
        self.state, self.epochs = done.state, self.epochs + ran
        self.diverged = self.diverged | np.asarray(done.diverged)
        for array in jax.tree.leaves(self.state.network):  # the last step comes after the last loss
            self.diverged |= ~np.isfinite(np.asarray(array)).reshape(*ran.shape, -1).all(axis=-1)
        self.stopped = self.diverged | (ran < epochs)
        if self.job.validation is not None and self.state.best is not None:
            self.stopped = self.stopped | (np.asarray(self.state.best.waited) >= self.job.patience)

    def history(self) -> dict[str, Any]:
        axis = self.epochs.ndim
        self._parts = [jax.tree.map(lambda *parts: np.concatenate(parts, axis), *self._parts)]
        return self._parts[0]


def rounds(runs: Sequence[Run], epochs: int, each: Callable[..., Any] = map) -> Iterator[None]:
    """Advance every run to the end, pausing about five times a second.

    How the epochs fall into rounds depends on the clock, but no result does.
    """
    first, done = runs[0], 0
    weights = sum(array.size for run in runs for array in jax.tree.leaves(run.state.network))
    seconds = np.max(np.asarray(first.job.rows.count)) * (2e-7 + 5e-10 * weights)  # a first guess
    while True:
        count = min(max(1, int(ROUND_SECONDS / seconds)), first.plan.capacity, epochs - done)
        start = time.perf_counter()
        list(each(Run.advance, runs, [count] * len(runs)))
        if done:  # the first round includes compilation
            seconds = max(time.perf_counter() - start, 1e-6) / count
        done += count
        yield
        if done == epochs or all(run.stopped.all() for run in runs):
            return
