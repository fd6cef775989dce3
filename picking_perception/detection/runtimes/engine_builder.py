"""From an ONNX graph to a TensorRT engine. `tensor_rt.build_engine` runs this as a program."""

import ctypes
import signal
import sys
from pathlib import Path
from typing import Any

import onnx

from picking_perception.core.errors import FAILURE_STATUS, InferenceError
from picking_perception.detection.graph import with_plain_weights
from picking_perception.detection.runtimes.catalogue import needs_cuda_12
from picking_perception.detection.runtimes.symmetric import with_symmetric_int8
from picking_perception.detection.runtimes.tensor_rt import library, logger

_WORKSPACE_BYTES = 1 << 30
_PR_SET_PDEATHSIG = 1


def full_precision_layers(network: Any, graph: bytes) -> list[Any]:
    """Those that the graph computes in FP32."""
    trt = library()
    typed = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph)).graph
    full = {
        value.name
        for value in (*typed.value_info, *typed.output)
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    }
    return [
        layer
        for layer in map(network.get_layer, range(network.num_layers))
        if layer.type not in (trt.LayerType.CAST, trt.LayerType.CONSTANT)
        and layer.get_output(0).name in full
    ]


def build(graph: bytes, precision: str) -> bytes:
    trt = library()
    graph = with_plain_weights(with_symmetric_int8(graph) if precision == "int8" else graph)
    builder = trt.Builder(logger())
    flags = trt.NetworkDefinitionCreationFlag
    # From 10 on, a strongly typed network takes its precision from the ONNX graph alone.
    typed = hasattr(flags, "STRONGLY_TYPED")
    network = builder.create_network(
        1 << int(flags.STRONGLY_TYPED if typed else flags.EXPLICIT_BATCH)
    )
    parser = trt.OnnxParser(network, logger())
    if not parser.parse(graph):
        causes = "; ".join(parser.get_error(index).desc() for index in range(parser.num_errors))
        raise InferenceError(f"TensorRT {trt.__version__} cannot read the model: {causes}")
    config = builder.create_builder_config()
    config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, _WORKSPACE_BYTES)
    if precision == "fp16" and not typed:
        config.set_flag(trt.BuilderFlag.FP16)
        # Once allowed FP16, TensorRT 8 uses it wherever it is faster, even to decode boxes.
        config.set_flag(trt.BuilderFlag.PREFER_PRECISION_CONSTRAINTS)
        for layer in full_precision_layers(network, graph):
            layer.precision = trt.float32
            layer.set_output_type(0, trt.float32)
    if precision == "int8" and not typed:
        config.set_flag(trt.BuilderFlag.INT8)
    engine = builder.build_serialized_network(network, config)
    if engine is None:
        hint = " (a GTX 10-series GPU needs 8.6)" if typed and needs_cuda_12() else ""
        raise InferenceError(
            f"TensorRT {trt.__version__} cannot build an engine{hint}: {logger().take_errors()}"
        )
    return bytes(engine)


def main(precision: str, result: str) -> int:
    """Reads the graph from standard input. The `result` file gets the engine, or why not."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler would wait for TensorRT.
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # Ends with whoever wants it.
    try:
        Path(result).write_bytes(build(sys.stdin.buffer.read(), precision))
    except InferenceError as error:
        Path(result).write_bytes(str(error).encode())
        return FAILURE_STATUS
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
