"""Pictures for people: what was found, drawn over the image that it was found in."""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from picking_perception.core.arrays import Floats, Image, Ints
from picking_perception.core.crop import Crop
from picking_perception.core.detections import Detections
from picking_perception.core.frame import Frame
from picking_perception.core.reasons import Status
from picking_perception.core.targets import Targets
from picking_perception.detection.grading import Condition, conditions
from picking_perception.reporting.views import SIZING_VISIBLE

Color = tuple[int, int, int]
STATUS_COLORS: dict[Status, Color] = {
    Status.PICKABLE: (60, 220, 110),
    Status.CLAIMED: (70, 200, 255),
    Status.PICKED: (130, 150, 255),
    Status.FAILED: (255, 100, 90),
    Status.UNRIPE: (200, 225, 120),
    Status.DEFECTIVE: (240, 130, 220),
    Status.OCCLUDED: (255, 175, 60),
    Status.BLOCKED: (255, 135, 110),
    Status.OUT_OF_REACH: (190, 160, 240),
    Status.UNCERTAIN: (250, 225, 80),
    Status.NO_DEPTH: (165, 165, 165),
    Status.UNCONFIRMED: (215, 215, 215),
}
_CLASS_COLORS = tuple(STATUS_COLORS.values())
_PLAIN = STATUS_COLORS[Status.UNCONFIRMED]
_CONDITION_COLORS = {
    Condition.DEFECTIVE: STATUS_COLORS[Status.DEFECTIVE],
    Condition.UNRIPE: STATUS_COLORS[Status.UNCERTAIN],
    Condition.SOUND: STATUS_COLORS[Status.PICKABLE],
    Condition.RIPE: STATUS_COLORS[Status.PICKABLE],
    Condition.UNGRADED: _PLAIN,
}
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_ARROW_LENGTH = 0.08
_FULL_HD = 1920
_RING_COLOR, _RING_MARGIN = (0, 255, 255), 1.3
_CORNER_SHARE = 0.06
"""Of a box's area: so small a caption in its corner lies mostly beside a round fruit."""
_PLATE = 0.35
"""The brightness that the picture keeps behind a caption."""


def annotate(image: Image, detections: Detections, labels: Sequence[str]) -> Image:
    """A copy of `image` with each box, mask, class and score. `labels` names the classes."""
    canvas, colors = _Canvas(image, detections), _class_colors(detections.classes)
    canvas.draw_detections(detections, colors)
    for row in np.argsort(-detections.scores):
        text = f"{labels[detections.classes[row]]} {detections.scores[row]:.2f}"
        canvas.caption(detections.boxes[row], [[text], text.rsplit(" ", 1)], colors[row])
    return canvas.image


def annotate_count(image: Image, items: Detections, crop: Crop) -> Image:
    """A copy of `image` with boxes, which no caption hides, and each class's count as a key."""
    canvas = _Canvas(image, items)
    canvas.draw_detections(items, _class_colors(items.classes))
    classes, counts = np.unique(items.classes, return_counts=True)
    lines = [
        f"{count} {crop.labels[index]}" + " (groups)" * crop.classes[index].group
        for index, count in zip(classes, counts, strict=True)
    ]
    canvas.key(lines or ["nothing"], _class_colors(classes) or [_PLAIN])
    return canvas.image


def annotate_grades(image: Image, items: Detections, crop: Crop) -> Image:
    """A copy of `image` with each item's number and grade, in the colour of its condition."""
    canvas, states = _Canvas(image, items), conditions(crop)
    colors = [_CONDITION_COLORS[states[index]] for index in items.classes]
    canvas.draw_detections(items, colors)
    for row, index in enumerate(items.classes):
        words = [f"#{row + 1}", crop.labels[index]]
        if not canvas.caption(items.boxes[row], [[" ".join(words)], words, words[:1]], colors[row]):
            canvas.number(items.boxes[row], words[0], colors[row])
    if not len(items):
        canvas.key(["empty"], [_PLAIN])
    return canvas.image


