"""Watches one claim in every trusted frame: its fruit, its path and who is near."""

from dataclasses import dataclass, replace

import numpy as np

from picking_perception.core.arrays import Floats, Pose
from picking_perception.core.geometry import error_bounds, inverted, lengths, transformed
from picking_perception.core.reasons import Reason
from picking_perception.core.scene import Material
from picking_perception.core.targets import Targets
from picking_perception.picking.clearance import MARGIN, find_wood, meets_fruit
from picking_perception.picking.people import near_people
from picking_perception.picking.robot import reachable
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.settings import PickingSettings

_AS_WELL_SEEN = 0.85
_STRAY_HITS = 1
_CLEAR_FRAMES = 2
"""In a row, before a claim that was emptied shows again."""
_PROBES = np.array([(x, y) for x in (-0.4, 0, 0.4) for y in (-0.4, 0, 0.4)]).T
"""Over the fruit's place, in radii."""
_MOST_SEEN_THROUGH = 0.6


@dataclass(frozen=True, kw_only=True)
class Observation:
    """What one frame says of the claimed fruit and its surroundings."""

    sensor: Sensor
    target_from_camera: Pose
    seen: Targets | None
    """The fruit, if it is seen well enough to steer by."""
    others: Floats
    """(m, 4): centre and radius of each known fruit, in the camera's frame, as are `people`."""
    people: Floats
    is_swaying: bool
    has_vanished: bool
    has_jumped: bool
    """Odometry has jumped, by all the fruit in view."""
    is_jolted: bool
    """It seems to have, by the arm's base."""


class Guard:
    def __init__(self, target: Targets, tolerance: float) -> None:
        self.target = target
        """As last refined. The approach stays: the arm is on it."""
        self.obstacle: Reason | None = None
        """Why the arm must not go on."""
        self._first, self._most_drift = target, tolerance + MARGIN
        self._lasting: Reason | None = None
        """What holds until the fruit is next seen well, or after a jump for good."""
        self._clear_frames = _CLEAR_FRAMES

    def check(self, view: Observation, settings: PickingSettings) -> None:
        if view.has_jumped or (view.is_jolted and not self._is_in_place(view)):
            self._lasting = Reason.JUMPED
        elif view.seen is not None and self._lasting is not Reason.JUMPED:
            self._lasting = self._follow(view.seen) or (Reason.SWAYING if view.is_swaying else None)
        found = self._lasting or self._in_the_way(view, settings)
        self._clear_frames = 0 if found else self._clear_frames + 1
        if found or self._clear_frames >= _CLEAR_FRAMES:
            self.obstacle = found

    def _is_in_place(self, view: Observation) -> bool:
        return bool(
            view.seen and lengths(view.seen.centers - self._first.centers)[0] < self._most_drift
        )

    def _follow(self, seen: Targets) -> Reason | None:
        first = self._first
        if lengths(seen.centers - first.centers)[0] > self._most_drift:
            return Reason.MOVED
        # As the gripper comes into view it hides the fruit, and those estimates are worse.
        if seen.visible[0] >= _AS_WELL_SEEN * first.visible[0]:
            self.target = replace(
                seen,
                approaches=first.approaches,
                orientations=first.orientations,
                surfaces=seen.centers + first.surfaces - first.centers,
            )
        return None

    def _in_the_way(self, view: Observation, settings: PickingSettings) -> Reason | None:
        sensor, to_camera = view.sensor, inverted(view.target_from_camera)
        center = transformed(to_camera, self.target.centers)
        sphere = np.column_stack([center, lengths(self._first.surfaces - self._first.centers)])
        direction = self._first.approaches @ to_camera[:3, :3].T
        # The path was found clear with a margin. Without it, noise alone empties no claim.
        no_margin, error = np.zeros(1), error_bounds(self._first.covariances)
        if view.has_vanished or (view.seen is None and _is_seen_through(sensor, sphere[0])):
            return Reason.GONE
        if near_people(view.people, settings, sphere, direction)[0]:
            return Reason.PERSON
        # Reach from a camera on the wrist means nothing once the arm has set out.
        limits = settings if settings.arm_frame else replace(settings, min_reach=0, max_reach=0)
        if not reachable(limits, sensor.poses, center)[0]:
            return Reason.REACH
        if meets_fruit(settings, sphere, direction[None], view.others, no_margin)[0, 0]:
            return Reason.FRUIT
        if center[0, 2] < sphere[0, 3]:
            return None
        wood = find_wood(sensor, settings, sphere, error, direction, no_margin)
        # With no depth, an arm that the settings do not describe would look the same as a twig.
        is_unmeasured = wood.unmeasured[0] and sensor.keep_out
        return Reason.WOOD if wood.measured[0] > _STRAY_HITS or is_unmeasured else None


def _is_seen_through(sensor: Sensor, sphere: Floats) -> bool:
    """Whether the fruit's place shows what is behind it: something farther, or the sky."""
    *_, distance, radius = sphere
    if distance < 2 * radius:
        return False
    middle = sensor.pixels(sphere[None, :3]).T
    probes = sensor.read(
        (middle + _PROBES * radius / distance * sensor.camera.fx).astype(np.float32)
    )
    is_far = np.isin(sensor.scene.at(probes.pixels), (Material.SKY, Material.LEAF))
    is_far &= ~(probes.robot | sensor.may_meet_robot(sphere[None, :3]))
    through = np.where(probes.depths > 0, probes.depths > distance, is_far)
    return bool(through.mean() > _MOST_SEEN_THROUGH)
