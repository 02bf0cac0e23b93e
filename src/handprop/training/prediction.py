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
from handprop.interface.checks import is_on_host, is_traced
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
    outputs = _over_rows(_outputs, without_output_activation(net) if logits else net, rows)
    if isinstance(outputs, jax.Array):
        return outputs
    with beside(net):
        return jax.device_put(outputs)


def evaluate(net: Network, xs: ArrayLike, ys: Any, *, loss: str | Loss) -> Scores:
    """The mean `.loss` over the rows and, for class probabilities, the `.accuracy`.

    With one class per row, the largest output is the answer. With one output, or several labels
    per row, each output answers yes above one half.
    """
    inputs, targets, loss = checked_batch(net, xs, ys, loss)
    values, marks = _over_rows(partial(_row_scores, loss=loss), net, inputs, targets)
    xp: Any = jnp if is_traced(values) else np
    if xp is np:
        values, marks = jax.device_get((values, marks))
    mean = partial(xp.mean, dtype=xp.promote_types(values.dtype, np.float32))
    may_be_regression = loss == losses.squared_error and not is_traced(targets)
    is_regression = may_be_regression and np.any(np.asarray(targets, float) % 1)
    accuracy = None
    if marks is not None and not is_regression:
        is_one_class, top_is_right, labels_right = marks
        accuracy = xp.where(is_one_class.all(), mean(top_is_right), mean(labels_right))
    with beside(net):
        return jax.device_put(Scores(mean(values), accuracy))


@jax.jit
def _outputs(net: Network, xs: Array) -> Array:
    return batch_forward(net, xs).output


@partial(jax.jit, static_argnames="loss")
def _row_scores(net: Network, xs: Array, ys: Array, loss: Loss) -> tuple[Array, Any]:
    trace = batch_forward(net, xs)
    values, outputs = batch_losses(net, trace, ys, loss), trace.output
    output, classes = net.layers[-1].activation.name, outputs.shape[1]
    is_exclusive = output == "softmax" or loss == losses.cross_entropy
    if not (is_exclusive or output == "sigmoid" or loss == losses.binary_cross_entropy):
        return values, None
    if not is_one_array(ys):
        return values, None
    if ys.ndim == 1 and classes > 1:
        ys = ys.astype(int)[:, None] == jnp.arange(classes)[None]
    if ys.size != outputs.size:  # a user's loss, with targets of its own kind
        return values, None
    ys = ys.reshape(outputs.shape).astype(float)
    is_one_class = is_exclusive | ((classes > 1) & ((ys > 0.5).sum(1) == 1))
    marks = outputs.argmax(1) == ys.argmax(1), ((outputs > 0.5) == (ys > 0.5)).mean(1)
    # Under a caller's jit a bad label shows as a NaN loss. It must not pass for a wrong answer.
    return values, (is_one_class, *(jnp.where(jnp.isnan(values), jnp.nan, m) for m in marks))


def _over_rows(function: Callable[..., Any], net: Network, *arrays: Any) -> Any:
    xs = arrays[0]
    if len(xs) == 0 or is_traced(net, arrays):
        return function(net, *arrays)
    if not is_on_host(xs) and not is_on_host(net.first_array):  # so the rows need not travel
        return function(net, *arrays)
    with beside(net):
        return in_blocks(partial(function, net), block_size(net, len(xs)), *arrays)
