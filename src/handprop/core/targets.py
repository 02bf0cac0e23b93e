"""What each built-in loss accepts as a target, so that nothing broadcasts or is clamped."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from handprop.core.checks import as_numbers, expect_probabilities, expect_shape, expect_values


def number_pair(output: Any, y: Any) -> tuple[Array, Array]:
    """An output and a target of the same shape. For one output, a bare number will do."""
    output, y = jnp.asarray(as_numbers(output, "the output")), as_numbers(y, "the target")
    if not jnp.issubdtype(output.dtype, jnp.floating):
        output = output.astype(float)
    if output.size == 1 and y.shape in ((), (1,)):
        y = y.reshape(output.shape)
    hint = " like the output" + (" (one-hot encode class labels)" if y.ndim == 0 else "")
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
