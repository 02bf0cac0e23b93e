"""From the arguments that `fit` and `fit_ensemble` share to a checked job and a plan for it."""

import math
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh

from handprop.core.backprop import Rule
from handprop.core.checks import as_pytree, as_rule, as_setting, expect_count, is_traced
from handprop.core.losses import Loss, loss_for
from handprop.core.network import Network
from handprop.core.traceable import fingerprint, loss_fingerprint, network_fingerprint
from handprop.training.devices import is_one_cpu
from handprop.training.loop import Job, Plan, Record, history_entry
from handprop.training.optimizers import Optimizer, as_optimizer
from handprop.training.rows import Rows, Transform, round_up
from handprop.training.step import TrainState, is_backpropagation
from handprop.training.tuning import tuning_for

NEVER = 2**31 - 1
MOST_EPOCHS = 4096  # per call of the compiled loop
MOST_HISTORY_BYTES = 2**18


def expect_runnable(net: Network, xs: Any, epochs: int, state: TrainState | None) -> None:
    if is_traced(net, xs if isinstance(xs, jax.Array) else None):
        raise TypeError(
            "fit runs its own loop, so it cannot be under jit or vmap: use train_step there,"
            " or fit_ensemble for many networks"
        )
    expect_count(epochs, "epochs", least=0)
    if state is None:
        return
    if not isinstance(state, TrainState):
        raise TypeError(f"state must be an earlier result's .state, not {type(state).__name__}")
    saved, given = (
        [(layer.weight.shape, str(n.dtype), layer.activation) for layer in n.layers]
        for n in (state.network, net)
    )
    if saved != given:
        raise ValueError(f"the state is for a network with the layers {saved}, not {given}")


def expect_randomness(key: Any, state: TrainState | None, shuffle: bool, dropout: Any) -> None:
    if key is None and (state is None or state.seed is None) and (shuffle or dropout is not None):
        raise ValueError(
            "shuffling and dropout need key=jax.random.key(seed). For neither, pass shuffle=False"
        )


def look_up_losses(net: Network, loss: str | Loss, other: str | Loss | None) -> tuple[Loss, Loss]:
    """The loss for training, and the one for validation."""
    output = net.layers[-1].activation
    return loss_for(output, loss), loss_for(output, loss if other is None else other)


def make_job(
    rows: Rows,
    validation: Rows | None,
    batch_size: int,
    patience: int | None,
    optimizer: Optimizer,
    dropout: Any,
    rule: Rule,
    transform: Transform | None,
    record: Record | None,
) -> Job:
    if patience is not None:
        expect_count(patience, "patience")
        if validation is None:
            raise ValueError("patience watches the validation loss: pass validation=(xs, ys) too")
    return Job(
        rows,
        validation,
        np.int32(min(batch_size, NEVER)),
        np.int32(min(patience or NEVER, NEVER)),
        as_optimizer(optimizer),
        None if dropout is None else as_setting(dropout, "dropout", below=1),
        as_rule(rule),
        *as_pytree((transform, record)),
    )


def make_plan(
    net: Network,
    job: Job,
    losses: tuple[Loss, Loss],
    shuffle: bool,
    counts: Any,
    mesh: Mesh | None,
) -> Plan:
    """A plan for one network and its job, or for ensemble members like them.

    `counts` has each member's number of rows. For a stream of batches it is None.
    """
    code, batch_size = _fingerprint(net, job, losses), int(job.batch_size)
    most_rows = batch_size if counts is None else int(np.max(np.asarray(counts)))
    width = min(batch_size, round_up(most_rows, per_doubling=4))
    steps = set() if counts is None else set(-(-np.ravel(np.asarray(counts)) // batch_size))
    tuning = tuning_for(net, width, int(steps.pop()) if len(steps) == 1 else None, mesh)
    entries = jax.tree.leaves(history_entry(net, job))
    entry_bytes = sum(math.prod(entry.shape) * entry.dtype.itemsize for entry in entries)
    capacity = min(MOST_EPOCHS, max(1, MOST_HISTORY_BYTES // entry_bytes))
    return Plan(
        *losses, width, _validation_width(job, mesh), bool(shuffle), tuning, mesh, capacity, code
    )


def _validation_width(job: Job, mesh: Mesh | None) -> int:
    rows = 0 if job.validation is None else np.max(np.asarray(job.validation.count))
    return 64 if rows <= 128 else 256 if rows <= 1024 or is_one_cpu(mesh) else 4096


def _fingerprint(net: Network, job: Job, losses: tuple[Loss, Loss]) -> str:
    def blank(*shape: int, dtype: Any = net.dtype) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(shape, dtype)

    def each_layer(rule: Rule, net: Network) -> list[Any]:
        last = net.layers[-1].bias
        return [rule(i, layer.weight, layer.bias, last) for i, layer in enumerate(net.layers)]

    parts = [network_fingerprint(net), loss_fingerprint(net, losses[0], job.rows.ys)]
    if job.validation is not None:
        parts.append(loss_fingerprint(net, losses[1], job.validation.ys))
    if not is_backpropagation(job.rule):
        parts.append(fingerprint("the rule", each_layer, job.rule, net))
    if job.record:
        parts.append(fingerprint("record", job.record, net))
    if job.transform:
        xs = job.rows.xs
        parts.append(
            fingerprint("transform", job.transform, blank(2, *xs.shape[1:], dtype=xs.dtype))
        )
    if callable(rate := getattr(job.optimizer, "learning_rate", None)):
        parts.append(fingerprint("the schedule", rate, blank(dtype=np.int32)))
    return "".join(parts)
