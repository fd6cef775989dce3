"""What is written of photos and videos: tables, a COCO results list and annotated copies."""

import json
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from picking_perception.core.arrays import Image
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InputError
from picking_perception.core.files import OWN_MARK, whole_file
from picking_perception.core.scene import SceneMap
from picking_perception.datasets.masks import detected_run_lengths
from picking_perception.reporting.tables import csv_rows
from picking_perception.reporting.text import padded, text_width
from picking_perception.reporting.video import video_frames
from picking_perception.sources.images import WRITTEN_SUFFIXES, write_image
from picking_perception.sources.photos import Medium, Picture

_NUMBER_WIDTH, _ALL_IMAGES = 6, "all images"


class ImageTable:
    """Rows that are printed as they come, and also go to a CSV file if one is named."""

    def __init__(
        self,
        media: Sequence[Medium],
        columns: Sequence[tuple[str, Sequence[str]]],
        csv_file: Path | None,
        stack: ExitStack,
    ) -> None:
        """Each column has a name, and the texts that it may hold: none, if it holds numbers."""
        self.has_video = any(medium.is_video for medium in media)
        names = [_ALL_IMAGES, *(medium.name for medium in media)]
        columns = [("file_name", names), *[("frame", ())] * self.has_video, *columns]
        self._layout = [
            (max(_NUMBER_WIDTH, *map(text_width, [name, *texts])), bool(texts))
            for name, texts in columns
        ]
        self._write = stack.enter_context(csv_rows(csv_file)) if csv_file else None
        self._add([name for name, _ in columns])

    def add(self, picture: Picture, cells: Sequence[object]) -> None:
        self._add([picture.medium.name, *[picture.frame] * self.has_video, *cells])

    def print_total(self, cells: Sequence[object]) -> None:
        """Kept out of the CSV file, where it would be added up with the rest."""
        self._print([_ALL_IMAGES, *cells])

    def _add(self, cells: Sequence[object]) -> None:
        self._print(cells)
        if self._write:
            self._write([float(_text(c)) if isinstance(c, float) else c for c in cells])

    def _print(self, cells: Sequence[object]) -> None:
        placed = zip(map(_text, cells), self._layout, strict=True)
        print("  ".join(padded(text, width, left=left) for text, (width, left) in placed).rstrip())


def _text(cell: object) -> str:
    return "" if cell is None else f"{cell:.6g}" if isinstance(cell, float) else str(cell)


class CocoResults:
    """Written as it grows, and named only when `stack` closes without an error."""

    def __init__(self, path: Path, labels: tuple[str, ...], stack: ExitStack) -> None:
        self._file = stack.enter_context(stack.enter_context(whole_file(path)).open("w"))
        self._labels, self._separator = labels, ""
        self._file.write("[")
        stack.callback(self._file.write, "\n]\n")

    def add(self, image_id: int, picture: Picture, found: Detections) -> None:
        height, width = picture.image.shape[:2]
        for row, (x1, y1, x2, y2) in enumerate(found.boxes.tolist()):
            entry = {
                "image_id": image_id,
                "file_name": picture.medium.name,
                "category_id": int(found.classes[row]) + 1,
                "label": self._labels[found.classes[row]],
                "bbox": [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)],
                "score": round(float(found.scores[row]), 5),
            }
            if picture.frame is not None:
                entry["frame"] = picture.frame
            if found.masks is not None:
                entry["segmentation"] = detected_run_lengths(
                    found.masks[row], found.boxes[row], width, height
                )
            self._file.write(f"{self._separator}\n{json.dumps(entry)}")
            self._separator = ","


class ScenePictures:
    """A PNG of each photo's stem. A video gets a folder of its stem, with a PNG for each frame."""

    def __init__(self, folder: Path, media: Sequence[Medium]) -> None:
        self._folder = folder
        named: dict[Path, str] = {}
        for medium in media:
            if (other := named.setdefault(self.path_for(medium), medium.name)) != medium.name:
                raise InputError(f"{other} and {medium.name} would share a scene map: rename one")

    def path_for(self, medium: Medium) -> Path:
        return (self._folder / medium.name).with_suffix("" if medium.is_video else ".png")

    def add(self, picture: Picture, scene: SceneMap) -> None:
        path = self.path_for(picture.medium)
        if picture.frame is not None:
            path /= f"{picture.frame:06d}.png"
        height, width = picture.image.shape[:2]
        write_image(path, scene.picture(width, height), trailer=OWN_MARK)


class AnnotatedCopies:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._video_stack = folder, stack.enter_context(ExitStack())
        self._video: Callable[[Image], None] | None = None

    def path_for(self, medium: Medium) -> Path:
        path = self._folder / medium.name
        usable = (".mp4",) if medium.is_video else WRITTEN_SUFFIXES
        return path if path.suffix.lower() in usable else path.with_name(path.name + usable[0])

    def add(self, picture: Picture, annotated: Image) -> None:
        path = self.path_for(picture.medium)
        if picture.frame is None:
            write_image(path, annotated, trailer=OWN_MARK)
            return
        if picture.frame == 0 or self._video is None:
            self._video_stack.close()
            rate, size = picture.frames_per_second, annotated.shape[1::-1]
            self._video = self._video_stack.enter_context(video_frames(path, rate, size))
        self._video(annotated)
