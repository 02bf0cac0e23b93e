"""Compare the hand-written backward pass with jax.grad and with central differences."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from handprop.checking.differences import central_differences
from handprop.checking.kinds import kind_pairs
from handprop.checking.report import (
    AUTODIFF_TOLERANCE,
    DIFFERENCE_TOLERANCE,
    Comparison,
    GradientReport,
)
from handprop.checking.slopes import check_activation, slopes_around
from handprop.core.activations import is_built_in
from handprop.core.backprop import LayerTrace, Masks, Signals, Trace
from handprop.core.batch import batch_backprop, batch_forward, batch_losses, gradient_sum
from handprop.core.layers import is_built_in_kind
from handprop.core.layers.layer import Layer
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.batches import checked_batch, checked_masks, evenly, takes_ids
from handprop.interface.networks import expect_network
from handprop.interface.tracing import loss_fingerprint, network_fingerprint

AUTODIFF_ROWS, DIFFERENCE_ROWS = 1024, 16
EPSILON = float(np.finfo(np.float64).eps)
NUDGE = 1e-3

type Point = tuple[Network, Any]  # the weights and the inputs: all that has a gradient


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
    own_kinds: dict[int, dict[str, Any]]  # by layer, more pairs of values by hand and by JAX
    reaches: Any  # for each array of a point, the largest factor between a delta and its gradient
    rounding: Any  # how far the rounding of every z can move the loss, in units of ε


def check_gradients(
    net: Network, xs: ArrayLike, ys: Any, *, loss: str | Loss, masks: Masks | None = None
) -> GradientReport:
    """Check the weight, bias and input gradients on a batch, in float64.

    Print the result for a table by layer, or read `.passed`. Frozen layers are checked too. Each
    user-made activation is also checked over a range of z, and each user-made kind of layer by
    itself. docs/checking.md gives the method.

    Raises:
        TypeError: if JAX cannot trace an activation or the loss.
    """
    with jax.enable_x64(True), jax.default_matmul_precision("highest"):
        expect_network(net)
        net = jax.tree.map(lambda array: np.asarray(array, np.float64), replace(net, frozen=()))
        inputs, targets, loss = checked_batch(net, np.asarray(xs), jax.device_get(ys), loss)
        masks = checked_masks(net, masks, (len(inputs),))
        code = network_fingerprint(net) + loss_fingerprint(net, loss, targets)
        rows = len(inputs)
        objective, inputs = _spread((_Objective(targets, masks, loss, code), inputs), AUTODIFF_ROWS)
        notes = [f"Used {len(inputs)} of the {rows} rows."] if len(inputs) < rows else []

        survey = _survey(objective, (net, inputs))
        places = [f"layer {i}" for i in range(len(net.layers))] + ["the loss"]
        if kinks := [place for place, met in zip(places, survey.kinks, strict=True) if met]:
            notes.append(
                f"Met a kink in {', '.join(kinks)}. No slope is defined there, so the biases were"
                f" moved by up to {NUDGE} and the gradients checked just beside it."
            )
            net, inputs = _nudged(net, inputs)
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
    return GradientReport(comparisons, tuple(x.label for x in net.layers), slopes, tuple(notes))


def _spread(batch: Any, most: int) -> Any:
    """At most that many rows, evenly spaced."""
    chosen = evenly(len(jax.tree.leaves(batch)[0]), most)
    return jax.tree.map(lambda array: np.asarray(array)[chosen], batch)


def _nudged(net: Network, xs: np.ndarray) -> Point:
    """Move the biases. A layer that has none has its other parameters moved, or its input."""
    random = np.random.default_rng(0)

    def nudged(array: np.ndarray) -> np.ndarray:
        sizes = NUDGE * random.uniform(0.5, 1, array.shape)
        return array + sizes * random.choice([-1, 1], array.shape)

    def has_bias(layer: Layer) -> bool:
        return getattr(layer, "bias", None) is not None

    layers = [
        replace(layer, bias=nudged(layer.bias)) if has_bias(layer) else jax.tree.map(nudged, layer)
        for layer in net.layers
    ]
    keeps_inputs = has_bias(net.layers[0]) or takes_ids(net)
    return replace(net, layers=tuple(layers)), xs if keeps_inputs else nudged(xs)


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
        f, uneven = layer.activation.forward, 2 + jnp.cos(jnp.arange(layer.sizes[1], dtype=float))
        sides = slopes_around(lambda z, f=f, w=uneven: (jax.vmap(f)(z) @ w).sum(), step.z)  # type: ignore[misc]
        kinks.append(_is_kink(sides))
    d_output = None
    if loss.after(net.layers[-1].activation):
        kinks.append(jnp.bool(False))
    else:
        sides = slopes_around(lambda a: jax.vmap(loss.value)(a, ys).sum(), trace.output)
        d_output = jax.vmap(loss.derivative)(trace.output, ys), sides[1]
        kinks.append(_is_kink(sides))
    layers = list(zip(net.layers, trace.layers, signals.deltas, strict=True))
    return _Survey(
        values,
        trace,
        signals,
        by_hand,
        jax.grad(objective)(point),
        d_output,
        kinks,
        own_kinds={
            i: kind_pairs(layer, step.input, delta)
            for i, (layer, step, delta) in enumerate(layers)
            if not is_built_in_kind(layer)
        },
        reaches=[*(r for layer, step, _ in layers for r in _reaches(layer, step.input)), 1.0],
        rounding=sum(_rounding(*each) for each in layers),
    )


def _reaches(layer: Layer, xs: Array) -> list[Array]:
    gradient = layer.gradient(jnp.abs(xs).max(axis=0), jnp.ones(layer.sizes[1]))
    return [jnp.nan_to_num(jnp.abs(a).max(), nan=1, posinf=1) for a in jax.tree.leaves(gradient)]


def _rounding(layer: Layer, step: LayerTrace, deltas: Array) -> Array:
    uncancelled = jax.vmap(jax.tree.map(jnp.abs, layer).forward)(jnp.abs(step.input))
    return jnp.nansum(jnp.abs(deltas) * (jnp.abs(uncancelled) + jnp.abs(step.z)))


def _is_kink(sides: tuple[Array, ...]) -> Array:
    left, _, right = sides
    return jnp.abs(left - right).max() > 1e-3 * jnp.maximum(jnp.abs(left), jnp.abs(right)).max()


def _difference_errors(objective: _Objective, point: Point) -> list[float | None]:
    net, xs = point
    objective, xs = _spread((objective, xs), DIFFERENCE_ROWS)
    survey = _survey(objective, (net, xs))
    # Rounding in each z and in the output reaches the loss in proportion to their gradients.
    noise = np.abs(survey.values).sum() + survey.rounding
    is_from_z = survey.d_output is None
    noise += len(xs) if is_from_z else np.abs(survey.trace.output * survey.d_output[0]).sum()
    noise = 16 * EPSILON * np.nan_to_num(noise, posinf=0)

    found = central_differences(objective, (net, xs), survey.by_hand, survey.reaches, noise)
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
    rows = len(survey.values)
    parts: list[tuple[int | None, str]] = [
        (i, jax.tree_util.keystr(path).removeprefix("."))
        for i, layer in enumerate(survey.by_hand[0].layers)
        for path, _ in jax.tree.leaves_with_path(layer)
    ]
    grads = zip(jax.tree.leaves(survey.by_hand), jax.tree.leaves(survey.by_jax), strict=True)
    found = zip([*parts, (None, "input")], grads, survey.reaches, differences, strict=True)

    def compared(part: Any, pair: Any, reach: float, difference: Any) -> Comparison:
        ours, jaxs = pair
        error = _worst(_errors(ours, jaxs, floor * reach, AUTODIFF_TOLERANCE))
        return Comparison(part[0], part[1], _largest(ours) / rows, error, difference)

    *layers, inputs = (compared(*each) for each in found)
    for i, pairs in survey.own_kinds.items():
        layers += [compared((i, name), pair, 1, None) for name, pair in pairs.items()]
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
