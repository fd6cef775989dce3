"""The runtimes, fastest first, and what each needs. Libraries are imported only when tried."""

import ctypes
import importlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from picking_perception.core.errors import InferenceError
from picking_perception.detection.runtimes.session import Job, Session

_COMPUTE_CAPABILITY = (75, 76)
"""The driver's attribute numbers for major and minor."""
_SLOW_AT_FP16 = {(5, 0), (5, 2), (6, 1)}
_FIRST_WITH_INT8 = (6, 1)
_FIRST_IN_CUDA_13 = (7, 5)
_LONGEST_NAME = 256


@dataclass(frozen=True)
class Runtime:
    name: str
    session_class: str
    on_gpu: bool
    cure: str
    gains_by_int8: bool = True
    reads_graph: bool = True
    """If not, it builds the network from the folder's weights."""

    def open(self, job: Job) -> Session:
        if self.on_gpu and compute_capability() is None:
            raise InferenceError("no NVIDIA GPU answers: check the driver with nvidia-smi")
        module, name = self.session_class.rsplit(".", 1)
        try:
            session: Session = getattr(importlib.import_module(module, __package__), name)(job)
        except ImportError as error:
            raise InferenceError(f"{error}: {self.cure}") from error
        return session

    def all_precisions(self, *, has_int8: bool) -> tuple[str, ...]:
        """Those that are worth timing on some machine, the most exact last."""
        wanted = {"fp16": self.on_gpu, "int8": has_int8 and self.gains_by_int8, "fp32": True}
        return tuple(name for name in wanted if wanted[name])

    def precisions(self, *, has_int8: bool) -> tuple[str, ...]:
        """Fastest first."""
        int8 = ("int8",) if has_int8 and self.gains_by_int8 else ()
        if not self.on_gpu:
            return (*int8, "fp32")
        gpu = compute_capability()
        if gpu is None or gpu not in _SLOW_AT_FP16:
            return ("fp16", "fp32")
        return (*int8, "fp32") if gpu >= _FIRST_WITH_INT8 else ("fp32",)


RUNTIMES = (
    Runtime(
        "tensorrt",
        ".tensor_rt.TensorRtSession",
        True,
        "install TensorRT and cuda-bindings (docs/install.md)",
    ),
    Runtime(
        "torch",
        "...training.torch_runtime.TorchSession",
        True,
        "install the [train] extra",
        gains_by_int8=False,
        reads_graph=False,
    ),
    Runtime(
        "cuda",
        ".onnx_runtime.CudaSession",
        True,
        "install onnxruntime-gpu (docs/install.md)",
        gains_by_int8=False,
    ),
    Runtime("openvino", ".open_vino.OpenVinoSession", False, "pip install openvino"),
    Runtime("cpu", ".onnx_runtime.CpuSession", False, "install onnxruntime (docs/install.md)"),
)


@cache
def _driver() -> ctypes.CDLL | None:
    """It is asked directly, so that no Python package is needed."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    return None if driver.cuInit(0) else driver


@cache
def compute_capability() -> tuple[int, int] | None:
    """Of the first GPU."""
    driver, major, minor = _driver(), ctypes.c_int(), ctypes.c_int()
    failed = driver is None or any(
        driver.cuDeviceGetAttribute(ctypes.byref(value), attribute, 0)
        for value, attribute in zip((major, minor), _COMPUTE_CAPABILITY, strict=True)
    )
    return None if failed else (major.value, minor.value)


def gpu_identity() -> str:
    """The name and compute capability of the first GPU."""
    driver, name = _driver(), ctypes.create_string_buffer(_LONGEST_NAME)
    capability = compute_capability()
    if not driver or not capability or driver.cuDeviceGetName(name, _LONGEST_NAME, 0):
        return "none that answers"
    return "{} (sm_{}{})".format(name.value.decode(), *capability)


def driver_version() -> str:
    """The newest CUDA that the driver runs."""
    driver, number = _driver(), ctypes.c_int()
    if not driver or driver.cuDriverGetVersion(ctypes.byref(number)):
        return "none that answers"
    return f"CUDA {number.value // 1000}.{number.value % 1000 // 10}"


def needs_cuda_12() -> bool:
    """Whether the GPU is too old for CUDA 13, which PyPI's torch and ONNX Runtime are built for."""
    return (compute_capability() or _FIRST_IN_CUDA_13) < _FIRST_IN_CUDA_13


def gpu_is_present() -> bool:
    """Also true of a GPU whose driver is missing or broken, which is when users need telling."""
    nvidia_displays = (
        device
        for device in Path("/sys/bus/pci/devices").glob("*")
        if (device / "vendor").read_text().startswith("0x10de")
        and (device / "class").read_text().startswith("0x03")
    )
    is_jetson = Path("/etc/nv_tegra_release").exists()
    return compute_capability() is not None or is_jetson or any(nvidia_displays)
