"""What the passes show of a network's health: gradient sizes, and units that no longer respond."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from handprop.core.activations import is_elementwise
from handprop.core.batch import batch_backprop
from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.batches import as_targets, evenly
from handprop.interface.own_functions import Rule, backpropagation
from handprop.research.per_example import per_example

WATCHED_ROWS = 32
FLAT_SLOPE, FLAT_SHARE = 0.02, 0.95


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _GradientSizes:
    xs: Any
    ys: Any
    loss: str | Loss = field(metadata={"static": True})

    def __call__(self, net: Network, *, rule: Rule = backpropagation) -> dict[str, Array]:
        norms = per_example(net, self.xs, self.ys, loss=self.loss, rule=rule).layer_norms()
        return {"gradient_size": norms.mean(axis=0)}


def gradient_sizes(
    xs: ArrayLike, ys: Any, *, loss: str | Loss
) -> Callable[[Network], dict[str, Array]]:
    """A function for `fit(record=...)`, which adds `gradient_size` to the history.

    That is each layer's mean gradient norm under the run's rule, over 32 of these rows.
    """
    every = _GradientSizes(np.asarray(xs), as_targets(ys, loss), loss)
    rows = evenly(len(every.xs), WATCHED_ROWS)
    return jax.device_put(jax.tree.map(lambda array: np.asarray(array)[rows], every))


@partial(jax.jit, static_argnames="loss")
def examine(net: Network, xs: Array, ys: Array, loss: Loss) -> tuple[list[Array | None], Array]:
    """Each hidden layer's share of units that are flat on nearly every row, and ∂L/∂x."""
    _, trace, signals = batch_backprop(net, xs, ys, loss)
    shares: list[Array | None] = []
    for layer, step in zip(net.layers[:-1], trace.layers, strict=False):
        slopes = jax.vmap(layer.activation.backward)(step.z, step.a, jnp.ones_like(step.a))
        is_flat = (jnp.abs(slopes) < FLAT_SLOPE).mean(axis=0) >= FLAT_SHARE
        shares.append(is_flat.mean() if is_elementwise(layer.activation) else None)
    return shares, signals.input
