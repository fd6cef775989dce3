"""The ONNX graph that a runtime is given: a uint8 image of one fixed size in, in one precision."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, helper, numpy_helper

from picking_perception.core.errors import ModelError
from picking_perception.detection.decode import PROTOTYPE_STRIDE, PROTOTYPES, SCENE
from picking_perception.detection.resize import Size

INPUT = "image"
_LEARNT = ("Conv", "ConvTranspose", "Gemm")


def read_graph(path: Path) -> onnx.ModelProto:
    try:
        model = onnx.load(path)
    except (DecodeError, OSError, onnx.checker.ValidationError) as error:
        raise ModelError(f"{path} is not a readable ONNX file: {error}") from error
    if not model.graph.input or not model.graph.output:
        raise ModelError(f"{path} is not a readable ONNX file: it has no inputs or outputs")
    return model


def shape_of(value: onnx.ValueInfoProto) -> list[int]:
    """Zero stands for a dimension that is not fixed."""
    return [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]


def for_images(model: onnx.ModelProto, size: Size) -> None:
    """Makes the graph take one uint8 image (1, height, width, 3) of this size."""
    graph, old = model.graph, model.graph.input[0]
    kind = old.type.tensor_type.elem_type
    if kind != TensorProto.UINT8:
        # Other tools' exports take channels first, from 0 to 1.
        scale = np.array(1 / 255, helper.tensor_dtype_to_np_dtype(kind))
        graph.initializer.append(numpy_helper.from_array(scale, "image/scale"))
        steps = [
            helper.make_node("Cast", ["image/bytes"], ["image/cast"], to=kind),
            helper.make_node("Transpose", ["image/cast"], ["image/planes"], perm=[0, 3, 1, 2]),
            helper.make_node("Mul", ["image/planes", "image/scale"], [old.name]),
        ]
        for step in reversed(steps):
            graph.node.insert(0, step)
    name = old.name if kind == TensorProto.UINT8 else "image/bytes"
    old.CopyFrom(helper.make_tensor_value_info(name, TensorProto.UINT8, [1, size[1], size[0], 3]))
    del graph.value_info[:]
    for output in graph.output:
        if output.name in (PROTOTYPES, SCENE):
            *_, rows, columns = output.type.tensor_type.shape.dim
            columns.dim_value, rows.dim_value = (side // PROTOTYPE_STRIDE for side in size)


def replace_nodes(
    graph: onnx.GraphProto, nodes: list[onnx.NodeProto], weights: Iterable[TensorProto]
) -> None:
    """Weights that none of the nodes uses are left out."""
    used = {name for node in nodes for name in node.input}
    kept = [tensor for tensor in weights if tensor.name in used]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))


def with_plain_weights(serialized: bytes) -> bytes:
    """The graph with casts of its weights done now. TensorRT 8 would do them in every run."""
    model = onnx.load_from_string(serialized)
    graph, nodes = model.graph, []
    weights = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Cast" and node.input[0] in weights:
            kind = helper.tensor_dtype_to_np_dtype(helper.get_node_attr_value(node, "to"))
            values = numpy_helper.to_array(weights[node.input[0]]).astype(kind)
            weights[node.output[0]] = numpy_helper.from_array(values, node.output[0])
        else:
            nodes.append(node)
    replace_nodes(graph, nodes, weights.values())
    return bytes(model.SerializeToString())


def between_convolutions(model: onnx.ModelProto) -> set[str]:
    """The tensors of features: from the first learnt layer's output to those of the last ones."""
    after_first: set[str] = set()
    for node in model.graph.node:
        passes_on = node.op_type != "Shape" and after_first.intersection(node.input)
        if node.op_type in _LEARNT or passes_on:
            after_first.update(node.output)
    before_last: set[str] = set()
    for node in reversed(model.graph.node):
        if node.op_type in ("GridSample", "Shape"):
            # Through these, an R-CNN's box arithmetic leads on to more layers.
            before_last.difference_update(node.output)
        elif node.op_type in _LEARNT or before_last.intersection(node.output):
            before_last.update(node.input, node.output)
    return after_first & before_last


def to_half(model: onnx.ModelProto) -> None:
    """Puts all from the first convolution to the last in FP16. Decoding boxes needs FP32."""
    graph = model.graph
    inferred = onnx.shape_inference.infer_shapes(model).graph
    floats = {
        v.name
        for v in (*inferred.value_info, *graph.output)
        if v.type.tensor_type.elem_type == TensorProto.FLOAT
    }
    floats |= {
        weights.name for weights in graph.initializer if weights.data_type == TensorProto.FLOAT
    }

    inner = between_convolutions(model) & floats
    nodes: list[onnx.NodeProto] = []
    made: set[str] = set()

    def cast(source: str, result: str, kind: int) -> str:
        if result not in made:
            made.add(result)
            nodes.append(helper.make_node("Cast", [source], [result], to=kind))
        return result

    for node in graph.node:
        half = node.op_type != "Cast" and bool(inner.intersection(node.output))
        # Resize's scales are FP32 whatever its data is.
        for index, name in enumerate(
            node.input[: 1 if half and node.op_type == "Resize" else None]
        ):
            if half and name in floats:
                node.input[index] = cast(name, f"{name}/half", TensorProto.FLOAT16)
            elif f"{name}/half" in made and name in inner:
                cast(f"{name}/half", name, TensorProto.FLOAT)
        for index, name in enumerate(node.output):
            if half:
                node.output[index] = f"{name}/half"
                made.add(f"{name}/half")
            else:
                made.add(name)
        nodes.append(node)
    for output in graph.output:
        if output.name in inner:
            cast(f"{output.name}/half", output.name, TensorProto.FLOAT)
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
