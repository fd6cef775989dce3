"""Settings of the inputs."""

from dataclasses import dataclass

from picking_perception.declaration import SettingsGroup, setting


@dataclass(frozen=True, kw_only=True)
class SourceSettings(SettingsGroup):
    color_topic: str = setting("/camera/camera/color/image_raw", "The colour images.")
    camera_info_topic: str = setting("/camera/camera/color/camera_info", "The colour calibration.")
    depth_topic: str = setting(
        "/camera/camera/aligned_depth_to_color/image_raw", "The depth images. Empty: 2D only."
    )
