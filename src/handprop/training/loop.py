"""The compiled loop: many epochs per call, with shuffling, validation and stopping inside it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from handprop.core.batch import batch_forward, batch_losses
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.asking import asks_for, call_with_offers
from handprop.interface.batches import checked_inputs
from handprop.interface.own_functions import backpropagation
from handprop.training.backend import Backend
from handprop.training.optimizers import Optimizer
from handprop.training.randomness import shuffled
from handprop.training.rows import Rows, Transform
from handprop.training.state import Best, TrainState, trained_network
from handprop.training.step import DUE_EVERY, Batch, step

type Record = Callable[..., dict[str, Any]]
type Carry = tuple[TrainState, Array]  # and each row's loss


class Job(NamedTuple):
    """What to train on, and how. These are arguments of the program: new values compile nothing."""

    rows: Rows
    validation: Rows | None
    batch_size: Any
    patience: Any
    optimizer: Optimizer
    dropout: Any
    transform: Transform | None
    record: Record | None


class Plan(NamedTuple):
    """What the program is compiled for."""

    loss: Loss
    validation_loss: Loss
    width: int  # rows in each batch's arrays: the batch size, unless the data is smaller
    validation_width: int
    shuffle: bool
    steps: int | None  # in an epoch, if that is to be a constant of the program
    is_uneven: bool  # whether some members of an ensemble have fewer steps than that
    has_full_batches: bool  # whether it is known that none has spare places
    backend: Backend
    capacity: int  # the most epochs that one call can report
    fingerprint: str  # of the user's functions


class Round(NamedTuple):
    """What one call did."""

    state: TrainState
    epochs: Array
    diverged: Array
    history: dict[str, Any]  # [capacity, ...], of which the first `epochs` are filled


def run_epochs(state: TrainState, job: Job, epochs: Array, plan: Plan) -> Round:
    """Train for `epochs` epochs, or until the run diverges or runs out of patience."""

    def is_unfinished(done: Round) -> Array:
        going = (done.epochs < epochs) & ~done.diverged
        return going if done.state.best is None else going & (done.state.best.waited < job.patience)

    def epoch(done: Round) -> Round:
        size = jnp.minimum(job.batch_size, job.rows.count)
        state, total = train_on_rows(done.state, job, size, plan)
        state, entry = finish_epoch(state, job, total / job.rows.count.astype(total.dtype), plan)
        history = jax.tree.map(lambda all_, new: all_.at[done.epochs].set(new), done.history, entry)
        return Round(state, done.epochs + 1, ~jnp.isfinite(entry["loss"]), history)

    blank = jax.tree.map(
        lambda entry: jnp.zeros((plan.capacity, *entry.shape), entry.dtype),
        history_entry(state.network, state.rule, job),
    )
    return lax.while_loop(is_unfinished, epoch, Round(state, jnp.int32(0), jnp.bool(False), blank))


def recorded(record: Record | None, net: Network, rule: Any) -> Any:
    offers = {"rule": lambda: backpropagation if rule is None else rule}
    return {} if record is None else call_with_offers(record, (net,), offers)


def history_entry(net: Network, rule: Any, job: Job) -> dict[str, Any]:
    """The shapes and dtypes that each epoch adds to the history."""
    names = ["loss"] if job.validation is None else ["loss", "validation_loss"]
    more = jax.eval_shape(recorded, job.record, net, rule) if job.record else {}
    if not isinstance(more, dict) or more.keys() & names:
        raise ValueError(f"record must return a dict of arrays, with names other than {names}")
    return dict.fromkeys(names, jax.ShapeDtypeStruct((), sum_dtype(net))) | more


def sum_dtype(net: Network) -> jnp.dtype:
    return jnp.dtype(net.dtype if net.dtype.itemsize >= 4 else jnp.float32)


def train_on_rows(state: TrainState, job: Job, size: Array, plan: Plan) -> tuple[TrainState, Array]:
    """Go once through the job's rows, `size` at a time. Also returns the sum of their losses."""
    count = job.rows.count
    length = -(-len(job.rows.xs) // plan.width) * plan.width
    if plan.shuffle:
        order = shuffled(state.seed, state.epoch, count, length)
    else:
        order = jnp.minimum(jnp.arange(length, dtype=jnp.int32), count - 1)
    steps = partial(_run_steps, plan=plan)
    arguments = (state._replace(best=None), job, order.reshape(-1, plan.width), size)
    with jax.named_scope("steps"):  # for profiles
        moved, losses = plan.backend.run_steps(steps, *arguments)
    taken = (-(-count // size)).astype(state.step.dtype)
    total = losses.sum() * size.astype(losses.dtype)
    return moved._replace(best=state.best, step=state.step + taken), total


def finish_epoch(
    state: TrainState, job: Job, loss: Array, plan: Plan
) -> tuple[TrainState, dict[str, Any]]:
    """Count the epoch, validate, and make its entry for the history."""
    state = state._replace(epoch=state.epoch + 1)
    net = trained_network(state)
    entry = {"loss": loss, **recorded(job.record, net, state.rule)}
    if job.validation is not None:
        entry["validation_loss"] = validation_loss(net, job, plan)
        state = _keep_best(state, net, entry["validation_loss"])
    return state, entry


def _run_steps(
    state: TrainState, job: Job, batches: Array, size: Array, plan: Plan
) -> tuple[TrainState, Array]:
    """The state's count of steps stays as it is, which spares a GPU a launch in each of them."""

    def one_step(i: Array, is_due: Any, carry: Carry) -> Carry:
        before, losses = carry
        positions = lax.dynamic_index_in_dim(batches, i, 0, False, allow_negative_indices=False)
        xs, ys, weights = _batch(before.network, job.rows, positions, job, plan)
        if plan.has_full_batches:
            batch = Batch(xs, ys, weights, float(plan.width), 1.0, is_due)
        else:  # the last batch may be short, and its spare places get weight 0
            rows, full = jnp.minimum(size, job.rows.count - i * size), size.astype(float)
            weights = jnp.where(jnp.arange(plan.width) < rows, weights, 0)
            batch = Batch(xs, ys, weights, full, rows.astype(float) / full, is_due)
        counted = before._replace(step=before.step + i.astype(before.step.dtype))
        after, values = step(
            counted, batch, plan.loss, job.optimizer, job.dropout, plan.backend.is_one_cpu
        )
        after, values = after._replace(step=before.step), values.astype(losses.dtype)
        if plan.is_uneven:  # a member that has run out of rows stands still
            has_rows = i * size < job.rows.count
            after = jax.tree.map(partial(jnp.where, has_rows), after, before)
            values = jnp.where(has_rows, values, 0)
        return after, lax.dynamic_update_index_in_dim(
            losses, values, i, 0, allow_negative_indices=False
        )

    # Each row's loss is kept, because a running float32 total of a million of them drifts.
    start = state, jnp.zeros(batches.shape, sum_dtype(state.network))
    run = partial(plan.backend.run_step, one_step)

    def any_step(i: Array, carry: Carry) -> Carry:
        if plan.backend.unroll > 1:  # fusing one step's work into the next would repeat it
            carry = lax.optimization_barrier(carry[0]), carry[1]
        return run(i, i % DUE_EVERY == 0, carry)

    if plan.steps is None:
        return lax.fori_loop(np.int32(0), -(-job.rows.count // size), any_step, start)
    if asks_for(job.optimizer.update, "is_due"):
        return _in_stretches(run, plan.steps, start)
    return lax.fori_loop(np.int32(0), plan.steps, any_step, start, unroll=plan.backend.unroll)


def _in_stretches(run: Callable[..., Carry], steps: int, carry: Carry) -> Carry:
    """The same steps, with `is_due` as a constant. A GPU's host would wait at a branch on it."""

    def stretch(number: Any, carry: Carry, length: int = DUE_EVERY) -> Carry:
        start = jnp.int32(number * DUE_EVERY)
        carry = run(start, True, carry)
        return lax.fori_loop(
            np.int32(1), length, lambda i, carry: run(start + i, False, carry), carry
        )

    whole, rest = divmod(steps, DUE_EVERY)
    if whole:
        carry = lax.fori_loop(0, whole, stretch, carry)
    return stretch(whole, carry, rest) if rest else carry


def _batch(net: Network, rows: Rows, positions: Array, job: Job, plan: Plan) -> tuple[Any, ...]:
    xs, ys, weights = plan.backend.share_batch(rows.take(positions))
    return checked_inputs(net, job.transform(xs)) if job.transform else xs, ys, weights


def validation_loss(net: Network, job: Job, plan: Plan) -> Array:
    rows, loss, dtype = job.validation, plan.validation_loss, sum_dtype(net)
    assert rows is not None

    def add_batch(i: Array, total: Array) -> Array:
        positions = i * plan.validation_width + jnp.arange(plan.validation_width)
        xs, ys, weights = _batch(net, rows, jnp.minimum(positions, rows.count - 1), job, plan)
        values = batch_losses(net, batch_forward(net, xs), ys, loss).astype(dtype)
        return total + jnp.where(positions < rows.count, weights.astype(dtype) * values, 0).sum()

    batches = -(-rows.count // plan.validation_width)
    total = lax.fori_loop(jnp.int32(0), batches, add_batch, jnp.zeros((), dtype))
    return total / rows.count.astype(dtype)


def rescored(state: TrainState, job: Job, plan: Plan) -> TrainState:
    """Bring an earlier call's record of the best weights up to date."""
    best = state.best
    assert best is not None
    # The validation rows may be new. If they are not, the saved loss stays, to the last bit.
    loss = validation_loss(best.network, job, plan)
    is_new = (best.epoch > 0) & ~jnp.isclose(loss, best.loss, rtol=1e-5, atol=0)
    has_stopped = best.waited >= job.patience  # and is now asked to go on
    waited = jnp.where(is_new | has_stopped, 0, best.waited)
    return state._replace(
        best=best._replace(loss=jnp.where(is_new, loss, best.loss), waited=waited)
    )


def _keep_best(state: TrainState, net: Network, loss: Array) -> TrainState:
    best = state.best
    assert best is not None
    better = Best(net, loss, state.epoch, jnp.int32(0))
    same = best._replace(waited=best.waited + 1)
    # Until some loss is finite, the latest weights count as the best.
    is_better = (loss < best.loss) | ~jnp.isfinite(best.loss)
    return state._replace(best=lax.cond(is_better, lambda: better, lambda: same))
