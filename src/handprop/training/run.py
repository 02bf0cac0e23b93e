"""One network, or one vmapped group of them, between calls of the compiled loop."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from handprop.core.network import Network
from handprop.interface.checks import is_finite
from handprop.training.backend.programs import compiled
from handprop.training.loop import Job, Plan, Round, rescored, run_epochs, sum_dtype
from handprop.training.state import Best, TrainState, first_state, restored


class Start(NamedTuple):
    net: Network
    seed: Any
    rule: Any
    earlier: TrainState | None  # to continue from


class Run:
    """For a group, `axes` is shaped like the job, with 0 at each part that has a member axis."""

    def __init__(self, start: Start, job: Job, plan: Plan, axes: Any) -> None:
        self.job, self.plan, self.axes = plan.backend.put(job), plan, axes
        self._programs: dict[Any, Any] = {}
        self.state = self._starting_state(start)
        members = np.shape(self.state.epoch)
        self.epochs = np.zeros(members, int)
        self.diverged, self.stopped = np.zeros(members, bool), np.zeros(members, bool)
        self._histories: list[dict[str, Any]] = []
        if plan.backend.has_other_processes:
            # The program's text shows a difference in any function or rate.
            settings = job._replace(rows=None, validation=None)  # type: ignore[arg-type]
            what = "loss, optimizer and other settings"
            plan.backend.expect_same((settings, self.lowered().as_text()), what)

    def _starting_state(self, start: Start) -> TrainState:
        job, axes, backend = self.job, self.axes, self.plan.backend.plain
        net, seed, rule, earlier = start
        args = backend.put((net, job.optimizer, seed, rule))
        state = compiled(backend, first_state, args, axes and (0, 0, 0, 0))(*args)
        if earlier is not None:
            memory = restored(earlier.optimizer_state, state.optimizer_state)
            seed = seed if earlier.seed is None else earlier.seed
            state = earlier._replace(optimizer_state=memory, seed=seed, rule=state.rule)
        has_best = state.best is not None
        if job.validation is not None and not has_best:
            zero: Any = np.zeros(np.shape(state.epoch), np.int32)
            worst: Any = np.full(zero.shape, np.inf, sum_dtype(net))
            state = state._replace(best=Best(state.network, worst, zero, zero))
        backend.expect_same(state, "network, key and state")
        state = backend.put(state)
        if job.validation is not None and has_best:
            return self.call_plainly(rescored, state, job)
        return state

    def _compiled(self, plan: Plan, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        """The loop's functions take a state, a job, and then numbers that each member has."""
        if (which := (function, plan.backend)) not in self._programs:
            in_axes = self.axes and (0, self.axes, *(0 for _ in args[2:]))
            self._programs[which] = compiled(plan.backend, function, args, in_axes, plan)
        return self._programs[which]

    def call_plainly(self, function: Callable[..., Any], *args: Any) -> Any:
        plan = self.plan._replace(backend=self.plan.backend.plain)
        return self._compiled(plan, function, args)(*args)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        backend = self.plan.backend
        if backend != backend.plain:
            try:
                return self._compiled(self.plan, function, args)(*args)
            except Exception:  # JAX has dropped something experimental, or the error will recur
                self.plan = self.plan._replace(backend=backend.plain)
        return self.call_plainly(function, *args)

    def loop(self) -> tuple[Any, tuple[Any, ...]]:
        """The jitted loop, and arguments for it."""
        args = self.state, self.job, self.epochs.astype(np.int32)
        return self._compiled(self.plan, run_epochs, args), args

    def lowered(self) -> Any:
        loop, args = self.loop()
        return loop.lower(*args)

    def _run_epochs(self, epochs: np.ndarray) -> Round:
        return self.call(run_epochs, self.state, self.job, epochs)

    def advance(self, epochs: int) -> None:
        if self.stopped.all():
            return
        done = self._run_epochs(np.where(self.stopped, 0, epochs).astype(np.int32))
        ran = np.asarray(done.epochs)
        filled = np.s_[:, : ran.max()] if self.axes else np.s_[: ran.max()]
        self._histories.append(jax.tree.map(lambda a: np.asarray(a)[filled].copy(), done.history))
        self.state, self.epochs = done.state, self.epochs + ran
        self.diverged = self.diverged | np.asarray(done.diverged)
        for array in jax.tree.leaves(self.state.network):  # the last step comes after the last loss
            self.diverged |= ~np.asarray(is_finite(array).reshape(*ran.shape, -1).all(axis=-1))
        self.stopped = self.diverged | (ran < epochs)
        if self.job.validation is not None and self.state.best is not None:
            self.stopped = self.stopped | (np.asarray(self.state.best.waited) >= self.job.patience)

    def history(self) -> dict[str, Any]:
        axis = self.epochs.ndim
        whole = jax.tree.map(lambda *parts: np.concatenate(parts, axis), *self._histories)
        self._histories = [whole]
        return whole
