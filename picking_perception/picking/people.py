"""Where the scene map shows people, and which paths come near them. This is no safety function."""

import cv2
import numpy as np

from picking_perception.core.arrays import Bools, Floats
from picking_perception.core.detections import Detections
from picking_perception.core.geometry import TINY, distances_to_segments
from picking_perception.core.scene import Material
from picking_perception.core.spheres import Spheres
from picking_perception.picking.sampling import Sensor
from picking_perception.picking.settings import PickingSettings

_LEAST_AREA = 0.002
"""Square metres, about a quarter of a hand. Smaller patches are the map's own mistakes."""
_LEAST_UNMEASURED = 0.04
"""Of the image. A person with no depth who fills this much is too near, and not too far."""
_MOST_CELLS = 2000


def find_people(sensor: Sensor, settings: PickingSettings, detections: Detections) -> Floats:
    """Points (k, 3) on people, in the camera's frame."""
    scene, none = sensor.scene, np.empty((0, 3))
    is_person = (scene.cells == Material.PERSON).view(np.uint8)
    if not is_person.any():
        return none
    patches = cv2.connectedComponents(is_person)[1]
    rows, columns = np.nonzero(is_person)
    step = -(-len(rows) // _MOST_CELLS)
    rows, columns = rows[::step], columns[::step]
    samples, patches = sensor.read(scene.middles(rows, columns)), patches[rows, columns]
    rays = sensor.camera.rays(samples.pixels.T - 0.5)
    has_depth = samples.depths > 0
    points = rays * np.where(has_depth, samples.depths, settings.least_range)[:, None]
    counts = ~(samples.outside | samples.robot)
    counts &= ~np.where(has_depth, sensor.is_robot(points), sensor.may_meet_robot(rays))
    if detections.given:
        x, y = samples.pixels[..., None]
        x1, y1, x2, y2 = detections.boxes.T
        counts &= ~((x >= x1) & (x <= x2) & (y >= y1) & (y <= y2)).any(axis=1)

    camera, cell = sensor.camera, step * scene.cell_size[0] * scene.cell_size[1]
    # Cells on a patch's rim may have the depth of what is far behind it.
    nearness = np.divide(counts, samples.depths, np.zeros(len(rays)), where=has_depth)
    measured = np.bincount(patches, counts & has_depth)
    distances = measured / np.maximum(np.bincount(patches, nearness), TINY)
    areas = measured * cell * distances**2 / (camera.fx * camera.fy)
    unmeasured = np.bincount(patches, counts & ~has_depth) * cell / (camera.width * camera.height)
    is_real = np.where(
        has_depth, areas[patches] > _LEAST_AREA, unmeasured[patches] > _LEAST_UNMEASURED
    )
    return np.asarray(points[counts & is_real])


def near_people(
    people: Floats, settings: PickingSettings, spheres: Spheres, directions: Floats
) -> Bools:
    """Which fruit, with the paths to them, are within person_distance."""
    if not len(people):
        return np.zeros(len(spheres), bool)
    ends, widths = settings.gripper.capsules(spheres, directions)
    gaps = distances_to_segments(people, ends).min(axis=0)
    return np.asarray(gaps - widths < settings.person_distance)
