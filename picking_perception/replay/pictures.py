"""A picture of each frame at full size, in a folder that may hold other things."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from picking_perception.core.errors import InputError
from picking_perception.core.files import OWN_MARK, is_own_result
from picking_perception.core.frame import Frame
from picking_perception.core.targets import Targets
from picking_perception.reporting.annotate import annotate_targets, mark_target
from picking_perception.sources.images import write_image
from picking_perception.sources.pick_log.frames import LoggedFrame

_NAME = re.compile(r"frame_[0-9]{6,}\.jpg")


class Pictures:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def add(self, frame: Frame, targets: Targets) -> None:
        picture = annotate_targets(frame, targets)
        if isinstance(frame, LoggedFrame) and frame.entry.target:
            picture = mark_target(picture, frame, frame.entry.target)[0]
        write_image(self._folder / f"frame_{frame.index:06d}.jpg", picture, trailer=OWN_MARK)


def earlier_pictures(folder: Path) -> list[Path]:
    """Those that a new run replaces. A file of such a name that no run wrote is refused."""
    found = [file for file in folder.glob("*") if _NAME.fullmatch(file.name)]
    if foreign := [file for file in found if not is_own_result(file)]:
        raise InputError(
            f"{foreign[0]} is no result of an earlier run, so it is never overwritten: "
            "give --pictures another folder"
        )
    return found


@contextmanager
def pictures_in(folder: Path) -> Iterator[Pictures]:
    """They appear, in place of an earlier run's, only if the block ends without an error."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder, prefix=".partial-") as partial:
        yield Pictures(Path(partial))
        for file in earlier_pictures(folder):
            file.unlink()
        for file in list(Path(partial).iterdir()):
            file.replace(folder / file.name)
