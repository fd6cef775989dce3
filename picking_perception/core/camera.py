"""The camera model: between pixels and rays in the optical frame."""

import math
from dataclasses import dataclass, replace

import numpy as np

from picking_perception.core.arrays import Floats
from picking_perception.core.errors import InputError
from picking_perception.core.lenses import Lens, lens_for


@dataclass(frozen=True, kw_only=True)
class Camera:
    """Intrinsics as in sensor_msgs/CameraInfo: the centre of the first pixel is (0, 0).

    Boxes are measured from the image's corner instead, so a box edge at x lies at pixel x - 0.5.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion_model: str = "plumb_bob"
    distortion: tuple[float, ...] = ()
    is_cropped: bool = False
    """The image is a stated part of the sensor's, so its middle may be far from the lens's axis."""

    def __post_init__(self) -> None:
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if min(self.fx, self.fy, self.width, self.height) <= 0 or not math.isfinite(sum(numbers)):
            raise InputError(
                f"the camera is not calibrated (its camera_info gives {self.width}x{self.height}, "
                f"fx {self.fx:g}, fy {self.fy:g}): calibrate it, and give its driver the result"
            )
        lens_for(self.distortion_model, self.distortion)  # Refuses an unknown lens at once.

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], dtype=float)

    @property
    def lens(self) -> Lens | None:
        """None for an ideal pinhole."""
        return lens_for(self.distortion_model, self.distortion)

    def resized(self, width: int, height: int) -> "Camera":
        """The same view on a grid of another size."""
        if (width, height) == (self.width, self.height):
            return self
        across, down = width / self.width, height / self.height
        return replace(
            self,
            width=width,
            height=height,
            fx=self.fx * across,
            fy=self.fy * down,
            cx=(self.cx + 0.5) * across - 0.5,
            cy=(self.cy + 0.5) * down - 0.5,
        )

    def rays(self, pixels: Floats) -> Floats:
        """The points at z = 1 that pixels (..., 2) look at, as (..., 3)."""
        x, y = (pixels[..., 0] - self.cx) / self.fx, (pixels[..., 1] - self.cy) / self.fy
        rays = np.ones((*pixels.shape[:-1], 3))
        lens = self.lens
        rays[..., 0], rays[..., 1] = lens.undistort(x, y) if lens else (x, y)
        return rays

    def project(self, points: Floats) -> Floats:
        """The pixels (..., 2) at which points (..., 3) in front of the camera appear."""
        x, y = points[..., 0] / points[..., 2], points[..., 1] / points[..., 2]
        pixels = np.empty((*x.shape, 2), x.dtype)
        pixels[..., 0], pixels[..., 1] = self.pixels_of(x, y)
        return pixels

    def pixels_of(self, x: Floats, y: Floats) -> tuple[Floats, Floats]:
        """The columns and rows at which the rays (x, y, 1) appear."""
        lens = self.lens
        if lens:
            x, y = lens.distort(x, y)
        return x * self.fx + self.cx, y * self.fy + self.cy
