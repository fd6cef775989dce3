"""The camera model: between pixels and rays in the optical frame."""

from dataclasses import dataclass

import cv2
import numpy as np

from picking_perception.arrays import Floats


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

    @property
    def matrix(self) -> Floats:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], dtype=float)

    def rays(self, pixels: Floats) -> Floats:
        """The points at z = 1 that pixels (..., 2) look at, as (..., 3)."""
        rays = np.ones((*pixels.shape[:-1], 3))
        if any(self.distortion) and pixels.size:
            flat = pixels.reshape(-1, 1, 2).astype(float)
            plane = cv2.undistortPoints(flat, self.matrix, np.array(self.distortion))
            rays[..., :2] = plane.reshape(pixels.shape)
        else:
            rays[..., :2] = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        return rays

    def project(self, points: Floats) -> Floats:
        """The pixels (..., 2) at which points (..., 3) in front of the camera appear."""
        if any(self.distortion) and points.size:
            flat, zero = points.reshape(-1, 1, 3).astype(float), np.zeros(3)
            pixels, _ = cv2.projectPoints(flat, zero, zero, self.matrix, np.array(self.distortion))
            return np.asarray(pixels, dtype=float).reshape(*points.shape[:-1], 2)
        return np.asarray(
            points[..., :2] / points[..., 2:] * (self.fx, self.fy) + (self.cx, self.cy)
        )
