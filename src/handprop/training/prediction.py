"""Predictions and scores for any number of rows, from a few compiled programs."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from handprop.core.batch import batch_forward, batch_losses
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface import losses
from handprop.interface.batches import checked_batch, checked_inputs, is_one_array
from handprop.interface.checks import is_on_host, is_traced, widened
from handprop.interface.networks import without_output_activation
from handprop.training.backend.devices import beside
from handprop.training.blocks import block_size, in_blocks


class Scores(NamedTuple):
    loss: Array
    accuracy: Array | None  # None unless the outputs are class probabilities


def predict(net: Network, xs: ArrayLike, *, logits: bool = False) -> Array:
    """The network's outputs for the rows `xs`: [batch, in] → [batch, out].

    With `logits`, the result is the last layer's z, before its activation.
    """
    rows = checked_inputs(net, xs)
    with beside(net):
        outputs = _over_rows(_outputs, without_output_activation(net) if logits else net, rows)
        return outputs if isinstance(outputs, jax.Array) else jax.device_put(outputs)


def evaluate(net: Network, xs: ArrayLike, ys: Any, *, loss: str | Loss) -> Scores:
    """The mean `.loss` over the rows and, for class probabilities, the `.accuracy`.

    With one class per row, the largest output is the answer. With one output, or several labels
    per row, each output answers yes above one half.
    """
    inputs, targets, loss = checked_batch(net, xs, ys, loss)
    may_be_regression = loss == losses.squared_error and not is_traced(targets)
    is_regression = may_be_regression and np.any(np.asarray(targets, float) % 1)
    with beside(net):
        scores = _over_rows(partial(_row_scores, loss=loss), net, inputs, targets)
        values, *marks = (scores if is_traced(scores) else np.asarray(scores)).T
        if not marks or is_regression:
            return _as_scores(values.mean(), None)
        is_one_class, top_is_right, labels_right = marks
        xp: Any = jnp if is_traced(scores) else np
        accuracy = xp.where(is_one_class.all(), top_is_right.mean(), labels_right.mean())
        return _as_scores(values.mean(), accuracy)


@jax.jit  # which is several times quicker than `device_put`
def _as_scores(loss: Any, accuracy: Any) -> Scores:
    return Scores(loss, accuracy)


@jax.jit
def _outputs(net: Network, xs: Array) -> Array:
    return batch_forward(net, xs).output


@partial(jax.jit, static_argnames="loss")
def _row_scores(net: Network, xs: Array, ys: Array, loss: Loss) -> Array:
    """A column of losses, and then those of `_marks`."""
    trace = batch_forward(net, xs)
    values = widened(batch_losses(net, trace, ys, loss))
    marks = _marks(trace.output, ys, net.layers[-1].activation.name, loss)
    # Under a caller's jit a bad label shows as a NaN loss. It must not pass for a wrong answer.
    marks = [jnp.where(jnp.isnan(values), jnp.nan, mark.astype(values.dtype)) for mark in marks]
    return jnp.stack([values, *marks], axis=1)


def _marks(outputs: Array, ys: Any, activation: str, loss: Loss) -> list[Array]:
    """For classes: if a row has just one, if that is on top, and the share of right labels."""
    classes = outputs.shape[1]
    is_exclusive = activation == "softmax" or loss == losses.cross_entropy
    if not (is_exclusive or activation == "sigmoid" or loss == losses.binary_cross_entropy):
        return []
    if not is_one_array(ys):
        return []
    if ys.ndim == 1 and classes > 1:
        ys = ys.astype(int)[:, None] == jnp.arange(classes)[None]
    if ys.size != outputs.size:  # a user's loss, with targets of its own kind
        return []
    ys = ys.reshape(outputs.shape).astype(float)
    is_one_class = is_exclusive | ((classes > 1) & ((ys > 0.5).sum(1) == 1))
    top_is_right = outputs.argmax(1) == ys.argmax(1)
    return [is_one_class, top_is_right, ((outputs > 0.5) == (ys > 0.5)).mean(1)]


def _over_rows(function: Callable[..., Array], net: Network, *arrays: Any) -> Any:
    xs = arrays[0]
    if len(xs) == 0 or is_traced(net, arrays):
        return function(net, *arrays)
    if not is_on_host(xs) and not is_on_host(net.first_array):  # so the rows need not travel
        return function(net, *arrays)
    return in_blocks(partial(function, net), block_size(net, len(xs)), *arrays)
