"""A simulated RGB-D camera: each shot is a Frame, with the exact truth beside it."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Ints, Pose
from picking_perception.core.camera import Camera
from picking_perception.core.detections import Detections
from picking_perception.core.frame import Depth, Frame
from picking_perception.core.geometry import unit
from picking_perception.core.scene import SceneMap
from picking_perception.simulation.growth import CANOPY_HEIGHT
from picking_perception.simulation.orchard import WORLD_FRAME, Orchard, Rows
from picking_perception.simulation.render import Rendering
from picking_perception.simulation.stereo import Stereo


def d435_color(width: int = 848, height: int = 480, distortion: tuple[float, ...] = ()) -> Camera:
    """A camera that sees 69 degrees across, with plumb_bob `distortion` if any is given."""
    focal = width / 2 / math.tan(math.radians(69.4 / 2))
    cx, cy = 0.504 * width, 0.493 * height
    return Camera(
        width=width, height=height, fx=focal, fy=focal, cx=cx, cy=cy, distortion=distortion
    )


def looking(position: Floats, toward: Floats) -> Pose:
    """`world_from_camera` for an upright optical frame at `position` that looks along `toward`."""
    forward = unit(toward)
    right = unit(np.cross(forward, (0.0, 0.0, 1.0)))
    pose = np.eye(4)
    pose[:3] = np.stack([right, np.cross(forward, right), forward, position], axis=1)
    return pose


def facing_row(x: float, *, yaw: float = 0.0) -> Pose:
    """`world_from_camera` in the lane at `x`, level with the fruit. `yaw` turns it towards +x."""
    return looking(np.array([x, 0, CANOPY_HEIGHT]), np.array([math.sin(yaw), math.cos(yaw), 0]))


@dataclass(frozen=True)
class Truth(Rows):
    """The fruit of which a frame shows at least one pixel."""

    ids: Ints
    centers: Floats
    """In the world."""
    camera_centers: Floats
    """In the camera's optical frame."""
    diameters: Floats
    visible: Floats
    """The share of the fruit's whole outline that is neither hidden nor outside the image."""
    boxes: Floats
    """Tight round the visible part."""

    def detections(self, rng: np.random.Generator, jitter: float = 0.025) -> Detections:
        """A box for each row. Each edge is off by a deviation of `jitter` of the box's size."""
        sizes = np.tile(self.boxes[:, 2:] - self.boxes[:, :2], 2)
        corners = (self.boxes + rng.normal(0, jitter, sizes.shape) * sizes).reshape(-1, 2, 2)
        boxes = np.sort(corners, axis=1).reshape(-1, 4)
        return Detections(boxes, np.full(len(self), 0.9), np.zeros(len(self), dtype=np.int64))


@dataclass(frozen=True)
class View:
    frame: Frame
    """Its `poses` hold the world frame, `odom`."""
    truth: Truth
    instances: Ints
    """The id of the fruit that each pixel shows, or -1."""
    orchard: Orchard
    """As it stood at that moment."""
    scene: SceneMap
    """Exact, with a cell for each pixel."""


class SimulatedCamera:
    """`flat` gives plain, unshaded colours. With `stereo=None`, depth is exact float32 metres."""

    def __init__(
        self,
        seed: int,
        camera: Camera | None = None,
        *,
        stereo: Stereo | None = Stereo(),  # noqa: B008 (it is frozen)
        flat: bool = False,
    ) -> None:
        self.camera = camera or d435_color()
        self._stereo, self._flat = stereo, flat
        self._last: Rendering | None = None
        self._rng = np.random.default_rng([seed, 1])
        shape = (self.camera.height, self.camera.width)
        self._fixed_pattern = (stereo or Stereo()).pattern(self._rng, shape, self.camera.fx)
        self._grain = self._rng.normal(0, 2.5, (shape[0] + 64, shape[1], 3)).astype(np.int8)

    def view(
        self,
        orchard: Orchard,
        world_from_camera: Pose,
        stamp_ns: int | None = None,
        *,
        depth_of: tuple[Orchard, Pose] | None = None,
    ) -> View:
        """One shot. Without a stamp it is a still.

        `depth_of` is the scene and the pose at another moment, at which the depth is then taken.
        """
        orchard = orchard.at((stamp_ns or 0) * 1e-9)
        ideal = Rendering(
            orchard, self.camera, world_from_camera, flat=self._flat, earlier=self._last
        )
        self._last = ideal
        color, exact = ideal.color, ideal.depth
        if depth_of and not np.allclose(depth_of[1], world_from_camera):
            exact = Rendering(depth_of[0], self.camera, depth_of[1], flat=True).depth
        depth = Depth(exact, 1.0)
        if not self._flat:
            grain = self._grain[self._rng.integers(64) :][: self.camera.height]
            color = cv2.add(cv2.GaussianBlur(color, (3, 3), 0.7), grain, dtype=cv2.CV_8U)
        if self._stereo:
            sensed = self._stereo.measure(exact, self.camera.fx, self._fixed_pattern, self._rng)
            depth = Depth(sensed, 0.001)
        frame = Frame(
            color=color,
            depth=depth,
            camera=self.camera,
            stamp_ns=stamp_ns,
            poses={WORLD_FRAME: world_from_camera},
        )
        truth = _truth(orchard, ideal, world_from_camera)
        return View(frame, truth, ideal.instances, orchard, SceneMap(ideal.materials))


def _truth(orchard: Orchard, ideal: Rendering, world_from_camera: Pose) -> Truth:
    rows, visible, boxes = [], [], []
    for row, (window, area) in ideal.outlines.items():
        shown = ideal.instances[window] == orchard.fruit.ids[row]
        if shown.any():
            x, y, width, height = cv2.boundingRect(shown.view(np.uint8))
            x, y = x + window[1].start, y + window[0].start
            rows.append(row)
            visible.append(shown.sum() / area)
            boxes.append((x, y, x + width, y + height))
    fruit = orchard.fruit.select(np.array(rows, dtype=np.int64))
    return Truth(
        ids=fruit.ids,
        centers=fruit.centers,
        camera_centers=(fruit.centers - world_from_camera[:3, 3]) @ world_from_camera[:3, :3],
        diameters=fruit.diameters,
        visible=np.array(visible),
        boxes=np.array(boxes, dtype=float).reshape(-1, 4),
    )
