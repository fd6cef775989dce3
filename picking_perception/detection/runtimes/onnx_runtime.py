"""ONNX Runtime, on the CPU or through its CUDA provider."""

from collections.abc import Mapping

import onnxruntime

from picking_perception.core.arrays import Array
from picking_perception.core.errors import InferenceError
from picking_perception.detection.runtimes.cache import Prepared
from picking_perception.detection.runtimes.catalogue import needs_cuda_12
from picking_perception.detection.runtimes.session import Job, Session

_CUDA = "CUDAExecutionProvider"
_SILENT = 4


def _graph_of(job: Job) -> bytes:
    def mended() -> bytes:
        from picking_perception.detection.runtimes.residuals import with_uneven_branches_in_fp32

        return with_uneven_branches_in_fp32(job.graph)

    if job.precision != "int8":
        return job.graph
    return Prepared.of(job.graph, "onnxruntime").or_made_by(mended)


class CpuSession(Session):
    provider = "CPUExecutionProvider"

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _SILENT
        options.intra_op_num_threads = job.threads
        # Threads may spin between layers, but between frames the executor needs the cores.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(
            _graph_of(job), options, providers=[self.provider], enable_fallback=False
        )
        self._session.disable_fallback()
        self._feed = {self._session.get_inputs()[0].name: self.input}
        self._names = [output.name for output in self._session.get_outputs()]

    def run(self) -> Mapping[str, Array]:
        return dict(zip(self._names, self._session.run(None, self._feed), strict=True))


class CudaSession(CpuSession):
    provider = _CUDA

    def __init__(self, job: Job) -> None:
        if _CUDA not in onnxruntime.get_available_providers():
            raise InferenceError(
                f"this onnxruntime has no CUDA provider: uninstall it, then {_cure()}"
            )
        if hasattr(onnxruntime, "preload_dlls"):  # From 1.21: finds CUDA and cuDNN from pip.
            onnxruntime.preload_dlls()
        super().__init__(job)
        # The provider is listed even where it cannot start, and then the CPU is used in silence.
        if self._session.get_providers()[0] != _CUDA:
            raise InferenceError(
                f"the CUDA provider did not start, for want of its CUDA or cuDNN: {_cure()}"
            )


def _cure() -> str:
    """The package brings CUDA and cuDNN only through its extras."""
    if needs_cuda_12():
        return 'pip install "onnxruntime-gpu[cuda,cudnn]<1.27" "nvidia-cudnn-cu12<9.11"'
    return 'pip install "onnxruntime-gpu[cuda,cudnn]"'
