"""The pick log's format: a ZIP file for each event, which needs no other file to be read."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal, get_args

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Pose
from picking_perception.core.camera import Camera
from picking_perception.core.documents import numbers
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Depth, Frame
from picking_perception.sources.images import unpack_depth_image, unpack_image
from picking_perception.sources.registration import RegisteredDepth

FORMAT_VERSION = 1
LOCK_NAME = ".pick_log.lock"
Outcome = Literal["picked", "failed", "released", "lapsed", "void"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
CLAIMED, UNSURE = "claimed", "unsure"

_NAME = re.compile(rf"([0-9]{{9,}})-({'|'.join((CLAIMED, UNSURE, *OUTCOMES))})\.pick\.zip")
_RECORD, _COLOR, _DEPTH = "entry.json", "color.jpg", "depth.png"
_JPEG_QUALITY = 95
_FLOAT_DEPTH_UNIT = 0.0002
"""Metres for each count that float depth is stored in, so 16 bits reach 13.1 m."""
_MOST_MEMBER_BYTES = 2**28


@dataclass(frozen=True, order=True)
class EntryName:
    """Numbers give the order, since a robot's clock may be set back."""

    number: int
    event: str

    @classmethod
    def of(cls, name: str) -> "EntryName | None":
        match = _NAME.fullmatch(name)
        parsed = cls(int(match[1]), match[2]) if match else None
        return parsed if str(parsed) == name else None

    def __str__(self) -> str:
        return f"{self.number:09d}-{self.event}.pick.zip"


@dataclass(frozen=True, kw_only=True)
class Entry:
    event: str
    """CLAIMED, UNSURE, or the outcome that ended an attempt."""
    time: str
    """By the system's clock, in ISO 8601."""
    settings: dict[str, Any]
    facts: dict[str, str]
    """Such as the model's name, and the package's version."""
    attempt: str | None = None
    """The same in a claim and in its end."""
    arm: str = ""
    target: dict[str, Any] | None = None
    """As the answer to a claim gives it."""
    reason: str | None = None


@dataclass(frozen=True)
class Snapshot:
    """A frame that another thread may read: its depth is as sensed, and is registered on replay."""

    frame: Frame
    registration: tuple[Camera, Pose] | None

    @classmethod
    def of(cls, frame: Frame) -> "Snapshot":
        if not isinstance(depth := frame.depth, RegisteredDepth):
            return cls(frame, None)
        sensed = replace(frame, depth=depth.as_sensed)
        return cls(sensed, (depth.depth_camera, depth.color_from_depth))


def entry_files(path: Path) -> list[Path]:
    """The entries in a folder, oldest first, or the one entry that is named."""
    files = path.iterdir() if path.is_dir() else [path]
    named = sorted((name, file) for file in files if (name := EntryName.of(file.name)))
    return [file for _, file in named]


def packed(entry: Entry, snapshot: Snapshot | None) -> bytes:
    """All of the long steps release the GIL."""
    view, images = _stored(snapshot) if snapshot else (None, {})
    record = {"version": FORMAT_VERSION, **vars(entry), "frame": view}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in {_RECORD: json.dumps(record).encode(), **images}.items():
            # With a ZipInfo of its own it has a fixed date: ZIP refuses a clock that says 1970.
            archive.writestr(zipfile.ZipInfo(name), data)
    return buffer.getvalue()


def read_entry(file: Path) -> Entry:
    with _opened(file) as (_, record):
        entry = Entry(**{field.name: record[field.name] for field in fields(Entry)})
        return replace(entry, settings=dict(entry.settings), facts=dict(entry.facts))


def read_frame(file: Path) -> Frame | None:
    """With the stamp that it had. None if the entry was written without its frame."""
    with _opened(file) as (archive, record):
        if (view := record["frame"]) is None:
            return None
        color = unpack_image(memoryview(_member(archive, _COLOR)))
        camera = _camera(view["camera"]) if view["camera"] else None
        depth = None
        if camera and view["depth_unit"]:
            counts = unpack_depth_image(memoryview(_member(archive, _DEPTH)))
            depth = Depth(counts, float(view["depth_unit"]))
            sensor = _camera(view["depth_camera"]) if view["depth_camera"] else camera
            if counts.shape != (sensor.height, sensor.width):
                raise ValueError("the depth is not of its camera's size")
            if view["depth_camera"]:
                depth = RegisteredDepth(depth, sensor, camera, _pose(view["color_from_depth"]))
        return Frame(
            color=color,
            depth=depth,
            camera=camera,
            stamp_ns=view["stamp_ns"],
            frame_id=str(view["frame_id"]),
            poses={name: _pose(pose) for name, pose in view["poses"].items()},
            fault=view["fault"],
        )


def _stored(snapshot: Snapshot) -> tuple[dict[str, Any], dict[str, bytes]]:
    frame, unit = snapshot.frame, None
    bgr = cv2.cvtColor(frame.color, cv2.COLOR_RGB2BGR)
    images = {_COLOR: _encoded(_COLOR, bgr, cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY)}
    if frame.depth is not None:
        counts = _in_counts(frame.depth)
        images[_DEPTH], unit = _encoded(_DEPTH, counts.values), counts.metres_per_unit
    depth_camera, color_from_depth = snapshot.registration or (None, None)
    view = {
        "stamp_ns": frame.stamp_ns,
        "frame_id": frame.frame_id,
        "camera": frame.camera and asdict(frame.camera),
        "poses": {name: pose.tolist() for name, pose in frame.poses.items()},
        "depth_unit": unit,
        "depth_camera": depth_camera and asdict(depth_camera),
        "color_from_depth": None if color_from_depth is None else color_from_depth.tolist(),
        "fault": frame.fault,
    }
    return view, images


def _in_counts(depth: Depth) -> Depth:
    if depth.values.dtype == np.uint16:
        return depth
    metres = np.nan_to_num(depth.values * depth.metres_per_unit, posinf=0)
    counts = metres.clip(0, _FLOAT_DEPTH_UNIT * np.iinfo(np.uint16).max) / _FLOAT_DEPTH_UNIT
    return Depth(counts.round().astype(np.uint16), _FLOAT_DEPTH_UNIT)


def _encoded(name: str, pixels: Array, *options: int) -> bytes:
    is_encoded, data = cv2.imencode(Path(name).suffix, pixels, options)
    if not is_encoded:
        raise InputError(f"an image of shape {pixels.shape} cannot be stored as {name}")
    return data.tobytes()


@contextmanager
def _opened(file: Path) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    try:
        with zipfile.ZipFile(file) as archive:
            record = json.loads(_member(archive, _RECORD))
            if record["version"] != FORMAT_VERSION:
                raise InputError(
                    f"its format is version {record['version']}, and this release reads version "
                    f"{FORMAT_VERSION}: upgrade picking_perception"
                )
            yield archive, record
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from error
    except (
        *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError),
        *(ValueError, TypeError, LookupError, AttributeError),
    ) as error:
        raise InputError(f"{file} is damaged: copy it from the robot again") from error


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).file_size > _MOST_MEMBER_BYTES:
        raise InputError(f"its {name} is over the limit of {_MOST_MEMBER_BYTES >> 20} MiB")
    return archive.read(name)


def _camera(record: Mapping[str, Any]) -> Camera:
    return Camera(**{**record, "distortion": tuple(record["distortion"])})


def _pose(rows: Any) -> Pose:
    return np.reshape(numbers(rows, "a pose", 16), (4, 4))
