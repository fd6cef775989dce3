"""Settings of locating, tracking and choosing."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from picking_perception.core.crop import Crop
from picking_perception.core.declaration import Declaration, SettingsGroup, setting
from picking_perception.core.errors import SettingsError
from picking_perception.picking.gripper import Gripper

Group = TypeVar("Group", bound="PickingSettings")
_USUAL_REACH = 1.0
_ARM_NAME = re.compile("[A-Za-z][A-Za-z0-9_]*")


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
class ArmSettings(SettingsGroup):
    """What each of several arms may have for itself."""

    arm_frame: str = setting(
        "", "The frame from whose origin reach is measured. Empty: the camera's."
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
    tolerance: float = _live(0.01, "How far from the centre the gripper may arrive.", "m", 0.001, 1)
    cut_tolerance: float = _live(0.04, "The same, for crops that hang in clusters.", "m", 0.001, 1)
    min_diameter: float = _live(0.0, "A smaller fruit is not worth picking.", "m", 0, 1)
    max_diameter: float = _live(0.0, "A larger fruit does not fit. 0: no limit.", "m", 0, 1)

    gripper_radius: float = _live(0.025, "Radius of the path that must be clear.", "m", 0.001, 0.3)
    gripper_length: float = _live(0.15, "Length of that path, from the skin.", "m", 0.01, 1)
    tube_length: float = _live(
        0.0, "How far a suction cup stands out of the gripper on its tube. 0: none.", "m", 0, 1
    )
    tube_radius: float = _live(0.0, "Radius of the cup or its tube, the wider.", "m", 0, 0.3)
    finger_room: float = _live(
        0.0, "Room that open fingers need all round the fruit. 0: no fingers.", "m", 0, 0.3
    )
    finger_reach: float = _live(0.0, "How far their tips pass the fruit's centre.", "m", 0, 0.1)
    finger_gap: float = _live(
        0.0, "The angle that they leave open on top, for the stalk and its twig.", "rad", 0, math.pi
    )
    approach_cone: float = _live(
        0.6, "Greatest angle between an approach and the line of sight.", "rad", 0, math.pi / 3
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_reach >= self.greatest_reach:
            raise SettingsError(
                f"min_reach ({self.min_reach:g}) must be below max_reach ({self.greatest_reach:g})"
            )
        if 0 < self.max_diameter <= self.min_diameter:
            raise SettingsError("min_diameter must be below max_diameter")
        if bool(self.tube_length) != bool(self.tube_radius):
            raise SettingsError("give both tube_length and tube_radius, or neither")
        if self.tube_length >= self.gripper_length:
            raise SettingsError("tube_length must be below gripper_length, of which it is a part")
        if (self.finger_reach or self.finger_gap) and not self.finger_room:
            raise SettingsError("finger_reach and finger_gap need finger_room")

    def tolerance_for(self, crop: Crop) -> float:
        return self.cut_tolerance if crop.shape == "cluster" else self.tolerance

    @property
    def greatest_reach(self) -> float:
        return self.max_reach or (_USUAL_REACH if self.arm_frame else math.inf)

    @property
    def workspace_regions(self) -> tuple[Region, ...]:
        return (Region.parse("workspace", self.workspace),) if self.workspace else ()

    @cached_property
    def gripper(self) -> Gripper:
        return Gripper(
            radius=self.gripper_radius,
            length=self.gripper_length,
            tube_radius=self.tube_radius,
            tube_length=self.tube_length,
            finger_room=self.finger_room,
            finger_reach=self.finger_reach,
            finger_gap=self.finger_gap,
        )


@dataclass(frozen=True, kw_only=True)
class PickingSettings(ArmSettings):
    target_frame: str = setting(
        "", "A frame fixed in the world, for tracks and outputs. Empty: the camera's optical frame."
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
    watch_calibration: bool = setting(
        True,
        "Widen that error when still fruit are seen to move with the camera. "
        "Turn it off and on to clear what it has found.",
        live=True,
    )
    timing_error: float = _live(
        0.001, "Standard deviation of a frame's stamp against the transforms.", "s", 0, 1
    )

    min_visible: float = _live(0.5, "A fruit with a smaller share in view is occluded.", "", 0, 1)
    sure_score: float = _live(
        0.4, "The mean score, over recent frames, that a fruit needs to be offered.", "", 0, 0.9
    )
    pick_resting: bool = setting(
        False, "Offer fruit that lie on something, as on a belt.", live=True
    )
    ripe_hue: tuple[float, ...] = setting(
        (),
        "Hues of ripe skin, from and to: [330, 25] is red. Empty: colour is not judged.",
        unit="degrees",
        bounds=(0, 360),
        live=True,
    )
    ripe_share: float = _live(0.6, "The share of visible skin that must have ripe_hue.", "", 0, 1)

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

    arms: tuple[str, ...] = setting(
        (), "A name for each arm, for its topics and services. Empty: one arm, with no name."
    )
    arm_settings: tuple[str, ...] = setting(
        (),
        "What differs between them, each 'ARM.SETTING=VALUE'. Or set ARM.SETTING. "
        "A new list adds to the earlier one, and an empty list clears it.",
        live=True,
    )
    arm_gap: float = _live(
        0.1, "Least gap between the paths of two claims, of this node or another.", "m", 0, 10
    )
    withdraw_time: float = _live(
        2.0, "How long other arms keep out of a path after its claim has ended.", "s", 0, 3600
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.ripe_hue) not in (0, 2):
            raise SettingsError(f"ripe_hue takes two hues, from and to, not {list(self.ripe_hue)}")
        if len(set(self.arms)) < len(self.arms) or not all(map(_ARM_NAME.fullmatch, self.arms)):
            raise SettingsError(
                f"arms takes distinct names of letters, digits and _, not {list(self.arms)}"
            )
        for name in self._own_values():
            if name.partition(".")[0] not in self.arms:
                raise SettingsError(
                    f"{name} is set, but that arm is not in arms {list(self.arms)}: "
                    "add it there, or empty arm_settings"
                )
        _ = self.needed_frames  # reads every arm and box, so that a bad one is refused now

    @classmethod
    def declaration(cls, name: str) -> Declaration:
        arm, dot, own = name.rpartition(".")
        declared = super().declaration(own)
        if dot and not _ARM_NAME.fullmatch(arm):
            raise SettingsError(f"there is no setting {name!r}: write SETTING, or ARM.SETTING")
        if dot and own not in {each.name for each in ArmSettings.declarations()}:
            raise SettingsError(f"{own} is the same for all arms: set it without '{arm}.'")
        return replace(declared, name=name)

    def updated(self: Group, values: Mapping[str, object]) -> Group:
        own = {name: self.declaration(name).checked(values[name]) for name in values if "." in name}
        changes = {name: value for name, value in values.items() if name not in own}
        listed = self.declaration("arm_settings").checked(changes.get("arm_settings", ()))
        # A reach that was set for one arm must not be lost when another's is set.
        earlier = () if "arm_settings" in changes and not listed else self.arm_settings
        texts = (*earlier, *listed, *(f"{name}={value}" for name, value in own.items()))
        changes["arm_settings"] = [*{t.partition("=")[0].strip(): t for t in texts}.values()]
        return SettingsGroup.updated(self, changes)

    @cached_property
    def by_arm(self) -> Mapping[str, "PickingSettings"]:
        """The settings as they are for each arm. The one arm of a node that names none is ""."""
        found, values = {}, self._own_values()
        for arm in self.arms:
            own = {n.partition(".")[2]: x for n, x in values.items() if n.startswith(f"{arm}.")}
            try:
                found[arm] = replace(self, arms=(), arm_settings=(), **own)
            except SettingsError as error:
                raise SettingsError(f"arm {arm}: {error}") from error
        return found or {"": self}

    @property
    def still_frame(self) -> str:
        return self.target_frame

    @cached_property
    def platform_frame(self) -> str:
        """An `arm_frame`, if any is set. Every arm's base moves with the platform."""
        return next(filter(None, (arm.arm_frame for arm in self.by_arm.values())), "")

    @cached_property
    def keep_out_regions(self) -> tuple[Region, ...]:
        return tuple(Region.parse("keep_out", text) for text in self.keep_out)

    @property
    def needed_frames(self) -> tuple[str, ...]:
        """The coordinate frames whose poses each Frame must carry."""
        arms = self.by_arm.values()
        regions = sum((arm.workspace_regions for arm in arms), self.keep_out_regions)
        names = (self.target_frame, *(a.arm_frame for a in arms), *(r.frame for r in regions))
        return tuple({name: None for name in names if name})

    def _own_values(self) -> dict[str, Any]:
        values = {}
        for text in self.arm_settings:
            name, equals, value = (part.strip() for part in text.partition("="))
            if not equals or "." not in name:
                raise SettingsError(f"arm_settings takes 'ARM.SETTING=VALUE', not {text!r}")
            values[name] = self.declaration(name).parsed(value)
        return values
