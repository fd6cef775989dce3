"""Watches one claim in every trusted frame: its fruit, its path and who is near."""

import math
from dataclasses import dataclass, replace

import numpy as np

from picking_perception.core.arrays import Array, Floats, Pose
from picking_perception.core.geometry import error_bounds, inverted, lengths, transformed
from picking_perception.core.reasons import Reason
from picking_perception.core.scene import Material
from picking_perception.core.spheres import Spheres
from picking_perception.core.targets import Targets
from picking_perception.picking.clearance import MARGIN, find_wood, meets_fruit
from picking_perception.picking.handover.intrusion import has_intruder
from picking_perception.picking.people import near_people
from picking_perception.picking.robot import reachable
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.settings import PickingSettings
from picking_perception.picking.sightings import PLAINLY_SEEN

_AS_WELL_SEEN = 0.85
_NEIGHBOURS_SHARE = 0.6
"""Of the tolerance, that the fruit round a hidden one may move. In wind it may move further."""
_STRAY_HITS = 2
_CLEAR_FRAMES = 2
"""In a row, before a claim that was emptied shows again."""
_SURE_FRAMES = 3
"""In a row, before a fruit that is not at its place is held to have left it."""
_PROBES = np.array([(x, y) for x in (-0.4, 0, 0.4) for y in (-0.4, 0, 0.4)]).T
"""Over the fruit's place, in radii."""
_MOST_SEEN_THROUGH = 0.6


@dataclass(frozen=True, kw_only=True)
class Observation:
    """What one frame says of the claimed fruit and its surroundings."""

    sensor: Sensor
    target_from_camera: Pose
    targets: Targets
    seen: Targets | None
    """The fruit, if it is seen well enough to steer by."""
    sighting: Array
    """What this frame alone measures of it, however little shows: one row or none."""
    others: Spheres
    """Each known fruit, in the camera's frame, as are `people`."""
    people: Floats
    up: Floats
    mount_error: float
    is_swaying: bool
    has_vanished: bool
    has_jumped: bool
    """Odometry has jumped, by all the fruit in view."""
    is_jolted: bool
    """It seems to have, by the arm's base."""


class Guard:
    def __init__(self, target: Targets, among: Targets, sensor: Sensor, tolerance: float) -> None:
        """`among` are all the targets of the frame that `sensor` holds."""
        self.target = target
        """As last refined. The approach stays: the arm is on it."""
        self.obstacle: Reason | None = None
        """Why the arm must not go on."""
        self._first, self._tolerance, self._first_sensor = target, tolerance, sensor
        self._first_from_target = inverted(sensor.poses.get(target.frame_id, np.eye(4)))
        self._neighbours = _well_seen(among)
        self._lasting: Reason | None = None
        """What holds until the fruit is next seen well, or after a jump for good."""
        self._clear_frames, self._absent_frames = _CLEAR_FRAMES, 0

    def check(self, view: Observation, settings: PickingSettings) -> None:
        center = transformed(inverted(view.target_from_camera), self.target.centers)
        sphere = Spheres(center, self._first.diameters / 2)
        if view.has_jumped or (view.is_jolted and not self._is_in_place(view)):
            self._lasting = Reason.JUMPED
        elif view.seen is not None and self._lasting is not Reason.JUMPED:
            self._lasting = self._follow(view.seen) or (Reason.SWAYING if view.is_swaying else None)
        absence = None if view.seen is not None else self._absence(view, sphere)
        self._absent_frames = self._absent_frames + 1 if absence else 0
        if self._absent_frames >= _SURE_FRAMES:
            self._lasting = self._lasting or absence
        found = self._lasting or absence or self._in_the_way(view, sphere, settings)
        self._clear_frames = 0 if found else self._clear_frames + 1
        if found or self._clear_frames >= _CLEAR_FRAMES:
            self.obstacle = found

    @property
    def _most_drift(self) -> float:
        return self._tolerance + MARGIN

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

    def _absence(self, view: Observation, sphere: Spheres) -> Reason | None:
        """A view that is too poor to steer by may still show that the fruit is not there."""
        if _is_seen_through(view.sensor, sphere):
            return Reason.GONE
        allowed = np.hypot(self._tolerance, error_bounds(view.sighting["covariance"]))
        is_elsewhere = lengths(view.sighting["center"] - sphere.centers) > allowed
        return Reason.MOVED if is_elsewhere.any() or self._neighbours_moved(view) else None

    def _neighbours_moved(self, view: Observation) -> bool:
        """Odometry that drifts, or a tree that leans, takes a hidden fruit along with the rest."""
        now, then = _well_seen(view.targets), self._neighbours
        shifts = sorted(math.dist(now[i], then[i]) for i in now.keys() & then.keys())
        most = _NEIGHBOURS_SHARE * self._tolerance
        return len(shifts) > 1 and shifts[(len(shifts) - 1) // 2] > most

    def _in_the_way(
        self, view: Observation, sphere: Spheres, settings: PickingSettings
    ) -> Reason | None:
        sensor, to_camera = view.sensor, inverted(view.target_from_camera)
        center = sphere.centers
        direction = self._first.approaches @ to_camera[:3, :3].T
        # The path was found clear with a margin. Without it, noise alone empties no claim.
        no_margin, error = np.zeros(1), error_bounds(self._first.covariances)
        if view.has_vanished:
            return Reason.GONE
        if view.mount_error > self._tolerance:
            return Reason.CALIBRATION
        if near_people(view.people, settings, sphere, direction)[0]:
            return Reason.PERSON
        # Reach from a camera on the wrist means nothing once the arm has set out.
        limits = settings if settings.arm_frame else replace(settings, min_reach=0, max_reach=0)
        if not reachable(limits, sensor.poses, center)[0]:
            return Reason.REACH
        if meets_fruit(settings, sphere, direction[None], view.others, no_margin)[0, 0]:
            return Reason.FRUIT
        if center[0, 2] < sphere.radii[0]:
            return None
        wood = find_wood(sensor, settings, sphere, error, direction, no_margin, view.up)
        if wood.measured[0] > _STRAY_HITS or wood.unmeasured[0]:
            return Reason.WOOD
        first, first_from_camera = (
            self._first_sensor,
            self._first_from_target @ view.target_from_camera,
        )
        is_intruded = has_intruder(
            sensor, first, first_from_camera, settings, sphere, direction, view.up
        )
        return Reason.WOOD if is_intruded else None


def _well_seen(targets: Targets) -> dict[int, list[float]]:
    rows = (targets.visible >= PLAINLY_SEEN) & (targets.ids >= 0)
    return dict(zip(targets.ids[rows].tolist(), targets.centers[rows].tolist(), strict=True))


def _is_seen_through(sensor: Sensor, sphere: Spheres) -> bool:
    """Whether the fruit's place shows what is behind it: something farther, or the sky."""
    distance, radius = sphere.centers[0, 2], sphere.radii[0]
    if distance < 2 * radius:
        return False
    middle = sensor.pixels(sphere.centers).T
    probes = sensor.read(
        (middle + _PROBES * radius / distance * sensor.camera.fx).astype(np.float32)
    )
    is_far = np.isin(sensor.scene.at(probes.pixels), (Material.SKY, Material.LEAF))
    is_far &= ~(probes.robot | sensor.may_meet_robot(sphere.centers, distance))
    through = np.where(probes.depths > 0, probes.depths > distance, is_far)
    return bool(through.mean() > _MOST_SEEN_THROUGH)
