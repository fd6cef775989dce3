"""What `detect` writes: a COCO results list, and annotated copies of photos and videos."""

import json
from contextlib import ExitStack
from pathlib import Path

import cv2

from picking_perception.arrays import Image
from picking_perception.datasets.masks import detected_run_lengths
from picking_perception.detections import Detections
from picking_perception.errors import InputError
from picking_perception.files import whole_file
from picking_perception.sources.images import IMAGE_SUFFIXES, write_image
from picking_perception.sources.photos import Medium, Picture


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


class AnnotatedCopies:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._video_stack = folder, stack.enter_context(ExitStack())
        self._video: cv2.VideoWriter | None = None

    def path_for(self, medium: Medium) -> Path:
        path = self._folder / medium.name
        usable = (".mp4",) if medium.is_video else IMAGE_SUFFIXES
        return path if path.suffix.lower() in usable else path.with_name(path.name + usable[0])

    def add(self, picture: Picture, annotated: Image) -> None:
        path = self.path_for(picture.medium)
        if picture.frame is None:
            write_image(path, annotated)
            return
        if picture.frame == 0 or self._video is None:
            self._video_stack.close()
            partial = self._video_stack.enter_context(whole_file(path))
            rate, size = picture.frames_per_second or 30, annotated.shape[1::-1]
            self._video = cv2.VideoWriter(str(partial), cv2.VideoWriter.fourcc(*"mp4v"), rate, size)
            self._video_stack.callback(self._video.release)
            if not self._video.isOpened():
                raise InputError(f"cannot write {path}: this OpenCV has no MPEG-4 encoder")
        self._video.write(cv2.cvtColor(annotated, cv2.COLOR_RGB2BGR))
