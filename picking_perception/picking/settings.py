"""Settings of locating, tracking and choosing."""

from dataclasses import dataclass

from picking_perception.declaration import SettingsGroup, setting


@dataclass(frozen=True, kw_only=True)
class PickingSettings(SettingsGroup):
    target_frame: str = setting(
        "", "A frame fixed in the world, for tracks and outputs. Empty: the camera's optical frame."
    )
    arm_frame: str = setting("", "The frame in which reach is judged. Empty: reach is not judged.")
    camera_is_fixed: bool = setting(
        False, "The camera never moves, so claims need no target_frame."
    )
    tracking: bool = setting(True, "Follow fruit across frames. Off, each frame is judged alone.")

    @property
    def needed_frames(self) -> tuple[str, ...]:
        """The coordinate frames whose poses each Frame must carry."""
        return tuple({name: None for name in (self.target_frame, self.arm_frame) if name})
