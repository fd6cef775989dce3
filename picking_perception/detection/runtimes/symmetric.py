"""The stored INT8 graph, which is quantized for CPUs, in the form that TensorRT demands.

TensorRT takes only signed values with a zero point of 0, and no quantized bias.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from picking_perception.core.arrays import Array
from picking_perception.detection.graph import replace_nodes

_WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_LARGEST = 127


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self._sources = {
            node.output[0]: node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"
        }
        self._rounded = {output.name for output in graph.output} | {
            name for node in graph.node if node.op_type in _WEIGHTED for name in node.input
        }
        self._renamed: dict[str, str] = {}

    def add(self, node: onnx.NodeProto) -> None:
        if node.op_type == "DequantizeLinear":
            scale, zero = (numpy_helper.to_array(self.weights[name]) for name in node.input[1:])
            replace = self._weights if node.input[0] in self.weights else self._activation
            replace(node, scale, zero.astype(np.float32))
        elif node.op_type != "QuantizeLinear":
            node.input[:] = [self._renamed.get(name, name) for name in node.input]
            self.nodes.append(node)

    def _weights(self, node: onnx.NodeProto, scale: Array, zero: Array) -> None:
        stored = numpy_helper.to_array(self.weights[node.input[0]])
        axis = next((each.i for each in node.attribute if each.name == "axis"), 1)
        shape = [-1 if index == axis else 1 for index in range(stored.ndim)]
        values = ((stored - zero.reshape(shape)) * scale.reshape(shape)).astype(np.float32)
        result = node.output[0]
        if stored.dtype == np.int8 and stored.ndim > 1:
            self._round_trip(self._constant(f"{result}/plain", values), result, scale, axis=axis)
        else:
            self._constant(result, values)

    def _activation(self, node: onnx.NodeProto, scale: Array, zero: Array) -> None:
        source, result = self._sources[node.input[0]], node.output[0]
        if zero == 0:  # An unsigned range that starts at 0 may stand in for a ReLU.
            self.nodes.append(helper.make_node("Relu", [source], [f"{result}/positive"]))
            source = f"{result}/positive"
        if result in self._rounded:
            self._round_trip(source, result, scale * np.maximum(zero, 255 - zero) / _LARGEST)
        else:  # Unrounded, a convolution and the sum that follows it become one kernel.
            self._renamed[result] = source

    def _round_trip(self, source: str, result: str, scale: Array, axis: int | None = None) -> None:
        terms = [
            self._constant(f"{result}/scale", np.asarray(scale, np.float32)),
            self._constant(f"{result}/zero", np.zeros(scale.shape, np.int8)),
        ]
        rounded = f"{result}/int8"
        self.nodes += [
            helper.make_node("QuantizeLinear", [source, *terms], [rounded], axis=axis),
            helper.make_node("DequantizeLinear", [rounded, *terms], [result], axis=axis),
        ]

    def _constant(self, name: str, values: Array) -> str:
        self.weights[name] = numpy_helper.from_array(values, name)
        return name


def with_symmetric_int8(serialized: bytes) -> bytes:
    model = onnx.load_from_string(serialized)
    graph, rewriter = model.graph, _Rewriter(model.graph)
    for node in graph.node:
        rewriter.add(node)
    replace_nodes(graph, rewriter.nodes, rewriter.weights.values())
    return bytes(model.SerializeToString())
