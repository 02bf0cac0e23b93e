"""Shuffles and dropout masks, each a pure function of a seed and a counter.

So a saved run continues exactly, and nothing is drawn on the host. The bits come from an integer
hash, because on a CPU jax.random's permutation costs more per row than a small network's update.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from handprop.interface.checks import expect_key

SHUFFLE, DROPOUT, OPTIMIZER, RULE = 1, 2, 3, 4
ROUNDS = 16


def seed_of(key: Array | None) -> Any:
    if key is None:
        return None
    expect_key(key)
    return jax.random.key_data(key)


def _mix(x: Array) -> Array:
    """MurmurHash3's finaliser: a bijection in which each input bit flips half the output bits."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)


def _bits(stream: Array, counter: ArrayLike) -> Array:
    return _mix(stream + (jnp.asarray(counter).astype(jnp.uint32) + 1) * np.uint32(0x9E3779B9))


def _stream(seed: Array, *counters: ArrayLike) -> Array:
    if seed is None:
        raise ValueError("dropout, or an optimizer or rule that asks for a key, needs key=")
    stream = jnp.uint32(0)
    for word in (*seed, *counters):
        stream = _bits(stream, word)
    return stream


def shuffled(seed: Array, epoch: Array, count: Array, length: int) -> Array:
    """`length` positions, of which the first `count` are a permutation of 0 to count − 1.

    This is the swap-or-not shuffle (Hoang, Morris and Rogaway, 2012). Each round pairs x with
    pivot − x, and a coin decides whether the pair swaps. It needs no sort, and `count` may be
    traced, so that one compiled program serves many row counts.
    """
    n = count.astype(jnp.uint32)
    keys = _bits(_stream(seed, SHUFFLE, epoch), jnp.arange(3 * ROUNDS)).reshape(3, ROUNDS)
    pivots, factors, offsets = keys[0] % n, keys[1] | 1, keys[2]

    def swap_or_not(i: Array, x: Array) -> Array:
        partner = jnp.where(pivots[i] >= x, pivots[i] - x, pivots[i] + n - x)
        coin = (jnp.maximum(x, partner) * factors[i] + offsets[i]) >> 31  # multiply-shift hashing
        return jnp.where(coin == 1, partner, x)

    start = jnp.minimum(jnp.arange(length, dtype=jnp.uint32), n - 1)
    return lax.fori_loop(0, ROUNDS, swap_or_not, start, unroll=2).astype(jnp.int32)


def step_key(seed: Array, step: Array, use: int) -> Array:
    """A JAX key of its own for each step of each run."""
    run = jnp.stack([_stream(seed, use, half) for half in range(2)])
    return jax.random.fold_in(jax.random.wrap_key_data(run, impl="threefry2x32"), step)


def dropout_mask(
    seed: Array, step: Array, layer: int, shape: tuple[int, int], rate: Array
) -> Array:
    """0 with probability `rate`, and otherwise 1/(1 − rate), so that its mean is 1."""
    bits = _bits(_stream(seed, DROPOUT, layer, step), jnp.arange(shape[0] * shape[1]))
    is_kept = (bits >> 8).astype(jnp.int32) >= jnp.asarray(rate * 2**24).astype(jnp.int32)
    return jnp.where(is_kept, 1 / (1 - rate), 0).reshape(shape)
