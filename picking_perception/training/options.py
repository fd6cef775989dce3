"""What a training job is asked to do. This file needs no torch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from picking_perception.core.errors import InputError
from picking_perception.detection.card import SIZE_STEP, is_diameter_range

DEFAULT_MINUTES = 30.0
OPTIMIZERS = {"muon": 2e-3, "adamw": 2e-4, "sgd": 5e-3}
"""Each with its usual learning rate."""
_SIZES = range(128, 2048 + 1, SIZE_STEP)


@dataclass(frozen=True, kw_only=True)
class Method:
    """How a network is built and trained. Each field is the `train` option of the same name."""

    arch: str = "fast"
    backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k"
    masks: bool = False
    scene: bool = False
    freeze_backbone: bool = False
    alternating: bool = False
    aligned_loss: bool = False
    optimizer: str = "muon"
    learning_rate: float = OPTIMIZERS["muon"]
    backbone_rate: float = 1.0
    class_rate: float = 1.0
    weight_decay: float = 0.05
    batch: int = 16
    view: int = 320
    plain_views: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.learning_rate <= 1 or not 0 <= self.weight_decay <= 1:
            raise InputError("--learning-rate must be above 0, and it and --weight-decay at most 1")
        if not 0 < self.backbone_rate <= 1:
            raise InputError("--backbone-rate must be above 0, and at most 1")
        if not 0 < self.class_rate <= 100:
            raise InputError("--class-rate must be above 0, and at most 100")
        if not 1 <= self.batch <= 1024:
            raise InputError("--batch must be from 1 to 1024")
        _check_side("--view", self.view)
        if self.alternating and self.arch != "faster-rcnn":
            raise InputError("--alternating is for --arch faster-rcnn")
        if self.aligned_loss and not self.arch.startswith("yolov3"):
            raise InputError("--aligned-loss is for --arch yolov3 and yolov3-13")
        if self.scene and not (self.arch == "fast" and self.masks):
            raise InputError("--scene is for --arch fast, with masks")
        if self.arch != "fast" and self.masks != self.arch.endswith("mask-rcnn"):
            raise InputError(f"--arch {self.arch} {'has no' if self.masks else 'always has'} masks")

    @property
    def is_one_stage(self) -> bool:
        return not self.arch.endswith("rcnn")


def _check_side(option: str, side: int) -> None:
    if side not in _SIZES:
        raise InputError(
            f"{option} must be a multiple of {SIZE_STEP} from {_SIZES[0]} to {_SIZES[-1]}"
        )


_LARGE = Method(optimizer="adamw", learning_rate=OPTIMIZERS["adamw"], batch=4, plain_views=True)
ARCHITECTURES = {
    method.arch: method
    for method in (
        Method(),
        replace(_LARGE, arch="yolov3-13", backbone="plain-7", batch=16, learning_rate=1e-3),
        replace(_LARGE, arch="yolov3", backbone="darknet53.c2ns_in1k"),
        replace(_LARGE, arch="faster-rcnn", backbone="vgg16.tv_in1k"),
        replace(_LARGE, arch="mask-rcnn", backbone="resnet50.tv_in1k", masks=True),
        replace(_LARGE, arch="cascade-mask-rcnn", backbone="resnet50.tv_in1k", masks=True),
    )
}
"""Each architecture, with the method that it has unless told otherwise."""


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Each field but `method` is the `train` option of the same name."""

    data: Path
    out: Path
    method: dict[str, Any]
    """The fields of Method that were given. The others follow from these and from the data."""
    start_from: str = ""
    pretrained: bool = True
    backbone_weights: Path | None = None
    minutes: float | None = None
    steps: int | None = None
    size: int = 640
    seed: int = 0
    shape: Literal["sphere", "pear", "cluster"] | None = None
    diameter_range: tuple[float, float] | None = None
    pick: tuple[str, ...] = ()
    reference_image: Path | None = None
    credit: str = ""
    licence: str = ""
    command: str = ""

    def __post_init__(self) -> None:
        budgets = [budget for budget in (self.minutes, self.steps) if budget is not None]
        if not budgets or not all(0 < budget < 1e9 for budget in budgets):
            raise InputError("--minutes and --steps must be above 0")
        _check_side("--size", self.size)
        if self.seed < 0:
            raise InputError("--seed must be 0 or more")
        if self.diameter_range and not is_diameter_range(self.diameter_range):
            raise InputError("--diameter-range takes the smallest and largest width, in metres")
        if self.start_from and self.backbone_weights:
            raise InputError("--from and --backbone-weights both give starting weights: keep one")
