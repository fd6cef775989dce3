"""Whether a frame may be believed. It is judged before anything is learnt from it."""

from dataclasses import dataclass

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Floats, Pose
from picking_perception.core.camera import Camera
from picking_perception.core.crop import Crop
from picking_perception.core.frame import Depth, Frame

BLACK = "the colour image is black: check the lens cap, the exposure and the lighting"
NO_DEPTH = "the depth image is empty: check the depth sensor's window, and its nearest range"
FROZEN = "the colour image is frozen (new stamps, the same pixels): restart the camera's driver"
FROZEN_DEPTH = (
    "the depth image is frozen (new stamps, the same values): restart the camera's driver"
)
_WRONG_UNIT = (
    "depth is probably in the wrong unit (16-bit depth must be in millimetres, float depth in "
    "metres, or else set depth_unit)"
)
_SAMPLE_ROWS = 120
_BLACK_LEVEL, _LEAST_LIT_SHARE = 12, 0.001
_PLAUSIBLE_DEPTHS = (0.02, 40.0)
"""Metres, for the nearest tenth of what a depth camera measures."""
_STILL = 0.003
"""Metres, and radians, that a camera may seem to move while its image does not change."""
_FROZEN_NS = 1_000_000_000
"""A repeated image is told of after this long, even though nothing shows it to be wrong."""
_NOISY_FRAMES, _NOISY_SHARE = 10, 0.2
"""A camera is a real one once, standing still, so much of its image changed in so many frames."""
_HUNG_NS = 200_000_000
_COLOR_CHANGE, _DEPTH_CHANGE = 30, 0.04
"""Beyond any noise: in grey levels, and as a share of the distance."""
_PATCH = np.ones((3, 3), np.uint8)
"""Samples that must change together. Noise, and the flicker of edges, come one at a time."""
_MOST_OFF_CENTER = 0.1
"""Of the image's side. Real lenses are within a few hundredths."""
_ABSURD_SIZE, _ODD_SIZE = 2.0, 1.2
"""Times too large or too small."""


@dataclass(frozen=True)
class Verdict:
    fault: str | None = None
    """Why the frame must change nothing, with the cure."""
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Sample:
    """A sparse grid of a frame. A real sensor's noise never repeats on it."""

    color: Array
    depth: Array
    poses: list[Pose]
    stamp_ns: int
    depth_stamp_ns: int

    @classmethod
    def of(cls, frame: Frame, anchor: str) -> "_Sample":
        depth = _metres(frame.depth) if frame.depth else np.zeros((1, 1), np.float32)
        stamp_ns = frame.stamp_ns or 0
        poses = [frame.poses[anchor]] if anchor in frame.poses else []
        return cls(_sparse(frame.color), depth, poses, stamp_ns, stamp_ns + frame.depth_lag_ns)

    def has_moved_since(self, earlier: "_Sample") -> bool:
        pairs = zip(self.poses, earlier.poses, strict=False)
        return any(np.abs(now - then).max() > _STILL for now, then in pairs)

    def shows_new_color(self, earlier: "_Sample") -> bool:
        if self.color.shape != earlier.color.shape:
            return True
        exposure = sum(cv2.mean(self.color)) / max(sum(cv2.mean(earlier.color)), 1)
        change = cv2.absdiff(self.color, cv2.convertScaleAbs(earlier.color, alpha=exposure))
        return _has_patch(np.maximum.reduce(cv2.split(change)) > _COLOR_CHANGE)

    def shows_noise(self, earlier: "_Sample") -> bool:
        if self.has_moved_since(earlier) or self.shows_new_color(earlier):
            return False
        return bool((self.color != earlier.color).mean() > _NOISY_SHARE)

    def shows_new_depth(self, earlier: "_Sample") -> bool:
        if self.depth.shape != earlier.depth.shape:
            return True
        nearer = np.minimum(self.depth, earlier.depth)
        change = np.abs(self.depth - earlier.depth)
        # Noise grows with the square of the distance.
        return _has_patch((nearer > 0) & (change > _DEPTH_CHANGE * nearer * np.maximum(nearer, 1)))


