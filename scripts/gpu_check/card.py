"""Compile for an H100 that is not there. Nothing runs, so this shows neither results nor speed."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from unittest.mock import patch

import jax
import numpy as np
from hlo import Program
from jax.experimental import topologies
from jax.extend.core import jaxpr_as_fun
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from handprop.training import backend
from handprop.training.run import Run


@cache
def _card() -> NamedSharding:
    jax.devices()  # which loads the CUDA plug-in
    description = Path(__file__).with_name("h100.txtpb").read_text()
    topology = topologies.get_topology_desc(
        platform="cuda", target_config=description, topology="1x1x1"
    )
    return NamedSharding(Mesh(np.array(topology.devices), ("card",)), PartitionSpec())


def text_for_card(jitted: Any, *args: Any) -> str:
    def on_card(leaf: Any) -> jax.ShapeDtypeStruct:
        kind = jax.typeof(leaf)
        return jax.ShapeDtypeStruct(
            kind.shape, kind.dtype, weak_type=kind.weak_type, sharding=_card()
        )

    return jitted.lower(*jax.tree.map(on_card, args)).compile().as_text()


def compiled(function: Callable[..., Any], *args: Any) -> Program:
    return Program(text_for_card(jax.jit(function), *args))


class _Planned(BaseException):
    """Carries a run, or a program, out of the call that made it."""


def planned_run(train: Callable[[], Any]) -> Run:
    """The first run that `train` would start, if its device were a GPU."""

    def stop(run: Run, epochs: int) -> None:
        raise _Planned(run)

    on_gpu = backend.Backend(is_one_cpu=False)
    as_gpu = patch.object(backend, "Backend", lambda is_one_cpu: on_gpu)
    with as_gpu, patch.object(Run, "advance", stop):
        return _carried_out_of(train)


def compiled_inside(call: Callable[[], Any], module: Any, name: str) -> Program:
    """For a `call` that cannot be under jit: the jitted function of that name, as it calls it."""
    jitted = getattr(module, name)

    def stop(*args: Any, **kwargs: Any) -> None:
        jaxpr = jitted.trace(*args, **kwargs).jaxpr
        arrays = [np.zeros(kind.shape, kind.dtype) for kind in jaxpr.in_avals]
        raise _Planned(compiled(jaxpr_as_fun(jaxpr), *arrays))

    with patch.object(module, name, stop):
        return _carried_out_of(call)


def _carried_out_of(call: Callable[[], Any]) -> Any:
    try:
        call()
    except _Planned as planned:
        return planned.args[0]
    raise RuntimeError("the call never reached the function that was to be compiled")


def compiled_loop(run: Run) -> Program:
    loop, args = run.loop()
    return Program(text_for_card(loop, *args))
