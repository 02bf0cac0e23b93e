"""Where and how the training loop runs. The loop itself sees only the methods of `Backend`."""

import contextlib
from collections.abc import Iterator
from typing import Any

from jax.sharding import Mesh

from handprop.core.network import Network
from handprop.training.backend.devices import default_device, running_on
from handprop.training.backend.mesh import BatchesOnMesh, MembersOnMesh, as_line
from handprop.training.backend.plain import Backend
from handprop.training.backend.processes import failing_together

__all__ = ["Backend", "backend_on", "failing_together", "fastest_for"]


@contextlib.contextmanager
def backend_on(device: Any, mesh: Mesh | None, is_ensemble: bool) -> Iterator[Backend]:
    with running_on(device):
        if mesh is None:
            yield Backend(is_one_cpu=default_device().platform == "cpu")
        else:
            on_mesh = MembersOnMesh if is_ensemble else BatchesOnMesh
            yield on_mesh(is_one_cpu=False, mesh=as_line(mesh))


def fastest_for(backend: Backend, net: Network, batch_size: int) -> Backend:
    """On a CPU, a loop of small steps is far faster as one kernel, if this JAX can make one."""
    try:
        from handprop.training.backend import kernel
    except ImportError:
        return backend
    if backend.is_one_cpu and kernel.suits(net, batch_size):
        return kernel.OneKernel(is_one_cpu=True, has_batches=batch_size > 1)
    return backend
