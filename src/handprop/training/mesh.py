"""Several devices. This file says where arrays lie, and XLA derives the communication from that.

Every device holds the whole state and a part of the rows. A step is the single-device step, with
its batch, or an ensemble's members, split among them.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from handprop.training.devices import default_device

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


def placed(tree: T, mesh: Mesh | None) -> T:
    """Each array whole on every device of the mesh or, with no mesh, on the default device."""
    device = default_device()

    def on_device(leaf: Any) -> Any:
        is_elsewhere = isinstance(leaf, jax.Array) and (
            leaf.devices() != {device} or _mesh_of(leaf)
        )
        return jax.device_put(jax.device_get(leaf)) if is_elsewhere else leaf

    def on_mesh(leaf: Any) -> Any:
        if isinstance(leaf, float) or _mesh_of(leaf) == mesh:  # as the rows are, in parts
            return leaf
        assert mesh is not None
        array, everywhere = jax.device_get(leaf), NamedSharding(mesh, WHOLE)
        return jax.make_array_from_callback(np.shape(array), everywhere, lambda _: array)

    return jax.tree.map(on_mesh if mesh else on_device, tree)


def _mesh_of(leaf: Any) -> Mesh | None:
    return getattr(getattr(leaf, "sharding", None), "mesh", None)
