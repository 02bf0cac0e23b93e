"""From a stack of networks to one output for each row, and from that output back to a delta."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.activations import Activation, softmax_backward
from handprop.core.backprop import forward
from handprop.core.network import Network
from handprop.tables.encode.expansion import Expansion
from handprop.training.backend.devices import beside
from handprop.training.blocks import block_size, in_blocks


def output_from(last: Activation, z: Array, is_classes: bool) -> Array:
    """One row's probabilities, which sum to 1 whatever the last activation, or its one number."""
    if not is_classes:
        return last.forward(z)[0]
    if last.name == "sigmoid":
        z = jax.nn.log_sigmoid(jnp.concatenate([-z, z]) if len(z) == 1 else z)
    return jax.nn.softmax(z)


def delta_for(last: Activation, z: Array, wanted: Array | None) -> Array:
    """∂output/∂z, for the probability of the `wanted` class, or else for the number."""
    if wanted is None:
        return last.backward(z, last.forward(z), jnp.ones_like(z))
    p = output_from(last, z, is_classes=True)
    delta = softmax_backward(z, p, (jnp.arange(len(p)) == wanted).astype(z.dtype))
    if last.name != "sigmoid":
        return delta
    return delta[1:] if len(z) == 1 else delta * jax.nn.sigmoid(-z)  # (ln σ)' = σ(−z)


def network_outputs(net: Network, xs: Array, is_classes: bool) -> Array:
    """From z in float64, so that probabilities sum to 1 and a sure one has a finite log loss."""

    def one_row(x: Array) -> Array:
        z = forward(net, x).layers[-1].z.astype(np.float64)
        return output_from(net.layers[-1].activation, z, is_classes)

    return jax.vmap(one_row)(xs)


def mean_outputs(nets: Network, expansion: Expansion, classes: int, matrix: Any) -> np.ndarray:
    """The mean of a stack's outputs for compact rows: [rows, classes], or [rows] for a quantity."""
    answer = partial(_mean_outputs, nets, expansion, bool(classes))
    with beside(nets), jax.enable_x64(True):
        return np.require(in_blocks(answer, block_size(nets, len(matrix)), matrix), None, "W")


@partial(jax.jit, static_argnums=2)
def _mean_outputs(nets: Network, expansion: Expansion, is_classes: bool, rows: Array) -> Array:
    xs, (members, outputs) = expansion(rows), nets.layers[-1].bias.shape

    def add(total: Array, net: Network) -> tuple[Array, None]:
        return total + network_outputs(net, xs, is_classes), None

    zero = jnp.zeros((len(rows), max(2, outputs)) if is_classes else len(rows))
    return jax.lax.scan(add, zero, nets)[0] / members


def expand(expansion: Expansion, matrix: np.ndarray) -> np.ndarray:
    if len(matrix) == 0:
        return np.zeros((0, expansion.width), np.float32)
    return np.require(in_blocks(partial(_expand, expansion), 256, matrix), None, "W")


@jax.jit
def _expand(expansion: Expansion, rows: Array) -> Array:
    return expansion(rows)
