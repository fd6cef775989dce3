"""Reads a frame at chosen pixels, for all fruit at once. No whole image is ever converted."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Image, Pose
from picking_perception.core.camera import Camera
from picking_perception.core.errors import TransformError
from picking_perception.core.frame import Depth, Frame
from picking_perception.core.geometry import TINY, transformed
from picking_perception.core.scene import SceneMap
from picking_perception.picking.settings import Region

_NEAREST, _FARTHEST = 1e-4, 1e5
"""Wide enough that depth in the wrong unit still gives fruit, whose size then tells of it."""
_NODE_REACH = 0.85
"""Of a pattern's extent. As with Chebyshev nodes, a little way in gives the least error."""
_NEAREST_NODE = 0.05
"""Of its centre's depth, so that a patch never passes behind the camera."""
_NODES = np.array([(x, y) for y in (-1.0, 0.0, 1.0) for x in (-1.0, 0.0, 1.0)])


class Pattern:
    """Fixed offsets (2, s) from the middle of a patch.

    Lens and perspective are worked out exactly at nine nodes of each patch, and interpolated
    between them, which costs one matrix product however many samples there are.
    """

    def __init__(self, offsets: Floats) -> None:
        self.offsets = offsets.astype(np.float32)
        reach = _NODE_REACH * np.abs(offsets).max()
        self.nodes = _NODES * reach
        x, y = (np.stack([t * (t - 1) / 2, 1 - t * t, t * (t + 1) / 2]) for t in offsets / reach)
        self._weights = (y[:, None] * x).reshape(9, -1).astype(np.float32)

    def spread(self, at_nodes: Floats) -> Floats:
        """Values (n, 9, k) at the nodes, interpolated to (k, n, s)."""
        count, _, size = at_nodes.shape
        flat = at_nodes.transpose(2, 0, 1).astype(np.float32, order="C").reshape(-1, 9)
        return np.asarray(flat @ self._weights).reshape(size, count, self._weights.shape[1])


@dataclass(frozen=True)
class Samples:
    pixels: Floats
    """(2, ...): x and y, measured from the image's corner as boxes are."""
    depths: Floats
    """In metres. 0 where there is no measurement."""
    outside: Bools
    robot: Bools
    """Under the image mask."""


