"""Central differences, each with an honest bound on its own error."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from jax import Array, lax
from jax.flatten_util import ravel_pytree

STEPS = np.array([1e-5, 1e-7])  # the first suffers less from rounding, the second from kinks
WORK = 2e7  # entries tried × parameters. A small network has all its entries tried.


def central_differences(
    function: Callable[[Any], Array], point: Any, grads: Any, reaches: list[float], noise: float
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """For each array of `point`: the entries tried, and slopes and their doubts, [steps, entries].

    `function` is a pytree. An array's reach is how far a unit step in it can move a z, and `noise`
    is the rounding error of the function's value.
    """
    arrays = [np.asarray(array).ravel() for array in jax.tree.leaves(point)]
    most = max(4, int(WORK / len(arrays) / sum(map(len, arrays))))
    random = np.random.default_rng(0)
    entries, positions, steps, start = [], [], [], 0
    for array, grad, reach in zip(arrays, jax.tree.leaves(grads), reaches, strict=True):
        chosen = random.choice(len(array), min(most, len(array)), replace=False)
        chosen = np.union1d(chosen, [np.abs(grad).argmax()])
        x = array[chosen]
        step = STEPS[:, None] * np.maximum(1 / max(1, reach), 1e-3 * np.abs(x))
        entries.append(chosen)
        positions.append(start + chosen)
        steps.append((x + step) - x)  # a step that floating point can take exactly
        start += len(array)

    h, where = np.concatenate(steps, axis=1), np.concatenate(positions)
    moves = np.concatenate([[0], h.ravel(), -h.ravel()])
    places = np.concatenate([[0], np.tile(where, 2 * len(STEPS))])
    values = np.asarray(_values_after(function, point, places, moves))
    middle, (above, below) = values[0], values[1:].reshape(2, *h.shape)
    slopes = (above - below) / (2 * h)  # f' ≈ (f(x + h) − f(x − h)) / 2h
    # If a kink lies within the step, the slope is off by half the gap between the one-sided ones.
    doubts = (np.abs(above - 2 * middle + below) + noise) / h
    ends = np.cumsum([len(chosen) for chosen in entries])[:-1]
    split = partial(np.split, indices_or_sections=ends, axis=1)
    return list(zip(entries, split(slopes), split(doubts), strict=True))


@jax.jit
def _values_after(
    function: Callable[[Any], Array], point: Any, places: Array, moves: Array
) -> Array:
    flat, unravel = ravel_pytree(point)
    return lax.map(lambda move: function(unravel(flat.at[move[0]].add(move[1]))), (places, moves))
