"""The messages that make up one frame, and their decoding."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from picking_perception.core.arrays import Pose
from picking_perception.core.camera import Camera
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Depth, Frame
from picking_perception.sources.calibration import camera_from_info, fitted, is_rectified
from picking_perception.sources.decoding import (
    Message,
    corrected,
    decode_color,
    decode_depth,
    frame_of,
    stamp_of,
)
from picking_perception.sources.registration import RegisteredDepth, stretched
from picking_perception.sources.settings import SourceSettings

_STILL = 0.0005
"""Metres, and radians: a motion between colour and depth that is not worth undoing."""


@dataclass(frozen=True, kw_only=True)
class Capture:
    index: int
    epoch: int
    frame_id: str
    color: Message
    info: Message
    depth: Message | None
    depth_info: Message | None
    color_from_depth: Pose | None
    """None where depth is in the colour camera's own coordinate frame."""
    camera_motion: Pose | None
    """The colour camera's pose at the depth's stamp, in its frame at its own. None if unknown."""
    poses: Mapping[str, Pose]
    fault: str | None

    def decoded(self, settings: SourceSettings) -> Frame:
        color = decode_color(self.color)
        camera = depth = None
        if self.depth is not None:
            camera = camera_from_info(self.info, rectified=is_rectified(settings.color_topic))
            camera = fitted(camera, color.shape[1], color.shape[0], "the colour image")
            depth = self._depth_seen_by(camera, settings)
        return Frame(
            color=color,
            depth=depth,
            camera=camera,
            stamp_ns=stamp_of(self.color),
            frame_id=self.frame_id,
            poses=self.poses,
            index=self.index,
            epoch=self.epoch,
            depth_lag_ns=0 if depth is None else stamp_of(self.depth) - stamp_of(self.color),
            lag_is_corrected=self.camera_motion is not None,
            fault=self.fault,
        )

    def _depth_seen_by(self, camera: Camera, settings: SourceSettings) -> Depth:
        depth = corrected(decode_depth(self.depth, settings.depth_unit), settings.depth_correction)
        own, pose = self._depth_camera(depth, camera, settings), self.color_from_depth
        motion = np.eye(4) if self.camera_motion is None else self.camera_motion
        if own is None:
            if np.abs(motion - np.eye(4)).max() < _STILL:
                return stretched(depth, camera)
            return RegisteredDepth(stretched(depth, camera), camera, camera, motion)
        return RegisteredDepth(depth, own, camera, motion if pose is None else motion @ pose)

    def _depth_camera(
        self, depth: Depth, camera: Camera, settings: SourceSettings
    ) -> Camera | None:
        """None where the depth is aligned to the colour already."""
        pose = self.color_from_depth
        # A driver may publish the raw sensor's calibration beside depth that it has aligned.
        if pose is None and (not self.depth_info or frame_of(self.depth_info) != self.frame_id):
            return None
        rectified = is_rectified(settings.depth_topic)
        try:
            own = camera_from_info(self.depth_info, rectified=rectified)
            own = fitted(own, depth.values.shape[1], depth.values.shape[0], "the depth image")
        except InputError as error:
            if pose is None:  # In the colour's frame, it needs no calibration of its own.
                return None
            raise InputError(f"depth is not aligned to colour, and for depth {error}") from None
        pose = np.eye(4) if pose is None else pose
        is_aligned = (
            np.abs(pose - np.eye(4)).max() < 1e-6
            and np.abs(own.resized(camera.width, camera.height).matrix - camera.matrix).max() < 1
            and (own.lens is camera.lens or rectified == is_rectified(settings.color_topic))
        )
        return None if is_aligned else own
