"""Any recording as a stream of frames."""

import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypeAlias

from picking_perception.errors import InputError
from picking_perception.frame import Frame, LostFrame
from picking_perception.settings import Settings
from picking_perception.sources.bags.storage import Warn
from picking_perception.sources.folder import folder_frames

Frames: TypeAlias = Generator[Frame | LostFrame, None, None]
_AHEAD = 3


def recorded_frames(path: Path, settings: Settings, warn: Warn) -> Frames:
    """Every colour image in turn, as a Frame or with the cause of its loss.

    `warn` is told of damage that belongs to no one frame.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if (path / "color").is_dir():
        yield from folder_frames(path, settings)
        return

    from picking_perception.sources.bags.bag import Bag, bag_files
    from picking_perception.sources.bags.frames import bag_frames

    files = bag_files(path)
    if not files:
        raise InputError(
            f"{path} is no recording: expected a bag (.mcap, .db3, .bag), or a folder with "
            "color/, depth/ and camera_info.yaml"
        )
    with closing(Bag(files, warn)) as bag:
        if not {"/file_version", "/device_0/info"} <= bag.types.keys():
            yield from bag_frames(bag, settings, warn)
            return

    from picking_perception.sources.realsense.playback import played_frames

    yield from played_frames(files[0], settings, warn)


@contextmanager
def read_ahead(frames: Frames) -> Iterator[Iterator[Frame | LostFrame]]:
    """The same frames, read and decoded on another thread from now on, a few ahead."""
    ready: queue.Queue[Frame | LostFrame | BaseException | None] = queue.Queue(_AHEAD)
    stop = threading.Event()

    def read() -> None:
        end = None
        try:
            with closing(frames):
                for frame in frames:
                    ready.put(frame)
                    if stop.is_set():
                        break
        except BaseException as error:
            end = error
        ready.put(end)

    def take() -> Iterator[Frame | LostFrame]:
        while (item := ready.get()) is not None:
            if isinstance(item, BaseException):
                raise item
            yield item

    reader = threading.Thread(target=read, name="read-ahead", daemon=True)
    reader.start()
    try:
        yield take()
    finally:
        stop.set()
        while not ready.empty():  # Makes room for the reader's last frame and its end mark.
            ready.get()
        reader.join()
