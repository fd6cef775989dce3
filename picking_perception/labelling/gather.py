"""Copying the distinct pictures of photos, videos or a recording into one folder."""

import shutil
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, fields
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from picking_perception.core.arrays import Image
from picking_perception.core.errors import InputError
from picking_perception.core.frame import LostFrame
from picking_perception.datasets.labelled import LabelledImage
from picking_perception.datasets.likeness import DistinctPictures
from picking_perception.datasets.trained_on import digest
from picking_perception.reporting.faults import Faults
from picking_perception.sources.bags.bag import bag_files
from picking_perception.sources.bags.storage import BAG_SUFFIXES
from picking_perception.sources.images import write_image
from picking_perception.sources.photos import find_media, pictures
from picking_perception.sources.recording import recorded_frames
from picking_perception.sources.rgbd.layout import layout_of
from picking_perception.sources.settings import SourceSettings


@dataclass(frozen=True)
class _Picture:
    name: str
    image: Image
    file: Path | None = None
    """Of a photo, which is copied as it is."""
    frame: int | None = None
    """Its index in a recording, if it has depth."""


@dataclass
class Gathered:
    images: list[LabelledImage] = field(default_factory=list)
    """In the order of the input, with no labels yet."""
    depth_frames: dict[int, Path] = field(default_factory=dict)
    """By its index, the file of each recorded frame that has depth."""
    duplicates: dict[str, str] = field(default_factory=dict)
    """The name of each picture that was skipped, and of the one that it repeats."""


def source_settings(settings: SourceSettings) -> SourceSettings:
    """Without the later stages' settings: labels need no transforms, and lose no frame to them."""
    return SourceSettings(**{f.name: getattr(settings, f.name) for f in fields(SourceSettings)})


def gather(
    source: Path, settings: SourceSettings, folder: Path, kept: Container[str] = ()
) -> Gathered:
    """A photo whose digest is in `kept` is never skipped as a duplicate."""
    faults, distinct, gathered = Faults(), DistinctPictures(), Gathered()
    stream = _recorded(source, settings, faults) or _photographed(source, faults)
    for picture in tqdm(stream, "reading", unit=" pictures", mininterval=1):
        earlier = distinct.repeated_by(picture.name, picture.image)
        if earlier and not (picture.file and digest(picture.file) in kept):
            gathered.duplicates[picture.name] = earlier
            continue
        if (path := folder / picture.name).exists():
            raise InputError(f"two pictures of {source} would be named {picture.name}: rename one")
        if picture.file:
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(picture.file, path)
        else:
            write_image(path, picture.image)
        if picture.frame is not None:
            gathered.depth_frames[picture.frame] = path
        height, width = picture.image.shape[:2]
        gathered.images.append(LabelledImage(path, width, height, ()))
    if not gathered.images:
        raise InputError(f"no picture of {source} can be used: {faults.why_no_frame()}")
    if faults.lost_frames:
        faults.add(f"{faults.lost_frames} of the input's files or frames are left out, in all")
    faults.tell()
    return gathered


def _frame_name(recording: str, index: int) -> str:
    return f"{Path(recording).with_suffix('').as_posix()}-{index:06d}.jpg"


def _recorded(source: Path, settings: SourceSettings, faults: Faults) -> Iterator[_Picture] | None:
    """None where it is no recording."""
    if source.is_file() and not set(source.suffixes) & set(BAG_SUFFIXES):
        return None
    # A folder of photos may well hold one called images, as an RGB-D folder does.
    try:
        layout = layout_of(source)
    except InputError:
        if any("depth" in path.name.lower() for path in source.iterdir()):
            raise
        return None
    if layout and not layout.depths and not bag_files(source):
        return None
    frames = recorded_frames(source, settings, faults.add)
    try:
        first = [next(frames)]
    except StopIteration:
        first = []
    except InputError:  # Only opening it tells every kind of recording from photos.
        if layout or bag_files(source):
            raise
        return None

    def usable() -> Iterator[_Picture]:
        for frame in chain(first, frames):
            if isinstance(frame, LostFrame):
                faults.add(frame.cause, frame.index, lost=True)
            else:
                name = _frame_name(source.resolve().name, frame.index)
                yield _Picture(name, frame.color, frame=frame.index if frame.depth else None)

    return usable()


def _photographed(source: Path, faults: Faults) -> Iterator[_Picture]:
    for picture in pictures(find_media([source])):
        if isinstance(picture, InputError):
            faults.add(str(picture), lost=True)
        elif picture.frame is None:
            yield _Picture(picture.medium.name, picture.image, picture.medium.path)
        else:
            yield _Picture(_frame_name(picture.medium.name, picture.frame), picture.image)
