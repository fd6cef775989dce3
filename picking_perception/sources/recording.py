"""Any recording as a stream of frames."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import TypeAlias

from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame, LostFrame
from picking_perception.sources.bags.storage import BAG_SUFFIXES, Warn
from picking_perception.sources.pick_log.entries import LOCK_NAME, entry_files
from picking_perception.sources.pick_log.frames import log_frames
from picking_perception.sources.rgbd.frames import folder_frames
from picking_perception.sources.rgbd.layout import layout_of
from picking_perception.sources.settings import SourceSettings

Frames: TypeAlias = Generator[Frame | LostFrame, None, None]


def recorded_frames(path: Path, settings: SourceSettings, warn: Warn) -> Frames:
    """Every colour image in turn, as a Frame or with the cause of its loss.

    `warn` is told of damage that belongs to no one frame.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if entries := entry_files(path):
        yield from log_frames(entries, settings, warn)
        return
    # A bag's folder may also hold pictures that were taken out of it.
    is_bag = any(any(path.glob(f"*{suffix}")) for suffix in BAG_SUFFIXES)
    if (not is_bag or (path / "color").is_dir()) and (layout := layout_of(path)):
        yield from folder_frames(layout, settings)
        return

    from picking_perception.sources.bags.bag import Bag, bag_files
    from picking_perception.sources.bags.frames import bag_frames

    files = bag_files(path)
    if not files and (path / LOCK_NAME).exists():
        raise InputError(f"the pick log {path} is empty: it gets an entry with each claim")
    if not files:
        raise InputError(
            f"{path} is no recording: expected a bag (.mcap, .db3, .bag), a pick log, or a "
            "folder with color/ or rgb/ beside depth/, or with color_0001 beside depth_0001"
        )
    with closing(Bag(files, warn)) as bag:
        if not {"/file_version", "/device_0/info"} <= bag.types.keys():
            yield from bag_frames(bag, settings, warn)
            return

    from picking_perception.sources.realsense.playback import played_frames

    yield from played_frames(files[0], settings, warn)
