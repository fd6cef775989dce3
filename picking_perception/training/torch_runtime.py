"""Torch on CUDA, for a model folder that has weights, on a GPU that has no TensorRT."""

from collections.abc import Mapping

import torch

from picking_perception.arrays import Array
from picking_perception.detection.decode import OUTPUTS
from picking_perception.detection.runtimes.session import Job, Session
from picking_perception.errors import InferenceError
from picking_perception.training.stored import stored_shortlist

_WARM_UP_RUNS = 3


class TorchSession(Session):
    """Upload, network, shortlist and download replay as one CUDA graph."""

    @torch.no_grad()
    def __init__(self, job: Job) -> None:
        if not torch.cuda.is_available():
            raise InferenceError(
                "this torch cannot use the GPU: install a CUDA build that suits it"
            )
        if job.folder is None or job.precision == "int8":
            raise InferenceError("torch needs a model folder with weights, and fp16 or fp32")
        self._shortlist = stored_shortlist(job.folder).cuda()
        self._half = job.precision == "fp16"
        self._image = torch.zeros((1, job.size[1], job.size[0], 3), dtype=torch.uint8).pin_memory()

        side_stream = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            for _ in range(_WARM_UP_RUNS):
                results = [result.cpu().pin_memory() for result in self._forward()]
        self._graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(self._graph, capture_error_mode="thread_local"):
            for pinned, result in zip(results, self._forward(), strict=True):
                pinned.copy_(result, non_blocking=True)
        self.input = self._image.numpy()
        self._outputs = {
            name: pinned.numpy() for name, pinned in zip(OUTPUTS, results, strict=True)
        }

    def _forward(self) -> tuple[torch.Tensor, ...]:
        with torch.autocast("cuda", torch.float16, enabled=self._half, cache_enabled=False):
            return tuple(self._shortlist(self._image.cuda(non_blocking=True)))

    def run(self) -> Mapping[str, Array]:
        self._graph.replay()
        torch.cuda.current_stream().synchronize()
        return self._outputs
