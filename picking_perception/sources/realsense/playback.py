"""Recordings made by the RealSense SDK or its Viewer (.bag and .db3)."""

import queue
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame, LostFrame
from picking_perception.sources.assembler import FrameAssembler
from picking_perception.sources.bags.storage import Warn
from picking_perception.sources.decoding import Message, stamp_of
from picking_perception.sources.realsense.sdk import Feed, usb_context, video_streams
from picking_perception.sources.settings import SourceSettings


def played_frames(path: Path, settings: SourceSettings, warn: Warn) -> Iterator[Frame | LostFrame]:
    """Each sensor is played by itself: the SDK's own pairing repeats and mismatches frames."""
    try:
        context = usb_context()
        device = context.load_device(str(path))
        colors, depths = video_streams(device)
        if not (colors and depths):
            raise InputError(f"{path} has no {'depth' if colors else 'colour'} stream: record both")
        # At low rates the sensors run further apart than the default allows, but by under a frame.
        reach = 0.7 / max(min(colors[0].profile.fps(), depths[0].profile.fps()), 1)
        if settings.max_stamp_difference == SourceSettings.max_stamp_difference and reach > 0.025:
            warn(f"at the frame rate of {path.name}, colour and depth may be {reach:.2f} s apart")
            settings = replace(settings, max_stamp_difference=reach)
        topic = "the recording's depth stream" if settings.depth_topic else ""
        latest_ns = 0
        assembler = FrameAssembler(replace(settings, depth_topic=topic), lambda: latest_ns / 1e9)
        feed = Feed(colors[0], depths[0], assembler, settings.realsense_frame)
        for message in _messages(device.as_playback(), feed):
            latest_ns = stamp_of(message)
            feed.add(message)
            yield from assembler.frames()
        yield from assembler.frames(final=True)
    except RuntimeError as error:
        raise InputError(f"the RealSense SDK cannot play {path}: {error}") from None


def _messages(playback: Any, feed: Feed) -> Iterator[Message]:
    """The SDK waits for its callbacks, so a short queue makes it read at our pace."""
    waiting: queue.Queue[Message] = queue.Queue(4)
    abandoned = threading.Event()

    def receive(frame: Any) -> None:
        if not abandoned.is_set():
            waiting.put(feed.message(frame, round(frame.get_timestamp() * 1e6)))

    playback.set_real_time(False)
    playback.pause()
    with feed.streaming(receive):
        try:
            playback.resume()
            while playback.current_status().name != "stopped" or not waiting.empty():
                try:
                    yield waiting.get(timeout=0.05)
                except queue.Empty:
                    continue
        finally:
            abandoned.set()
            while not waiting.empty():
                waiting.get()
