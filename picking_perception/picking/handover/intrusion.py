"""Things that come into a path where the robot's own `keep_out` box covers it.

All that is in the box passes for the robot. But a branch or a hand that runs into it also shows
just outside it, in space that the camera saw through when the claim was made.
"""

from dataclasses import replace

import numpy as np

from picking_perception.core.arrays import Bools, Floats, Pose
from picking_perception.core.geometry import transformed
from picking_perception.core.scene import Material
from picking_perception.core.spheres import Spheres
from picking_perception.picking.clearance import Look
from picking_perception.picking.gripper import Section
from picking_perception.picking.rigidity import gives_way
from picking_perception.picking.sampling import Sensor, inside
from picking_perception.picking.settings import PickingSettings

_BESIDE_PATH, _BESIDE_BOX = 0.08, 0.04
"""Metres round each, within which a new thing counts."""
_LEAST_HITS = 5
_ALONG = np.linspace(0, 1, 8)[:, None]
_SLACK = np.array([(0, 0, 0), (-1, 0, 0), (1, 0, 0), (0, -1, 0), (0, 1, 0)]) * 0.008
_SEEN_PAST = 0.025
"""Metres. With `_SLACK`, this is more than the errors of depth and pose can move a still thing."""


def has_intruder(
    sensor: Sensor,
    earlier: Sensor,
    earlier_from_camera: Pose,
    settings: PickingSettings,
    sphere: Spheres,
    direction: Floats,
    up: Floats,
) -> bool:
    """For one `sphere` and its approach, in the camera's frame."""
    (ends,), width = settings.gripper.capsules(sphere, direction)
    axis = ends[0] + _ALONG * (ends[1] - ends[0])
    if not sensor.may_meet_robot(axis, axis[:, 2]).any():
        return False
    radius = sphere.radii
    beside = Section(radius, radius + settings.gripper_length, width + _BESIDE_PATH)
    look = Look.along(sensor, sphere.centers, direction, up, beside)
    near = look.placed(look.points)[0] & (look.samples.depths > 0)
    points, pixels = look.points.transpose(0, 2, 1)[near], look.samples.pixels[:, near]
    wider = tuple(
        replace(
            box, low=(*np.subtract(box.low, _BESIDE_BOX),), high=(*np.add(box.high, _BESIDE_BOX),)
        )
        for box in sensor.keep_out
    )
    new = inside(wider, sensor.poses, points) & ~sensor.is_robot(points)
    new &= _was_free(earlier, transformed(earlier_from_camera, points))
    return bool((~gives_way(sensor, pixels[:, new], points[new])).sum() >= _LEAST_HITS)


def _was_free(sensor: Sensor, points: Floats) -> Bools:
    probes = points[:, None] + _SLACK
    probes[..., 2] = np.maximum(probes[..., 2], _SEEN_PAST)
    samples = sensor.read(np.moveaxis(sensor.pixels(probes), 2, 0).astype(np.float32))
    has_depth = samples.depths > 0
    is_sky = ~has_depth & (sensor.scene.at(samples.pixels) == Material.SKY)
    seen_past = (samples.depths > probes[..., 2] + _SEEN_PAST) | is_sky
    return np.asarray(seen_past.any(axis=1) & (seen_past | ~has_depth).all(axis=1))
