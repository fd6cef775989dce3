"""The stored INT8 graph, which is quantized for CPUs, in the form that TensorRT demands.

TensorRT takes only signed values with a zero point of 0, and no quantized bias. Every quantized
convolution ends in INT8, since TensorRT 8.6 may have no kernel for one that ends in a float.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from picking_perception.core.arrays import Array
from picking_perception.detection.graph import replace_nodes
from picking_perception.detection.runtimes.residuals import (
    acts_as_relu,
    channel_axis,
    dequantized,
    residual_branches,
)

_LARGEST = 127


class _Rewriter:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self._sources = {
            node.output[0]: node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"
        }
        self._unrounded = {branch.dequantize.output[0] for branch in residual_branches(graph)}
        self._renamed: dict[str, str] = {}

    def add(self, node: onnx.NodeProto) -> None:
        if node.op_type == "DequantizeLinear":
            scale, zero = (numpy_helper.to_array(self.weights[name]) for name in node.input[1:])
            if node.input[0] in self.weights:
                self._weights(node, scale)
            else:
                self._activation(node, scale, zero.astype(np.float32))
        elif node.op_type != "QuantizeLinear":
            node.input[:] = [self._renamed.get(name, name) for name in node.input]
            self.nodes.append(node)

    def _weights(self, node: onnx.NodeProto, scale: Array) -> None:
        values, result = dequantized(node, self.weights), node.output[0]
        if self.weights[node.input[0]].data_type == onnx.TensorProto.INT8 and values.ndim > 1:
            plain = self._constant(f"{result}/plain", values)
            self._round_trip(plain, result, scale, axis=channel_axis(node))
        else:
            self._constant(result, values)

    def _activation(self, node: onnx.NodeProto, scale: Array, zero: Array) -> None:
        source, result = self._sources[node.input[0]], node.output[0]
        if acts_as_relu(node, self.weights):
            self.nodes.append(helper.make_node("Relu", [source], [f"{result}/positive"]))
            source = f"{result}/positive"
        if result in self._unrounded:  # So a convolution and its sum become one kernel.
            self._renamed[result] = source
        else:
            self._round_trip(source, result, scale * np.maximum(zero, 255 - zero) / _LARGEST)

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
