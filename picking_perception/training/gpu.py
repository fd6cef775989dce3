"""Whether torch can use the GPU."""

import torch

from picking_perception.detection.runtimes.catalogue import needs_cuda_12


def why_no_gpu() -> str | None:
    """`cuda.is_available()` is true even of a GPU that this torch has no kernels for."""
    build = "for CUDA 12.6 (docs/install.md)" if needs_cuda_12() else "that suits it"
    try:
        torch.ones(1, device="cuda").add(1).item()
    except (RuntimeError, AssertionError) as error:  # A build for CPUs asserts.
        cause = str(error).partition("\n")[0]
        return f"this torch cannot use the GPU ({cause}): install a CUDA build {build}"
    return None
