"""The plain backend: one device, one process, and JAX's ordinary loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np

from handprop.training.backend.devices import on_default_device
from handprop.training.backend.padding import on_device, padded_size
from handprop.training.backend.threads import cores

# On a CPU, vmap pays only for many tiny members. Others run one to a core, exactly as `fit` would.
FEWEST_TO_VMAP, MOST_VMAPPED_WORK = 32, 400
# A GPU would otherwise pick its kernels by timing them, and add up in any order. A resumed run
# could then differ from an unbroken one.
REPEATABLE = {"xla_gpu_deterministic_ops": True}


@dataclass(frozen=True)
class Backend:
    """All that training asks of the machine. Each other backend changes a few of these answers."""

    is_one_cpu: bool

    # Compiling

    def compile(self, function: Callable[..., Any], in_axes: Any) -> Any:
        """`function` under jit and, given `in_axes`, under vmap over an ensemble's members."""
        function = function if in_axes is None else jax.vmap(function, in_axes)
        return jax.jit(function, compiler_options=None if self.is_one_cpu else REPEATABLE)

    @property
    def plain(self) -> Backend:
        """This backend without anything experimental."""
        return self

    # Inside the compiled loop

    @property
    def unroll(self) -> int:
        """Steps in one turn of the loop. On a GPU they share the kernels that count and record."""
        return 1 if self.is_one_cpu else 2

    def run_steps[T](self, loop: Callable[..., T], *args: Any) -> T:
        return loop(*args)

    def run_step[T](self, step: Callable[..., T], *args: Any) -> T:
        return step(*args)

    def share_batch[T](self, batch: T) -> T:
        return batch

    # Where arrays lie

    def put[T](self, tree: T) -> T:
        return on_default_device(tree)

    def put_rows[T](self, columns: T, weights: Any) -> tuple[T, Any]:
        """Arrays of rows, padded and in place. Also the weights of the rows as they now lie."""
        size = padded_size(len(jax.tree.leaves(columns)[0]))
        return jax.tree.map(lambda array: on_device(array, size), columns), weights

    def groups(self, members: int, work: int) -> Sequence[int | slice]:
        """How an ensemble runs: a slice is one vmapped program, and a number is one member alone.

        `work` is one member's parameters times the batch size.
        """
        if not self.is_one_cpu:
            return [slice(None)]
        if members < FEWEST_TO_VMAP * cores() or work > MOST_VMAPPED_WORK:
            return range(members)
        size = -(-members // cores())
        return [slice(start, start + size) for start in range(0, members, size)]

    # Other processes

    @property
    def has_other_processes(self) -> bool:
        return False

    @property
    def is_leader(self) -> bool:
        return True

    def gathered(self, value: Any) -> np.ndarray:
        """Every process's value, along a new first axis. All must call this at the same point."""
        return np.asarray(value)[None]

    def expect_same(self, tree: Any, what: str) -> None:
        """Raise an error in every process unless they all have this tree."""
