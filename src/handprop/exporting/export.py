"""`export`: write a network or a table model as one ONNX file."""

from __future__ import annotations  # so that `inspect.signature` needs no TableModel

import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from handprop.core.batch import batch_forward
from handprop.core.network import Network
from handprop.interface.networks import expect_network
from handprop.storage.container import StrPath, expect_writable, write_atomically
from handprop.training.state import TrainState, trained_network

if TYPE_CHECKING:
    from handprop.tables.model import TableModel

ONNX_MARK = b"\x12\x08handprop"  # the producer's name, as a protocol buffer spells it


def export(
    path: StrPath, model: Network | TrainState | TableModel, *, coverage: float | None = None
) -> dict[str, dict[str, str]]:
    """Write one ONNX file, which onnxruntime runs with no JAX and no handprop.

    A table model takes one input for each column that it uses. With a `coverage`, a regression also
    gives its range. A network takes `inputs`, and its `prediction` is that of `predict`.

    Returns what each of the "inputs" and "outputs" holds. The file says that too.
    """
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError('exporting needs the onnx extra: pip install "handprop[onnx]"')
    if not isinstance(path, str | Path) and not hasattr(path, "__fspath__"):
        raise TypeError("export takes a path and then a network or a table model")
    expect_writable(path, "file that handprop exported", ONNX_MARK)
    model = getattr(model, "model_", model)  # of an estimator
    model = trained_network(model) if isinstance(model, TrainState) else model
    with jax.enable_x64(True):
        if hasattr(model, "networks") and not isinstance(model, Network):
            from handprop.exporting.table import table_graph  # `import handprop` loads no tables

            made = table_graph(model, coverage)
        elif coverage is not None:
            raise ValueError("only a table model has ranges")
        else:
            made = _network_graph(model)
    write_atomically(path, made.SerializeToString())
    sides = {"inputs": made.graph.input, "outputs": made.graph.output}
    return {side: {v.name: v.doc_string for v in values} for side, values in sides.items()}


def _network_graph(net: Any) -> Any:
    from handprop.exporting.conversion import Rows, convert
    from handprop.exporting.graph import Graph

    expect_network(net)
    dtype = np.promote_types(net.first_array.dtype, np.float32)  # runtimes have few 16-bit kernels
    net = jax.tree.map(lambda array: np.asarray(array, dtype), net)
    graph, (first, *_, last) = Graph(["inputs", "prediction"]), net.sizes
    rows = Rows(graph.input("inputs", dtype, [first], f"{dtype}: [rows, {first}]"), dtype, (first,))
    outputs = convert(graph, lambda xs: batch_forward(net, xs).output, rows)
    graph.output("prediction", outputs.name, outputs.dtype, [last], f"{dtype}: [rows, {last}]")
    return graph.finished({})