@dataclass(frozen=True, kw_only=True)
class Sensor:
    """One frame, and where the robot is in it."""

    color: Image
    depth: Depth
    camera: Camera
    scene: SceneMap
    poses: Mapping[str, Pose]
    keep_out: tuple[Region, ...] = ()
    robot_mask: Bools | None = None

    @classmethod
    def of(
        cls,
        frame: Frame,
        scene: SceneMap | None = None,
        keep_out: tuple[Region, ...] = (),
        robot_mask: Bools | None = None,
    ) -> "Sensor":
        """The frame must have depth."""
        assert frame.depth is not None
        assert frame.camera is not None
        return cls(
            color=np.ascontiguousarray(frame.color),
            depth=frame.depth,
            camera=frame.camera,
            scene=scene or SceneMap.unknown(),
            poses=frame.poses,
            keep_out=keep_out,
            robot_mask=robot_mask,
        )

    def is_robot(self, points: Floats) -> Bools:
        return inside(self.keep_out, self.poses, points)

    def may_meet_robot(self, rays: Floats, farthest: Floats | float = np.inf) -> Bools:
        """Which rays (k, 3) enter a box of `keep_out`, nearer than the depths `farthest`.

        A box round the camera itself says nothing of what any one ray meets.
        """
        meets = np.zeros(len(rays), bool)
        for region in self.keep_out:
            pose = pose_of(region.frame, self.poses)
            sides = np.array([region.low, region.high])[:, None] - pose[:3, 3]
            crossings = sides / (rays @ pose[:3, :3].T + TINY)
            enters, leaves = crossings.min(axis=0).max(axis=1), crossings.max(axis=0).min(axis=1)
            meets |= (leaves > enters) & (enters > 0) & (enters * rays[:, 2] < farthest)
        return meets

    def read(self, pixels: Floats) -> Samples:
        height, width = self.color.shape[:2]
        x, y = np.floor(pixels).astype(np.int32)
        # Read as unsigned, a negative number is too large as well.
        outside = (x.view(np.uint32) >= width) | (y.view(np.uint32) >= height)
        within = ~outside
        indices = ((y * width + x) * within).astype(np.intp)
        depths = self.depth.at(indices).astype(np.float32)
        depths *= self.depth.metres_per_unit
        valid = (depths > _NEAREST) & (depths < _FARTHEST) & within
        robot = np.zeros(outside.shape, bool)
        if self.robot_mask is not None:
            robot = self.robot_mask.take(indices) & within
            valid &= ~robot
        # Clearing the bits makes 0 of NaN too, and is far quicker than assigning through a mask.
        bits = depths.view(np.int32)
        bits *= valid
        return Samples(pixels, depths, outside, robot)

    def read_around(
        self, centers: Floats, spans: Floats, pattern: Pattern
    ) -> tuple[Samples, Floats]:
        """Samples a plane through each centre, whose axes are the rows of `spans` (n, 2, 3).

        Also gives how far along each ray the depth lies, where the plane is at 1.
        """
        nodes = centers[:, None] + pattern.nodes @ spans
        nodes[..., 2] = np.maximum(nodes[..., 2], _NEAREST_NODE * centers[:, None, 2])
        # Pixel times depth is linear on a plane, so perspective is interpolated exactly.
        nodes[..., :2] = self.pixels(nodes) * nodes[..., 2:]
        spread = pattern.spread(nodes)
        nearness = 1 / np.maximum(spread[2], _NEAREST)
        samples = self.read(spread[:2] * nearness)
        return samples, samples.depths * nearness

    def pixels(self, points: Floats) -> Floats:
        """Where points appear. A lens model holds only in the image; past it, a pinhole goes on."""
        if self.camera.lens is None:
            return self.camera.project(points) + 0.5
        rays = points / points[..., 2:]
        low, high = _field_of_view(self.camera)
        held = np.minimum(np.maximum(rays, low), high)
        beyond = (rays - held)[..., :2] * (self.camera.fx, self.camera.fy)
        return np.asarray(self.camera.project(held) + beyond + 0.5)

    def colors(self, pixels: Floats) -> Array:
        """(n, s, 3) for float32 pixels (2, n, s). Outside the image is black."""
        x, y = pixels - 0.5
        return cv2.remap(self.color, x, y, cv2.INTER_NEAREST)


def pose_of(name: str, poses: Mapping[str, Pose]) -> Pose:
    if name not in poses:
        raise TransformError(f"the frame has no transform from the camera to {name!r}")
    return poses[name]


def inside(regions: tuple[Region, ...], poses: Mapping[str, Pose], points: Floats) -> Bools:
    """Which points (..., 3), in the camera's frame, lie in any of the regions."""
    found = np.zeros(points.shape[:-1], bool)
    for region in regions:
        local = transformed(pose_of(region.frame, poses), points)
        found |= ((local >= region.low) & (local <= region.high)).all(axis=-1)
    return found


@lru_cache(maxsize=8)
def _field_of_view(camera: Camera) -> tuple[Floats, Floats]:
    rays = camera.rays((_NODES + 1) / 2 * (camera.width, camera.height) - 0.5)
    return rays.min(axis=0), rays.max(axis=0)


def read_masks(masks: Bools, boxes: Floats, pixels: Floats) -> Bools:
    """Whether pixels (2, n, s) lie on the masks (n, m, m) that are stretched over `boxes`."""
    low = boxes[:, :2].T[..., None]
    share = (pixels - low) / np.maximum(boxes[:, 2:].T[..., None] - low, TINY)
    within = ((share >= 0) & (share < 1)).all(axis=0)
    column = (share[0] * within * masks.shape[2]).astype(np.intp)
    row = (share[1] * within * masks.shape[1]).astype(np.intp)
    return np.asarray(masks[np.arange(len(masks))[:, None], row, column] & within)
