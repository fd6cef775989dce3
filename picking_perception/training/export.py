"""From a trained network to the files that runtimes load."""

import io
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper

from picking_perception.core.arrays import Array, Image
from picking_perception.core.files import whole_file
from picking_perception.detection import graph
from picking_perception.detection.card import SIZE_STEP
from picking_perception.detection.decode import PROTOTYPES, SCENE, decode_candidates
from picking_perception.detection.reference import Reference
from picking_perception.detection.resize import Resize, Size
from picking_perception.training.stored import Shortlist

_OPSET = 17
FAST_SHAPES = ((1, 0.55), (1, 0.75), (0.9, 0.9), (2, 1.1), (1.5, 1.1), (1.35, 1.35))
"""Wide, 4:3 and square, as shares of the usual longer side; then the same for large frames."""
SMALL_SHAPES = ((0.8, 0.45), (0.8, 0.6), (0.7, 0.7))
PAPER_SHAPES = ((1, 0.55), (1, 0.75), (1, 1))


def input_sizes(longest: int, shapes: Iterable[tuple[float, float]]) -> tuple[Size, ...]:
    sizes = []
    for shape in shapes:
        width, height = (SIZE_STEP * round(longest * share / SIZE_STEP) for share in shape)
        sizes += [(width, height), (height, width)]
    return tuple(dict.fromkeys(sizes))


@torch.no_grad()
def torch_reference(shortlist: Shortlist, image: Image, size: Size) -> Reference:
    """What torch itself finds, which the ONNX file is then held to in every runtime."""
    outputs = shortlist(torch.from_numpy(network_input(image, size)))
    named = dict(zip(shortlist.output_names, (output.numpy() for output in outputs), strict=True))
    resize = Resize.between((image.shape[1], image.shape[0]), size)
    return Reference.of(image, size, decode_candidates(named, resize, 1e-4))


def network_input(image: Image, size: Size) -> Array:
    canvas = np.empty((1, size[1], size[0], 3), np.uint8)
    Resize.between((image.shape[1], image.shape[0]), size).paint(image, canvas[0])
    return canvas


@torch.no_grad()
def to_onnx(shortlist: Shortlist, size: Size) -> onnx.ModelProto:
    """A graph with free height and width. Nothing in it depends on the size that is traced."""
    file, image = io.BytesIO(), torch.zeros((1, size[1], size[0], 3), dtype=torch.uint8)
    with warnings.catch_warnings():
        # The newer exporter starts at opset 18, past what TensorRT 8.6 reads.
        warnings.simplefilter("ignore", DeprecationWarning)
        warnings.simplefilter("ignore", torch.jit.TracerWarning)  # type: ignore[attr-defined]
        torch.onnx.export(
            shortlist,
            (image,),
            file,  # type: ignore[arg-type]
            input_names=[graph.INPUT],
            output_names=list(shortlist.output_names),
            dynamic_axes={graph.INPUT: {1: "height", 2: "width"}},
            opset_version=_OPSET,
            dynamo=False,
        )
    model = onnx.load_from_string(file.getvalue())
    for output, example in zip(model.graph.output, shortlist(image), strict=True):
        kind = output.type.tensor_type.elem_type
        is_map = output.name in (PROTOTYPES, SCENE)
        shape = [*example.shape[:2], "rows", "columns"] if is_map else example.shape
        output.CopyFrom(helper.make_tensor_value_info(output.name, kind, shape))
    return model


def with_small_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Kernels stored in FP16, which halves the file. Runtimes widen them again as they load."""
    small = onnx.ModelProto()
    small.CopyFrom(model)
    kernels = {node.input[1] for node in small.graph.node if node.op_type == "Conv"}
    for weights in small.graph.initializer:
        if (name := weights.name) in kernels:
            values = numpy_helper.to_array(weights).astype(np.float16)
            weights.CopyFrom(numpy_helper.from_array(values, f"{name}/stored"))
            widen = helper.make_node("Cast", [weights.name], [name], to=TensorProto.FLOAT)
            small.graph.node.insert(0, widen)
    return small


def write_graph(model: onnx.ModelProto, size: Size, path: Path) -> None:
    graph.for_images(model, size)
    with whole_file(path) as partial:
        onnx.save(model, partial)
