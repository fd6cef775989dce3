"""Torch on CUDA, for a model folder that has weights, on a GPU that has no TensorRT."""

import warnings
from collections.abc import Callable, Mapping

import torch

from picking_perception.core.arrays import Array
from picking_perception.core.errors import InferenceError
from picking_perception.detection.runtimes.session import Job, Session
from picking_perception.training.gpu import why_no_gpu
from picking_perception.training.stored import Shortlist, stored_shortlist

_WARM_UP_RUNS = 3


@torch.no_grad()
def named_outputs(shortlist: Shortlist, image: torch.Tensor, half: bool) -> dict[str, torch.Tensor]:
    """What the model's ONNX graph would give: no output is in FP16."""
    with torch.autocast(image.device.type, torch.float16, enabled=half, cache_enabled=False):
        outputs = shortlist(image)
    return {
        name: output.float() if output.is_floating_point() else output
        for name, output in zip(shortlist.output_names, outputs, strict=True)
    }


class TorchSession(Session):
    """Upload, network, shortlist and download replay as one CUDA graph, where they can."""

    def __init__(self, job: Job) -> None:
        if fault := why_no_gpu():
            raise InferenceError(fault)
        if job.folder is None or job.precision == "int8":
            raise InferenceError("torch needs a model folder with weights, and fp16 or fp32")
        # The image comes channels last, and kernels laid out otherwise are copied in every run.
        self._shortlist = stored_shortlist(job.folder).cuda()
        self._shortlist.to(memory_format=torch.channels_last)
        self._half = job.precision == "fp16"
        self._image = torch.zeros((1, *job.size[::-1], 3), dtype=torch.uint8, pin_memory=True)

        side_stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            for _ in range(_WARM_UP_RUNS):
                examples = self._forward()
        # Contiguous, or a download would pass through pageable memory, which no graph can hold.
        self._pinned = {
            name: torch.empty(example.shape, dtype=example.dtype, pin_memory=True)
            for name, example in examples.items()
        }
        torch.cuda.synchronize()
        self._launch: Callable[[], None] = self._enqueue
        # torch does not recover from a failed capture, so it is tried only where it can work.
        if not _waits_for_gpu(self._enqueue):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                self._enqueue()
            self._launch = graph.replay
        self.input = self._image.numpy()
        self._outputs = {name: output.numpy() for name, output in self._pinned.items()}

    def _forward(self) -> dict[str, torch.Tensor]:
        return named_outputs(self._shortlist, self._image.cuda(non_blocking=True), self._half)

    def _enqueue(self) -> None:
        for name, output in self._forward().items():
            self._pinned[name].copy_(output, non_blocking=True)

    def run(self) -> Mapping[str, Array]:
        self._launch()
        torch.cuda.current_stream().synchronize()
        return self._outputs


def _waits_for_gpu(work: Callable[[], None]) -> bool:
    """As the R-CNNs do: torchvision uploads constants each time that it decodes boxes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Synchronization debug mode is a prototype")
        torch.cuda.set_sync_debug_mode("error")
    try:
        work()
    except RuntimeError:  # Any other cause comes back when the network is run.
        return True
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return False
