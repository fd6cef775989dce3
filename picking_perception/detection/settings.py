"""Settings of the detector."""

from dataclasses import dataclass

from picking_perception.core.declaration import SettingsGroup, setting
from picking_perception.core.errors import SettingsError


@dataclass(frozen=True, kw_only=True)
class DetectionSettings(SettingsGroup):
    model: str = setting("apple", "A shipped model's name, a model folder or an .onnx file.")
    runtime: str = setting(
        "auto",
        "What runs the model. `auto` takes the fastest that works.",
        choices=("auto", "tensorrt", "torch", "cuda", "openvino", "cpu"),
    )
    precision: str = setting(
        "auto",
        "`auto` takes the fastest that reproduces the model's reference result.",
        choices=("auto", "fp32", "fp16", "int8"),
    )
    min_score: float = setting(
        0.0, "Lowest score that is kept. 0 takes the model's own threshold.", bounds=(0, 1)
    )
    classes: tuple[str, ...] = setting((), "Keep only these classes. Empty keeps all.")
    pick: tuple[str, ...] = setting((), "The classes that may be picked. Empty: as the model says.")
    diameter_range: tuple[float, ...] = setting(
        (),
        "The crop's smallest and largest width. Empty: as the model says.",
        unit="m",
        bounds=(0.001, 1),
    )
    largest_input: int = setting(
        0,
        "Trades accuracy for speed: no side of the network's input is longer. 0 sets no limit.",
        unit="px",
        bounds=(0, 4096),
    )
    tile_size: int = setting(
        0,
        "Larger images are searched in overlapping tiles of this size, and at coarser scales. "
        "0 leaves a camera's frame whole, and takes 1024 for what is larger.",
        unit="px",
        bounds=(0, 100_000),
    )
    threads: int = setting(
        0, "CPU threads for the network. 0 takes the cores at hand, up to 4.", bounds=(0, 256)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (sizes := self.diameter_range) and (len(sizes) != 2 or sizes[0] >= sizes[1]):
            raise SettingsError(f"diameter_range takes [smallest, largest], not {list(sizes)}")
