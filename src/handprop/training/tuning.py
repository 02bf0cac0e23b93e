"""How to compile the loop for a step of a given size."""

import platform
from typing import Any, NamedTuple

from jax.sharding import Mesh

from handprop.core.network import Network
from handprop.training import kernel
from handprop.training.devices import is_one_cpu

# Library fusions cannot be emitted inside a kernel, and for middling arrays they start too slowly.
NO_LIBRARY_FUSIONS = ("xla_cpu_experimental_ynn_fusion_type", "")
# Waking a second core for one elementwise pass can cost more than the pass.
ONE_CORE_PASSES = ("xla_disable_hlo_passes", "cpu-parallel-task-assigner")
KERNEL_OPTIONS = (
    NO_LIBRARY_FUSIONS,
    ONE_CORE_PASSES,
    # At level 3, LLVM unrolls rows of up to 32 weights into scalar code, at half the speed.
    ("xla_backend_optimization_level", 2),
    # Otherwise XLA leaves even the smallest matrix product to a library.
    ("xla_cpu_multi_thread_eigen", False),
)
# The parameters × batch for which each option is the faster on x86-64, the only kind measured.
WORK_FOR = {NO_LIBRARY_FUSIONS: (400_000, 16_000_000), ONE_CORE_PASSES: (400_000, 5_000_000)}
IS_X86 = platform.machine().lower() in ("x86_64", "amd64")


class Tuning(NamedTuple):
    one_kernel: bool = False
    options: tuple[tuple[str, Any], ...] = ()  # for XLA
    steps: int | None = None  # in an epoch, if that is to be a constant of the program


def tuning_for(net: Network, batch_size: int, steps: int | None, mesh: Mesh | None) -> Tuning:
    """`steps` is the number in each epoch, or None if it varies."""
    if not is_one_cpu(mesh):
        # Unless a loop's length is constant, a GPU's host waits to test its condition at each step.
        return Tuning(steps=steps)
    if kernel.suits(net, batch_size):
        return Tuning(one_kernel=True, options=KERNEL_OPTIONS)
    if batch_size == 1 or not IS_X86:
        return Tuning()
    work = net.parameter_count * batch_size
    return Tuning(options=tuple(o for o, (least, most) in WORK_FOR.items() if least < work <= most))
