"""One moment as the camera saw it, whatever the source."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from picking_perception.core.arrays import Array, Image, Ints, Pose
from picking_perception.core.camera import Camera

NANOSECOND = 1e-9
"""In seconds. Stamps are whole nanoseconds."""


@dataclass(frozen=True)
class Depth:
    """Distances along the optical axis, on the colour image's own pixel grid.

    The values stay as the camera sent them (uint16 or float32, possibly read-only), because
    converting a whole image costs more than all that is read from it. Zero, negative, NaN and
    infinite values mean "no measurement".
    """

    values: Array
    metres_per_unit: float

    @property
    def as_sensed(self) -> "Depth":
        """On the sensor's own grid, where the values cost nothing to look at."""
        return self

    def at(self, indices: Ints) -> Array:
        """The values at the pixels `row * width + column`.

        Prefer it to `values`: unaligned depth is then registered only around those pixels.
        """
        if self.values.flags.c_contiguous:
            return self.values.reshape(-1).take(indices)
        return np.asarray(self.values[np.divmod(indices, self.values.shape[1])])


@dataclass(frozen=True, kw_only=True)
class Frame:
    """A colour image with the depth, calibration and transforms that belong to its stamp."""

    color: Image
    depth: Depth | None = None
    camera: Camera | None = None
    stamp_ns: int | None = None
    """None for a still, which is unrelated to the frames around it."""
    frame_id: str = "camera_color_optical_frame"
    poses: Mapping[str, Pose] = field(default_factory=dict)
    """For each coordinate frame that the settings name, `that_frame_from_camera` at the stamp."""
    index: int = 0
    """Its place among the source's colour images, from 0. Images that were lost count too."""
    epoch: int = 0
    """How often time had jumped before it. Nothing learnt in one epoch holds in the next."""
    depth_lag_ns: int = 0
    """How much later than the colour the depth was taken."""
    lag_is_corrected: bool = False
    """The depth has been moved by as much as the camera moved in that time."""
    fault: str | None = None
    """Why its source knows that it must not be believed, with the cure."""


@dataclass(frozen=True)
class LostFrame:
    """A colour image that gave no Frame, and the cause with its cure."""

    index: int
    stamp_ns: int | None
    cause: str
