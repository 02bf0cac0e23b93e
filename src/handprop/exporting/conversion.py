"""Trace a JAX function of rows, and add its operations to an ONNX graph.

So an exported model runs the one forward pass, with any activation or kind of layer that a user
has written from the usual operations.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.extend.core import Literal

from handprop.exporting.graph import Graph
from handprop.exporting.operations import ELEMENTWISE, FUSED, OTHERS, Operand, reshaped

CALLS = {"jit": "jaxpr", "custom_jvp_call": "call_jaxpr", "custom_vjp_call": "call_jaxpr"}


class Rows(NamedTuple):
    """A value in the graph whose first axis is the rows."""

    name: str
    dtype: Any
    shape: tuple[int, ...] = ()  # of one row


def convert(graph: Graph, function: Callable[..., Any], *arguments: Rows) -> Any:
    """What `function` returns for these arguments, with `Rows` in place of each array."""
    (rows,) = jax.export.symbolic_shape("rows")
    shapes = [jax.ShapeDtypeStruct((rows, *each.shape), each.dtype) for each in arguments]
    traced, results = jax.make_jaxpr(function, return_shape=True)(*shapes)
    converter = _Converter(graph, graph.add("Shape", arguments[0].name, end=1))
    given = [Operand(a.name, s.shape, s.dtype) for a, s in zip(arguments, shapes, strict=True)]
    leaves, structure = jax.tree.flatten(results)
    found = [
        Rows(converter.whole(operand, leaf.shape).value, leaf.dtype, leaf.shape[1:])
        for operand, leaf in zip(converter.run(traced, given), leaves, strict=True)
    ]
    return jax.tree.unflatten(structure, found)


class _Converter(NamedTuple):
    """An operand may have 1 where JAX's array has more, since ONNX broadcasts as it computes."""

    graph: Graph
    rows: str  # their number, as a vector of one

    def run(self, traced: Any, arguments: Sequence[Operand]) -> list[Operand]:
        jaxpr = traced.jaxpr
        known = dict(zip(jaxpr.invars, arguments, strict=True))
        for variable, array in zip(jaxpr.constvars, traced.consts, strict=True):
            known[variable] = self._constant(array, variable.aval)

        def read(atom: Any) -> Operand:
            return self._constant(atom.val, atom.aval) if isinstance(atom, Literal) else known[atom]

        for equation in jaxpr.eqns:
            results = self._apply(equation, [read(atom) for atom in equation.invars])
            known.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _constant(self, array: Any, aval: Any) -> Operand:
        return Operand(self.graph.named(np.asarray(array, aval.dtype)), aval.shape, aval.dtype)

    def _apply(self, equation: Any, operands: list[Operand]) -> list[Operand]:
        name, params, result = equation.primitive.name, equation.params, equation.outvars[0].aval
        if name == "jit" and params["name"] in FUSED:
            value = FUSED[params["name"]](self.graph, self.whole(operands[0], result.shape))
            return [Operand(value, result.shape, result.dtype)]
        if name in CALLS:
            return self.run(params[CALLS[name]], operands)
        if name in ELEMENTWISE:
            shape = jax.lax.broadcast_shapes(*(operand.shape for operand in operands))
            value = ELEMENTWISE[name](self.graph, *operands, **params)
        elif name == "broadcast_in_dim":
            sizes = dict(zip(params["broadcast_dimensions"], operands[0].shape, strict=True))
            shape = tuple(sizes.get(axis, 1) for axis in range(result.ndim))
            value = reshaped(self.graph, operands[0], shape).value
        elif name in OTHERS:
            shapes = [atom.aval.shape for atom in equation.invars]
            operands, shape = list(map(self.whole, operands, shapes, strict=True)), result.shape
            value = OTHERS[name](self.graph, result, *operands, **params)
        else:
            raise ValueError(
                f"the network uses JAX's operation {name!r}, which cannot be exported. Write that"
                " activation or layer with other operations"
            )
        return [Operand(value, shape, result.dtype)]

    def whole(self, operand: Operand, shape: tuple[Any, ...]) -> Operand:
        if operand.shape == shape:
            return operand
        sizes = [self.rows if jax.export.is_symbolic_dim(size) else [size] for size in shape]
        expanded = self.graph.add("Expand", operand.value, self.graph.add("Concat", *sizes, axis=0))
        return Operand(expanded, shape, operand.dtype)
