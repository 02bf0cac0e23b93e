"""From the user's options to a job, which is the loop's data, and a plan, which is its shape."""

import math
from typing import Any

import jax
import numpy as np

from handprop.core.backprop import backward, forward
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.checks import as_pytree, as_setting
from handprop.interface.losses import loss_for
from handprop.interface.own_functions import CheckedRule, rule_as_pytree
from handprop.interface.tracing import fingerprint, loss_fingerprint, network_fingerprint
from handprop.training.backend import Backend, fastest_for
from handprop.training.backend.padding import round_up
from handprop.training.levenberg_marquardt import LevenbergMarquardt
from handprop.training.loop import Job, Plan, history_entry, recorded
from handprop.training.members import for_each, rows_for_each, stack
from handprop.training.natural_gradient import NaturalGradient
from handprop.training.optimizers import Adam, Sgd, as_optimizer
from handprop.training.options import Options
from handprop.training.rows import prepare
from handprop.training.state import continued, rule_of

NEVER = 2**31 - 1
MOST_EPOCHS = 4096  # per call of the compiled loop
MOST_HISTORY_BYTES = 2**18


def make_job(
    net: Network, xs: Any, ys: Any, options: Options, backend: Backend, members: int | None
) -> tuple[Job, Any]:
    """The job and, for an ensemble, a job of axes: 0 for each part that has a member axis."""

    def rows_and_axes(data: Any, loss: Loss) -> tuple[Any, Any]:
        if data is None:
            return None, None
        if members is None:
            return prepare(net, loss, options.transform, backend, data), None
        return rows_for_each(net, loss, options.transform, backend, data, members)

    loss, validation_loss = _losses(net, options)
    rows, row_axes = rows_and_axes((xs, ys, options.weights), loss)
    validation, validation_axes = rows_and_axes(options.validation, validation_loss)
    optimizer = _one_or_each(options.optimizer, as_optimizer, members, "optimizers")
    dropout = None if options.dropout is None else as_setting(options.dropout, "dropout", below=1)
    if members is not None:
        if not isinstance(options.optimizer, list) or _settings_of(optimizer) is not None:
            optimizer = for_each(optimizer, members, "the optimizer's settings")
        dropout = for_each(dropout, members, "dropout")
    elif any(map(np.ndim, jax.tree.leaves((dropout, _settings_of(optimizer))))):
        raise ValueError("fit takes one value of each setting: for a sweep, use fit_ensemble")
    job = Job(
        rows=rows,
        validation=validation,
        batch_size=np.int32(min(options.batch_size, NEVER)),
        patience=np.int32(min(options.patience or NEVER, NEVER)),
        optimizer=optimizer,
        dropout=dropout,
        transform=as_pytree(options.transform),
        record=as_pytree(options.record),
    )
    if members is None:
        return job, None
    axes: Any = dict.fromkeys(Job._fields) | {"rows": row_axes, "validation": validation_axes}
    axes |= {"optimizer": 0, "dropout": 0}
    return job, Job(**axes)


def starting_rule(options: Options, members: int | None) -> Any:
    """The rule as a pytree, with a member axis in an ensemble. None is the chain rule."""
    if options.rule is None:
        return rule_as_pytree(rule_of(options.state))
    is_shared = members is not None and not isinstance(options.rule, list)
    given = [options.rule] * (members or 0) if is_shared else options.rule
    return continued(_one_or_each(given, rule_as_pytree, members, "rules"), options.state)


def _settings_of(optimizer: Any) -> Any:
    return (
        optimizer
        if isinstance(optimizer, Sgd | Adam | LevenbergMarquardt | NaturalGradient)
        else None
    )


def _one_or_each(given: Any, convert: Any, members: int | None, what: str) -> Any:
    if members is None or not isinstance(given, list):
        return convert(given)
    if len(given) != members:
        raise ValueError(f"the list of {what} must have one for each of the {members} members")
    return stack([convert(each) for each in given])


def _losses(net: Network, options: Options) -> tuple[Loss, Loss]:
    output, other = net.layers[-1].activation, options.validation_loss
    return loss_for(output, options.loss), loss_for(output, other or options.loss)


def make_plan(
    net: Network, rule: Any, job: Job, options: Options, backend: Backend, counts: Any
) -> Plan:
    """A plan for one network and its job, or for ensemble members like them.

    `counts` has each member's number of rows. For a stream of batches it is None.
    """
    loss, validation_loss = _losses(net, options)
    code, width = _fingerprint(net, rule, job, loss, validation_loss), int(job.batch_size)
    steps, is_uneven, has_full_batches, capacity = None, False, False, 1
    if counts is not None:
        counts = np.ravel(np.asarray(counts))
        step_counts = set(-(-counts // width))
        # Unless a loop's length is constant, a GPU's host waits to test its condition at each step.
        if not backend.is_one_cpu:
            steps, is_uneven = int(max(step_counts)), len(step_counts) > 1
            has_full_batches = not np.any(counts % width)
        width = min(width, round_up(int(counts.max()), per_doubling=4))
        entries = jax.tree.leaves(history_entry(net, rule, job))
        entry_bytes = sum(math.prod(entry.shape) * entry.dtype.itemsize for entry in entries)
        capacity = min(MOST_EPOCHS, max(1, MOST_HISTORY_BYTES // entry_bytes))
    return Plan(
        loss=loss,
        validation_loss=validation_loss,
        width=width,
        validation_width=_validation_width(job, backend),
        shuffle=bool(options.shuffle),
        steps=steps,
        is_uneven=is_uneven,
        has_full_batches=has_full_batches or width == 1,
        backend=fastest_for(backend, net, width),
        capacity=capacity,
        fingerprint=code,
    )


def _validation_width(job: Job, backend: Backend) -> int:
    rows = 0 if job.validation is None else np.max(np.asarray(job.validation.count))
    if rows <= 128:
        return 64
    return 256 if rows <= 1024 or backend.is_one_cpu else 4096


def _fingerprint(net: Network, rule: Any, job: Job, loss: Loss, validation_loss: Loss) -> str:
    def send_down(rule: Any, net: Network, x: Any) -> Any:
        trace = forward(net, x)
        return backward(net, trace, trace.output, CheckedRule(rule))

    parts = [network_fingerprint(net), loss_fingerprint(net, loss, job.rows.ys)]
    if job.validation is not None:
        parts.append(loss_fingerprint(net, validation_loss, job.validation.ys))
    if rule is not None:
        x = jax.ShapeDtypeStruct(net.sizes[:1], net.dtype)
        parts.append(fingerprint("the rule", send_down, rule, net, x))
    if job.record:
        parts.append(fingerprint("record", recorded, job.record, net, rule))
    if job.transform:
        xs = jax.ShapeDtypeStruct((2, *job.rows.xs.shape[1:]), job.rows.xs.dtype)
        parts.append(fingerprint("transform", job.transform, xs))
    if callable(rate := getattr(job.optimizer, "learning_rate", None)):
        parts.append(fingerprint("the schedule", rate, jax.ShapeDtypeStruct((), np.int32)))
    return "".join(parts)
