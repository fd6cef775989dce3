"""Finding a folder's calibration, and opening it in whichever form it was saved."""

import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import yaml

from picking_perception.core.documents import TextLoader, read_json, read_xml, reading
from picking_perception.core.errors import InputError
from picking_perception.sources.rgbd.intrinsics import Fields, Intrinsics, intrinsics_of
from picking_perception.sources.rgbd.layout import frame_name

_USUAL_NAMES = ("camera_info.yaml", "scene_camera.json")
_TELLING_NAME = re.compile(r"cam|calib|intrins|^(ost|k|info)$", re.IGNORECASE)
_DOCUMENTS, _PLAIN_FORMS = (".yaml", ".yml", ".json", ".xml"), (".txt", ".ini", ".npz", ".npy")
_COLOR, _NOT_COLOR = re.compile("colou?r|rgb", re.I), re.compile(r"depth|infra|\bir\b", re.I)
_NOT_YAML = re.compile(
    rb"(\xef\xbb\xbf)?(%YAML.*"  # OpenCV's "%YAML:1.0" is no valid directive.
    rb"|A message was lost.*|\s+total count.*|WARNING:.*|\[(INFO|WARN).*|\^C.*"
    rb"|Some, but not all.*|[^#\n]*(ros2 topic|rostopic) echo.*)\s*"
)
"""Lines that a tool, or a terminal, puts round the document."""
_OST_SECTION = re.compile(r"^([a-z][a-z ]+?)\s*\n((?:\s*[-+.\d].*\n?)+)", re.MULTILINE)
_ANY_IMAGE = ""
_FORMS = (
    "save the colour camera's as ROS, OpenCV, Open3D, BOP or Kalibr do, or write lines for width, "
    "height, fx, fy, cx and cy"
)


class _NoCameraError(InputError):
    """The file is about something else."""


@dataclass(frozen=True)
class Calibration:
    file: Path
    by_image: Mapping[str, Intrinsics]
    """BOP has an entry for each image's number. The other forms have one for all."""

    def of(self, image: Path) -> Intrinsics:
        found = self.by_image.get(_ANY_IMAGE) or self.by_image.get(frame_name(image))
        if found is None:
            raise InputError(f"{self.file} has no entry for {image}")
        return found


def calibration_in(folder: Path) -> Calibration:
    for name in _USUAL_NAMES:
        if (folder / name).exists():
            return read_calibration(folder / name)
    found = list(_calibrations_in(folder))
    if not found:
        raise InputError(
            f"the RGB-D folder {folder} lacks camera_info.yaml, or another calibration: {_FORMS}"
        )
    first, *others = [each for each in found if _COLOR.search(each.file.stem)] or found
    for other in others:
        if _content(other) != _content(first):
            raise InputError(
                f"{first.file} and {other.file.name} are different calibrations: keep only the "
                "colour camera's there"
            )
    return first


def _calibrations_in(folder: Path) -> Iterator[Calibration]:
    """Only a file whose name says that it is the colour's calibration can stop the run."""
    files = [file for file in sorted(folder.iterdir()) if file.is_file() and file.name[0] != "."]
    files = [f for f in files if _COLOR.search(f.stem) or not _NOT_COLOR.search(f.stem)]
    named = [file for file in files if _TELLING_NAME.search(file.stem)]
    named = [file for file in named if file.suffix.lower() in _DOCUMENTS + _PLAIN_FORMS]
    for file in named or [file for file in files if file.suffix.lower() in _DOCUMENTS]:
        with suppress(_NoCameraError if named else InputError):
            yield read_calibration(file)


def _content(calibration: Calibration) -> object:
    return {
        name: (replace(each.info, distortion_model=""), each.depth_unit)
        for name, each in calibration.by_image.items()
    }


def read_calibration(file: Path) -> Calibration:
    with reading(f"{file} is no usable calibration"):
        entries = _entries(_document(file))
        by_image = {name: intrinsics_of(fields, file) for name, fields in entries.items()}
    if not by_image:
        raise _NoCameraError(f"{file} is no calibration, as it has no camera matrix: {_FORMS}")
    return Calibration(file, by_image)


def _entries(document: Any) -> dict[str, Fields]:
    if not isinstance(document, dict):
        return {}
    if Fields(document).is_camera:
        return {_ANY_IMAGE: Fields(document)}
    # A size or a depth scale may stand beside the sections, and holds for each of them.
    shared = {name: value for name, value in document.items() if not isinstance(value, dict)}
    sections = {name: value for name, value in document.items() if isinstance(value, dict)}
    cameras = {name: Fields(shared | section) for name, section in sections.items()}
    cameras = {name: fields for name, fields in cameras.items() if fields.is_camera}
    if all(name.isdecimal() for name in cameras):
        return {str(int(name)): fields for name, fields in cameras.items()}
    about = {name: f"{name} {fields.get('rostopic') or ''}" for name, fields in cameras.items()}
    others = [name for name in cameras if not _NOT_COLOR.search(about[name])]
    colors = [name for name in others if _COLOR.search(about[name])] or others or [*cameras]
    if len(colors) > 1:
        raise InputError(f"it has several cameras ({', '.join(colors)}): keep the colour camera's")
    return {_ANY_IMAGE: cameras[colors[0]]}


def _document(file: Path) -> Any:
    suffix = file.suffix.lower()
    if suffix == ".json":
        return read_json(file)
    if suffix == ".xml":
        return _unfolded(read_xml(file))
    if suffix in (".npz", ".npy"):
        return _arrays(file)
    if suffix in (".txt", ".ini") and (plain := _plain_text(file)) is not None:
        return plain
    lines = file.read_bytes().splitlines(keepends=True)
    kept = b"".join(b"\n" if _NOT_YAML.fullmatch(line) else line for line in lines)
    documents = yaml.load_all(kept, TextLoader)
    return next(filter(None, documents), None)


def _plain_text(file: Path) -> dict[str, Any] | None:
    """A bare matrix, or camera_calibration's ost.txt. None for a dump of a topic."""
    text = re.sub("#.*", "", file.read_text("utf-8-sig"))
    if re.search(r"^(k|fx) *:", text, re.MULTILINE | re.IGNORECASE):
        return None
    if re.fullmatch(r"[-+.,\deE\s]+", text):
        return {"K": text}
    return dict(_OST_SECTION.findall(text))


def _unfolded(element: Element) -> Any:
    """OpenCV's XML as what its YAML would give."""
    return {child.tag: _unfolded(child) for child in element} or (element.text or "").strip()


def _arrays(file: Path) -> dict[str, Any]:
    try:
        if file.suffix.lower() == ".npy":
            matrix = np.load(file, mmap_mode="r")
            return {"K": matrix.tolist()} if matrix.shape == (3, 3) else {}
        with np.load(file) as arrays:
            return {name: arrays[name].tolist() for name in arrays.files}
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise InputError("it is damaged, or holds more than arrays: use numpy.savez") from None
