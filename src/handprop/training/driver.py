"""The host's side of training: call the compiled loop in rounds, and gather what it reports."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from handprop.core.network import Network
from handprop.training.devices import is_one_cpu
from handprop.training.loop import Job, Plan, Round, rescored, run_epochs, sum_dtype
from handprop.training.mesh import WHOLE, over_members, placed
from handprop.training.processes import expect_same, gathered, is_shared
from handprop.training.result import FitResult
from handprop.training.step import Best, TrainState, first_state, restored
from handprop.training.tuning import Tuning

ROUND_SECONDS = 0.2  # often enough for a progress bar and Ctrl-C, rarely enough to cost nothing


@lru_cache(maxsize=64)
def compiled(function: Callable[..., Any], in_axes: Any, plan: Plan | None = None) -> Any:
    """`function` under jit and, given `in_axes`, under vmap. A plan is its last argument."""
    if plan is None:
        return jax.jit(function if in_axes is None else jax.vmap(function, in_axes))
    if in_axes is None:
        function = partial(function, plan=plan)
    else:
        function = jax.vmap(partial(function, plan=plan._replace(mesh=None)), in_axes)
        function = over_members(function, in_axes, plan.mesh) if plan.mesh else function
    whole = plan.mesh and NamedSharding(plan.mesh, WHOLE)
    return jax.jit(function, out_shardings=whole, compiler_options=dict(plan.tuning.options))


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
        self.job, self.plan = placed(job, plan.mesh), plan
        self.axes: Any = axes
        self.state = self._starting_state(net, seed, state)
        members = np.shape(self.state.epoch)
        self.epochs = np.zeros(members, int)
        self.diverged, self.stopped = np.zeros(members, bool), np.zeros(members, bool)
        self._parts: list[dict[str, Any]] = []
        if is_shared(plan.mesh):  # the program's text shows a difference in any function or rate
            settings = job._replace(rows=None, validation=None)  # type: ignore[arg-type]
            loop = compiled(run_epochs, self._loop_axes(), plan)
            text = loop.lower(self.state, self.job, self.epochs.astype(np.int32)).as_text()
            expect_same((settings, text), "loss, optimizer and other settings", plan.mesh)

    def _starting_state(self, net: Network, seed: Any, state: TrainState | None) -> TrainState:
        job, axes = self.job, self.axes
        start = placed((net, job.optimizer, seed), self.plan.mesh)
        fresh = compiled(first_state, axes and (0, axes.optimizer, 0))(*start)
        if state is not None:
            memory = restored(state.optimizer_state, fresh.optimizer_state)
            seed = seed if state.seed is None else state.seed
            fresh = state._replace(optimizer_state=memory, seed=seed)
        state, has_best = fresh, fresh.best is not None
        if job.validation is not None and not has_best:
            zero: Any = np.zeros(np.shape(state.epoch), np.int32)
            worst: Any = np.full(zero.shape, np.inf, sum_dtype(net))
            state = state._replace(best=Best(state.network, worst, zero, zero))
        expect_same(state, "network, key and state", self.plan.mesh)
        state = placed(state, self.plan.mesh)
        if job.validation is not None and has_best:
            plain = self.plan._replace(tuning=Tuning())
            return compiled(rescored, axes and (0, axes), plain)(state, job)
        return state

    def run(self, function: Callable[..., Any], *args: Any, in_axes: Any = None) -> Any:
        """Call a function of the loop, compiled for this run's plan."""
        try:
            return compiled(function, in_axes, self.plan)(*args)
        except jax.errors.JaxRuntimeError:
            if not self.plan.tuning.options:
                raise
        self.plan = self.plan._replace(tuning=Tuning())  # it is experimental: XLA may refuse it
        return self.run(function, *args, in_axes=in_axes)

    def _loop_axes(self) -> Any:
        return self.axes and (0, self.axes, 0)

    def _call(self, epochs: np.ndarray) -> Round:
        return self.run(run_epochs, self.state, self.job, epochs, in_axes=self._loop_axes())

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


def is_told_to_stop(
    callback: Callable[[FitResult], Any] | None, result: Callable[[], FitResult], mesh: Mesh | None
) -> bool:
    """Only True stops a run, so that a callback may return whatever its last call did."""
    answer = callback and callback(result())
    return bool(gathered(isinstance(answer, bool | np.bool) and bool(answer), mesh).any())


def rounds(runs: Sequence[Run], epochs: int, each: Callable[..., Any] = map) -> Iterator[None]:
    """Advance every run to the end, pausing about five times a second.

    How the epochs fall into rounds depends on the clock, but no result does.
    """
    first, done = runs[0], 0
    weights = sum(array.size for run in runs for array in jax.tree.leaves(run.state.network))
    seconds = np.max(np.asarray(first.job.rows.count)) * (2e-7 + 5e-10 * weights)  # a first guess
    if not is_one_cpu(first.plan.mesh):  # where that is no guide
        seconds = ROUND_SECONDS
    while True:
        count = min(max(1, int(ROUND_SECONDS / seconds)), first.plan.capacity, epochs - done)
        count = int(gathered(count, first.plan.mesh).min())  # each process has its own clock
        start = time.perf_counter()
        list(each(Run.advance, runs, [count] * len(runs)))
        if done:  # the first round includes compilation
            seconds = max(time.perf_counter() - start, 1e-6) / count
        done += count
        yield
        if done == epochs or all(run.stopped.all() for run in runs):
            return
