"""JAX's operations, each in ONNX's terms. Their parameters have JAX's names."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from handprop.core.activations import ACTIVATIONS, gelu
from handprop.core.network import Network
from handprop.exporting.graph import Graph

type Rule = Callable[..., str]


class Operand(NamedTuple):
    value: str
    shape: tuple[Any, ...]  # one size may be JAX's symbol for the number of rows
    dtype: Any

    def number(self, value: float) -> np.ndarray:
        return np.array(value, self.dtype)

    def sizes(self, axes: Sequence[int]) -> list[Any]:
        return [self.shape[axis] for axis in axes]

    def axes_but(self, *axes: int) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in axes]


def _integers(numbers: Sequence[Any]) -> np.ndarray:
    """−1 stands for a size that depends on the number of rows."""
    return np.array([-1 if jax.export.is_symbolic_dim(n) else n for n in numbers], np.int64)


def reshaped(graph: Graph, x: Operand, shape: Sequence[Any]) -> Operand:
    if tuple(shape) == x.shape:
        return x
    return Operand(graph.add("Reshape", x.value, _integers(shape)), tuple(shape), x.dtype)


def _transposed(graph: Graph, x: Operand, order: Sequence[int]) -> Operand:
    if list(order) == sorted(order):
        return x
    value = graph.add("Transpose", x.value, perm=[int(axis) for axis in order])
    return Operand(value, tuple(x.sizes(order)), x.dtype)


# Operations on each entry alone.


def _same(operator: str, **attributes: Any) -> Rule:
    return lambda graph, *xs, **_: graph.add(operator, *(x.value for x in xs), **attributes)


def _then(first: Rule, operator: str) -> Rule:
    return lambda graph, *xs, **_: graph.add(operator, first(graph, *xs))


def _integer_pow(graph: Graph, x: Operand, y: int) -> str:
    power = x.value if y else graph.add("Pow", x.value, x.number(0))
    for _ in range(abs(y) - 1):
        power = graph.add("Mul", power, x.value)
    return graph.add("Reciprocal", power) if y < 0 else power


def _select(graph: Graph, which: Operand, if_false: Operand, if_true: Operand) -> str:
    return graph.add("Where", which.value, if_true.value, if_false.value)


def _convert(graph: Graph, x: Operand, new_dtype: Any, **_: Any) -> str:
    return x.value if x.dtype == new_dtype else graph.cast(x.value, new_dtype)


def _log1p(graph: Graph, x: Operand, **_: Any) -> str:
    return graph.add("Log", graph.add("Add", x.value, x.number(1)))


def _expm1(graph: Graph, x: Operand, **_: Any) -> str:
    return graph.add("Sub", graph.add("Exp", x.value), x.number(1))


def _erfc(graph: Graph, x: Operand, **_: Any) -> str:
    return graph.add("Sub", x.number(1), graph.add("Erf", x.value))


_CAPITALISED = (
    "abs add and ceil cos div erf exp floor log max min mul neg not or pow round sign sin"
)
_CAPITALISED += " sqrt sub tanh"
ELEMENTWISE: dict[str, Rule] = {name: _same(name.title()) for name in _CAPITALISED.split()} | {
    "logistic": _same("Sigmoid"),
    "rem": _same("Mod", fmod=1),
    "eq": _same("Equal"),
    "ne": _then(_same("Equal"), "Not"),
    "lt": _same("Less"),
    "le": _same("LessOrEqual"),
    "gt": _same("Greater"),
    "ge": _same("GreaterOrEqual"),
    "rsqrt": _then(_same("Sqrt"), "Reciprocal"),
    "square": lambda graph, x: _integer_pow(graph, x, 2),
    "integer_pow": _integer_pow,
    "log1p": _log1p,
    "expm1": _expm1,
    "erfc": _erfc,
    "select_n": _select,
    "convert_element_type": _convert,
    "stop_gradient": _same("Identity"),
    "copy": _same("Identity"),
    "device_put": _same("Identity"),
}


# Operations across axes. `result` has the shape and the dtype that JAX expects.


def _reshape(graph: Graph, result: Any, x: Operand, **_: Any) -> str:
    return reshaped(graph, x, result.shape).value


def _transpose(graph: Graph, result: Any, x: Operand, permutation: Sequence[int]) -> str:
    return _transposed(graph, x, permutation).value


def _concatenate(graph: Graph, result: Any, *xs: Operand, dimension: int) -> str:
    return graph.add("Concat", *(x.value for x in xs), axis=dimension)


def _stack(graph: Graph, result: Any, *xs: Operand, axis: int) -> str:
    return graph.add("Concat", *(graph.add("Unsqueeze", x.value, [axis]) for x in xs), axis=axis)


def _slice(
    graph: Graph, result: Any, x: Operand, start_indices: Any, limit_indices: Any, strides: Any
) -> str:
    if x.shape == result.shape:
        return x.value
    axes = [axis for axis, size in enumerate(x.shape) if size != result.shape[axis]]
    steps = strides or [1] * len(x.shape)
    starts, stops, steps = (
        [each[a] for a in axes] for each in (start_indices, limit_indices, steps)
    )
    return graph.add("Slice", x.value, *map(_integers, (starts, stops, axes, steps)))


def _iota(graph: Graph, result: Any, dimension: int, **_: Any) -> str:
    return graph.named(np.indices(result.shape, result.dtype)[dimension])


def _reduction(operator: str) -> Rule:
    def rule(graph: Graph, result: Any, x: Operand, axes: Sequence[int], **_: Any) -> str:
        return graph.add(operator, x.value, _integers(axes), keepdims=0, noop_with_empty_axes=1)

    return rule


def _argmax(graph: Graph, result: Any, x: Operand, axes: Sequence[int], **_: Any) -> str:
    return graph.cast(graph.add("ArgMax", x.value, axis=axes[0], keepdims=0), result.dtype)


def _product(
    graph: Graph, result: Any, a: Operand, b: Operand, dimension_numbers: Any, **_: Any
) -> str:
    """As [batch, a's own, summed] times [batch, summed, b's own]."""

    def as_matrices(x: Operand, batch: Any, first: Any, second: Any) -> Operand:
        shape = [*x.sizes(batch), math.prod(x.sizes(first)), math.prod(x.sizes(second))]
        x = reshaped(graph, _transposed(graph, x, [*batch, *first, *second]), shape)
        return Operand(_convert(graph, x, result.dtype), x.shape, result.dtype)

    (a_summed, b_summed), (a_batch, b_batch) = dimension_numbers
    left = as_matrices(a, a_batch, a.axes_but(*a_batch, *a_summed), a_summed)
    right = as_matrices(b, b_batch, b_summed, b.axes_but(*b_batch, *b_summed))
    product = graph.add("MatMul", left.value, right.value)
    shape = *left.shape[:-1], right.shape[-1]
    return reshaped(graph, Operand(product, shape, result.dtype), result.shape).value


def _gather(
    graph: Graph,
    result: Any,
    x: Operand,
    indices: Operand,
    dimension_numbers: Any,
    slice_sizes: Any,
    **_: Any,
) -> str:
    """Indexing by arrays. ONNX wants the shared axes first, and then those that are indexed."""
    numbers = dimension_numbers
    shared, indexed = numbers.operand_batching_dims, numbers.start_index_map
    if len(indices.shape) == 1:  # one start for all, which is how JAX slices rows of unknown number
        starts = graph.cast(indices.value, np.int64)
        stops = graph.add("Add", starts, _integers([slice_sizes[axis] for axis in indexed]))
        part = graph.add("Slice", x.value, starts, stops, _integers(indexed))
        return graph.add("Reshape", part, _integers(result.shape))
    kept = x.axes_but(*shared, *indexed)
    is_whole = all(slice_sizes[axis] == x.shape[axis] for axis in kept)
    if not is_whole or set(indexed) != set(numbers.collapsed_slice_dims):
        raise ValueError("the network slices at computed positions, which cannot be exported")
    index_order = [*numbers.start_indices_batching_dims]
    index_order += indices.axes_but(*index_order)
    x = _transposed(graph, x, [*shared, *indexed, *kept])
    picks = graph.cast(_transposed(graph, indices, index_order).value, np.int64)
    found = graph.add("GatherND", x.value, picks, batch_dims=len(shared))
    of_indices = [axis for axis in range(result.ndim) if axis not in numbers.offset_dims]
    places = [*(of_indices[axis] for axis in index_order[:-1]), *numbers.offset_dims]
    shape = tuple(result.shape[place] for place in places)
    return _transposed(graph, Operand(found, shape, x.dtype), np.argsort(places).tolist()).value


OTHERS: dict[str, Rule] = {
    "reshape": _reshape,
    "squeeze": _reshape,
    "transpose": _transpose,
    "concatenate": _concatenate,
    "stack": _stack,
    "slice": _slice,
    "iota": _iota,
    "reduce_sum": _reduction("ReduceSum"),
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "argmax": _argmax,
    "dot_general": _product,
    "gather": _gather,
}


# ONNX has these as one operator, and for one row the time goes by the number of operators.


def _onnx_gelu(z: Any) -> Any:
    return gelu(z)


FUSED: dict[str, Rule] = {_onnx_gelu.__name__: _same("Gelu", approximate="tanh")}


def with_fused_gelu(net: Network) -> Network:
    """The same network, whose trace shows each gelu as one call."""
    usual = ACTIVATIONS["gelu"]
    marked = replace(usual, forward=jax.jit(_onnx_gelu))
    layers = (replace(x, activation=marked) if x.activation == usual else x for x in net.layers)
    return replace(net, layers=tuple(layers))
