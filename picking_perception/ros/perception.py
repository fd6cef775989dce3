"""The thread that turns the newest frame into published targets, again and again."""

import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace

from rclpy.node import Node

from picking_perception.core.errors import InferenceError, PickingError
from picking_perception.core.frame import Frame
from picking_perception.detection.detector import Detector
from picking_perception.perceiver import FramePerceiver, Loader
from picking_perception.picking.handover.claims import Claim, Event
from picking_perception.pipeline import Pipeline
from picking_perception.reporting.pick_log.log import PickLog
from picking_perception.reporting.records import claim_record
from picking_perception.ros.inputs.realsense import RealSenseSource
from picking_perception.ros.inputs.source import Source
from picking_perception.ros.inputs.topics import TopicSource
from picking_perception.ros.outputs import Outputs
from picking_perception.ros.peers import PeerLink
from picking_perception.ros.staleness import staleness
from picking_perception.settings import Settings

_STOP_WAIT = 2.0
_ERROR_PAUSE = 0.01


@dataclass(frozen=True)
class Outcome:
    """How the latest frame went."""

    fault: str | None = None
    """Why it gave no targets."""
    warnings: tuple[str, ...] = ()
    at: float = field(default_factory=time.monotonic)


class Perception:
    """All that a configured node holds. If it cannot be made, nothing is left half made."""

    def __init__(self, node: Node, settings: Settings, outputs: Outputs, load: Loader) -> None:
        self.settings = settings
        self.outcome = Outcome(at=0.0)
        self.busy_since: float | None = None
        self._node, self._outputs = node, outputs
        self._lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread: threading.Thread | None = None
        self._frame: Frame | None = None
        """The last that the pipeline took."""
        with ExitStack() as undo:
            source = RealSenseSource if settings.realsense else TopicSource
            self.source: Source = source(node, settings)
            undo.callback(self.source.destroy)
            self._perceiver = undo.enter_context(FramePerceiver(settings, load))
            self._pipeline = self._perceiver.pipeline
            facts = {"model": self.detector.model.name, "runtime": self.detector.runtime_name}
            self.log = PickLog(settings, facts)
            undo.callback(self.log.close)
            self._pipeline.claims.on_event = self._log_event
            self.peers: PeerLink | None = None
            if settings.target_frame and settings.peers_topic:
                self.peers = PeerLink(node, settings.peers_topic, self.pipeline)
            undo.pop_all()

    @property
    def detector(self) -> Detector:
        return self._perceiver.detector

    @property
    def landmarks(self) -> int:
        return self._pipeline.landmarks

    @contextmanager
    def pipeline(self) -> Iterator[tuple[Pipeline, int]]:
        """The pipeline between two frames, and the time now. Inference does not hold it."""
        with self._lock:
            yield self._pipeline, self._node.get_clock().now().nanoseconds

    def reconfigure(self, settings: Settings) -> None:
        with self._lock:
            self._pipeline.reconfigure(settings)
            self.settings = settings
        self.log.reconfigure(settings)

    def show_claims(self) -> None:
        """Gives way to a frame that holds the pipeline, so that the heartbeat is never late."""
        if self._lock.acquire(blocking=False):
            try:
                self._show_claims(self._node.get_clock().now().nanoseconds)
            finally:
                self._lock.release()

    def tell_claims(self) -> None:
        """After a service has changed them."""
        self.show_claims()
        if self.peers:
            self.peers.send()

    def start(self) -> None:
        self._check_stopped()
        self.source.open()
        self._stopping.clear()
        self._thread = threading.Thread(target=self._run, name="perception", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        with self._lock:
            self._stopping.set()
            self._outputs.withdraw()
        if self._thread:
            self._thread.join(_STOP_WAIT)

    def destroy(self) -> None:
        self.stop()
        self._check_stopped()
        if self.peers:
            self.peers.destroy()  # with the claims still standing, since their arms may be
        with self._lock:
            self._pipeline.reset()  # so that the log has their ends
        self.log.close()
        self.source.destroy()
        self._perceiver.close()

    def _log_event(self, arm: str, event: Event, claim: Claim) -> None:
        if event == "claimed":
            self.log.claimed(arm, claim_record(claim), self._frame)
        else:
            reason = claim.obstacle.value if claim.obstacle else None
            outcome = "void" if event == "released" and reason else event
            self.log.ended(arm, outcome, self._frame, reason=reason, target=claim_record(claim))

    def _show_claims(self, now_ns: int) -> None:
        arms = self.settings.by_arm
        self._outputs.show_claims({arm: self._pipeline.live_claim(now_ns, arm) for arm in arms})

    def _check_stopped(self) -> None:
        if self._thread and self._thread.is_alive():
            raise InferenceError("inference has still not returned: start the node again")

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                if frame := self.source.next_frame():
                    self.busy_since = time.monotonic()
                    self._answer(frame, self.busy_since)
            except Exception as error:  # whatever went wrong, it costs this frame alone
                self.outcome = Outcome(describe_error(self._node, error))
                self._stopping.wait(_ERROR_PAUSE)
            finally:
                self.busy_since = None
        self.source.close()

    def _answer(self, frame: Frame, start: float) -> None:
        if start - self.outcome.at > self.settings.blind_time:
            self.source.meter.restart()
        detected = self._perceiver.detect(frame)
        with self._lock:
            if self._stopping.is_set():
                return
            if frame.depth is not None:
                frame = replace(frame, fault=frame.fault or self._staleness(frame, start))
            targets, self._frame = self._perceiver.process(detected._replace(frame=frame)), frame
            now_ns = self._node.get_clock().now().nanoseconds
            age = (now_ns - (frame.stamp_ns or 0)) / 1e9
            offers = {}
            if frame.depth is None:
                warnings = (*filter(None, [targets.fault]), *self._pipeline.warnings)
                self.outcome = Outcome(None, warnings)
            else:
                # They may have grown stale in the last few milliseconds.
                targets = targets.withheld(targets.fault or self._staleness(frame, start))
                self.outcome = Outcome(targets.fault, self._pipeline.warnings)
                offers = {a: t.withheld(targets.fault) for a, t in self._pipeline.offers.items()}
                self._outputs.answer(offers, self.settings)
            self._show_claims(now_ns)
            obstacles = self._pipeline.obstacles()
        self.source.meter.frame_answered(age, self._perceiver.timings)
        self._outputs.describe(frame, targets, offers, self.detector.model.crop.labels)
        self.log.saw(frame, targets)
        if obstacles:
            self._outputs.show_obstacles(frame, targets.frame_id, obstacles)

    def _staleness(self, frame: Frame, start: float) -> str | None:
        now_ns = self._node.get_clock().now().nanoseconds
        return staleness(
            age=(now_ns - (frame.stamp_ns or 0)) / 1e9,
            spent=time.monotonic() - start,
            limit=self.settings.max_target_age,
            now_ns=now_ns,
        )


def describe_error(node: Node, error: Exception) -> str:
    """One line for the user. The traceback of an error that nobody foresaw goes to the log."""
    if isinstance(error, PickingError | OSError):
        return " ".join(str(error).split())
    node.get_logger().error("".join(traceback.format_exception(error)), throttle_duration_sec=30)
    return f"unforeseen error, with its traceback in the log: {error!r}"
