"""The loop of `replay`."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import numpy as np

from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame, LostFrame
from picking_perception.core.resources import version
from picking_perception.core.targets import Census
from picking_perception.detection.loading import model_for
from picking_perception.perceiver import Detected, FramePerceiver
from picking_perception.replay.given import read_detections
from picking_perception.replay.outputs import Destinations, Outputs
from picking_perception.replay.streams import detected_frames, stream_count, with_one_thread
from picking_perception.reporting.count import Count
from picking_perception.reporting.faults import Faults
from picking_perception.reporting.pick_log.history import History
from picking_perception.reporting.records import Record
from picking_perception.reporting.summary import summary_record
from picking_perception.reporting.views import Views
from picking_perception.settings import Settings
from picking_perception.sources.pick_log.entries import entry_files
from picking_perception.sources.read_ahead import read_ahead
from picking_perception.sources.recording import recorded_frames


def replay(
    recording: Path, settings: Settings, destinations: Destinations, detections: Path | None = None
) -> Record:
    """Writes the outputs, whole or not at all, and returns the summary."""
    faults = Faults()
    with ExitStack() as stack:
        # The recording is opened on its thread while the model loads on this one.
        frames = stack.enter_context(read_ahead(recorded_frames(recording, settings, faults.add)))
        given = read_detections(detections, model_for(settings).crop.labels) if detections else None
        perceiver = stack.enter_context(FramePerceiver(with_one_thread(settings), given=given))
        model, detector = perceiver.model, perceiver.detector
        for warning in detector.warnings:
            faults.add(warning)
        # The next frames are detected on other threads, while this one picks and writes.
        streams = stream_count(settings, detector)
        detected = stack.enter_context(read_ahead(detected_frames(frames, perceiver, streams)))
        runtime = f"none: {detections.name}" if detections else detector.runtime_name
        facts = {"model": model.name, "runtime": runtime, "version": version()}
        outputs = Outputs(destinations, stack, recording.resolve().name, facts, settings)
        views = Views(model.crop, settings.sure_score, is_tracking=settings.tracking)
        census = _process(detected, perceiver, views, outputs, faults)
        if not views.frames:
            raise InputError(f"no frame of {recording} can be used: {faults.why_no_frame()}")
        last = views.frames + faults.lost_frames - 1
        if given and max(given) > last:
            faults.add(f"--detections has image_id {max(given)}, but the last frame is {last}")
        history = History.read(entries) if (entries := entry_files(recording)) else None
        if history and history.models and model.name not in history.models:
            logged = ", ".join(sorted(history.models))
            faults.add(f"the node ran the model {logged}, not {model.name}: see --model")
        faults.tell()
        count = Count.of(census, views, model.crop, settings)
        summary = summary_record(views.frames, count, views.frame_id) | facts
        summary |= {"lost_frames": faults.lost_frames, "faults": list(map(asdict, faults.all))}
        summary |= {"settings": asdict(settings), "pick_log": history and history.record()}
        outputs.finish(summary, count, faults.all, history)
    return summary


def _process(
    items: Iterator[Detected | LostFrame],
    perceiver: FramePerceiver,
    views: Views,
    outputs: Outputs,
    faults: Faults,
) -> Census:
    pipeline = perceiver.pipeline
    earlier: Census | None = None

    def keep_count(frame: Frame) -> None:
        nonlocal earlier
        faults.add("time jumped, so pairing, transforms and tracks start afresh", frame.index)
        earlier = _joined(earlier, pipeline.census())

    pipeline.on_time_jump = keep_count
    for item in items:
        if isinstance(item, LostFrame):
            faults.add(item.cause, item.index, lost=True)
            continue
        frame = item.frame
        try:
            targets = perceiver.process(item)
        except InputError as error:
            faults.add(str(error), frame.index, lost=True)
            continue
        warnings = [*filter(None, [targets.fault]), *pipeline.warnings]
        for warning in warnings:
            faults.add(warning, frame.index)
        faults.tell()
        outputs.add(frame, targets, warnings, perceiver.timings)
        views.add(frame, targets)
    return _joined(earlier, pipeline.census())


def _joined(earlier: Census | None, later: Census) -> Census:
    """The fruit from both sides of a time jump. One found again in its place counts once."""
    if earlier is None:
        return later
    places = zip(later.centers, later.diameters, strict=True)
    new = [
        row
        for row, (center, diameter) in enumerate(places)
        if not (np.linalg.norm(earlier.centers - center, axis=1) < diameter / 2).any()
    ]
    return Census(
        ids=np.concatenate([earlier.ids, later.ids[new]]),
        centers=np.concatenate([earlier.centers, later.centers[new]]),
        diameters=np.concatenate([earlier.diameters, later.diameters[new]]),
        statuses=(*earlier.statuses, *(later.statuses[row] for row in new)),
        unlisted=earlier.unlisted + later.unlisted,
    )
