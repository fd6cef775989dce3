"""Turning a network's gradients into a step."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from picking_perception.training.architectures.base import Architecture
from picking_perception.training.options import Method

_MOMENTUM = 0.9


class Optimizers:
    """Weights decay only in dense kernels and matrices, never in biases or normalisation."""

    def __init__(self, network: Architecture, method: Method) -> None:
        ranks = (4,) if method.optimizer == "muon" else (2, 4)
        dense = [p for p in network.parameters() if p.ndim in ranks and min(p.shape[:2]) >= 16]
        others = [p for p in network.parameters() if all(p is not kernel for kernel in dense)]
        parts = dict.fromkeys(network.backbone.parameters(), "backbone")
        if method.class_rate != 1:  # Else they stay among the rest, where checkpoints have them.
            named = network.named_parameters()
            parts |= {p: "classes" for name, p in named if network.is_class_layer(name)}
        shares = {"backbone": method.backbone_rate, "rest": 1.0, "classes": method.class_rate}

        def groups(weights: Sequence[Tensor], views: Sequence[Tensor] = ()) -> list[dict[str, Any]]:
            """One for each part of the network that has a rate of its own."""
            pairs = list(zip(weights, views or weights, strict=True))
            return [
                {"params": [v for w, v in pairs if parts.get(w, "rest") == part], "share": share}
                for part, share in shares.items()
            ]

        self._flattened: list[tuple[Tensor, Tensor]] = []
        self.parts: list[torch.optim.Optimizer]
        if method.optimizer == "muon":
            # Muon takes matrices, so it is given each kernel as a flat view of the same memory.
            self._flattened = [(_flat(kernel.data), kernel) for kernel in dense]
            matrices = [matrix for matrix, _ in self._flattened]
            muon = torch.optim.Muon(
                groups(dense, matrices),
                weight_decay=method.weight_decay,
                adjust_lr_fn="match_rms_adamw",
            )
            self.parts = [muon, torch.optim.AdamW(groups(others), weight_decay=0.0)]
        else:
            self.parts = [
                torch.optim.AdamW(groups(weights), weight_decay=decay, fused=True)
                if method.optimizer == "adamw"
                else torch.optim.SGD(groups(weights), momentum=_MOMENTUM, weight_decay=decay)
                for weights, decay in ((dense, method.weight_decay), (others, 0.0))
            ]

    def step(self, learning_rate: float) -> None:
        for matrix, kernel in self._flattened:
            matrix.grad = None if kernel.grad is None else _flat(kernel.grad)
        for part in self.parts:
            for group in part.param_groups:
                group["lr"] = learning_rate * group["share"]
            part.step()


def _flat(kernel: Tensor) -> Tensor:
    return kernel.permute(0, 2, 3, 1).reshape(len(kernel), -1)
