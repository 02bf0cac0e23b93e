"""An ensemble's members: stacks of networks, and the arguments that each has for itself."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from handprop.core.losses import Loss
from handprop.core.network import Network
from handprop.interface.batches import as_targets, checked_weights
from handprop.interface.checks import as_numbers, is_key
from handprop.training.backend import Backend
from handprop.training.backend.devices import committed_to
from handprop.training.randomness import seed_of
from handprop.training.rows import Rows, Transform, prepare, selection, unpacked


def stack[T](members: Sequence[T]) -> T:
    """Join networks of one shape into a stack: one network whose arrays lead with a member axis.

    It takes a list of any other pytrees too, if they are alike but for their numbers.
    """
    shapes = {
        (jax.tree.structure(member), *map(np.shape, jax.tree.leaves(member))) for member in members
    }
    if len(shapes) != 1:
        raise ValueError("members must be alike but for their numbers, and there must be some")
    return jax.device_put(
        joined([select(member, None) for member in members]), committed_to(members)
    )


def unstack[T](stacked: T) -> list[T]:
    """The members of a stack, as a list. This is the inverse of `stack`."""
    device, stacked = committed_to(stacked), jax.device_get(stacked)
    return [jax.device_put(select(stacked, i), device) for i in range(member_count(stacked))]


def member_count(stacked: Any) -> int:
    return len(jax.tree.leaves(stacked)[0])


def select[T](tree: T, members: int | slice | np.ndarray | None) -> T:
    """Some members of a stack, on the host. None makes a stack of one."""
    return jax.tree.map(lambda a: a[members] if is_key(a) else np.asarray(a)[members], tree)


def joined[T](stacks: Sequence[T]) -> T:
    def join(*arrays: Any) -> Any:
        return jnp.concatenate(arrays) if is_key(arrays[0]) else np.concatenate(arrays)

    return jax.tree.map(join, *stacks)


def for_each[T](settings: T, members: int, what: str) -> T:
    def spread(setting: Any) -> np.ndarray:
        if np.shape(setting) not in ((), (members,)):
            raise ValueError(f"{what} must be one value or {members}, not {np.shape(setting)}")
        return np.broadcast_to(setting, members)

    return jax.tree.map(spread, settings)


def seeds_for_each(key: Array | None, members: int) -> np.ndarray | None:
    if key is None:
        return None
    seeds = np.asarray(seed_of(key))
    if seeds.ndim == 1:
        seeds = np.asarray(seed_of(jax.random.split(key, members)))
    if seeds.shape[:-1] != (members,):
        raise ValueError(f"key must be one key or {members}, not {seeds.shape[:-1]}")
    return seeds


def rows_for_each(
    net: Network, loss: Loss, transform: Transform | None, backend: Backend, data: Any, members: int
) -> tuple[Rows, Rows]:
    """The rows, and for each of their parts 0 if it has a member axis or None if it is shared."""
    xs, ys, weights = unpacked(data)
    xs = as_numbers(xs, "the input")
    row_axis = 0 if xs.ndim == 3 else None
    if row_axis is None:
        rows = prepare(net, loss, transform, backend, (xs, ys))
    else:
        own = _own_parts((xs, as_targets(ys, loss)), members)
        rows = stack([prepare(net, loss, transform, backend, pair) for pair in own])
    axes = Rows(row_axis, row_axis, row_axis)

    if weights is not None:
        count, size = (array.shape[0 if row_axis is None else 1] for array in (xs, rows.xs))

        def choose(weights: Any) -> tuple[Any, Any, Any]:
            return selection(checked_weights(weights, count, net.dtype), size, net.dtype)

        axis = 0 if np.ndim(weights) == 2 else None
        if axis is None:
            chosen = jax.device_put(choose(weights))
        else:
            chosen = stack([choose(each) for each in _own_parts(np.asarray(weights), members)])
        rows, axes = Rows(rows.xs, rows.ys, *chosen), Rows(row_axis, row_axis, axis, axis, axis)
    backend.expect_same(rows, "rows, as each member needs them all")
    return rows, axes


def _own_parts(tree: Any, members: int) -> list[Any]:
    for array in jax.tree.leaves(tree):
        if array.shape[:1] != (members,):
            raise ValueError(f"data of shape {array.shape} must lead with the {members} members")
    return [select(tree, member) for member in range(members)]
