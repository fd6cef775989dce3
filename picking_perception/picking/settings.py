"""Settings of locating, tracking and choosing."""

import math
from dataclasses import dataclass

from picking_perception.core.crop import Crop
from picking_perception.core.declaration import SettingsGroup, setting
from picking_perception.core.errors import SettingsError

_USUAL_REACH = 1.0


@dataclass(frozen=True)
class Region:
    """A box whose sides follow the axes of a coordinate frame."""

    frame: str
    low: tuple[float, ...]
    high: tuple[float, ...]

    @classmethod
    def parse(cls, name: str, text: str) -> "Region":
        """Reads the setting `name`, written as FRAME XMIN YMIN ZMIN XMAX YMAX ZMAX."""
        try:
            frame, *words = text.split()
            numbers = tuple(float(word) for word in words)
        except ValueError:
            numbers = ()
        if len(numbers) != 6 or not all(numbers[axis] < numbers[axis + 3] for axis in range(3)):
            raise SettingsError(
                f"{name} takes 'FRAME XMIN YMIN ZMIN XMAX YMAX ZMAX', in metres, with spaces "
                f"between and each minimum below its maximum, not {text!r}"
            )
        return cls(frame, numbers[:3], numbers[3:])


def _live(default: float, help: str, unit: str, low: float, high: float) -> float:
    return setting(default, help, unit=unit, bounds=(low, high), live=True)


@dataclass(frozen=True, kw_only=True)
class PickingSettings(SettingsGroup):
    target_frame: str = setting(
        "", "A frame fixed in the world, for tracks and outputs. Empty: the camera's optical frame."
    )
    arm_frame: str = setting(
        "", "The frame from whose origin reach is measured. Empty: the camera's."
    )
    camera_is_fixed: bool = setting(
        False, "The camera never moves, so claims need no target_frame."
    )
    image_is_cropped: bool = setting(
        False, "The image is an off-centre part of the sensor's, and camera_info has no roi for it."
    )
    least_range: float = _live(
        0.3, "The camera may give no depth for what is nearer than this.", "m", 0.01, 2
    )
    tracking: bool = setting(True, "Follow fruit across frames. Off, each frame is judged alone.")
    confirm_frames: int = setting(
        3, "Frames that must show a fruit before it is offered.", bounds=(1, 100), live=True
    )
    hand_eye_error: float = _live(
        0.0, "Standard deviation of the camera's pose in target_frame, on each axis.", "m", 0, 1
    )
    timing_error: float = _live(
        0.001, "Standard deviation of a frame's stamp against the transforms.", "s", 0, 1
    )

    tolerance: float = _live(0.01, "How far from the centre the gripper may arrive.", "m", 0.001, 1)
    cut_tolerance: float = _live(0.04, "The same, for crops that hang in clusters.", "m", 0.001, 1)
    min_visible: float = _live(0.5, "A fruit with a smaller share in view is occluded.", "", 0, 1)
    sure_score: float = _live(
        0.4, "The mean score, over recent frames, that a fruit needs to be offered.", "", 0, 0.9
    )
    pick_resting: bool = setting(
        False, "Offer fruit that lie on something, as on a belt.", live=True
    )
    min_reach: float = _live(0.0, "Least distance from arm_frame's origin.", "m", 0, 100)
    max_reach: float = _live(
        0.0,
        "Greatest distance from it. 0: 1 m with an arm_frame, and no limit without.",
        "m",
        0,
        100,
    )
    workspace: str = setting(
        "", "'FRAME XMIN YMIN ZMIN XMAX YMAX ZMAX': fruit outside this box are out of reach."
    )
    ripe_hue: tuple[float, ...] = setting(
        (),
        "Hues of ripe skin, from and to: [330, 25] is red. Empty: colour is not judged.",
        unit="degrees",
        bounds=(0, 360),
        live=True,
    )
    ripe_share: float = _live(0.6, "The share of visible skin that must have ripe_hue.", "", 0, 1)

    gripper_radius: float = _live(0.025, "Radius of the path that must be clear.", "m", 0.001, 0.3)
    gripper_length: float = _live(0.15, "Length of that path, from the skin.", "m", 0.01, 1)
    approach_cone: float = _live(
        0.6, "Greatest angle between an approach and the line of sight.", "rad", 0, math.pi / 3
    )
    person_distance: float = _live(
        0.3, "No fruit is offered or claimed with a person this near to it or its path.", "m", 0, 10
    )
    keep_out: tuple[str, ...] = setting(
        (),
        "Boxes, each 'FRAME XMIN YMIN ZMIN XMAX YMAX ZMAX', that hold the robot's own parts. "
        "What is inside is neither fruit nor obstacle.",
    )
    image_mask: str = setting("", "An image that is white where the camera sees the robot itself.")

    max_target_age: float = _live(0.5, "An older target cannot be claimed.", "s", 0.01, 60)
    claim_timeout: float = _live(
        30.0, "A claim that nobody ends lapses after this.", "s", 0.1, 3600
    )
    retries: int = setting(
        1, "Further attempts on a fruit after a failed pick.", bounds=(0, 100), live=True
    )
    pass_over_time: float = _live(
        10.0, "How long a released fruit, or one whose claim lapsed, is not offered.", "s", 0, 3600
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_reach >= self.greatest_reach:
            raise SettingsError(
                f"min_reach ({self.min_reach:g}) must be below max_reach ({self.greatest_reach:g})"
            )
        if len(self.ripe_hue) not in (0, 2):
            raise SettingsError(f"ripe_hue takes two hues, from and to, not {list(self.ripe_hue)}")
        _ = self.needed_frames  # reads every box, so that a bad one is refused now

    def tolerance_for(self, crop: Crop) -> float:
        return self.cut_tolerance if crop.shape == "cluster" else self.tolerance

    @property
    def greatest_reach(self) -> float:
        return self.max_reach or (_USUAL_REACH if self.arm_frame else math.inf)

    @property
    def still_frame(self) -> str:
        return self.target_frame

    @property
    def keep_out_regions(self) -> tuple[Region, ...]:
        return tuple(Region.parse("keep_out", text) for text in self.keep_out)

    @property
    def workspace_regions(self) -> tuple[Region, ...]:
        return (Region.parse("workspace", self.workspace),) if self.workspace else ()

    @property
    def needed_frames(self) -> tuple[str, ...]:
        """The coordinate frames whose poses each Frame must carry."""
        regions = self.keep_out_regions + self.workspace_regions
        names = (self.target_frame, self.arm_frame, *(region.frame for region in regions))
        return tuple({name: None for name in names if name})
