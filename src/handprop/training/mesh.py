"""Several devices. This file says where arrays lie, and XLA derives the communication from that.

Every device holds the whole state and a part of the rows. A step is the single-device step, with
its batch, or an ensemble's members, split among them.
"""

import contextlib
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from handprop.core.traceable import array_bytes

T = TypeVar("T")

SPLIT, WHOLE = PartitionSpec("devices"), PartitionSpec()


def as_line(mesh: Mesh | None) -> Mesh | None:
    """The same devices along one axis, whatever the caller's axes are."""
    if mesh is None:
        return None
    if not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be what jax.make_mesh returns, not a {type(mesh).__name__}")
    devices = sorted(mesh.devices.flat, key=lambda device: device.process_index)
    shares = Counter(device.process_index for device in devices)
    is_even = len(shares) == jax.process_count() and len(set(shares.values())) == 1
    if not is_even and set(shares) != {jax.process_index()}:
        raise ValueError("the mesh must hold as many devices of every process, or only this one's")
    return Mesh(np.array(devices), ("devices",), axis_types=(AxisType.Auto,))


def shared_out(batch: T, mesh: Mesh | None) -> T:
    """Inside a jit, give each device its part of a batch that was just taken from the rows."""
    if mesh is None:
        return batch
    # Asked for the parts directly, XLA would first copy all the rows to every device.
    batch = jax.lax.with_sharding_constraint(batch, NamedSharding(mesh, WHOLE))
    return jax.lax.with_sharding_constraint(batch, NamedSharding(mesh, SPLIT))


def over_members(function: Callable[..., T], in_axes: Any, mesh: Mesh) -> Callable[..., T]:
    """Give each device some members of a vmapped function, to run at its own pace."""

    def by_axis(visit: Callable[..., Any], *trees: Any) -> Any:
        return jax.tree.map(visit, in_axes, *trees, is_leaf=lambda axis: axis is None)

    specs = by_axis(lambda axis: WHOLE if axis is None else SPLIT)
    split = jax.shard_map(function, mesh=mesh, in_specs=specs, out_specs=SPLIT, check_vma=False)

    def run(*args: Any) -> T:
        members = len(jax.tree.leaves(args[0])[0])
        # The last member fills any spare places.
        filled = np.minimum(np.arange(-(-members // mesh.size) * mesh.size), members - 1)

        def fill(axis: int | None, part: Any) -> Any:
            return part if axis is None else jax.tree.map(lambda array: array[filled], part)

        return jax.tree.map(lambda array: array[:members], split(*by_axis(fill, args)))

    return run


def joined(part: np.ndarray, mesh: Mesh) -> jax.Array:
    """Each process's rows as one array, of which no device holds more than its part."""
    return jax.make_array_from_process_local_data(NamedSharding(mesh, SPLIT), part)


def replicated(tree: T, mesh: Mesh | None) -> T:
    """A copy on every device of the mesh, of each array that is not on that mesh yet."""

    def place(leaf: Any) -> Any:
        if isinstance(leaf, float) or getattr(getattr(leaf, "sharding", 0), "mesh", None) == mesh:
            return leaf
        array = jax.device_get(leaf)
        if mesh is None:  # it was on some mesh of the caller's
            return array
        return jax.make_array_from_callback(
            np.shape(array), NamedSharding(mesh, WHOLE), lambda _: array
        )

    return jax.tree.map(place, tree)


def local(tree: T, mesh: Mesh | None) -> T:
    """The inverse of `replicated`: ordinary arrays, which a process can use without the others."""
    return jax.device_put(jax.device_get(tree)) if mesh else tree


def gathered(value: Any, mesh: Mesh | None) -> np.ndarray:
    """Every process's value, along a new first axis. All must call this at the same point."""
    if mesh is None or not mesh.is_multi_process:
        return np.asarray(value)[None]
    return multihost_utils.process_allgather(value)


def expect_same(tree: Any, what: str, mesh: Mesh | None) -> None:
    if mesh is None or not mesh.is_multi_process:
        return
    digest = zlib.crc32(repr([np.shape(leaf) for leaf in jax.tree.leaves(tree)]).encode())
    for leaf in jax.tree.leaves(tree):
        digest = zlib.crc32(array_bytes(leaf), digest)
    if len(set(gathered(np.uint32(digest), mesh))) > 1:
        raise ValueError(f"the processes must all have the same {what}")


@contextlib.contextmanager
def failing_together(mesh: Mesh | None) -> Iterator[None]:
    """An error in one process becomes an error in all, which would otherwise wait for it."""
    try:
        yield
    except Exception:
        gathered(True, mesh)
        raise
    if (failed := gathered(False, mesh)).any():
        raise RuntimeError(f"process {failed.argmax()} failed, and its own message says why")
