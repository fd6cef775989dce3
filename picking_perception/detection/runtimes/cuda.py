"""Memory, a stream and a CUDA graph, through NVIDIA's cuda-bindings."""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
from cuda.bindings import runtime as cudart

from picking_perception.arrays import Array
from picking_perception.errors import InferenceError


def _checked(result: tuple[Any, ...]) -> Any:
    """Every call returns its status, then its value if it has one."""
    if result[0] == cudart.cudaError_t.cudaErrorInsufficientDriver:
        raise InferenceError(
            "cuda-bindings is newer than the driver: install the major version of the CUDA that "
            "nvidia-smi shows, such as 'cuda-bindings<13'"
        )
    if result[0] != cudart.cudaError_t.cudaSuccess:
        raise InferenceError(f"CUDA reports {result[0].name}: check the driver with nvidia-smi")
    return result[1] if len(result) > 1 else None


def gpu_identity() -> str:
    """The name and compute capability of the GPU in use."""
    properties = _checked(cudart.cudaGetDeviceProperties(_checked(cudart.cudaGetDevice())))
    name = properties.name.decode().rstrip("\0")
    return f"{name} (sm_{properties.major}{properties.minor})"


def _not_recorded() -> None:
    raise InferenceError("the GPU stream holds no network")


@dataclass(frozen=True)
class Buffer:
    """Pinned memory on the host, and its twin on the GPU."""

    host: Array
    device: int


class Stream:
    """Owns the buffers, and replays upload, network and download as one launch."""

    def __init__(self) -> None:
        self._cleanup = ExitStack()
        self._stream = _checked(cudart.cudaStreamCreateWithFlags(cudart.cudaStreamNonBlocking))
        self._cleanup.callback(cudart.cudaStreamDestroy, self._stream)
        self._launch: Callable[[], None] = _not_recorded

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        host = _checked(cudart.cudaMallocHost(size))
        self._cleanup.callback(cudart.cudaFreeHost, host)
        device = _checked(cudart.cudaMalloc(size))
        self._cleanup.callback(cudart.cudaFree, device)
        memory = (ctypes.c_uint8 * size).from_address(int(host))
        return Buffer(np.frombuffer(memory, dtype).reshape(shape), int(device))

    def record(self, image: Buffer, enqueue: Callable[[int], bool], outputs: list[Buffer]) -> None:
        """`enqueue` puts the network on the stream that it is given, and says if that worked."""
        kinds = cudart.cudaMemcpyKind

        def copy(to: int, source: int, size: int, kind: Any) -> None:
            _checked(cudart.cudaMemcpyAsync(to, source, size, kind, self._stream))

        def work() -> None:
            copy(
                image.device,
                image.host.ctypes.data,
                image.host.nbytes,
                kinds.cudaMemcpyHostToDevice,
            )
            if not enqueue(int(self._stream)):
                raise InferenceError("the GPU did not accept the network")
            for out in outputs:
                copy(
                    out.host.ctypes.data, out.device, out.host.nbytes, kinds.cudaMemcpyDeviceToHost
                )

        # The first run allocates and loads kernels, which a capture does not allow.
        self._launch = work
        self.run()
        mode = cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        _checked(cudart.cudaStreamBeginCapture(self._stream, mode))
        try:
            try:
                work()
            finally:
                graph = _checked(cudart.cudaStreamEndCapture(self._stream))
                self._cleanup.callback(cudart.cudaGraphDestroy, graph)
            ready = _checked(cudart.cudaGraphInstantiateWithFlags(graph, 0))
        except InferenceError:
            cudart.cudaGetLastError()
            return  # Some layers cannot be captured. They still run, launched one by one.
        self._cleanup.callback(cudart.cudaGraphExecDestroy, ready)
        self._launch = lambda: _checked(cudart.cudaGraphLaunch(ready, self._stream))

    def run(self) -> None:
        self._launch()
        _checked(cudart.cudaStreamSynchronize(self._stream))

    def close(self) -> None:
        self._launch = _not_recorded
        self._cleanup.close()
