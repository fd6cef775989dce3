"""Frames from a RealSense that the node opens itself, with transforms from /tf."""

import threading

from rclpy.node import Node

from picking_perception.core.frame import Frame
from picking_perception.ros.inputs.source import LULL, Source, drain
from picking_perception.settings import Settings
from picking_perception.sources.realsense.live import RealSenseCamera

_TRANSFORM_POLL = 0.003


class RealSenseSource(Source):
    def __init__(self, node: Node, settings: Settings) -> None:
        super().__init__(node, settings)
        self._image_came = threading.Event()
        self._camera: RealSenseCamera | None = None

    def open(self) -> None:
        self._camera = RealSenseCamera(self._settings, self.assembler, self._image_came.set)

    def next_frame(self) -> Frame | None:
        self._prepare(list(self._context))
        if self.assembler.is_waiting:
            self._image_came.wait(_TRANSFORM_POLL)
        elif not self._image_came.wait(LULL):
            return None
        self._image_came.clear()
        drain(self._context)
        return self._newest_frame()

    def close(self) -> None:
        if self._camera:
            self._camera.close()

    def problem(self) -> str | None:
        if self._camera and self._camera.problem:
            return self._camera.problem
        if self.meter.silence > LULL:
            return "the RealSense sends no colour images: check its USB 3 cable"
        return self.assembler.problem
