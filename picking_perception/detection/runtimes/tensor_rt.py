"""Native TensorRT, 8.6 to 11, or TensorRT-RTX: an engine built from ONNX on the device."""

import importlib
import importlib.util
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from picking_perception.core.arrays import Array
from picking_perception.core.errors import FAILURE_STATUS, InferenceError
from picking_perception.detection.runtimes.cache import CURE
from picking_perception.detection.runtimes.catalogue import driver_version, gpu_identity
from picking_perception.detection.runtimes.engine_cache import CachedEngine
from picking_perception.detection.runtimes.session import Job, Session

_INTERRUPTIONS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_MOST_ERRORS = 3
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
def logger() -> Any:
    """One for the whole process, as TensorRT demands. It keeps errors for our own messages."""
    trt = library()

    class Logger(trt.ILogger):  # type: ignore[misc, name-defined]
        def __init__(self) -> None:
            trt.ILogger.__init__(self)
            self._errors: list[str] = []

        def log(self, severity: Any, message: str) -> None:
            # The first errors give the cause, and later ones only its effects.
            if int(severity) <= int(trt.ILogger.ERROR) and len(self._errors) < _MOST_ERRORS:
                self._errors.append(message)

        def take_errors(self) -> str:
            errors, self._errors = self._errors, []
            return "; ".join(errors) or "it gives no cause"

    return Logger()


class BuildError(InferenceError):
    """A build that ran to its end, or crashed, and gave no engine that loads."""


def build_engine(graph: bytes, precision: str) -> bytes:
    """In a process of its own: Ctrl-C can stop that, a crash spares us, and its memory returns."""
    search_path = os.pathsep.join(str(Path(entry).absolute()) for entry in sys.path)
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result")
        builder = subprocess.run(
            [sys.executable, "-m", f"{__package__}.engine_builder", precision, result],
            input=graph,
            capture_output=True,
            cwd=folder,
            env=os.environ | {"PYTHONPATH": search_path},
        )
        if (status := builder.returncode) == 0:
            return result.read_bytes()
        if status == FAILURE_STATUS and result.exists():
            raise BuildError(result.read_bytes().decode())
    if -status in _INTERRUPTIONS:
        raise InferenceError("the engine's build was interrupted")
    last_words = builder.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if status > 0:  # Such as a missing package or a full disk, which the next start may not meet.
        raise InferenceError(f"TensorRT's builder could not run: {last_words}")
    cause = "probably for want of memory" if -status == signal.SIGKILL else last_words
    raise BuildError(f"TensorRT's builder died ({signal.strsignal(-status)}) {cause}".strip())


class TensorRtSession(Session):
    def __init__(self, job: Job) -> None:
        from picking_perception.detection.runtimes.cuda import Stream

        super().__init__(job)
        trt = library()
        self._stream = Stream()  # First, as it gives this thread the context that TensorRT uses.
        try:
            self._runtime = trt.Runtime(logger())
            self._engine = self._load(job)
            self._context = self._engine.create_execution_context()
            if self._context is None:
                raise InferenceError(f"TensorRT cannot start the engine: {logger().take_errors()}")
            self._bind(job)
        except BaseException:
            self.close()
            raise

    def _load(self, job: Job) -> Any:
        trt, gpu = library(), gpu_identity()
        version = f"{trt.__name__} {trt.__version__}"
        cached = CachedEngine.of(job.graph, gpu=gpu, tensorrt=version, precision=job.precision)
        if (stored := cached.read()) and (engine := self._deserialized(stored)) is not None:
            return engine
        failure = cached.failure(driver_version())
        if cause := failure.read():
            raise InferenceError(
                "an earlier build failed, and `picking-perception doctor --build` tries it again: "
                f"{cause.decode()}"
            )
        width, height = job.size
        job.on_progress(
            f"building a TensorRT engine for {width}x{height} on {gpu}: this takes minutes, once"
        )
        try:
            built = build_engine(job.graph, job.precision)
            if (engine := self._deserialized(built)) is None:
                raise BuildError(f"TensorRT cannot load its own engine: {logger().take_errors()}")
        except BuildError as error:
            failure.write(str(error).encode())
            raise
        if fault := cached.write(built):
            job.on_progress(f"the engine cannot be kept, so {CURE}: {fault}")
        return engine

    def _deserialized(self, engine: bytes) -> Any:
        logger().take_errors()  # Those are of an earlier attempt.
        return self._runtime.deserialize_cuda_engine(engine)

    def _bind(self, job: Job) -> None:
        buffers, image = {}, ""
        for name in map(self._engine.get_tensor_name, range(self._engine.num_io_tensors)):
            shape = tuple(self._engine.get_tensor_shape(name))
            if min(shape, default=1) < 1:
                raise InferenceError(
                    f"the shape of {name} depends on the image: export the model without NMS"
                )
            dtype = _NUMPY_TYPES[self._engine.get_tensor_dtype(name).name]
            buffers[name] = self._stream.allocate(shape, dtype)
            if not self._context.set_tensor_address(name, buffers[name].device):
                raise InferenceError(f"TensorRT refuses {name}: {logger().take_errors()}")
            if self._engine.get_tensor_mode(name) == library().TensorIOMode.INPUT:
                image = name
        taken = buffers.pop(image)
        if fault := self._stream.record(taken, self._enqueue, list(buffers.values())):
            job.on_progress(f"the engine runs layer by layer, with no CUDA graph: {fault}")
        self.input = taken.host
        self._outputs = {name: buffer.host for name, buffer in buffers.items()}

    def _enqueue(self, stream: int) -> None:
        if not self._context.execute_async_v3(stream):
            raise InferenceError(f"TensorRT cannot run the engine: {logger().take_errors()}")

    def run(self) -> Mapping[str, Array]:
        self._stream.run()
        return self._outputs

    def close(self) -> None:
        # The pinned memory is about to be freed, and a late write to it would crash the process.
        self.input, self._outputs = self.input.copy(), {}
        self._stream.close()
        # Now and in this order, or a model that is loaded anew would be on the GPU twice.
        self._context = self._engine = self._runtime = None
