"""Memory, a stream and a CUDA graph, through NVIDIA's cuda-bindings.

Only the driver's API is used. The bindings bring a CUDA runtime of their own, which need not suit
the machine: on Arm it is the one for servers, not JetPack's.
"""

import ctypes
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from cuda.bindings import driver

from picking_perception.core.arrays import Array
from picking_perception.core.errors import InferenceError
from picking_perception.detection.runtimes.catalogue import compute_capability

_LONGEST_NAME = 256


def _checked(result: tuple[Any, ...]) -> Any:
    """Every call returns its status, then its value if it has one."""
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise InferenceError(f"CUDA reports {result[0].name}: check the driver with nvidia-smi")
    return result[1] if len(result) > 1 else None


@cache
def _first_gpu() -> tuple[Any, Any]:
    """The device, and its primary context, which TensorRT uses too."""
    _checked(driver.cuInit(0))
    device = _checked(driver.cuDeviceGet(0))
    return device, _checked(driver.cuDevicePrimaryCtxRetain(device))


def _enter_context() -> None:
    """Each thread must: the node loads a model in one thread, and runs it in another."""
    _checked(driver.cuCtxSetCurrent(_first_gpu()[1]))


def gpu_identity() -> str:
    """The name and compute capability of the GPU in use."""
    name = _checked(driver.cuDeviceGetName(_LONGEST_NAME, _first_gpu()[0])).partition(b"\0")[0]
    return "{} (sm_{}{})".format(name.decode(), *compute_capability() or ())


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
        _enter_context()
        self._cleanup = ExitStack()
        self._stream = _checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._cleanup.callback(driver.cuStreamDestroy, self._stream)
        self._launch: Callable[[], None] = _not_recorded

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        host = _checked(driver.cuMemAllocHost(size))
        self._cleanup.callback(driver.cuMemFreeHost, host)
        device = _checked(driver.cuMemAlloc(size))
        self._cleanup.callback(driver.cuMemFree, device)
        memory = (ctypes.c_uint8 * size).from_address(int(host))
        return Buffer(np.frombuffer(memory, dtype).reshape(shape), int(device))

    def record(self, image: Buffer, enqueue: Callable[[int], bool], outputs: list[Buffer]) -> None:
        """`enqueue` puts the network on the stream that it is given, and says if that worked."""
        stream, upload, download = self._stream, driver.cuMemcpyHtoDAsync, driver.cuMemcpyDtoHAsync

        def work() -> None:
            _checked(upload(image.device, image.host.ctypes.data, image.host.nbytes, stream))
            if not enqueue(int(stream)):
                raise InferenceError("the GPU did not accept the network")
            for out in outputs:
                _checked(download(out.host.ctypes.data, out.device, out.host.nbytes, stream))

        # The first run allocates and loads kernels, which a capture does not allow.
        self._launch = work
        self.run()
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        _checked(driver.cuStreamBeginCapture(stream, mode))
        try:
            try:
                work()
            finally:
                graph = _checked(driver.cuStreamEndCapture(stream))
                self._cleanup.callback(driver.cuGraphDestroy, graph)
            ready = _checked(driver.cuGraphInstantiate(graph, 0))
        except InferenceError:
            return  # Some layers cannot be captured. They still run, launched one by one.
        self._cleanup.callback(driver.cuGraphExecDestroy, ready)
        self._launch = lambda: _checked(driver.cuGraphLaunch(ready, stream))

    def run(self) -> None:
        _enter_context()
        self._launch()
        _checked(driver.cuStreamSynchronize(self._stream))

    def close(self) -> None:
        self._launch = _not_recorded
        _enter_context()
        self._cleanup.close()
