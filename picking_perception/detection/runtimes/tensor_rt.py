"""Native TensorRT, 8.6 to 11, or TensorRT-RTX: an engine built from ONNX on the device."""

import importlib
import importlib.util
from collections.abc import Mapping
from functools import cache
from typing import Any

import onnx

from picking_perception.core.arrays import Array
from picking_perception.core.errors import InferenceError
from picking_perception.detection.graph import with_plain_weights
from picking_perception.detection.runtimes.engine_cache import CachedEngine
from picking_perception.detection.runtimes.session import Job, Session
from picking_perception.detection.runtimes.symmetric import with_symmetric_int8

_WORKSPACE_BYTES = 1 << 30
# TensorRT 8's own nptype() fails on NumPy 1.24 and later.
_NUMPY_TYPES = {
    "FLOAT": "f4",
    "HALF": "f2",
    "INT32": "i4",
    "INT64": "i8",
    "UINT8": "u1",
    "BOOL": "?",
}


@cache
def library() -> Any:
    """TensorRT if it is installed, or else TensorRT-RTX."""
    if importlib.util.find_spec("tensorrt") or not importlib.util.find_spec("tensorrt_rtx_libs"):
        return importlib.import_module("tensorrt")
    importlib.import_module("tensorrt_rtx_libs")
    return importlib.import_module("tensorrt_rtx_bindings")


@cache
def _logger() -> Any:
    """One for the whole process, as TensorRT demands. It keeps errors for our own messages."""
    trt = library()

    class Logger(trt.ILogger):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self.last_error = ""

        def log(self, severity: Any, message: str) -> None:
            if int(severity) <= int(trt.ILogger.ERROR):
                self.last_error = message

    return Logger()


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


def build_engine(graph: bytes, precision: str) -> bytes:
    trt = library()
    graph = with_plain_weights(with_symmetric_int8(graph) if precision == "int8" else graph)
    builder = trt.Builder(_logger())
    flags = trt.NetworkDefinitionCreationFlag
    # From 10 on, a strongly typed network takes its precision from the ONNX graph alone.
    typed = hasattr(flags, "STRONGLY_TYPED")
    network = builder.create_network(
        1 << int(flags.STRONGLY_TYPED if typed else flags.EXPLICIT_BATCH)
    )
    parser = trt.OnnxParser(network, _logger())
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
        raise InferenceError(
            f"TensorRT {trt.__version__} cannot build an engine (a GTX 10-series GPU needs "
            f"TensorRT 8.6): {_logger().last_error}"
        )
    return bytes(engine)


class TensorRtSession(Session):
    def __init__(self, job: Job) -> None:
        from picking_perception.detection.runtimes.cuda import Stream, gpu_identity

        trt, gpu = library(), gpu_identity()
        self._runtime = trt.Runtime(_logger())
        self._engine = self._load(job, gpu)
        self._context = self._engine.create_execution_context()
        if self._context is None:
            raise InferenceError(f"TensorRT cannot start the engine: {_logger().last_error}")
        self._stream = Stream()
        try:
            buffers = {}
            for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
                dtype = _NUMPY_TYPES[self._engine.get_tensor_dtype(name).name]
                buffers[name] = self._stream.allocate(
                    tuple(self._engine.get_tensor_shape(name)), dtype
                )
                self._context.set_tensor_address(name, buffers[name].device)
            taken = (
                n for n in buffers if self._engine.get_tensor_mode(n) == trt.TensorIOMode.INPUT
            )
            image = buffers.pop(next(taken))
            self._stream.record(image, self._context.execute_async_v3, list(buffers.values()))
        except BaseException:
            self._stream.close()
            raise
        self.input = image.host
        self._outputs = {name: buffer.host for name, buffer in buffers.items()}

    def _load(self, job: Job, gpu: str) -> Any:
        trt = library()
        version = f"{trt.__name__} {trt.__version__}"
        cached = CachedEngine.of(job.graph, gpu=gpu, tensorrt=version, precision=job.precision)
        stored = cached.read()
        if stored and (engine := self._runtime.deserialize_cuda_engine(stored)) is not None:
            return engine
        width, height = job.size
        job.on_progress(
            f"building a TensorRT engine for {width}x{height} on {gpu}: this takes minutes, once"
        )
        built = build_engine(job.graph, job.precision)
        if (engine := self._runtime.deserialize_cuda_engine(built)) is None:
            raise InferenceError(f"TensorRT cannot load its own engine: {_logger().last_error}")
        try:
            cached.write(built)
        except OSError as error:
            job.on_progress(
                f"the engine cannot be kept, so set XDG_CACHE_HOME to a writable folder: {error}"
            )
        return engine

    def run(self) -> Mapping[str, Array]:
        self._stream.run()
        return self._outputs

    def close(self) -> None:
        # The pinned memory is about to be freed, and a late write to it would crash the process.
        self.input, self._outputs = self.input.copy(), {}
        self._stream.close()
