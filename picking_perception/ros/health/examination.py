"""How a running node fares, in words and figures."""

import math
import time

from picking_perception.ros.health.diagnostics import Health
from picking_perception.ros.inputs.meter import Reading
from picking_perception.ros.inputs.source import LULL
from picking_perception.ros.perception import Perception
from picking_perception.ros.staleness import TOO_SLOW
from picking_perception.ros.transport import LOSS_CURE

_ENOUGH = 0.8
"""The share of the camera's frames that should be answered."""
_HUNG, _LONGEST_WARM_UP = 5.0, 60.0
"""Seconds at one frame that no load explains: for any frame, and for the first of its size."""
_SEE_DOCTOR = "if this lasts, run `picking-perception doctor`"
_TOO_SELDOM = (
    "targets are not renewed before they expire: the computer is overloaded, or the camera is slow "
    "or late (see blind_time and max_target_age)"
)


def examine(perception: Perception, *, is_ready: bool, progress: str | None) -> Health:
    """`progress` is what a runtime last said that it was doing."""
    settings, outcome, detector = perception.settings, perception.outcome, perception.detector
    is_recent = time.monotonic() - outcome.at < settings.blind_time
    reading = perception.source.meter.reading()
    warnings = [*detector.warnings]
    warnings += filter(
        None, [perception.log.trouble, perception.peers.trouble if perception.peers else None]
    )
    if is_recent:
        warnings += [warning for warning in outcome.warnings if warning != outcome.fault]
        if reading and reading.answered_hz < _ENOUGH * reading.camera_hz:
            warnings.append(_why_frames_are_dropped(perception, reading))
    is_working = is_ready if settings.depth_topic else is_recent and not outcome.fault
    return Health(
        "publishing targets" if settings.depth_topic else "publishing 2D detections only",
        None if is_working else _why_blind(perception, is_recent, progress),
        warnings,
        _facts(perception, reading),
    )


def _why_blind(perception: Perception, is_recent: bool, progress: str | None) -> str:
    busy_since, outcome, source = perception.busy_since, perception.outcome, perception.source
    runtime, first = perception.detector.runtime_name, source.warm_up
    answered = source.meter.answered - first.answered_before if first else math.inf
    width, height = first.size if first else (0, 0)
    warming_up = f"{runtime} is warming up on its first {width}x{height} frame"
    if is_recent and outcome.fault:
        return warming_up if answered <= 1 and TOO_SLOW in outcome.fault else outcome.fault
    busy = 0.0 if busy_since is None else time.monotonic() - busy_since
    if busy < LULL:
        return source.problem() or (warming_up if answered <= 1 else _TOO_SELDOM)
    if progress or (not answered and busy < _LONGEST_WARM_UP):
        return progress or warming_up
    cause = "the computer is busy, or the runtime slow" if busy < _HUNG else "it has probably hung"
    return f"{runtime} has been at one frame for {busy:.1f} s: {cause}; {_SEE_DOCTOR}"


def _why_frames_are_dropped(perception: Perception, reading: Reading) -> str:
    answered, sent = reading.answered_hz, reading.camera_hz
    dropped = f"frames are dropped: {answered:.1f} of {sent:.1f} a second are answered"
    spent = sum(reading.timings.values())
    if spent * reading.camera_hz > _ENOUGH:
        return (
            f"{dropped}, as each takes {spent * 1e3:.0f} ms on {perception.detector.runtime_name}; "
            "use a faster runtime (`picking-perception doctor`), or a lower frame rate"
        )
    if reading.received_hz < _ENOUGH * reading.camera_hz:
        return f"{dropped}, as the rest never arrive; check the load and the cable, or {LOSS_CURE}"
    if reading.lost_hz > (sent - answered) / 2:
        return f"{dropped}; the latest cause: {perception.source.last_loss}"
    return f"{dropped}, as the computer is too busy; see what else runs on it"


def _facts(perception: Perception, reading: Reading | None) -> dict[str, str]:
    detector, assembler = perception.detector, perception.source.assembler
    facts = {
        "model": detector.model.name,
        "runtime": detector.runtime_name,
        "runtime chosen as": detector.runtime_reason,
        "frames received": str(assembler.received),
        "frames answered": str(perception.source.meter.answered),
        "frames dropped for a newer one": str(assembler.dropped),
        "frames lost": str(assembler.lost),
        "latest cause of loss": perception.source.last_loss or "none",
        "time jumps": str(assembler.time_jumps),
        **perception.log.counts,
    }
    if perception.settings.watch_calibration:
        count = perception.landmarks
        facts["calibration"] = (
            f"checked on {count} fruit" if count else "not yet checked: the camera has not moved"
        )
    if perception.peers:
        facts["peers"] = ", ".join(perception.peers.live) or "none"
    if reading:
        facts["camera rate (Hz)"] = f"{reading.received_hz:.1f}"
        facts["target rate (Hz)"] = f"{reading.answered_hz:.1f}"
        facts["target age (ms)"] = f"{reading.age * 1e3:.1f}"
        facts |= {f"{stage} (ms)": f"{spent * 1e3:.1f}" for stage, spent in reading.timings.items()}
    return facts
