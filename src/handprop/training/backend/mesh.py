"""Several devices. This file says where arrays lie, and XLA derives the communication from that.

Every device holds the whole state. A step is the single-device step, with its batch, or an
ensemble's members, split among them.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

from handprop.training.backend import processes
from handprop.training.backend.devices import mesh_of
from handprop.training.backend.padding import padded_size, with_room
from handprop.training.backend.plain import REPEATABLE, Backend

SPLIT, WHOLE = PartitionSpec("devices"), PartitionSpec()


def as_line(mesh: Mesh) -> Mesh:
    """The same devices along one axis, whatever the caller's axes are."""
    if not isinstance(mesh, Mesh):
        raise TypeError(f"mesh must be what jax.make_mesh returns, not a {type(mesh).__name__}")
    devices = sorted(mesh.devices.flat, key=lambda device: device.process_index)
    shares = Counter(device.process_index for device in devices)
    is_even = len(shares) == jax.process_count() and len(set(shares.values())) == 1
    if not is_even and set(shares) != {jax.process_index()}:
        raise ValueError("the mesh must hold as many devices of every process, or only this one's")
    return Mesh(np.array(devices), ("devices",), axis_types=(AxisType.Auto,))


@dataclass(frozen=True)
class _OnMesh(Backend):
    mesh: Mesh

    def compile(self, function: Callable[..., Any], in_axes: Any) -> Any:
        if in_axes is not None:
            function = _over_members(jax.vmap(function, in_axes), in_axes, self.mesh)
        whole = NamedSharding(self.mesh, WHOLE)
        return jax.jit(function, out_shardings=whole, compiler_options=REPEATABLE)

    @property
    def unroll(self) -> int:
        return 1  # a step that is worth sharing is long

    def put[T](self, tree: T) -> T:
        def on_every_device(leaf: Any) -> Any:
            if isinstance(leaf, float) or mesh_of(leaf) == self.mesh:  # as the rows are, in parts
                return leaf
            array, everywhere = jax.device_get(leaf), NamedSharding(self.mesh, WHOLE)
            return jax.make_array_from_callback(np.shape(array), everywhere, lambda _: array)

        return jax.tree.map(on_every_device, tree)

    @property
    def has_other_processes(self) -> bool:
        return self.mesh.is_multi_process

    @property
    def is_leader(self) -> bool:
        return not self.has_other_processes or jax.process_index() == 0

    def gathered(self, value: Any) -> np.ndarray:
        return processes.gathered(value) if self.has_other_processes else super().gathered(value)

    def expect_same(self, tree: Any, what: str) -> None:
        if self.has_other_processes:
            processes.expect_same(tree, what)


class BatchesOnMesh(_OnMesh):
    """One network. Each device holds a part of the rows, and takes a part of each batch."""

    def share_batch[T](self, batch: T) -> T:
        # Asked for the parts directly, XLA would first copy all the rows to every device.
        batch = jax.lax.with_sharding_constraint(batch, NamedSharding(self.mesh, WHOLE))
        return jax.lax.with_sharding_constraint(batch, NamedSharding(self.mesh, SPLIT))

    def put_rows[T](self, columns: T, weights: Any) -> tuple[T, Any]:
        """This process's rows follow those of the processes before it."""
        rows, devices = len(jax.tree.leaves(columns)[0]), len(self.mesh.local_devices)
        size = -(-padded_size(int(self.gathered(rows).max())) // devices) * devices
        columns = jax.tree.map(lambda array: with_room(array, size), columns)
        kinds = [str((array.shape, array.dtype)) for array in jax.tree.leaves(columns)]
        self.expect_same(kinds, "columns, of the same dtypes")
        weights = with_room(np.ones(rows) if weights is None else weights, size)
        split = NamedSharding(self.mesh, SPLIT)
        joined = jax.tree.map(lambda a: jax.make_array_from_process_local_data(split, a), columns)
        return joined, self.gathered(weights).ravel()  # the room between the parts has weight 0


class MembersOnMesh(_OnMesh):
    """An ensemble. Each device holds all the rows, and trains some of the members."""


def _over_members[T](function: Callable[..., T], in_axes: Any, mesh: Mesh) -> Callable[..., T]:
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
