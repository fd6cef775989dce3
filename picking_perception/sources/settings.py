"""Settings of the inputs."""

from dataclasses import dataclass

from picking_perception.core.declaration import SettingsGroup, setting


@dataclass(frozen=True, kw_only=True)
class SourceSettings(SettingsGroup):
    color_topic: str = setting("/camera/camera/color/image_raw", "The colour images.")
    camera_info_topic: str = setting("/camera/camera/color/camera_info", "The colour calibration.")
    depth_topic: str = setting(
        "/camera/camera/aligned_depth_to_color/image_raw", "The depth images. Empty: 2D only."
    )
    depth_camera_info_topic: str = setting(
        "", "The calibration of unaligned depth. Empty: `camera_info` beside depth_topic."
    )
    depth_unit: float = setting(
        0.0,
        "What one count of 16-bit depth is. 0: what the source states, or else a millimetre.",
        unit="m",
        bounds=(0, 0.01),
    )
    depth_correction: float = setting(
        1.0, "The factor by which depth is multiplied. `calibrate` finds it.", bounds=(0.5, 2)
    )
    time_offset: float = setting(
        0.0,
        "What is added to an image's stamp to look up its transforms. `calibrate` finds it.",
        unit="s",
        bounds=(-1, 1),
    )
    max_stamp_difference: float = setting(
        0.02, "How far apart the stamps of paired colour and depth may be.", unit="s", bounds=(0, 1)
    )
    max_wait: float = setting(
        0.25,
        "How long a live image waits for its depth and transforms.",
        unit="s",
        bounds=(0.01, 5),
    )
    realsense: bool = setting(False, "Open a RealSense camera through its SDK, instead of topics.")
    realsense_serial: str = setting("", "Which RealSense to open. Empty: the only one plugged in.")
    realsense_profile: str = setting("848x480x30", "The RealSense's width, height and frame rate.")
    realsense_frame: str = setting(
        "camera_color_optical_frame", "The name on /tf of the RealSense's colour optical frame."
    )

    @property
    def needed_frames(self) -> tuple[str, ...]:
        """The coordinate frames whose poses each Frame must carry. Later stages name them."""
        return ()

    @property
    def still_frame(self) -> str:
        """The one of them that stands still in the world, if any."""
        return ""

    def transform_stamp(self, image_stamp_ns: int) -> int:
        """The time on /tf's clock at which an image was taken."""
        return image_stamp_ns + round(self.time_offset * 1e9)

    @property
    def depth_info_topic(self) -> str:
        """The topic to take the depth calibration from. Empty where there is no depth."""
        return self.depth_topic and (
            self.depth_camera_info_topic or info_topic_of(self.depth_topic)
        )


def is_compressed(image_topic: str) -> bool:
    """Whether, by image_transport's naming, the topic carries CompressedImage."""
    return image_topic.endswith(("/compressed", "/compressedDepth"))


def info_topic_of(image_topic: str) -> str:
    """The calibration topic that, by ROS's naming, belongs to an image topic."""
    raw_topic = image_topic.rpartition("/")[0] if is_compressed(image_topic) else image_topic
    namespace, slash, _ = raw_topic.rpartition("/")
    return f"{namespace}{slash}camera_info"
