"""Bringing depth onto the colour image's pixel grid."""

from functools import cached_property, lru_cache

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints, Pose
from picking_perception.core.camera import Camera
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Depth
from picking_perception.sources.calibration import same_shape

_BLOCK = 8
"""The side of the squares of depth pixels that are registered together, and of colour cells."""
_BORDER = 32
"""Colour pixels. A depth pixel that would cover more across is left out."""
_NEAREST = 0.01
"""Metres. Nothing nearer to the colour camera's plane is projected."""
_NOTHING = np.finfo(np.float32).max
_BATCH = 1024
"""Blocks at a time, so that the working arrays stay in the processor's cache."""


def stretched(depth: Depth, camera: Camera) -> Depth:
    """Depth of the colour camera's own view, at the colour image's size."""
    height, width = depth.values.shape
    if (width, height) == (camera.width, camera.height):
        return depth
    if not same_shape((width, height), (camera.width, camera.height)):
        raise InputError(
            f"depth is {width}x{height} and colour {camera.width}x{camera.height}, so they are "
            "not aligned: use aligned depth, or supply the depth's own camera_info"
        )
    values = cv2.resize(
        depth.values, (camera.width, camera.height), interpolation=cv2.INTER_NEAREST_EXACT
    )
    return Depth(values, depth.metres_per_unit)


