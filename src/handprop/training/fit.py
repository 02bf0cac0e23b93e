"""`fit`: train one network."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.sharding import Mesh
from jax.typing import ArrayLike

from handprop.core.backprop import Rule, backpropagation
from handprop.core.checks import as_numbers
from handprop.core.losses import Loss
from handprop.core.network import Network, expect_network
from handprop.training.devices import device_for, has_small_steps, running_on
from handprop.training.driver import Run, is_told_to_stop, rounds
from handprop.training.loop import Record
from handprop.training.mesh import as_line, placed
from handprop.training.optimizers import Adam, Optimizer, Sgd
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
from handprop.training.rows import Transform, prepare, prepare_on
from handprop.training.step import TrainState
from handprop.training.stream import Batches, Stream, StreamRun


@failing_together
def fit(
    net: Network,
    xs: ArrayLike | Batches,
    ys: ArrayLike | None = None,
    *,
    loss: str | Loss,
    optimizer: Optimizer,
    epochs: int,
    batch_size: int | None = None,
    key: Array | None = None,
    shuffle: bool = True,
    weights: ArrayLike | None = None,
    dropout: float | None = None,
    validation: tuple[ArrayLike, ...] | None = None,
    validation_loss: str | Loss | None = None,
    patience: int | None = None,
    keep_best: bool = True,
    rule: Rule = backpropagation,
    transform: Transform | None = None,
    record: Record | None = None,
    callback: Callable[[FitResult], bool | None] | None = None,
    state: TrainState | None = None,
    mesh: Mesh | None = None,
) -> FitResult:
    """Train a network with `train_step`, and return its weights, history and state.

    Args:
        xs, ys: the rows. Or, with no `ys`, an iterable of (xs, ys) batches or a function that
            returns one for each epoch. Those are taken in the order they come.
        batch_size: 32 by default, or for an iterable the size of its first batch.
        key: the randomness for shuffling and dropout. Without either, no key is needed.
        weights: how much each row counts, relative to the rest. Rows of weight 0 are skipped.
        dropout: the share of each hidden layer's units to drop, anew for every row.
        validation: (xs, ys) or (xs, ys, weights), scored after each epoch.
        validation_loss: what to score those rows with, if not `loss`.
        patience: stop after this many epochs without a new lowest validation loss.
        keep_best: with validation, return the weights of the best epoch rather than the last.
        rule: how a delta travels to the layer below.
        transform: a pure function applied to each batch of `xs` on its way into the network.
        record: a pure function from the network to a dict of arrays, added to each epoch's history.
        callback: shown the result so far, about five times a second and at the end. If it returns
            True, training stops.
        state: continue from an earlier result's state for `epochs` more. It brings its own weights
            and randomness.
        mesh: devices to share each batch among. If they belong to several processes, each passes
            its own rows, and the result is as if one process had them all.

    Raises:
        DivergenceError: if the loss or a weight stops being finite.
    """
    expect_network(net)
    _expect_single(optimizer, dropout, seed := seed_of(key))
    expect_runnable(net, xs, epochs, state)
    losses = look_up_losses(net, loss, validation_loss)
    stream = None
    if ys is None:
        if weights is not None:
            raise ValueError("weights need xs and ys as arrays, not an iterable of batches")
        stream, shuffle = Stream(xs, epochs), False
        xs, ys = stream.first
    expect_randomness(key, state, shuffle, dropout)
    xs, mesh = as_numbers(xs, "the input"), as_line(mesh)
    expect_same((epochs, validation is None), "epochs, and all or none validation rows", mesh)
    given = len(xs) if xs.ndim else 0
    if batch_size is None:
        batch_size = max(given, 1) if stream else 32
    with running_on(
        device_for(has_small_steps(net.parameter_count, batch_size, given), net, state, xs)
    ):
        place = partial(prepare_on, mesh) if mesh else prepare
        rows = place(net, losses[0], transform, (xs, ys, weights))
        held_out = None if validation is None else place(net, losses[1], transform, validation)
        job = make_job(
            rows, held_out, batch_size, patience, optimizer, dropout, rule, transform, record
        )
        plan = make_plan(net, job, losses, shuffle, None if stream else rows.count, mesh)
        start = net, seed, state, job, plan
        run = StreamRun(stream, *start) if stream else Run(*start)

        def result() -> FitResult:
            return FitResult.of(placed(run.state, None), run.history(), keep_best, mesh)

        for _ in rounds([run], epochs):
            if run.diverged:
                raise DivergenceError.at(f"epoch {run.state.epoch}")
            if is_told_to_stop(callback, result, mesh):
                break
        return result()


def _expect_single(optimizer: Optimizer, dropout: Any, seed: Any) -> None:
    settings = jax.tree.leaves(optimizer) if isinstance(optimizer, Sgd | Adam) else []
    if any(np.ndim(setting) for setting in (*settings, dropout)) or np.ndim(seed) > 1:
        raise ValueError(
            "fit takes one key and one value of each setting: for a sweep, use fit_ensemble"
        )
