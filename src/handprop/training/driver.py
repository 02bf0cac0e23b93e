"""The host's side of training, for one network or an ensemble.

It checks the arguments, calls the compiled loop in rounds, and gathers what the loop reports.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from operator import methodcaller
from typing import Any

import jax
import numpy as np

from handprop.core.network import Network
from handprop.interface.checks import as_numbers, is_traced
from handprop.interface.networks import expect_network
from handprop.training.backend import Backend, backend_on, failing_together
from handprop.training.backend.devices import (
    committed_to,
    device_for,
    has_small_steps,
    on_default_device,
)
from handprop.training.backend.threads import on_every_core
from handprop.training.loop import Job
from handprop.training.members import joined, member_count, seeds_for_each, select, stack
from handprop.training.options import Options
from handprop.training.planning import make_job, make_plan, starting_rule
from handprop.training.randomness import seed_of
from handprop.training.result import DivergenceError, FitResult
from handprop.training.run import Run, Start
from handprop.training.state import TrainState, trained_network, with_frozen
from handprop.training.stream import Stream, StreamRun

ROUND_SECONDS = 0.2  # often enough for a progress bar and Ctrl-C, rarely enough to cost nothing
GROUP_CAPACITY = 128  # epochs in one call for a vmapped group, whose histories are many


def train(given: Any, xs: Any, ys: Any, options: Options, is_ensemble: bool) -> FitResult:
    with failing_together(options.mesh):
        nets, members = _checked_networks(given, xs, is_ensemble)
        stream = Stream(xs, options.epochs) if ys is None and not is_ensemble else None
        xs, ys = stream.first if stream else (xs, ys)
        xs = as_numbers(xs, "the input")
        options = _with_defaults(options, xs, stream)
        if isinstance(options.state, TrainState):  # a run may go on with other layers frozen
            options = replace(options, state=with_frozen(options.state, nets.frozen))
        options.expect_valid(nets)

        rows = xs.shape[1] if is_ensemble and xs.ndim == 3 else math.prod(xs.shape[:1])
        is_small = has_small_steps(nets.parameter_count, options.batch_size, rows, members or 1)
        device = device_for(is_small, nets, options.state, xs)
        home = committed_to(nets, options.state)
        with backend_on(device, options.mesh, is_ensemble) as backend:
            schedule = options.epochs, options.validation is None
            backend.expect_same(schedule, "epochs, and all or none validation rows")
            if members is None:
                runs = [_one_run(nets, xs, ys, options, backend, stream)]
            else:
                runs = _member_runs(nets, xs, ys, options, backend)

            def result() -> FitResult:
                return _result(runs, options.keep_best, is_ensemble, home)

            for _ in _rounds(runs, options.epochs, backend):
                if all(run.diverged.all() for run in runs):
                    epoch = max(np.asarray(run.state.epoch).max() for run in runs)
                    whom = " or before, in every member" if is_ensemble else ""
                    raise DivergenceError.at(f"epoch {epoch}{whom}")
                # Only True stops a run, so that a callback may return whatever its last call did.
                answer = options.callback and options.callback(result())
                if backend.gathered(isinstance(answer, bool | np.bool) and answer).any():
                    break
            return result()


def _checked_networks(given: Any, xs: Any, is_ensemble: bool) -> tuple[Network, int | None]:
    if is_traced(given, xs if isinstance(xs, jax.Array) else None):
        raise TypeError(
            "fit runs its own loop, so it cannot be under jit or vmap: use train_step there,"
            " or fit_ensemble for many networks"
        )
    if not is_ensemble:
        expect_network(given)
        return given, None
    nets = given if isinstance(given, Network) else stack(given)
    if nets.stack_shape is not None and len(nets.stack_shape) != 1:
        raise ValueError("fit_ensemble needs a list or a stack of networks; for one, use fit")
    return nets, member_count(nets)


def _with_defaults(options: Options, xs: Any, stream: Stream | None) -> Options:
    if options.batch_size is None:
        options = replace(options, batch_size=max(1, len(xs)) if stream else _usual_batch(options))
    if stream and options.weights is not None:
        raise ValueError("weights need xs and ys as arrays, not an iterable of batches")
    return replace(options, shuffle=False) if stream else options


def _usual_batch(options: Options) -> int:
    """An optimizer may have its own."""
    given = options.optimizer
    return getattr(
        given[0] if isinstance(given, list) and given else given, "default_batch_size", 32
    )


def _one_run(
    net: Network, xs: Any, ys: Any, options: Options, backend: Backend, stream: Stream | None
) -> Run:
    if np.ndim(seed := seed_of(options.key)) > 1:
        raise ValueError("fit takes one key: for a sweep, use fit_ensemble")
    if stream and backend.has_other_processes:
        raise ValueError("with several processes, each passes its own rows as arrays")
    job, _ = make_job(net, xs, ys, options, backend, members=None)
    start = Start(net, seed, starting_rule(options, None), options.state)
    plan = make_plan(net, start.rule, job, options, backend, None if stream else job.rows.count)
    return StreamRun(stream, start, job, plan, None) if stream else Run(start, job, plan, None)


def _member_runs(nets: Network, xs: Any, ys: Any, options: Options, backend: Backend) -> list[Run]:
    members = member_count(nets)
    seeds, rules = seeds_for_each(options.key, members), starting_rule(options, members)
    starts = jax.device_get(Start(nets, seeds, rules, options.state))
    first, rule = select((starts.net, starts.rule), 0)
    job, axes = make_job(first, xs, ys, options, backend, members)
    plan = make_plan(first, rule, _job_of(0, job, axes), options, backend, job.rows.count)
    for_group = plan._replace(backend=backend, capacity=min(plan.capacity, GROUP_CAPACITY))
    runs = []
    for group in backend.groups(members, first.parameter_count * plan.width):
        own = select(starts, group), _job_of(group, job, axes)
        runs.append(
            Run(*own, for_group, axes) if isinstance(group, slice) else Run(*own, plan, None)
        )
    runs[0].advance(0)  # compile once, before the threads would each start to
    return runs


def _job_of(members: int | slice, job: Job, axes: Job) -> Job:
    def own(axis: int | None, part: Any) -> Any:
        return part if axis is None else jax.device_put(select(part, members))

    return jax.tree.map(own, axes, job, is_leaf=lambda axis: axis is None)


def _rounds(runs: Sequence[Run], epochs: int, backend: Backend) -> Iterator[None]:
    """Advance every run to the end, pausing about five times a second.

    How the epochs fall into rounds depends on the clock, but no result does.
    """
    seconds, done = ROUND_SECONDS, 0  # for one epoch
    if backend.is_one_cpu:  # where a first guess is possible
        weights = sum(array.size for run in runs for array in jax.tree.leaves(run.state.network))
        seconds = np.max(np.asarray(runs[0].job.rows.count)) * (2e-7 + 5e-10 * weights)
    while True:
        count = min(max(1, round(ROUND_SECONDS / seconds)), runs[0].plan.capacity, epochs - done)
        count = int(backend.gathered(count).min())  # each process has its own clock
        start = time.perf_counter()
        on_every_core(methodcaller("advance", count), runs)
        if done:  # the first round includes compilation
            seconds = max(time.perf_counter() - start, 1e-6) / count
        done += count
        yield
        if done == epochs or all(run.stopped.all() for run in runs):
            return


def _result(runs: Sequence[Run], keep_best: bool, is_ensemble: bool, home: Any) -> FitResult:
    if is_ensemble:
        state, history, diverged = _joined_members(runs)
        state = jax.device_put(state, home)
    else:
        state, history, diverged = on_default_device(runs[0].state), runs[0].history(), False
    best = state.best if keep_best and "validation_loss" in history else None
    network = trained_network(state) if best is None else best.network
    return FitResult(network, history, state, diverged, runs[0].plan.backend.is_leader)


def _joined_members(runs: Sequence[Run]) -> tuple[Any, Any, Any]:
    """The states, the histories, and whether each member has diverged."""
    longest = max(run.epochs.max() for run in runs)

    def lengthened(array: np.ndarray, epochs: np.ndarray) -> np.ndarray:
        longer = np.zeros((len(array), longest, *array.shape[2:]), array.dtype)
        longer[:, : array.shape[1]] = array
        if array.dtype.kind == "f":
            longer[np.arange(longest) >= epochs[:, None]] = np.nan
        return longer

    def as_stack(run: Run) -> tuple[Any, Any, Any]:
        parts = run.state, run.history(), run.diverged, run.epochs
        state, history, diverged, epochs = parts if run.axes else select(parts, None)
        return state, jax.tree.map(lambda array: lengthened(array, epochs), history), diverged

    return joined([as_stack(run) for run in runs])
