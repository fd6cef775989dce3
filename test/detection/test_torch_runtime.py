"""What of the torch runtime runs with no GPU."""

import pytest
import torch

from picking_perception.core.errors import InferenceError
from picking_perception.detection.loading import load_model
from picking_perception.detection.model import WEIGHTS_FILE, shipped_models
from picking_perception.detection.reference import read_reference
from picking_perception.detection.resize import Resize
from picking_perception.detection.runtimes import catalogue
from picking_perception.detection.runtimes.session import Job
from picking_perception.training.stored import stored_shortlist
from picking_perception.training.torch_runtime import TorchSession, named_outputs

WITH_WEIGHTS = [name for name, path in shipped_models().items() if (path / WEIGHTS_FILE).exists()]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize("name", WITH_WEIGHTS)
def test_the_weights_reproduce_the_reference_result(name, precision):
    model = load_model(name)
    size = model.input_sizes[0]
    reference = read_reference(model.folder, size)
    image = torch.zeros((1, *size[::-1], 3), dtype=torch.uint8)
    resize = Resize.between(reference.image.shape[1::-1], size)
    resize.paint(reference.image, image[0].numpy())

    outputs = named_outputs(stored_shortlist(model.folder), image, precision == "fp16")

    assert torch.float16 not in {output.dtype for output in outputs.values()}
    arrays = {key: output.numpy() for key, output in outputs.items()}
    reference.check(model.decode(arrays, resize, reference.min_score), precision)


def test_a_gpu_that_torch_has_no_kernels_for_is_refused_with_the_cure(monkeypatch):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nCompile with ...")

    monkeypatch.setattr(catalogue, "compute_capability", lambda: (6, 1))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    with pytest.raises(InferenceError, match=r"no kernel image is available\).*CUDA 12\.6"):
        TorchSession(Job(b"", load_model("apple").folder, (640, 352), "fp32", 1, print))