class RegisteredDepth(Depth):
    """Depth from a sensor beside the colour camera, registered as far as it is asked for.

    As in librealsense's `align`, a depth pixel covers the colour pixels between two of its corners,
    and the nearest wins. Unlike there, distances are then along the colour camera's axis.
    """

    metres_per_unit = 1.0

    def __init__(
        self, sensed: Depth, depth_camera: Camera, camera: Camera, color_from_depth: Pose
    ) -> None:
        self._sensed, self._camera = sensed, camera
        self.depth_camera, self.color_from_depth = depth_camera, color_from_depth
        self._shift = color_from_depth[:3, 3].tolist()
        self._rays, self._block_rays = _corner_rays(
            depth_camera, tuple(color_from_depth[:3, :3].round(9).flat)
        )
        # The border takes what sticks out of the image, so that no footprint needs clipping.
        shape = (camera.height + 2 * _BORDER, camera.width + 2 * _BORDER)
        self._nearest = np.full(shape, _NOTHING, np.float32)
        self._distances = _in_blocks(sensed)
        self._pending, self._reach = self._reach_of_blocks()

    @property
    def as_sensed(self) -> Depth:
        return self._sensed

    @cached_property
    def values(self) -> Array:
        self._register(np.ones(len(self._pending), bool))
        return _zero_where_empty(self._nearest[_BORDER:-_BORDER, _BORDER:-_BORDER])

    def at(self, indices: Ints) -> Array:
        height, width = self._camera.height, self._camera.width
        rows = indices // width
        columns = indices - rows * width
        asked = np.zeros((height // _BLOCK + 1, width // _BLOCK + 1), np.uint8)
        asked[rows // _BLOCK, columns // _BLOCK] = 1
        sums = cv2.integral(asked)
        left, top, right, bottom = self._reach
        self._register(
            sums[bottom, right] + sums[top, left] > sums[top, right] + sums[bottom, left]
        )
        return _zero_where_empty(self._nearest[_BORDER:, _BORDER:][rows, columns])

    def _project(self, rays: Floats, distances: Floats) -> tuple[Floats, Floats, Floats]:
        """Columns, rows and distances in the colour camera."""
        x, y, z = (ray * distances + shift for ray, shift in zip(rays, self._shift, strict=True))
        ahead = np.maximum(z, _NEAREST)
        return *self._camera.pixels_of(x / ahead, y / ahead), z

    def _reach_of_blocks(self) -> tuple[Ints, Ints]:
        """The blocks with depth, and the colour cells (4, n) on which each of them may land."""
        farthest = self._distances.max(axis=0)
        blocks = np.flatnonzero(farthest)
        nearest = np.where(self._distances > 0, self._distances, farthest).min(axis=0)
        extremes = np.stack([nearest, farthest])[:, None, blocks]
        pixels = np.stack(self._project(self._block_rays[..., blocks], extremes)[:2])
        margin = 2  # For rounding, and for the curve that a lens gives to a block's edge.
        low, high = pixels.min(axis=(1, 2)) - margin, pixels.max(axis=(1, 2)) + margin + _BLOCK
        cells = np.array([[self._camera.width], [self._camera.height]] * 2) // _BLOCK + 1
        reach = np.clip(np.concatenate([low, high]) / _BLOCK, 0, cells).astype(np.intp)
        in_view = (reach[2:] > reach[:2]).all(axis=0)
        return blocks[in_view], reach[:, in_view]

    def _register(self, chosen: Array) -> None:
        blocks = self._pending[chosen]
        self._pending, self._reach = self._pending[~chosen], self._reach[:, ~chosen]
        for start in range(0, len(blocks), _BATCH):
            self._register_blocks(blocks[start : start + _BATCH])

    def _register_blocks(self, blocks: Ints) -> None:
        height, width = self._camera.height, self._camera.width
        distances = self._distances.take(blocks, axis=1)
        first, last = (self._project(rays, distances) for rays in self._rays.take(blocks, axis=-1))
        left, top, right, bottom = (np.floor(edge + 0.5) for edge in (*first[:2], *last[:2]))
        # A sensor that is mounted turned sees its corners in another order.
        left, right = np.minimum(left, right), np.maximum(left, right)
        top, bottom = np.minimum(top, bottom), np.maximum(top, bottom)
        ahead = (first[2] + last[2]) / 2
        keep = (distances > 0) & (ahead > _NEAREST) & (right >= 0) & (bottom >= 0)
        keep &= (left < width) & (top < height)
        keep &= np.maximum(right - left, bottom - top) < _BORDER
        if keep.any():
            edges = (edge[keep].astype(np.int32) + _BORDER for edge in (left, top, right, bottom))
            _cover(self._nearest, ahead[keep], *edges)


def _cover(image: Floats, values: Floats, left: Ints, top: Ints, right: Ints, bottom: Ints) -> None:
    """Lowers the image to each value within its rectangle, edges included.

    Each rectangle is a few copies of the smallest one. Only their corners are drawn, and one
    erosion then grows them all.
    """
    region = image[top.min() : bottom.max() + 1, left.min() : right.max() + 1]
    corners = np.full(region.shape, _NOTHING, np.float32)
    extra_x, extra_y = right - left, bottom - top
    size = int(extra_y.min()) + 1, int(extra_x.min()) + 1
    extra_x, extra_y = extra_x - (size[1] - 1), extra_y - (size[0] - 1)
    origins = (top - top.min()) * region.shape[1] + (left - left.min())
    for down in range(0, int(extra_y.max()) + size[0], size[0]):
        row_starts = origins + np.minimum(extra_y, down) * region.shape[1]
        for across in range(0, int(extra_x.max()) + size[1], size[1]):
            _lower(corners.reshape(-1), row_starts + np.minimum(extra_x, across), values)
    grown = cv2.erode(corners, np.ones(size, np.uint8), anchor=(size[1] - 1, size[0] - 1))
    np.minimum(region, grown, out=region)


def _lower(image: Floats, indices: Ints, values: Floats) -> None:
    """np.minimum.at, which before NumPy 1.25 takes many times as long as this."""
    indices = indices.astype(np.intp)
    while len(indices):
        image[indices] = np.minimum(image.take(indices), values)
        overwritten = np.flatnonzero(image.take(indices) > values)
        indices, values = indices[overwritten], values[overwritten]


def _zero_where_empty(distances: Floats) -> Floats:
    return distances * (distances < _NOTHING)


def _blocked(image: Array) -> Array:
    """(..., h, w) as (..., pixel of a block, block), padded with zeros."""
    *others, height, width = image.shape
    if height % _BLOCK or width % _BLOCK:
        padding = [(0, 0)] * len(others) + [(0, -height % _BLOCK), (0, -width % _BLOCK)]
        return _blocked(np.pad(image, padding))
    squares = image.reshape(-1, height // _BLOCK, _BLOCK, width // _BLOCK, _BLOCK)
    return squares.transpose(0, 2, 4, 1, 3).reshape(*others, _BLOCK**2, -1)


def _in_blocks(depth: Depth) -> Floats:
    """In metres, with 0 for no measurement."""
    distances = np.multiply(_blocked(depth.values), depth.metres_per_unit, dtype=np.float32)
    if depth.values.dtype.kind == "f":
        distances[~((distances > 0) & (distances < 1e6))] = 0
    return np.asarray(distances)


@lru_cache(maxsize=2)
def _corner_rays(camera: Camera, rotation: tuple[float, ...]) -> tuple[Floats, Floats]:
    """Rays turned into the colour frame, through the corners of each pixel and of each block.

    The shapes are (first or last corner, axis, pixel of a block, block) and (axis, 1, 4, block).
    """
    sides = (np.arange(side + -side % _BLOCK + 1) for side in (camera.width, camera.height))
    rays = camera.rays(np.stack(np.meshgrid(*sides), axis=-1) - 0.5)
    turned = np.moveaxis(rays @ np.reshape(rotation, (3, 3)).T, -1, 0).astype(np.float32)
    of_pixels = _blocked(np.stack([turned[:, :-1, :-1], turned[:, 1:, 1:]]))
    grid = turned[:, ::_BLOCK, ::_BLOCK]
    of_blocks = np.stack(
        [grid[:, :-1, :-1], grid[:, :-1, 1:], grid[:, 1:, :-1], grid[:, 1:, 1:]], 1
    )
    return of_pixels, of_blocks.reshape(3, 1, 4, -1)
