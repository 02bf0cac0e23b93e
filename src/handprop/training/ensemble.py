"""`fit_ensemble`: train a stack of networks, each of which ends as it would have alone."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jax.typing import ArrayLike

from handprop.core.backprop import Rule, backpropagation
from handprop.core.checks import as_numbers, as_pytree
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.training.devices import (
    committed_to,
    device_for,
    has_small_steps,
    is_one_cpu,
    running_on,
)
from handprop.training.driver import Run, is_told_to_stop, rounds
from handprop.training.loop import Job, Plan, Record
from handprop.training.mesh import as_line
from handprop.training.optimizers import Optimizer, as_optimizer
from handprop.training.planning import (
    expect_randomness,
    expect_runnable,
    look_up_losses,
    make_job,
    make_plan,
)
from handprop.training.processes import expect_same, failing_together
from handprop.training.randomness import seed_of
from handprop.training.result import DivergenceError, FitResult
from handprop.training.rows import Rows, Transform, prepare, selection, unpacked
from handprop.training.step import TrainState
from handprop.training.threads import cores, on_every_core
from handprop.training.tuning import Tuning

T = TypeVar("T")

# On a CPU, vmap pays only for many tiny members. Others run one to a core, exactly as `fit` would.
FEWEST_TO_VMAP, MOST_VMAPPED_WORK = 32, 400
GROUP_CAPACITY = 128


def stack(members: Sequence[T]) -> T:
    """Like pytrees, such as networks, as one whose arrays have a leading member axis."""
    shapes = {
        (jax.tree.structure(member), *map(np.shape, jax.tree.leaves(member))) for member in members
    }
    if len(shapes) != 1:
        raise ValueError("members must be alike but for their numbers, and there must be some")
    return jax.device_put(
        jax.tree.map(lambda *arrays: np.stack(arrays), *members), committed_to(members)
    )


def unstack(stacked: T) -> list[T]:
    """The inverse of `stack`."""
    device, stacked = committed_to(stacked), jax.device_get(stacked)
    members = len(jax.tree.leaves(stacked)[0])
    return [jax.device_put(_select(stacked, i), device) for i in range(members)]


@failing_together
def fit_ensemble(
    nets: Network | Sequence[Network],
    xs: ArrayLike,
    ys: ArrayLike,
    *,
    loss: str | Loss,
    optimizer: Optimizer | list[Optimizer],
    epochs: int,
    batch_size: int = 32,
    key: Array | None = None,
    shuffle: bool = True,
    weights: ArrayLike | None = None,
    dropout: ArrayLike | None = None,
    validation: tuple[ArrayLike, ...] | None = None,
    validation_loss: str | Loss | None = None,
    patience: int | None = None,
    keep_best: bool = True,
    rule: Rule | list[Rule] = backpropagation,
    transform: Transform | None = None,
    record: Record | None = None,
    callback: Callable[[FitResult], bool | None] | None = None,
    state: TrainState | None = None,
    mesh: Mesh | None = None,
) -> FitResult:
    """`fit` for a list or a stack of like networks. The result's arrays lead with a member axis.

    Members share each argument, unless it is given for each member:

    - `key`: an array of keys. A single key is split, so members never share their randomness.
    - `xs` and `ys`, `weights`, `validation`, `dropout`: with a leading member axis. Weights of 0
      give each member its own rows of shared data.
    - `optimizer`, `rule`: a Python list. Or `hp.sgd(rates)` and the like, with an array of rates.

    A `mesh` shares out the members, so every process passes all the rows.

    A member that stops early or diverges has NaN for the rest of its history. One that diverges
    is marked in `.diverged`, with a warning; only if all do is DivergenceError raised.
    """
    stacked = nets if isinstance(nets, Network) else stack(nets)
    if stacked.layers[0].weight.ndim != 3:
        raise ValueError("fit_ensemble needs a list or a stack of networks; for one, use fit")
    expect_runnable(stacked, xs, epochs, state)
    expect_randomness(key, state, shuffle, dropout)
    xs, mesh, members = as_numbers(xs, "the input"), as_line(mesh), len(stacked.layers[0].bias)
    small = has_small_steps(
        stacked.parameter_count, batch_size, xs.shape[-2] if xs.ndim > 1 else xs.size, members
    )
    device, home = device_for(small, stacked, state, xs), committed_to(stacked, state)
    stacked, state = jax.device_get((stacked, state))
    first = _select(stacked, 0)
    losses = look_up_losses(first, loss, validation_loss)
    if isinstance(optimizer, list):
        optimizer = stack([as_optimizer(each) for each in optimizer])
    rule_axis = 0 if isinstance(rule, list) else None
    rule = stack(as_pytree(rule)) if isinstance(rule, list) else rule
    if rule_axis == 0 and any(len(array) != members for array in jax.tree.leaves(rule)):
        raise ValueError(f"the list of rules must have one for each of the {members} members")

    with running_on(device), on_every_core() as each:
        rows, row_axes = _prepare(first, members, losses[0], transform, (xs, ys, weights))
        held_out, held_out_axes = (None, None)
        if validation is not None:
            held_out, held_out_axes = _prepare(first, members, losses[1], transform, validation)
        expect_same(epochs, "epochs", mesh)
        expect_same((rows, held_out), "rows, as each member needs them all", mesh)
        job = make_job(
            rows, held_out, batch_size, patience, optimizer, dropout, rule, transform, record
        )
        job = job._replace(
            optimizer=_for_each(job.optimizer, members, "the optimizer's settings"),
            dropout=_for_each(job.dropout, members, "dropout"),
        )
        axes = Job(row_axes, held_out_axes, None, None, 0, 0, rule_axis, None, None)  # type: ignore[arg-type]
        plan = make_plan(first, _select_job(job, axes, 0), losses, shuffle, rows.count, mesh)
        runs = _runs(stacked, _seeds(key, members), state, job, axes, plan)

        runs[0].advance(0)  # compile once, before the threads would each start to
        for _ in rounds(runs, epochs, each):
            if all(run.diverged.all() for run in runs):
                epoch = max(np.asarray(run.state.epoch).max() for run in runs)
                raise DivergenceError.at(f"epoch {epoch} or before, in every member")
            if is_told_to_stop(callback, lambda: _gather(runs, keep_best, home), mesh):
                break
        result = _gather(runs, keep_best, home)
    if result.diverged.any():
        lost = np.flatnonzero(result.diverged).tolist()
        warnings.warn(str(DivergenceError.at(f"members {lost}")), RuntimeWarning, stacklevel=2)
    return result


def _runs(
    nets: Network, seeds: Any, state: TrainState | None, job: Job, axes: Job, plan: Plan
) -> list[Run]:
    grouped = plan._replace(
        tuning=Tuning(steps=plan.tuning.steps), capacity=min(plan.capacity, GROUP_CAPACITY)
    )
    runs = []
    for group in _groups(nets, plan):
        start = *_select((nets, seeds, state), group), _select_job(job, axes, group)
        runs.append(Run(*start, grouped, axes) if isinstance(group, slice) else Run(*start, plan))
    return runs


def _groups(nets: Network, plan: Plan) -> Sequence[int | slice]:
    """How the members run: a slice is one vmapped program, and a number is one member alone."""
    members = len(nets.layers[0].bias)
    if not is_one_cpu(plan.mesh):
        return [slice(None)]
    groups = min(cores(), members // FEWEST_TO_VMAP)
    if groups < cores() or nets.parameter_count * plan.width > MOST_VMAPPED_WORK:
        return range(members)
    size = -(-members // groups)
    return [slice(start, start + size) for start in range(0, members, size)]


def _select(tree: T, members: int | slice) -> T:
    return jax.tree.map(lambda array: np.asarray(array)[members], tree)


def _select_job(job: Job, axes: Job, members: int | slice) -> Job:
    def select(axis: int | None, part: Any) -> Any:
        return part if axis is None else jax.device_put(_select(part, members))

    return jax.tree.map(select, axes, job, is_leaf=lambda axis: axis is None)


def _for_each(settings: T, members: int, what: str) -> T:
    def spread(setting: Any) -> np.ndarray:
        if np.shape(setting) not in ((), (members,)):
            raise ValueError(f"{what} must be one value or {members}, not {np.shape(setting)}")
        return np.broadcast_to(setting, members)

    return jax.tree.map(spread, settings)


def _seeds(key: Array | None, members: int) -> np.ndarray | None:
    if key is None:
        return None
    seeds = np.asarray(seed_of(key))
    if seeds.ndim == 1:
        seeds = np.asarray(seed_of(jax.random.split(key, members)))
    if seeds.shape[:-1] not in ((), (members,)):
        raise ValueError(f"key must be one key or {members}, not {seeds.shape[:-1]}")
    return np.broadcast_to(seeds, (members, seeds.shape[-1]))


def _prepare(
    net: Network, members: int, loss: Loss, transform: Transform | None, data: Any
) -> tuple[Rows, Rows]:
    """The rows, and for each of their parts 0 if it has a member axis or None if it is shared."""
    xs, ys, weights = unpacked(data)
    xs = as_numbers(xs, "the input")
    has_own_rows, has_own_weights = xs.ndim == 3, np.ndim(weights) == 2
    for is_own, array in ((has_own_rows, xs), (has_own_rows, ys), (has_own_weights, weights)):
        if is_own and len(array) != members:
            raise ValueError(
                f"data of shape {np.shape(array)} must lead with the {members} members"
            )
    if has_own_rows:
        own = zip(np.asarray(xs), np.asarray(ys), strict=True)
        rows = stack([prepare(net, loss, transform, pair) for pair in own])
    else:
        rows = prepare(net, loss, transform, (xs, ys))

    def choose(weights: Any) -> tuple[Any, Any, Any]:
        return selection(weights, xs.shape[has_own_rows], rows.xs.shape[has_own_rows], net.dtype)

    chosen = stack([choose(w) for w in np.asarray(weights)]) if has_own_weights else choose(weights)
    row_axis, weight_axis = (0 if is_own else None for is_own in (has_own_rows, has_own_weights))
    axes = Rows(row_axis, row_axis, weight_axis, weight_axis, weight_axis)
    return Rows(rows.xs, rows.ys, *jax.device_put(chosen)), axes


def _gather(runs: Sequence[Run], keep_best: bool, device: Any) -> FitResult:
    def join(part: Callable[[Run], Any]) -> Any:
        def with_axis(run: Run) -> Any:
            return jax.tree.map(lambda a: np.asarray(a)[... if run.axes else None], part(run))

        return jax.tree.map(lambda *arrays: np.concatenate(arrays), *map(with_axis, runs))

    epochs = join(lambda run: run.epochs)

    def history(run: Run) -> dict[str, Any]:
        def lengthened(array: np.ndarray) -> np.ndarray:
            widths, axis = np.zeros((array.ndim, 2), int), run.epochs.ndim
            widths[axis, 1] = epochs.max() - array.shape[axis]
            return np.pad(array, widths)

        return jax.tree.map(lengthened, run.history())

    histories = join(history)
    for array in jax.tree.leaves(histories):
        if array.dtype.kind == "f":
            array[np.arange(epochs.max()) >= epochs[:, None]] = np.nan
    state = jax.device_put(join(lambda run: run.state), device)
    return FitResult.of(
        state, histories, keep_best, runs[0].plan.mesh, join(lambda run: run.diverged)
    )
