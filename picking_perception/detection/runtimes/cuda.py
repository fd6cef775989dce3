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


def _checked(result: tuple[Any, ...]) -> Any:
    """Every call returns its status, then its value if it has one."""
    if result[0] != driver.CUresult.CUDA_SUCCESS:
        raise InferenceError(f"CUDA reports {result[0].name}: check the driver with nvidia-smi")
    return result[1] if len(result) > 1 else None


@cache
def _primary_context() -> Any:
    """That of the first GPU, which TensorRT uses too."""
    _checked(driver.cuInit(0))
    return _checked(driver.cuDevicePrimaryCtxRetain(_checked(driver.cuDeviceGet(0))))


def _enter_context() -> None:
    """Each thread must: the node loads a model in one thread, and runs it in another."""
    _checked(driver.cuCtxSetCurrent(_primary_context()))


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
        self._launch: Callable[[], None] | None = None

    def allocate(self, shape: tuple[int, ...], dtype: Any) -> Buffer:
        size = int(np.prod(shape)) * np.dtype(dtype).itemsize
        host = _checked(driver.cuMemAllocHost(size))
        self._cleanup.callback(driver.cuMemFreeHost, host)
        device = _checked(driver.cuMemAlloc(size))
        self._cleanup.callback(driver.cuMemFree, device)
        memory = (ctypes.c_uint8 * size).from_address(int(host))
        return Buffer(np.frombuffer(memory, dtype).reshape(shape), int(device))

    def record(
        self, image: Buffer, enqueue: Callable[[int], None], outputs: list[Buffer]
    ) -> str | None:
        """`enqueue` puts the network on a stream. Returns why no graph could be made of it."""
        stream, upload, download = self._stream, driver.cuMemcpyHtoDAsync, driver.cuMemcpyDtoHAsync

        def work() -> None:
            _checked(upload(image.device, image.host.ctypes.data, image.host.nbytes, stream))
            enqueue(int(stream))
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
        except InferenceError as error:
            return str(error)  # Some layers cannot be captured. They still run, one by one.
        self._cleanup.callback(driver.cuGraphExecDestroy, ready)
        self._launch = lambda: _checked(driver.cuGraphLaunch(ready, stream))
        return None

    def run(self) -> None:
        if self._launch is None:
            raise InferenceError("the GPU stream holds no network")
        _enter_context()
        try:
            self._launch()
        except InferenceError:
            # What was queued must end before its memory is written to or freed.
            driver.cuStreamSynchronize(self._stream)
            raise
        _checked(driver.cuStreamSynchronize(self._stream))

    def close(self) -> None:
        """Never raises: after a fault of the GPU every call fails, and the CPU must take over."""
        self._launch = None
        driver.cuCtxSetCurrent(_primary_context())
        self._cleanup.close()