def annotate_targets(frame: Frame, targets: Targets) -> Image:
    """A copy of the frame's image with each fruit's id, size, status, approach and cut point."""
    canvas = _Canvas(frame.color, targets.detections)
    colors = [STATUS_COLORS[status] for status in targets.statuses]
    canvas.draw_detections(targets.detections, colors)
    starts = targets.surfaces - _ARROW_LENGTH * targets.approaches
    points = np.stack([targets.centers, starts, targets.surfaces], axis=1)
    pixels = _project(frame, targets.frame_id, points)
    for row, status in enumerate(targets.statuses):
        center, start, surface = pixels[row]
        canvas.dot(center, colors[row])
        if status in (Status.PICKABLE, Status.CLAIMED):
            canvas.arrow(start, surface)
    if targets.cut_points is not None:
        for pixel in _project(frame, targets.frame_id, targets.cut_points):
            canvas.dot(pixel, (255, 255, 255))
    for row, status in enumerate(targets.statuses):
        # The colour tells the status. The size of a fruit that is partly hidden is only a guess.
        name = [f"#{targets.ids[row]}"] if targets.ids[row] >= 0 else []
        is_sized = targets.visible[row] >= SIZING_VISIBLE
        size = [f"{1000 * targets.diameters[row]:.0f} mm"] if is_sized else []
        why = [(targets.reasons[row] or status).value]
        lines = [" ".join(name + size), *why] if size else [" ".join(name + why)]
        forms = [lines, name + size + why, name or why]
        canvas.caption(targets.detections.boxes[row], forms, colors[row])
    return canvas.image


def mark_target(
    image: Image, frame: Frame, target: Mapping[str, Any]
) -> tuple[Image, tuple[Floats, float] | None]:
    """A copy of `image` with a ring round a claim's target, as `frame`'s camera would see it.

    Also gives the fruit's pixel and radius, or None if it is out of view.
    """
    canvas, frame_id = _Canvas(image, Detections.empty()), target.get("frame_id", "")
    center, diameter = target.get("center"), target.get("diameter")
    is_placed = frame_id == frame.frame_id or frame_id in frame.poses
    if not (center and diameter and is_placed):
        return canvas.image, None
    right = frame.poses.get(frame_id, np.eye(4))[:3, 0]
    pixel, rim = _project(frame, frame_id, np.add(center, np.outer((0, diameter / 2), right)))
    if not ((pixel >= 0) & (pixel < image.shape[1::-1])).all():
        return canvas.image, None
    radius = min(float(np.linalg.norm(rim - pixel)), max(image.shape))
    canvas.ring(pixel, _RING_MARGIN * radius)
    canvas.dot(pixel, _RING_COLOR)
    return canvas.image, (pixel, radius)


def _class_colors(classes: Ints) -> list[Color]:
    return [_CLASS_COLORS[index % len(_CLASS_COLORS)] for index in classes]


def _project(frame: Frame, frame_id: str, points: Floats) -> Floats:
    """The pixels of points in a coordinate frame; NaN where there is none."""
    pixels = np.full((*points.shape[:-1], 2), np.nan)
    if frame.camera is not None:
        pose = frame.poses.get(frame_id, np.eye(4))
        in_camera = (points - pose[:3, 3]) @ pose[:3, :3]
        in_front = in_camera[..., 2] > 0.01
        pixels[in_front] = frame.camera.project(in_camera[in_front])
    return pixels


