"""The real node on simulated time, fed one frame at a time: a slow machine loses no frame."""

import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path

import numpy as np
import yaml
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image
from vision_msgs.msg import Detection3DArray

from picking_perception.core.errors import PickingError
from picking_perception.core.frame import Depth, Frame
from picking_perception.core.reasons import Status
from picking_perception.ros.messages import messages
from picking_perception.settings import Settings
from picking_perception.simulation.demo import FRAME_PERIOD_NS, Answer, Sighting
from picking_perception.simulation.rig.frame_publisher import FramePublisher, frame_messages
from picking_perception.simulation.rig.rig import Rig
from picking_perception.sources.decoding import Message, decode_color, stamp_of
from picking_perception.sources.settings import SourceSettings

_PATIENCE = 60.0
_ENGINE_BUILD_PATIENCE = 1800.0
_KNOCK_PERIOD = 0.3
_RESEND_PERIOD = 5.0
"""On a busy machine, a part of a frame can come too late for the rest."""
_NEWS_PERIOD = 30.0


class SteppedNode:
    """Starts the node in `rig`. With `pictures`, answers hold the node's own annotated image."""

    def __init__(self, rig: Rig, settings: Settings, *, pictures: bool) -> None:
        self._rig = rig
        settings = replace(
            settings,
            **asdict(SourceSettings()),  # whatever camera a config names, this one feeds the node
            autostart=True,
            blind_time=_PATIENCE,  # It is in wall-clock seconds, and frames take time to draw.
        )
        folder = Path(rig.enter_context(tempfile.TemporaryDirectory()))
        config, self._log = folder / "settings.yaml", folder / "node.log"
        config.write_text(yaml.safe_dump(asdict(settings)), encoding="utf-8")
        ros_arguments = "--ros-args", "-p", "use_sim_time:=true", "--disable-external-lib-logs"
        with self._log.open("wb") as log:
            rig.start_node("--config", str(config), *ros_arguments, stderr=log)
        self._camera = FramePublisher(rig.node, settings)
        self._clock = rig.node.create_publisher(Clock, "/clock", 10)
        self._fruit = rig.listen("~/fruit", Detection3DArray, keep=1)
        self._pictures = rig.listen("~/annotated", Image, keep=1) if pictures else None

    def warm_up(self, first: Frame) -> None:
        """Shows the node blank frames, stamped just before `first`, until it answers one."""
        blank = replace(first, color=np.full_like(first.color, 128))
        if first.depth:  # The same depth beside other colours would be taken for frozen.
            blank = replace(
                blank, depth=Depth(first.depth.values[::-1].copy(), first.depth.metres_per_unit)
            )
        since_ns = (first.stamp_ns or 0) - FRAME_PERIOD_NS
        knock = self._knocker(blank, since_ns, _KNOCK_PERIOD)
        self._wait_until(knock, "its first answer", _ENGINE_BUILD_PATIENCE)

    def answer(self, frame: Frame) -> Answer:
        """Publishes the frame, and waits for what the node makes of it."""
        knock = self._knocker(frame, frame.stamp_ns or 0, _RESEND_PERIOD)
        self._wait_until(knock, "an answer to a frame", _PATIENCE)
        picture = decode_color(self._pictures[0]) if self._pictures else frame.color
        return Answer([_sighting(fruit) for fruit in self._fruit[0].detections], picture)

    def _knocker(self, frame: Frame, since_ns: int, period: float) -> Callable[[], bool]:
        """Whether the frame is answered. Until it is, it is sent anew every `period` seconds."""
        stamps, knocked_at, told_at = count(since_ns, 10_000), -np.inf, time.monotonic()

        def knock() -> bool:
            nonlocal knocked_at, told_at
            if self._has_answered(since_ns):
                return True
            now = time.monotonic()
            is_heard = self._camera.is_heard and self._clock.get_subscription_count()
            if is_heard and now - knocked_at > period:
                self._publish(frame, next(stamps))
                knocked_at = now
            if now - told_at > _NEWS_PERIOD:
                logging.getLogger(__name__).warning("the node is not ready: %s", self._last_words())
                told_at = now
            return False

        return knock

    def _publish(self, frame: Frame, stamp_ns: int) -> None:
        self._clock.publish(Clock(clock=messages.header(stamp_ns, "").stamp))
        self._camera.send(frame_messages(frame), stamp_ns, frame.depth_lag_ns)

    def _has_answered(self, since_ns: int) -> bool:
        topics = (heard for heard in (self._fruit, self._pictures) if heard is not None)
        return all(heard and stamp_of(heard[0]) >= since_ns for heard in topics)

    def _wait_until(self, condition: Callable[[], bool], what: str, seconds: float) -> None:
        try:
            self._rig.wait_until(condition, what, seconds=seconds)
        except PickingError as error:
            raise PickingError(f"{error} ({self._last_words()})") from error

    def _last_words(self) -> str:
        log = self._log.read_text(encoding="utf-8", errors="replace")
        return log.strip().rpartition("\n")[2] or "it has logged nothing"


def _sighting(detection: Message) -> Sighting:
    center = detection.bbox.center.position
    return Sighting(
        id=int(detection.id) if detection.id else None,
        status=Status(detection.results[1].hypothesis.class_id.removeprefix("status:")),
        center=np.array([center.x, center.y, center.z]),
        diameter=detection.bbox.size.x,
    )
