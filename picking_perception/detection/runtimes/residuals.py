"""The INT8 graph's residual branches: convolutions whose result is only added to something.

The file rounds a branch, and then the sum. OpenVINO and TensorRT fuse the two steps, and round
once. ONNX Runtime does as the file says.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from picking_perception.core.arrays import Array
from picking_perception.detection.graph import replace_nodes

_BRANCH = ["Conv", "QuantizeLinear", "DequantizeLinear", "Add"]
_MOST_SPREAD = 8
"""How many times the median channel the largest may be, for one step to serve them all."""


@dataclass(frozen=True)
class Branch:
    convolution: onnx.NodeProto
    quantize: onnx.NodeProto
    dequantize: onnx.NodeProto


def residual_branches(graph: onnx.GraphProto) -> list[Branch]:
    weights = {tensor.name: tensor for tensor in graph.initializer}
    users = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            users[name].append(node)
    branches = []
    for node in graph.node:
        chain = [node]
        while len(chain) < len(_BRANCH) and len(following := users[chain[-1].output[0]]) == 1:
            chain += following
        if [each.op_type for each in chain] == _BRANCH and not acts_as_relu(chain[1], weights):
            branches.append(Branch(*chain[:3]))
    return branches


def acts_as_relu(rounding: onnx.NodeProto, weights: Mapping[str, onnx.TensorProto]) -> bool:
    """The quantizer leaves a ReLU out where an unsigned range starts at 0."""
    return not numpy_helper.to_array(weights[rounding.input[2]]).any()


def channel_axis(dequantize: onnx.NodeProto) -> int:
    return next((each.i for each in dequantize.attribute if each.name == "axis"), 1)


def dequantized(node: onnx.NodeProto, weights: Mapping[str, onnx.TensorProto]) -> Array:
    """What a DequantizeLinear of stored weights gives."""
    stored, scale, zero = (numpy_helper.to_array(weights[name]) for name in node.input)
    shape = [-1 if index == channel_axis(node) else 1 for index in range(stored.ndim)]
    centred = stored - zero.astype(np.float32).reshape(shape)
    return np.asarray(centred * scale.reshape(shape), np.float32)


def with_uneven_branches_in_fp32(serialized: bytes) -> bytes:
    """Rounded at the step of its largest channel, such a branch loses its small ones altogether.

    The other branches lose little, and are faster in INT8.
    """
    model = onnx.load_from_string(serialized)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    makers = {node.output[0]: node for node in graph.node}
    dropped: set[str] = set()
    for branch in residual_branches(graph):
        learnt = {
            name: dequantized(makers[name], weights)
            for name in branch.convolution.input[1:]
            if name in makers and makers[name].op_type == "DequantizeLinear"
        }
        if (kernel := learnt.get(branch.convolution.input[1])) is None:
            continue
        gains = np.linalg.norm(kernel.reshape(len(kernel), -1), axis=1)
        if gains.max() > _MOST_SPREAD * np.median(gains):
            weights |= {name: numpy_helper.from_array(each, name) for name, each in learnt.items()}
            dropped |= {*learnt, branch.quantize.output[0]}
            branch.dequantize.CopyFrom(
                onnx.helper.make_node(
                    "Identity", branch.convolution.output, branch.dequantize.output
                )
            )
    kept = [node for node in graph.node if node.output[0] not in dropped]
    replace_nodes(graph, kept, weights.values())
    return bytes(model.SerializeToString())
