"""ONNX files as Ultralytics exports them: v5, v8, 11 and 26, for detection or segmentation."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import onnx

from picking_perception.core.arrays import Array, Floats
from picking_perception.core.detections import Detections
from picking_perception.core.errors import ModelError
from picking_perception.detection.card import LARGEST_SIDE, SIZE_STEP
from picking_perception.detection.decode import MOST_KEPT_IN_ONE_PASS, suppress_overlaps
from picking_perception.detection.graph import read_graph, shape_of
from picking_perception.detection.masks import mixed_masks
from picking_perception.detection.meanings import crop_named
from picking_perception.detection.model import Model
from picking_perception.detection.resize import Resize

_THRESHOLD, _OVERLAP = 0.25, 0.7
"""Ultralytics' own defaults."""
_EXPECTED = (
    "expected an Ultralytics detection or segmentation export: one float input (1, 3, H, W), "
    "class names in its metadata, and an output (1, 4 + classes, N), "
    "(1, N, 5 + classes) or (1, N, 6)"
)

Layout = Literal["columns", "rows_with_objectness", "final"]


def load_export(path: Path) -> Model:
    graph = read_graph(path)
    try:
        return _model(path, graph)
    except (KeyError, ValueError, SyntaxError, TypeError, IndexError) as error:
        ends = (("input", graph.graph.input), ("output", graph.graph.output))
        found = [f"{kind} {v.name} {tuple(shape_of(v))}" for kind, values in ends for v in values]
        about = {entry.key: entry.value for entry in graph.metadata_props}
        found.append(f"task {about.get('task', 'not stated')}")
        found.append("class names" if "names" in about else "no class names")
        raise ModelError(
            f"{path} is not understood: {_EXPECTED}; found {', '.join(found)}"
        ) from error


def _model(path: Path, graph: onnx.ModelProto) -> Model:
    about = {entry.key: entry.value for entry in graph.metadata_props}
    listed = ast.literal_eval(about["names"])
    names = [str(listed[index]) for index in range(len(listed))]
    (image,), (rows, *prototypes) = graph.graph.input, graph.graph.output
    batch, channels, height, width = shape_of(image)
    if about.get("task", "detect") not in ("detect", "segment") or batch > 1 or channels != 3:
        raise ValueError
    if prototypes and len(shape_of(prototypes[0])) != 4:
        prototypes = []
    sizes = [(width, height)]
    if not (width and height):
        # With free dimensions, Ultralytics pads to the next whole stride only.
        side, step = (
            max(ast.literal_eval(about.get("imgsz", "[640]"))),
            int(about.get("stride", SIZE_STEP)),
        )
        shorter = range(side, 0, -step)
        sizes = [(side, other) for other in shorter] + [(other, side) for other in shorter[1:]]
    if max(sizes[0]) > LARGEST_SIDE:
        raise ValueError

    _, first, second = shape_of(rows)
    extra = (shape_of(prototypes[0])[1] or 32) if prototypes else 0
    final = about.get("end2end") == "True" or "'nms': True" in about.get("args", "")
    layout: Layout
    if "task" not in about and second == 5 + len(names) + extra:
        layout = "rows_with_objectness"
    elif second == 6 + extra or (final and not second):
        layout = "final"
    elif first == 4 + len(names) + extra or ("task" in about and not first):
        layout = "columns"
    else:
        raise ValueError
    decoder = _Decoder(layout, len(names), rows.name, prototypes[0].name if prototypes else None)
    return Model(
        is_foreign=True,
        name=path.name,
        onnx_file=path,
        crop=crop_named(names),
        threshold=_THRESHOLD,
        input_sizes=tuple(sizes),
        decode=decoder,
    )


@dataclass(frozen=True)
class _Decoder:
    layout: Layout
    class_count: int
    rows_output: str
    prototypes_output: str | None

    def __call__(
        self, outputs: Mapping[str, Array], resize: Resize, min_score: float
    ) -> Detections:
        rows = outputs[self.rows_output][0].astype(np.float32, copy=False)
        if self.layout == "final":
            rows = rows[rows[:, 4] > min_score]
            found, weights = (
                Detections(_ordered(rows[:, :4]), rows[:, 4], rows[:, 5].astype(int)),
                rows[:, 6:],
            )
        else:
            found, weights = self._suppressed(rows, min_score)
        boxes = resize.clip(found.boxes)
        masks = None
        if self.prototypes_output:
            masks = mixed_masks(outputs[self.prototypes_output][0], weights, boxes, resize.network)
        return Detections(boxes, found.scores.astype(float), found.classes, masks)

    def _suppressed(self, rows: Floats, min_score: float) -> tuple[Detections, Floats]:
        if self.layout == "columns":
            rows, start = rows.T, 4
            chances = rows[:, start : start + self.class_count]
        else:
            start = 5
            chances = rows[:, start : start + self.class_count] * rows[:, 4:5]
        wanted = chances.max(axis=1) > min_score
        rows, chances = rows[wanted], chances[wanted]
        boxes = np.hstack([rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2])
        found = Detections(_ordered(boxes), chances.max(axis=1), chances.argmax(axis=1))
        apart = found.boxes + 2.0 * LARGEST_SIDE * found.classes[:, None]
        kept = suppress_overlaps(apart, found.scores, _OVERLAP)[:MOST_KEPT_IN_ONE_PASS]
        return found[kept], rows[kept, start + self.class_count :]


def _ordered(boxes: Floats) -> Floats:
    """YOLO26 can give a box whose far corner lies before its near one; such a box is empty."""
    return np.hstack([boxes[:, :2], np.maximum(boxes[:, 2:], boxes[:, :2])])
