"""Compare the hand-written backward pass with jax.grad and with central differences."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from handprop.checking.differences import central_differences
from handprop.checking.report import (
    AUTODIFF_TOLERANCE,
    DIFFERENCE_TOLERANCE,
    Comparison,
    GradientReport,
)
from handprop.checking.slopes import check_activation, slopes_around
from handprop.core.activations import is_built_in
from handprop.core.backprop import Masks, Signals, Trace
from handprop.core.batch import batch_backprop, batch_forward, batch_losses, gradient_sum
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.batches import checked_batch, checked_masks, evenly
from handprop.interface.tracing import loss_fingerprint, network_fingerprint

AUTODIFF_ROWS, DIFFERENCE_ROWS = 1024, 16
EPSILON = float(np.finfo(np.float64).eps)
NUDGE = 1e-3

Point = tuple[Network, Any]  # the weights and the inputs: all that has a gradient


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Objective:
    """The summed loss as a function of a point. It uses the forward pass alone."""

    ys: Any
    masks: Masks | None
    loss: Loss = field(metadata={"static": True})
    fingerprint: str = field(metadata={"static": True})

    def __call__(self, point: Point) -> Array:
        net, xs = point
        trace = batch_forward(net, xs, self.masks)
        return batch_losses(net, trace, self.ys, self.loss).sum()


class _Survey(NamedTuple):
    values: Any
    trace: Trace
    signals: Signals
    by_hand: Point
    by_jax: Point
    d_output: Any  # by hand and by JAX, or None where the loss is computed from z
    kinks: list[Any]  # whether a row sits on one: for each layer, then for the loss


def check_gradients(
    net: Network, xs: ArrayLike, ys: ArrayLike, *, loss: str | Loss, masks: Masks | None = None
) -> GradientReport:
    """Check the weight, bias and input gradients on a batch, in float64.

    Print the result for a table by layer, or read `.passed`. Each user-made activation is also
    checked over a range of z. docs/checking.md gives the method.

    Raises:
        TypeError: if JAX cannot trace an activation or the loss.
    """
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        net = jax.tree.map(lambda array: np.asarray(array, np.float64), net)
        inputs, targets, loss = checked_batch(net, np.asarray(xs), np.asarray(ys), loss)
        masks = checked_masks(net, masks, (len(inputs),))
        code = network_fingerprint(net) + loss_fingerprint(net, loss, targets)
        objective, inputs = _spread((_Objective(targets, masks, loss, code), inputs), AUTODIFF_ROWS)
        notes = [f"Used {len(inputs)} of the {len(targets)} rows."] * (len(inputs) < len(targets))

        survey = _survey(objective, (net, inputs))
        places = [f"layer {i}" for i in range(len(net.layers))] + ["the loss"]
        if kinks := [place for place, met in zip(places, survey.kinks, strict=True) if met]:
            notes.append(
                f"Met a kink in {', '.join(kinks)}. No slope is defined there, so the biases were"
                f" moved by up to {NUDGE} and the gradients checked just beside it."
            )
            net = _nudged(net)
            survey = _survey(objective, (net, inputs))
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(survey.by_jax)):
            notes.append("jax.grad is not finite in places. There, the differences decide alone.")

        comparisons = _compare(survey, _difference_errors(objective, (net, inputs)))
    activations = [layer.activation for layer in net.layers]
    slopes = {
        i: check_activation(activation, net.sizes[i + 1])
        for i, activation in enumerate(activations)
        if not is_built_in(activation) and activation not in activations[i + 1 :]
    }
    return GradientReport(comparisons, tuple(a.name for a in activations), slopes, tuple(notes))


def _spread(batch: Any, most: int) -> Any:
    """At most that many rows, evenly spaced."""
    chosen = evenly(len(jax.tree.leaves(batch)[0]), most)
    return jax.tree.map(lambda array: np.asarray(array)[chosen], batch)


def _nudged(net: Network) -> Network:
    random = np.random.default_rng(0)

    def nudge(size: int) -> np.ndarray:
        return NUDGE * random.uniform(0.5, 1, size) * random.choice([-1, 1], size)

    return Network(tuple(replace(x, bias=x.bias + nudge(len(x.bias))) for x in net.layers))


def _survey(objective: _Objective, point: Point) -> _Survey:
    survey: _Survey = jax.device_get(_compiled_survey(objective, point))
    if not np.isfinite(survey.values).all():
        raise ValueError("the loss is not finite on these rows, so it has no gradient to check")
    return survey


@jax.jit
def _compiled_survey(objective: _Objective, point: Point) -> _Survey:
    (net, xs), ys, loss = point, objective.ys, objective.loss
    values, trace, signals = batch_backprop(net, xs, ys, loss, objective.masks)
    by_hand = gradient_sum(net, trace, signals.deltas), signals.input
    kinks = []
    for layer, step in zip(net.layers, trace.layers, strict=True):
        f, uneven = layer.activation.forward, 2 + jnp.cos(jnp.arange(len(layer.bias), dtype=float))
        sides = slopes_around(lambda z, f=f, w=uneven: (jax.vmap(f)(z) @ w).sum(), step.z)  # type: ignore[misc]
        kinks.append(_is_kink(sides))
    d_output = None
    if loss.after(net.layers[-1].activation):
        kinks.append(jnp.bool(False))
    else:
        sides = slopes_around(lambda a: jax.vmap(loss.value)(a, ys).sum(), trace.output)
        d_output = jax.vmap(loss.derivative)(trace.output, ys), sides[1]
        kinks.append(_is_kink(sides))
    return _Survey(values, trace, signals, by_hand, jax.grad(objective)(point), d_output, kinks)


def _is_kink(sides: tuple[Array, ...]) -> Array:
    left, _, right = sides
    return jnp.abs(left - right).max() > 1e-3 * jnp.maximum(jnp.abs(left), jnp.abs(right)).max()


def _reaches(survey: _Survey) -> list[float]:
    """For each array of a point, the largest factor between a delta and its gradient."""
    layers = [reach for step in survey.trace.layers for reach in (np.abs(step.input).max(), 1)]
    return [*layers, 1]


def _difference_errors(objective: _Objective, point: Point) -> list[float | None]:
    net, xs = point
    objective, xs = _spread((objective, xs), DIFFERENCE_ROWS)
    survey = _survey(objective, (net, xs))
    # Rounding in each z and in the output reaches the loss in proportion to their gradients.
    noise = np.abs(survey.values).sum()
    for layer, step, delta in zip(
        net.layers, survey.trace.layers, survey.signals.deltas, strict=True
    ):
        noise += np.sum(
            np.abs(delta) * (np.abs(step.input) @ np.abs(layer.weight).T + np.abs(step.z))
        )
    is_from_z = survey.d_output is None
    noise += len(xs) if is_from_z else np.abs(survey.trace.output * survey.d_output[0]).sum()
    noise = 16 * EPSILON * np.nan_to_num(noise, posinf=0)

    found = central_differences(objective, (net, xs), survey.by_hand, _reaches(survey), noise)
    errors = []
    for grad, (entries, slopes, doubts) in zip(jax.tree.leaves(survey.by_hand), found, strict=True):
        each = _errors(grad.ravel()[entries], slopes, doubts, DIFFERENCE_TOLERANCE)
        errors.append(_worst(np.fmin(*each)))  # agreeing with either step is enough
    return errors


def _compare(survey: _Survey, differences: list[float | None]) -> tuple[Comparison, ...]:
    # Where a unit saturates, 1 − a is all rounding, so deltas are only as exact as the largest.
    signals = [*survey.signals.deltas, 1 if survey.d_output is None else survey.d_output[1]]
    largest = max(np.abs(np.nan_to_num(signal, posinf=0, neginf=0)).max() for signal in signals)
    floor = 1e3 * EPSILON * largest
    rows, depth = len(survey.values), len(survey.trace.layers)
    parts = [*((i, part) for i in range(depth) for part in ("weight", "bias")), (None, "input")]
    grads = zip(jax.tree.leaves(survey.by_hand), jax.tree.leaves(survey.by_jax), strict=True)
    *layers, inputs = (
        Comparison(
            *part,
            _largest(ours) / rows,
            _worst(_errors(ours, jaxs, floor * reach, AUTODIFF_TOLERANCE)),
            error,
        )
        for part, (ours, jaxs), reach, error in zip(
            parts, grads, _reaches(survey), differences, strict=True
        )
    )
    layers.sort(key=lambda comparison: -(comparison.layer or 0))
    if survey.d_output is not None:
        ours, jaxs = survey.d_output
        # A dead output unit can hold the loss on its kink, where nothing flows back anyway.
        is_live = (survey.signals.deltas[-1] != 0) | (not survey.kinks[-1])
        error = _worst(_errors(ours, jaxs, 0, AUTODIFF_TOLERANCE)[is_live])
        layers.insert(0, Comparison(None, "loss", _largest(ours) / rows, error, None))
    return *layers, inputs


def _largest(array: np.ndarray) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _errors(ours: np.ndarray, reference: np.ndarray, doubt: Any, tolerance: float) -> np.ndarray:
    """Errors relative to the array's size. NaN marks an entry that has no reference.

    A gap that the reference's own doubt explains is scaled down to within the tolerance.
    """
    size = max(_largest(ours), _largest(reference)) + np.finfo(np.float64).tiny
    with np.errstate(invalid="ignore"):
        gaps = np.where(np.isfinite(reference), np.abs(ours - reference), np.nan)
        excused = gaps / (size + doubt / tolerance)
    return np.where(np.isfinite(ours), np.where(excused > tolerance, gaps / size, excused), np.inf)


def _worst(errors: np.ndarray) -> float | None:
    return None if np.isnan(errors).all() else float(np.nanmax(errors))