class Trust:
    """Tells a frozen image from a still scene, which a simulator renders alike each time.

    A repeated image is as right as it was, until /tf or the other image shows a change. But a
    camera that has shown its noise never repeats itself.
    """

    def __init__(self) -> None:
        self._new_color: _Sample | None = None
        """The frame in which the colour last changed."""
        self._new_depth: _Sample | None = None
        self._noisy_frames = 0

    def judge(self, frame: Frame, anchor: str = "", *, is_cropped: bool = False) -> Verdict:
        """`anchor` is the coordinate frame against which the camera's motion shows."""
        sample = _Sample.of(frame, anchor)
        before = self._new_color
        color_since, depth_since = self._repeats(sample, is_still=frame.stamp_ns is None)
        if before and not color_since and self._noisy_frames < _NOISY_FRAMES:
            self._noisy_frames = self._noisy_frames + 1 if sample.shows_noise(before) else 0
        age_ns = sample.stamp_ns - color_since.stamp_ns if color_since else 0
        has_hung = age_ns >= _HUNG_NS and self._noisy_frames == _NOISY_FRAMES
        lit = np.count_nonzero(sample.color > _BLACK_LEVEL)
        is_black = lit <= _LEAST_LIT_SHARE * sample.color.size
        faults = [frame.fault, BLACK if is_black else None]
        if frame.depth is not None and frame.camera is not None:
            faults.append(None if is_cropped else _off_center(frame.camera))
            faults.append(_depth_fault(sample.depth))
            if color_since and (
                has_hung
                or sample.has_moved_since(color_since)
                or sample.shows_new_depth(color_since)
            ):
                faults.append(FROZEN)
            if depth_since and (
                sample.has_moved_since(depth_since) or sample.shows_new_color(depth_since)
            ):
                faults.append(FROZEN_DEPTH)
        fault = next(filter(None, faults), None)
        return Verdict(fault, (FROZEN,) if age_ns >= _FROZEN_NS and not fault else ())

    def _repeats(self, sample: _Sample, *, is_still: bool) -> tuple[_Sample | None, _Sample | None]:
        """For colour and for depth: the earlier frame that it repeats, if any."""
        color, depth = self._new_color, self._new_depth
        if is_still or not (color and np.array_equal(color.color, sample.color)):
            self._new_color, color = sample, None
        if is_still or not (depth and np.array_equal(depth.depth, sample.depth)):
            self._new_depth, depth = sample, None
        # One depth image may rightly be paired with two colour images.
        return color, depth if depth and depth.depth_stamp_ns != sample.depth_stamp_ns else None


def size_fault(diameters: Floats, crop: Crop) -> str | None:
    """Fruit of absurd size mean that the scale is wrong, unless others have the right size."""
    if not crop.size_is_stated:
        return None
    smallest, largest = crop.diameter_range
    misfits = np.maximum(smallest / diameters, diameters / largest)
    if not len(misfits) or misfits.min() < _ODD_SIZE or np.median(misfits) < _ABSURD_SIZE:
        return None
    return (
        f"the fruit measure {1000 * np.median(diameters):.4g} mm across, but this crop is "
        f"{1000 * smallest:g} to {1000 * largest:g} mm: {_WRONG_UNIT}, or the calibration is "
        "another camera's"
    )


def unit_fault(depth: Depth) -> str | None:
    fault = _depth_fault(_metres(depth))
    return None if fault == NO_DEPTH else fault


def _metres(depth: Depth) -> Array:
    """On the sparse grid, with 0 where there is no measurement."""
    values = _sparse(depth.as_sensed.values)
    found = values.astype(np.float32) * depth.as_sensed.metres_per_unit
    if values.dtype.kind != "u":
        found[~((found > 0) & (found < np.inf))] = 0
    return found


def _depth_fault(depth: Array) -> str | None:
    measured = depth[::2, ::2].ravel()
    if not len(measured := measured[measured > 0]):
        return None if depth.any() else NO_DEPTH
    near = float(np.partition(measured, len(measured) // 10)[len(measured) // 10])
    if _PLAUSIBLE_DEPTHS[0] < near < _PLAUSIBLE_DEPTHS[1]:
        return None
    return f"the nearest things are {near:.3g} m away: {_WRONG_UNIT}"


def _off_center(camera: Camera) -> str | None:
    shares = (camera.cx / camera.width, camera.cy / camera.height)
    if camera.is_cropped or max(abs(share - 0.5) for share in shares) <= _MOST_OFF_CENTER:
        return None
    return (
        f"the principal point ({camera.cx:.1f}, {camera.cy:.1f}) is far from the middle of the "
        f"{camera.width}x{camera.height} image, so the intrinsics are of another image size: "
        "correct camera_info or, if the image really is cropped, set image_is_cropped"
    )


def _sparse(image: Array) -> Array:
    step = max(min(image.shape[:2]) // _SAMPLE_ROWS, 1)
    size = (image.shape[1] // step, image.shape[0] // step)
    return cv2.resize(image, size, interpolation=cv2.INTER_NEAREST)


def _has_patch(changed: Array) -> bool:
    return bool(cv2.erode(changed.view(np.uint8), _PATCH).any())
