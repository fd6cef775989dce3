"""A pick log as a stream of frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame, LostFrame
from picking_perception.sources.bags.storage import Warn
from picking_perception.sources.pick_log.entries import Entry, read_entry, read_frame
from picking_perception.sources.settings import SourceSettings


@dataclass(frozen=True, kw_only=True)
class LoggedFrame(Frame):
    """A still: the log's frames are far apart, and two events may share one."""

    file: Path
    entry: Entry
    logged_stamp_ns: int | None


def log_frames(
    files: Sequence[Path], settings: SourceSettings, warn: Warn
) -> Iterator[Frame | LostFrame]:
    index = 0
    for file in files:
        try:
            entry, frame = read_entry(file), read_frame(file)
            if frame is None:
                warn(f"{file.name} was logged without its frame")
                continue
            still = replace(_as_asked(frame, settings), stamp_ns=None, index=index)
            yield LoggedFrame(**vars(still), file=file, entry=entry, logged_stamp_ns=frame.stamp_ns)
        except InputError as error:
            yield LostFrame(index, None, str(error))
        index += 1


def _as_asked(frame: Frame, settings: SourceSettings) -> Frame:
    if not settings.depth_topic:
        return replace(frame, depth=None, camera=None)
    if frame.depth is None:
        raise InputError("the pick log holds no depth: for 2D, --set depth_topic=")
    if unknown := [name for name in settings.needed_frames if name not in frame.poses]:
        raise InputError(
            f"the pick log has no pose in {unknown[0]!r}, only in the frames that the node's "
            f"settings named: {', '.join(frame.poses) or 'none'}"
        )
    return frame
