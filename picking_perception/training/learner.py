"""A network that is fine-tuned on a few images and used at once, with no model folder between."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from picking_perception.core.arrays import Image
from picking_perception.core.detections import Detections
from picking_perception.core.errors import ModelError
from picking_perception.datasets.labelled import LabelledImage
from picking_perception.detection.card import SIZE_STEP, read_card
from picking_perception.detection.decode import decode_candidates
from picking_perception.detection.model import model_path
from picking_perception.detection.resize import Resize
from picking_perception.training.architectures.catalogue import build
from picking_perception.training.batches import Batches
from picking_perception.training.export import network_input
from picking_perception.training.fit import Budget, Fit, has_bfloat16, loader_workers
from picking_perception.training.stored import load_weights, stored_method

_GENTLE = {"learning_rate": 5e-4, "backbone_rate": 0.3, "class_rate": 40.0, "batch": 8}
"""A few images must not wipe out what thousands have taught. Only the classes are wholly new."""
_LOWEST_SCORE = 0.03
_LEAST_SIDE_PX = 2


class Learner:
    def __init__(self, start_from: str, classes: Sequence[str], size: int) -> None:
        """`size` is the longer side at which the network usually sees a picture."""
        folder = model_path(start_from)
        method = stored_method(read_card(folder))
        if method.arch != "fast":
            raise ModelError(f"--from {start_from}: give a `fast` model, such as apple")
        self._method = replace(method, masks=False, scene=False, **_GENTLE)  # type: ignore[arg-type]
        self._classes, self._size = classes, size
        self._network = build(self._method, len(classes), pretrained=False)
        load_weights(self._network, folder, classes)
        self._network.freeze_slow_layers()
        # It stays in this mode as it learns: a few images give poor statistics for batch norm.
        self._network.eval()

    def learn(self, images: Sequence[LabelledImage], steps: int, seed: int, title: str) -> None:
        batches = Batches(
            images,
            self._classes,
            self._method,
            size=self._size,
            seed=seed,
            workers=loader_workers(),
        )
        fit = Fit(self._network, self._method)
        fit.run(batches, Budget(math.inf, steps), title)
        self._network.load_state_dict(fit.average.state_dict())

    def search(self, image: Image, scale: float) -> Detections:
        """With the picture at `scale` times the usual size."""
        pixels, resize = self._input(image, scale)
        device = pixels.device
        with torch.no_grad(), torch.autocast(device.type, torch.bfloat16, has_bfloat16(device)):
            outputs = self._network.candidates(pixels, math.prod(resize.network))
        named = zip(self._network.output_names, outputs, strict=True)
        found = decode_candidates({k: v.cpu().numpy() for k, v in named}, resize, _LOWEST_SCORE)
        boxes = resize.to_frame(found.boxes)
        is_visible = (boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= _LEAST_SIDE_PX
        return replace(found, boxes=boxes)[is_visible]

    def _input(self, image: Image, scale: float) -> tuple[torch.Tensor, Resize]:
        frame = (image.shape[1], image.shape[0])
        zoom = scale * self._size / max(frame)
        width, height = (SIZE_STEP * math.ceil(round(side * zoom, 3) / SIZE_STEP) for side in frame)
        pixels = torch.from_numpy(network_input(image, (width, height)))
        device = next(self._network.parameters()).device
        return pixels.to(device), Resize.between(frame, (width, height))
