"""Compile a whole loop as one CPU kernel.

XLA's CPU runtime dispatches each operation of a loop body separately, which for a small network
costs far more than the arithmetic. An experimental attribute makes it emit the loop as one
function instead. If JAX drops anything that this file or products.py needs, training falls back on
the plain backend.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import jaxprs_in_params

from handprop.core.network import Network
from handprop.training.backend import products
from handprop.training.backend.plain import Backend

MOST_PARAMETERS = 75_000  # for one sample at a time
# Parameters × batch: beyond this, a library's matrix products win.
MOST_BATCH_WORK = 40_000
LONGEST_SIDE = 512  # of any product, as each of its tiles takes time to compile

OPTIONS = {
    # Library fusions cannot be emitted inside a kernel.
    "xla_cpu_experimental_ynn_fusion_type": "",
    # Waking a second core for one elementwise pass can cost more than the pass.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
    # At level 3, LLVM unrolls rows of up to 32 weights into scalar code, at half the speed.
    "xla_backend_optimization_level": 2,
    # Otherwise XLA leaves even the smallest matrix product to a library.
    "xla_cpu_multi_thread_eigen": False,
}

# What the kernel emitter is known to handle. A sort, scatter, callback or custom call is not.
SUPPORTED = frozenset(
    """abs acos add add_any and argmax argmin asin asinh atan atan2 broadcast_in_dim cbrt ceil clamp
    concatenate cond convert_element_type copy cos cosh custom_jvp_call div dot_general
    dynamic_slice dynamic_update_slice eq erf erfc exp exp2 expm1 floor gather ge gt integer_pow
    iota is_finite jit le log log1p logistic lt max min mul ne neg not optimization_barrier or pad
    pow reduce_and reduce_max reduce_min reduce_or reduce_prod reduce_sum rem reshape rev round
    rsqrt scan select_n shift_left shift_right_logical sign sin sinh slice split sqrt square squeeze
    stack stop_gradient sub tan tanh transpose unstack while xor""".split()  # noqa: SIM905
)


def suits(net: Network, batch_size: int) -> bool:
    """Whether a step on a CPU is small enough that dispatch would dominate it."""
    if net.dtype.itemsize < 4:
        return False
    if batch_size == 1:
        return net.parameter_count <= MOST_PARAMETERS
    is_narrow = max(*net.sizes, batch_size) <= LONGEST_SIDE
    return is_narrow and net.parameter_count * batch_size <= MOST_BATCH_WORK


@dataclass(frozen=True)
class OneKernel(Backend):
    has_batches: bool  # of more than one row, so that a step has matrix products

    def compile(self, function: Callable[..., Any], in_axes: Any) -> Any:
        return jax.jit(function, compiler_options=OPTIONS)

    @property
    def plain(self) -> Backend:
        return Backend(self.is_one_cpu)

    def run_steps[T](self, loop: Callable[..., T], *args: Any) -> T:
        """Run `loop` as one kernel, or plainly if it holds something unsupported."""
        inner = jax.jit(loop)
        if not _is_supported(inner.trace(*args).jaxpr.jaxpr):
            return inner(*args)

        def kernel(*args: Any) -> tuple[T, Any]:
            with set_xla_metadata(xla_cpu_small_call=None, inlineable=None):  # mark only the outer
                # XLA aborts the process on a kernel argument that nothing uses, so return them all.
                # The barrier keeps JAX from noticing that they are unchanged.
                return inner(*args), jax.lax.optimization_barrier(args)

        with set_xla_metadata(xla_cpu_small_call="true", inlineable="false"):
            outputs = jax.jit(kernel)(*args)
        return jax.lax.optimization_barrier(outputs)[0]  # or JAX would prune those unused outputs

    def run_step[T](self, step: Callable[..., T], *args: Any) -> T:
        return products.inlined(step, *args) if self.has_batches else step(*args)


def _is_supported(jaxpr: Any) -> bool:
    return all(
        equation.primitive.name in SUPPORTED
        and all(map(_is_supported, jaxprs_in_params(equation.params)))
        for equation in jaxpr.eqns
    )
