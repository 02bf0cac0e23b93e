"""The built-in losses, and what each accepts as a target. Nothing broadcasts or is clamped."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jax import Array

from handprop.core import losses
from handprop.core.activations import ACTIVATIONS, Activation, is_built_in
from handprop.core.losses import FromZ, Loss
from handprop.interface.checks import (
    as_numbers,
    expect_probabilities,
    expect_shape,
    expect_values,
    look_up,
)


def number_pair(output: Any, y: Any) -> tuple[Array, Array]:
    """An output and a target of the same shape. For one output, a bare number will do."""
    output, y = jnp.asarray(as_numbers(output, "the output")), as_numbers(y, "the target")
    if not jnp.issubdtype(output.dtype, jnp.floating):
        output = output.astype(float)
    if output.size == 1 and y.shape in ((), (1,)):
        y = y.reshape(output.shape)
    hint = " like the output" if y.ndim else " like the output (one-hot encode class labels)"
    expect_shape(y, output.shape, "one sample's target", hint)
    return output, jnp.asarray(y, output.dtype)


def probability_pair(output: Any, y: Any) -> tuple[Array, Array]:
    """Probabilities on both sides. Under jit, a target outside [0, 1] becomes NaN."""
    expect_probabilities(output, "the output")
    expect_probabilities(y, "the target")
    output, y = number_pair(output, y)
    return output, jnp.where((y >= 0) & (y <= 1), y, jnp.nan)


def distribution_pair(output: Any, y: Any) -> tuple[Array, Array]:
    """A class index as a one-hot vector, or a distribution as it is. Under jit, no class is NaN."""
    output, y = as_numbers(output, "the output"), as_numbers(y, "the target")
    expect_shape(output, (output.size,), "one sample's output")
    if y.ndim == 0:
        expect_labels(y, output.size)
        label = jnp.asarray(y, float)
        one_hot = (jnp.arange(output.size, dtype=float) == label).astype(float)
        y = jnp.where(_is_label(label, output.size), one_hot, jnp.nan)
    else:
        expect_shape(y, output.shape, "one sample's target", ", or be a class index")
        expect_distributions(y)
    return probability_pair(output, y)


def _is_label(y: Any, classes: int) -> Any:
    is_in_range = (y >= 0) & (y < classes)
    return is_in_range if y.dtype.kind in "biu" else is_in_range & (y == y.round())


def expect_labels(labels: Any, classes: int) -> None:
    expect_values(
        labels,
        lambda y: _is_label(y, classes),
        "the class label",
        f"{classes} outputs allow only the labels 0 to {classes - 1}",
    )


def expect_distributions(ys: Any) -> None:
    expect_probabilities(ys, "the target")
    slack = 2e-3 if ys.dtype.itemsize > 2 else 2e-2  # room for thirds typed as 0.333
    expect_values(ys.sum(-1), lambda total: abs(total - 1) < slack, "the target's sum", "must be 1")


def _logits_pair(z: Any, y: Any) -> tuple[Array, Array]:
    return z, distribution_pair(jnp.zeros_like(z), y)[1]


@dataclass(frozen=True)
class _Taking:
    """A formula of the core, behind the check of its two arguments."""

    pair: Callable[[Any, Any], tuple[Array, Array]]
    formula: Callable[[Array, Array], Array]

    def __call__(self, output: Any, y: Any) -> Array:
        return self.formula(*self.pair(output, y))


squared_error = Loss(
    name="squared_error",
    value=_Taking(number_pair, losses.squared_error_value),
    derivative=_Taking(number_pair, losses.squared_error_derivative),
    hessian_factor=losses.squared_error_factor,
)
binary_cross_entropy = Loss(
    name="binary_cross_entropy",
    value=_Taking(probability_pair, losses.binary_cross_entropy_value),
    derivative=_Taking(probability_pair, losses.binary_cross_entropy_derivative),
    hessian_factor=_Taking(probability_pair, losses.binary_cross_entropy_factor),
    from_z=FromZ(
        ACTIVATIONS["sigmoid"],
        value=_Taking(number_pair, losses.sigmoid_cross_entropy_value),
        delta=_Taking(probability_pair, losses.sigmoid_cross_entropy_delta),
        hessian_factor=losses.sigmoid_cross_entropy_factor,
    ),
)
cross_entropy = Loss(
    name="cross_entropy",
    value=_Taking(distribution_pair, losses.cross_entropy_value),
    derivative=_Taking(distribution_pair, losses.cross_entropy_derivative),
    hessian_factor=_Taking(distribution_pair, losses.cross_entropy_factor),
    from_z=FromZ(
        ACTIVATIONS["softmax"],
        value=_Taking(_logits_pair, losses.softmax_cross_entropy_value),
        delta=_Taking(distribution_pair, losses.softmax_cross_entropy_delta),
        hessian_factor=_Taking(distribution_pair, losses.softmax_cross_entropy_factor),
    ),
)
LOSSES = {loss.name: loss for loss in (squared_error, binary_cross_entropy, cross_entropy)}


def is_built_in_loss(loss: Loss) -> bool:
    known = LOSSES.get(loss.name)
    return known is loss or known == loss


def loss_for(output: Activation, loss: str | Loss) -> Loss:
    """Look a loss up, and refuse it after an output that cannot give what it needs."""
    loss = look_up(loss, LOSSES, Loss)
    if is_built_in_loss(loss):  # a copy, as from a pickle, becomes the very object
        loss = LOSSES[loss.name]
    if not is_built_in(output) or output.name == "softmax":
        return loss
    if loss == cross_entropy:
        other = "binary_cross_entropy" if output.name == "sigmoid" else "squared_error"
        raise ValueError(
            f"cross_entropy needs probabilities that sum to 1, which the output {output.name!r}"
            f" does not give: write output='softmax', or loss={other!r}"
        )
    if loss == binary_cross_entropy and output.name != "sigmoid":
        raise ValueError(
            f"binary_cross_entropy needs probabilities, which the output {output.name!r} does"
            " not give: write output='sigmoid', or loss='squared_error'"
        )
    return loss
