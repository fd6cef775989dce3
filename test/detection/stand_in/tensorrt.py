"""A stand-in for TensorRT, over the stand-in driver. An engine is the graph, run by ONNX Runtime.

STAND_IN_TROUBLE, which reaches the builder's process too, names what goes wrong.
"""

import ctypes
import os
import resource
import signal
import weakref
from enum import IntEnum
from pathlib import Path
from types import SimpleNamespace

import numpy as np

__version__ = "10.3.0"
NetworkDefinitionCreationFlag = IntEnum("Flag", ["STRONGLY_TYPED"])
MemoryPoolType = IntEnum("MemoryPoolType", ["WORKSPACE"])
BuilderFlag = IntEnum("BuilderFlag", ["FP16", "INT8", "PREFER_PRECISION_CONSTRAINTS"])
TensorIOMode = IntEnum("TensorIOMode", ["INPUT", "OUTPUT"])
DataType = IntEnum("DataType", ["FLOAT", "UINT8", "INT32"])
_DTYPES = {DataType.FLOAT: np.float32, DataType.UINT8: np.uint8, DataType.INT32: np.int32}
_HEADER = b"engine\0"
_Kernel = ctypes.CFUNCTYPE(None)

driver = ctypes.CDLL("libcuda.so.1")
driver.launch.argtypes = (ctypes.c_size_t, _Kernel, ctypes.c_int)
driver.device_bytes.argtypes = (ctypes.c_size_t, ctypes.c_size_t)
driver.device_bytes.restype = ctypes.POINTER(ctypes.c_uint8)
on_gpu = weakref.WeakSet()
"""The engines and execution contexts that hold the GPU's memory."""


def _trouble():
    return os.environ.get("STAND_IN_TROUBLE", "")


class ILogger:
    ERROR, WARNING = 1, 2


class Builder:
    def __init__(self, logger):
        self._logger = logger

    def create_network(self, flags):
        (needed,) = NetworkDefinitionCreationFlag
        assert flags == 1 << needed
        return SimpleNamespace(graph=None, is_typed=needed.name == "STRONGLY_TYPED")

    def create_builder_config(self):
        flags = set()
        return SimpleNamespace(flags=flags, set_flag=flags.add, set_memory_pool_limit=lambda *_: 0)

    def build_serialized_network(self, network, config):
        if _trouble().startswith("SIG"):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.raise_signal(signal.Signals[_trouble()])
        if _trouble() == "endless":
            Path(os.environ["XDG_CACHE_HOME"], "builder").write_text(str(os.getpid()))
            signal.pause()
        if _trouble() == "no kernel":
            self._logger.log(ILogger.WARNING, "TF32 is not supported")
            self._logger.log(ILogger.ERROR, f"no implementation for node /a/Conv in {Path.home()}")
            self._logger.log(ILogger.ERROR, "Assertion engine != nullptr failed")
            return None
        # A typed network refuses these flags, and any other needs INT8 if it is quantized.
        is_quantized = b"QuantizeLinear" in network.graph
        assert not (network.is_typed and config.flags)
        assert network.is_typed or is_quantized == (BuilderFlag.INT8 in config.flags)
        return memoryview(_HEADER + network.graph)


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, graph):
        self._network.graph = graph
        return True


class Runtime:
    def __init__(self, logger):
        driver.demand_context()
        self._logger = logger

    def deserialize_cuda_engine(self, stored):
        driver.demand_context()
        assert stored.startswith(_HEADER), "TensorRT may crash on a damaged engine"
        if _trouble() == "unloadable":
            self._logger.log(ILogger.ERROR, "the engine is for another device")
            return None
        return _Engine(stored.removeprefix(_HEADER))


class _Engine:
    def __init__(self, graph):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        # Unfused, as ONNX Runtime's own signed INT8 overflows on some CPUs.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        self.session = onnxruntime.InferenceSession(graph, options)
        (self.image,) = self.session.get_inputs()
        # Nothing promises that the input comes first.
        self.tensors = {each.name: each for each in (*self.session.get_outputs(), self.image)}
        self.num_io_tensors = len(self.tensors)
        on_gpu.add(self)

    def get_tensor_name(self, index):
        return list(self.tensors)[index]

    def get_tensor_mode(self, name):
        return TensorIOMode.INPUT if name == self.image.name else TensorIOMode.OUTPUT

    def get_tensor_dtype(self, name):
        return DataType[self.tensors[name].type.removeprefix("tensor(")[:-1].upper()]

    def get_tensor_shape(self, name):
        return (1, -1) if _trouble() == "free shape" else self.tensors[name].shape

    def create_execution_context(self):
        driver.demand_context()
        return None if _trouble() == "no memory" else _Context(self)


class _Context:
    def __init__(self, engine):
        self._engine, self._addresses, self._has_run = engine, {}, False
        compute = weakref.WeakMethod(self._compute)
        self._kernel = _Kernel(lambda: compute()())
        on_gpu.add(self)

    def set_tensor_address(self, name, address):
        self._addresses[name] = address
        return name in self._engine.tensors

    def execute_async_v3(self, stream_handle):
        assert self._addresses.keys() == self._engine.tensors.keys()
        # The first run allocates.
        is_capturable, self._has_run = self._has_run and _trouble() != "uncapturable", True
        return not driver.launch(stream_handle, self._kernel, is_capturable)

    def _compute(self):
        session, image = self._engine.session, self._engine.image.name
        results = session.run(None, {image: self._tensor(image)})
        for output, result in zip(session.get_outputs(), results, strict=True):
            self._tensor(output.name)[:] = 0 if _trouble() == "wrong" else result

    def _tensor(self, name):
        shape, dtype = (
            self._engine.tensors[name].shape,
            _DTYPES[self._engine.get_tensor_dtype(name)],
        )
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        memory = np.ctypeslib.as_array(driver.device_bytes(self._addresses[name], size), [size])
        return memory.view(dtype).reshape(shape)
