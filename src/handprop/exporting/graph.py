"""An ONNX graph under construction. A value is its name there, and an array is a constant."""

import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import handprop

# The oldest versions that can split text, and look up float64 keys.
OPSETS, IR_VERSION = {"": 20, "ai.onnx.ml": 4}, 9
MOST_BYTES = 2**31 - 1  # of a protocol buffer


def element_type(dtype: Any) -> int:
    if np.dtype(dtype).kind in "UO":
        return int(onnx.TensorProto.STRING)
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def tensor(array: Any, name: str = "") -> onnx.TensorProto:
    array = np.asarray(array)
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name)


class Graph:
    def __init__(self, reserved: Collection[str]) -> None:
        """`reserved` are the names that the inputs and outputs will have."""
        self._names = (name for i in itertools.count() if (name := f"_{i}") not in reserved)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []

    def input(self, name: str, dtype: Any, shape: Sequence[int], meaning: str) -> str:
        """`shape` is that of one row."""
        self._inputs.append(_described(name, dtype, shape, meaning))
        return name

    def output(self, name: str, value: str, dtype: Any, shape: Sequence[int], meaning: str) -> None:
        self._nodes.append(helper.make_node("Identity", [value], [name]))
        self._outputs.append(_described(name, dtype, shape, meaning))

    def add(self, operator: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """The result of an operator. A runtime that fails there shows the node's `name`."""
        results = [next(self._names) for _ in range(2 if operator == "StringSplit" else 1)]
        domain = "ai.onnx.ml" if operator == "LabelEncoder" else ""
        names = [self.named(each) for each in inputs]
        self._nodes.append(
            helper.make_node(operator, names, results, name, "", domain, **attributes)
        )
        return results[0]

    def named(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        self._constants.append(tensor(value, next(self._names)))
        return self._constants[-1].name

    def cast(self, value: Any, dtype: Any, name: str = "") -> str:
        return self.add("Cast", value, to=element_type(dtype), name=name)

    def look_up(self, value: str, table: dict[Any, Any], default: Any) -> str:
        keys, values = tensor(list(table)), tensor(np.array(list(table.values()), type(default)))
        return self.add(
            "LabelEncoder",
            value,
            keys_tensor=keys,
            values_tensor=values,
            default_tensor=tensor([default]),
        )

    def finished(self, metadata: dict[str, str]) -> onnx.ModelProto:
        """The model, without whatever no output needs."""
        needed, nodes = {output.name for output in self._outputs}, []
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in needed]
        if sum(len(constant.raw_data) for constant in constants) > MOST_BYTES:
            raise ValueError("the model is too large for one ONNX file, which holds up to 2 GB")
        model = helper.make_model(
            helper.make_graph(nodes[::-1], "handprop", self._inputs, self._outputs, constants),
            opset_imports=[helper.make_opsetid(*each) for each in OPSETS.items()],
            ir_version=IR_VERSION,
            producer_name="handprop",
            producer_version=handprop.__version__,
        )
        helper.set_model_props(model, metadata)
        return model


def _described(name: str, dtype: Any, shape: Sequence[int], meaning: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["rows", *shape], meaning)