class _Canvas:
    """Draws with lines and letters sized to the image, or in a large photo to its fruit."""

    def __init__(self, image: Image, detections: Detections) -> None:
        self.image = np.array(image, order="C")
        size = max(image.shape[:2])
        if size > _FULL_HD and len(detections):
            fruit = np.median(detections.boxes[:, 2:] - detections.boxes[:, :2])
            size = np.clip(20 * fruit, _FULL_HD, size)
        self._line, self._letters = max(1, round(size / 850)), max(0.38, size / 3600)
        self._weight, self._step = max(1, round(self._letters * 1.6)), round(30 * self._letters) + 2
        self._taken = np.zeros(image.shape[:2], np.uint8)
        """How many boxes and captions lie on each pixel."""
        for box in detections.boxes:
            left, top, right, bottom = self._whole_pixels(box.clip(0))
            self._taken[top:bottom, left:right] += 1

    def draw_detections(self, detections: Detections, colors: Sequence[Color]) -> None:
        for row, box in enumerate(detections.boxes):
            left, top, right, bottom = self._whole_pixels(box)
            cv2.rectangle(self.image, (left, top), (right - 1, bottom - 1), colors[row], self._line)
            if detections.masks is not None:
                mask = detections.masks[row].astype(np.uint8)
                contours, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
                cell = (box[2:] - box[:2]) / mask.shape[::-1]
                outlines = [((c + 0.5) * cell + box[:2]).astype(np.int32) for c in contours]
                thin = max(1, self._line // 2)
                cv2.polylines(self.image, outlines, True, colors[row], thin, cv2.LINE_AA)

    def dot(self, pixel: Floats, color: Color) -> None:
        if np.isfinite(pixel).all():
            for shade, radius in (((0, 0, 0), self._line + 2), (color, self._line + 1)):
                cv2.circle(self.image, self._whole_pixels(pixel), radius, shade, -1, cv2.LINE_AA)

    def arrow(self, start: Floats, end: Floats) -> None:
        if np.isfinite([start, end]).all():
            ends = self._whole_pixels(start), self._whole_pixels(end)
            cv2.arrowedLine(self.image, *ends, (255, 255, 255), self._line, cv2.LINE_AA, 0, 0.25)

    def ring(self, pixel: Floats, radius: float) -> None:
        center = self._whole_pixels(pixel)
        for shade, width in (((0, 0, 0), self._line + 4), (_RING_COLOR, self._line + 1)):
            cv2.circle(self.image, center, round(radius), shade, width, cv2.LINE_AA)

    def caption(self, box: Floats, forms: Sequence[Sequence[str]], color: Color) -> bool:
        """Writes the first form, of one line or more, that fits by the box and hides no other."""
        left, top, right, bottom = self._whole_pixels(box)
        for lines in forms:
            width, height = self._size_of(lines)
            places = [(x, y, 0) for y in (top - height, bottom) for x in (left, right - width)]
            places += [(x, y, 0) for x in (right, left - width) for y in (top, bottom - height)]
            if width * height <= _CORNER_SHARE * (right - left) * (bottom - top):
                places.append((left, top, 1))
            for x, y, own_boxes in places:
                x, y = self._inside(x, y, width, height)
                if self._taken[y : y + height, x : x + width].max() <= own_boxes:
                    self._write(x, y, lines, color)
                    return True
        return False

    def number(self, box: Floats, text: str, color: Color) -> None:
        """In the box's own corner, for an item that must be found again however crowded it is."""
        left, top, _, _ = self._whole_pixels(box)
        self._write(*self._inside(left, top, *self._size_of([text])), [text], color)

    def _inside(self, x: int, y: int, width: int, height: int) -> tuple[int, int]:
        rows, columns = self.image.shape[:2]
        return max(0, min(x, columns - width)), max(0, min(y, rows - height))

    def _size_of(self, lines: Sequence[str]) -> tuple[int, int]:
        widths = [cv2.getTextSize(line, _FONT, self._letters, self._weight)[0][0] for line in lines]
        return max(widths) + 4, self._step * len(lines)

    def _write(self, x: int, y: int, lines: Sequence[str], color: Color) -> None:
        """On a plate that lets the picture through, since it may cover a fruit that was missed."""
        width, height = self._size_of(lines)
        place = np.s_[y : y + height, x : x + width]
        self._taken[place] += 2  # More than a box, so that no corner is written in twice.
        self.image[place] = cv2.convertScaleAbs(self.image[place], alpha=_PLATE)
        for number, line in enumerate(lines, start=1):
            origin = x + 2, y + number * self._step - self._step // 4
            style = self._letters, color, self._weight, cv2.LINE_AA
            cv2.putText(self.image, line, origin, _FONT, *style)

    def key(self, lines: Sequence[str], colors: Sequence[Color]) -> None:
        """Writes in the top left corner, large enough to be read with all of the image in view."""
        letters = max(0.45, max(self.image.shape[:2]) / 2000)
        weight, step = max(1, round(letters * 1.6)), round(34 * letters)
        for number, (line, color) in enumerate(zip(lines, colors, strict=True), start=1):
            width = cv2.getTextSize(line, _FONT, letters, weight)[0][0] + step // 2
            self.image[(number - 1) * step : number * step, :width] = color
            origin = step // 4, number * step - step // 4
            cv2.putText(self.image, line, origin, _FONT, letters, (0, 0, 0), weight, cv2.LINE_AA)

    @staticmethod
    def _whole_pixels(values: Floats) -> list[int]:
        # OpenCV's drawing overflows on coordinates far outside the image.
        return [round(value) for value in np.clip(values, -30_000, 30_000).tolist()]
