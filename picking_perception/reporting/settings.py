"""Settings of the pick log and of the count."""

from dataclasses import dataclass

from picking_perception.core.declaration import SettingsGroup, setting
from picking_perception.core.errors import SettingsError


@dataclass(frozen=True, kw_only=True)
class PickLogSettings(SettingsGroup):
    pick_log: str = setting("", "A folder in which the node records each attempt. Empty: none.")
    pick_log_size: float = setting(
        2000.0,
        "The log's oldest entries are deleted to keep it within this.",
        unit="MB",
        bounds=(1, 100_000),
    )
    unsure_score: float = setting(
        0.5,
        "The log keeps a sample of frames that have a fruit with a lower score. 0 keeps none.",
        bounds=(0, 1),
        live=True,
    )
    unsure_interval: float = setting(
        10.0, "Least time between two such frames.", unit="s", bounds=(0.1, 86_400), live=True
    )


@dataclass(frozen=True, kw_only=True)
class CountSettings(SettingsGroup):
    row_distance: float = setting(
        0.0,
        "`replay` counts no fruit that stays further than this ahead of the camera. "
        "0: 1.5 m behind the row's front.",
        unit="m",
        bounds=(0, 100),
    )
    row_section: float = setting(
        1.0, "`replay` gives a count for each such length of row.", unit="m", bounds=(0.1, 1000)
    )
    size_grades: tuple[float, ...] = setting(
        (),
        "The diameters at which `replay`'s size grades begin. Empty: round steps across the crop.",
        unit="m",
        bounds=(0.001, 1),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if list(self.size_grades) != sorted(set(self.size_grades)):
            raise SettingsError(f"size_grades must rise, which {list(self.size_grades)} does not")
