"""The training loop: a schedule that fits its budget, and a checkpoint to resume from."""

import copy
import itertools
import json
import logging
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from picking_perception.core.errors import InputError
from picking_perception.core.files import whole_file
from picking_perception.training.architectures.base import Architecture
from picking_perception.training.batches import Batch, Batches
from picking_perception.training.gpu import why_no_gpu
from picking_perception.training.optimizers import Optimizers
from picking_perception.training.options import Method

_WARM_UP_STEPS = 40
_SAVE_EVERY_S = 60


class DivergedError(InputError):
    """The gradients are no longer numbers."""


@dataclass(frozen=True)
class Budget:
    """Training ends at whichever runs out first. Only a budget of steps repeats exactly."""

    seconds: float
    steps: float

    def used(self, seconds: float, steps: int) -> float:
        return max(seconds / self.seconds, steps / self.steps)


def loader_workers() -> int:
    """On a CPU the network needs every core; a GPU needs them to keep it fed."""
    return min((os.cpu_count() or 1) - 1, 12) if why_no_gpu() is None else 0


class Fit:
    """A network in training, with the running average of its weights that is finally kept."""

    def __init__(
        self,
        network: Architecture,
        method: Method,
        checkpoint: Path | None = None,
        identity: str = "",
    ) -> None:
        """Resumes from `checkpoint`, if it exists and was made for the same `identity`."""
        if (fault := why_no_gpu()) and torch.cuda.is_available():
            logging.getLogger(__name__).warning("training on the CPU, as %s", fault)
        self._device = torch.device("cpu" if fault else "cuda")
        self._network = network.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self.losses: list[float] = []
        self.seconds = 0.0
        self._checkpoint, self._identity = checkpoint, identity
        self._learning_rate = method.learning_rate
        self._optimizers = Optimizers(network, method)
        if checkpoint and checkpoint.exists():
            self._resume(checkpoint)

    def run(self, batches: Batches, budget: Budget, title: str = "training") -> None:
        stream = self._stream(batches)
        started, next_save = time.monotonic() - self.seconds, self.seconds + _SAVE_EVERY_S
        used = budget.used(self.seconds, len(self.losses))
        last_phase, phase_began = used * self._network.phases // 1, 0
        layout = "{l_bar}{bar}| {remaining} left{postfix}"
        with tqdm(
            desc=title, total=1.0, initial=min(used, 1), bar_format=layout, mininterval=1
        ) as bar:
            while used < 1:
                phase, within = divmod(used * self._network.phases, 1)
                phase_began = phase_began if phase == last_phase else len(self.losses)
                warmth = min((len(self.losses) - phase_began + 1) / _WARM_UP_STEPS, 1)
                share, last_phase = warmth * min(1.4 * (1 - within) + 0.01, 1), phase
                try:
                    self._step(next(stream), self._learning_rate * share, int(phase))
                except KeyboardInterrupt:
                    self._save()
                    raise
                self.seconds = time.monotonic() - started
                used = budget.used(self.seconds, len(self.losses))
                recent = self.losses[-50:]
                bar.set_postfix(
                    step=len(self.losses), loss=sum(recent) / len(recent), refresh=False
                )
                bar.update(min(used, 1) - bar.n)
                if used >= 1 or self.seconds > next_save:
                    self._save()
                    # A large network's checkpoint runs to gigabytes.
                    saving = time.monotonic() - started - self.seconds
                    next_save = self.seconds + max(_SAVE_EVERY_S, 50 * saving)

    def _stream(self, batches: Batches) -> Iterator[Batch]:
        steps = itertools.count(len(self.losses))
        return iter(DataLoader(batches, None, sampler=steps, num_workers=loader_workers()))

    def _step(self, batch: Batch, learning_rate: float, phase: int) -> None:
        images, truths = batch[0].to(self._device), [truth.to(self._device) for truth in batch[1]]
        with torch.autocast(self._device.type, torch.bfloat16, enabled=has_bfloat16(self._device)):
            loss = self._network.loss(images, truths, phase)
        self._network.zero_grad()
        torch.autograd.backward(loss)
        if not nn.utils.clip_grad_norm_(self._network.parameters(), 10.0).isfinite():
            raise DivergedError(
                f"training diverged at step {len(self.losses) + 1}: lower --learning-rate"
            )
        self._optimizers.step(learning_rate)
        self.losses.append(loss.item())

        share = max(20 / (len(self.losses) + 19), 0.002)
        current = self._network.state_dict()
        frozen = {name for name, p in self._network.named_parameters() if not p.requires_grad}
        for name, averaged in self.average.state_dict().items():
            if averaged.is_floating_point() and name not in frozen:
                averaged.lerp_(current[name], share)

    def _save(self) -> None:
        if self._checkpoint is None:
            return
        parts = {"network": self._network.state_dict(), "average": self.average.state_dict()}
        for number, optimizer in enumerate(self._optimizers.parts):
            for index, state in optimizer.state_dict()["state"].items():
                parts[f"{number}:{index}"] = state
        tensors = {f"{p}/{k}": v.contiguous() for p, part in parts.items() for k, v in part.items()}
        facts = {"identity": self._identity, "progress": json.dumps([self.seconds, self.losses])}
        with whole_file(self._checkpoint) as partial:
            save_file(tensors, partial, facts)

    def _resume(self, checkpoint: Path) -> None:
        with safe_open(checkpoint, "pt") as file:
            facts = file.metadata()
        if facts["identity"] != self._identity:
            raise InputError(
                f"{checkpoint} is from a run with other labels or options "
                f"({facts['identity']}): repeat those, or choose another --out"
            )
        self.seconds, self.losses = json.loads(facts["progress"])
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in load_file(checkpoint).items():
            part, name = key.split("/")
            parts.setdefault(part, {})[name] = tensor
        self._network.load_state_dict(parts.pop("network"))
        self.average.load_state_dict(parts.pop("average"))
        for number, optimizer in enumerate(self._optimizers.parts):
            state = {int(p[2:]): part for p, part in parts.items() if p.startswith(f"{number}:")}
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})


def has_bfloat16(device: torch.device) -> bool:
    """Emulated, bfloat16 is far slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
