"""The INT8 form of a graph."""

import logging
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime import InferenceSession, quantization

from picking_perception.core.arrays import Array
from picking_perception.detection import graph
from picking_perception.detection.runtimes.residuals import dequantized


class _Calibration(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, images: Iterable[Array]) -> None:
        self._images = iter(images)

    def get_next(self) -> dict[str, Array] | None:
        image = next(self._images, None)
        return None if image is None else {graph.INPUT: image}


def quantized(model: onnx.ModelProto, images: Sequence[Array]) -> onnx.ModelProto:
    """The graph in INT8, with ranges from `images`. Its heads stay in FP32, for exact boxes."""
    inner = graph.between_convolutions(model)
    feeding = {
        name for node in model.graph.node if inner.intersection(node.output) for name in node.input
    }
    heads = [n.name for n in model.graph.node if n.op_type == "Conv" and n.output[0] not in feeding]
    nodes = [
        n.name for n in model.graph.node if inner.intersection(n.output) and n.name not in heads
    ]
    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder) / "fp32.onnx", Path(folder) / "int8.onnx"
        onnx.save(model, source)
        logging.disable(logging.WARNING)  # It advises a preparation that export has already done.
        try:
            quantization.quantize_static(
                source,
                result,
                _Calibration(images),
                nodes_to_quantize=nodes,
                per_channel=True,
                # With 8-bit weights, sums overflow on CPUs that lack VNNI.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                extra_options={"CalibMovingAverage": True, "CalibMaxIntermediateOutputs": None},
            )
        finally:
            logging.disable(logging.NOTSET)
        int8 = onnx.load(result)
    _correct_biases(int8, model, images)
    return int8


def _mean_inputs(model: onnx.ModelProto, images: Sequence[Array]) -> dict[str, Array]:
    """By the name of each convolution's input, the mean of each of its channels."""
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    names = sorted({node.input[0] for node in model.graph.node if node.op_type == "Conv"})
    for name in names:
        probed.graph.node.append(helper.make_node("GlobalAveragePool", [name], [f"{name}/mean"]))
        probed.graph.output.append(
            helper.make_tensor_value_info(f"{name}/mean", TensorProto.FLOAT, None)
        )
    session = InferenceSession(probed.SerializeToString(), providers=["CPUExecutionProvider"])
    runs = [session.run([f"{n}/mean" for n in names], {graph.INPUT: image}) for image in images]
    return {n: np.mean(means, axis=0).ravel() for n, *means in zip(names, *runs, strict=True)}


def _correct_biases(int8: onnx.ModelProto, exact: onnx.ModelProto, images: Sequence[Array]) -> None:
    """Rounded kernels shift the mean of each channel. Biases undo that (Nagel et al. 2019)."""
    means = _mean_inputs(exact, images)
    originals = {node.name: node for node in exact.graph.node}
    kernels, stored = ({t.name: t for t in each.graph.initializer} for each in (exact, int8))
    makers = {n.output[0]: n for n in int8.graph.node if n.op_type == "DequantizeLinear"}
    for node in int8.graph.node:
        if node.op_type != "Conv" or len(node.input) < 3 or node.input[2] not in makers:
            continue
        source, kernel = originals[node.name].input[:2]
        errors = dequantized(makers[node.input[1]], stored) - numpy_helper.to_array(kernels[kernel])
        by_group = means[source].reshape(-1, errors.shape[1])
        inputs = by_group.repeat(len(errors) // len(by_group), axis=0)
        shifts = (errors.sum(axis=(2, 3)) * inputs).sum(axis=1)
        name, step = makers[node.input[2]].input[:2]
        bias = numpy_helper.to_array(stored[name]) - shifts / numpy_helper.to_array(stored[step])
        whole = np.rint(bias).clip(1 - 2**31, 2**31 - 1).astype(np.int32)
        stored[name].CopyFrom(numpy_helper.from_array(whole, name))
