"""`fit` and `fit_ensemble`. Both hand their arguments to the one driver."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jax import Array
from jax.sharding import Mesh
from jax.typing import ArrayLike

from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.own_functions import Rule
from handprop.training.driver import train
from handprop.training.loop import Record
from handprop.training.optimizers import Optimizer
from handprop.training.options import Options
from handprop.training.result import DivergenceError, FitResult
from handprop.training.rows import Transform
from handprop.training.state import TrainState
from handprop.training.stream import Batches


def fit(
    net: Network,
    xs: ArrayLike | Batches,
    ys: Any = None,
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
    rule: Rule | None = None,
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
        loss: the name of a built-in loss, or a `Loss`. With a `Loss`, `ys` may be a pytree.
        optimizer: `sgd`, `adam`, `levenberg_marquardt`, `natural_gradient`, one of optax's, or any
            object with `init` and `update`.
        epochs: how many times to go through the rows.
        batch_size: by default the optimizer's `default_batch_size`, or else 32. For an iterable,
            the size of its first batch.
        key: the randomness for shuffling and dropout. Without either, no key is needed.
        weights: how much each row counts, relative to the rest. Rows of weight 0 are skipped.
        dropout: the share of each hidden layer's units to drop, anew for every row.
        validation: (xs, ys) or (xs, ys, weights), scored after each epoch.
        validation_loss: what to score those rows with, if not `loss`.
        patience: stop after this many epochs without a new lowest validation loss.
        keep_best: with validation, return the weights of the best epoch rather than the last.
        rule: how a delta travels to the layer below. By default it is the rule of `state`, or
            else backpropagation. If it has a method `learn`, that is called after every step.
        transform: a pure function applied to each batch of `xs` on its way into the network.
        record: a pure function from the network to a dict of arrays, added to each epoch's history.
            It gets the rule too, if it has a parameter named `rule`.
        callback: shown the result so far, about five times a second and at the end. If it returns
            True, training stops.
        state: continue from an earlier result's state for `epochs` more. It brings its own weights
            and randomness.
        mesh: devices to share each batch among. If they belong to several processes, each passes
            its own rows, and the result is as if one process had them all.

    Raises:
        DivergenceError: if the loss or a weight stops being finite.
    """
    return train(net, xs, ys, Options.among(locals()), is_ensemble=False)


def fit_ensemble(
    nets: Network | Sequence[Network],
    xs: ArrayLike,
    ys: Any,
    *,
    loss: str | Loss,
    optimizer: Optimizer | list[Optimizer],
    epochs: int,
    batch_size: int | None = None,
    key: Array | None = None,
    shuffle: bool = True,
    weights: ArrayLike | None = None,
    dropout: ArrayLike | None = None,
    validation: tuple[ArrayLike, ...] | None = None,
    validation_loss: str | Loss | None = None,
    patience: int | None = None,
    keep_best: bool = True,
    rule: Rule | list[Rule] | None = None,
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
    result = train(nets, xs, ys, Options.among(locals()), is_ensemble=True)
    if result.diverged.any():
        lost = np.flatnonzero(result.diverged).tolist()
        warnings.warn(str(DivergenceError.at(f"members {lost}")), RuntimeWarning, stacklevel=2)
    return result
