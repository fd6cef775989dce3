"""Detections against labels: COCO's average precision, and the counts at one threshold."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from tqdm import tqdm

from picking_perception.core.arrays import Array, Floats, Ints
from picking_perception.core.detections import Detections, box_iou
from picking_perception.core.errors import InputError
from picking_perception.datasets.labelled import LabelledImage
from picking_perception.datasets.masks import detected_run_lengths, run_lengths
from picking_perception.detection.detector import Detector
from picking_perception.sources.images import read_image

LOWEST_SCORE = 0.005
MATCH_IOU = 0.5
ANY_CLASS = "any"
_COCO_MOST_DETECTIONS = 100
_DENSITIES = ((1, "0 or 1"), (4, "2 to 4"), (15, "5 to 15"), (np.inf, "over 15"))


@dataclass(frozen=True)
class Outcome:
    """One image's labels, and what was detected in it, best first."""

    image: LabelledImage
    boxes: Floats
    classes: Ints
    found: Detections

    def match(self, threshold: float, *, by_class: bool = True) -> tuple[Detections, Ints, Floats]:
        """The detections that count, with the label that each hit (or -1) and their overlap."""
        found = self.found[self.found.scores >= threshold]
        overlaps = box_iou(found.boxes, self.boxes)
        if by_class:
            overlaps *= found.classes[:, None] == self.classes
        hits, ious = np.full(len(found), -1), np.zeros(len(found))
        for row in np.flatnonzero((overlaps >= MATCH_IOU).any(axis=1)):
            if overlaps[row, best := overlaps[row].argmax()] >= MATCH_IOU:
                hits[row], ious[row] = best, overlaps[row, best]
                overlaps[:, best] = 0
        crowds = np.reshape([i.box for i in self.image.instances if i.crowd], (1, -1, 4))
        centers = (found.boxes[:, None, :2] + found.boxes[:, None, 2:]) / 2
        inside = np.minimum(centers - crowds[..., :2], crowds[..., 2:] - centers).min(axis=2) > 0
        counted = (hits >= 0) | ~inside.any(axis=1)
        return found[counted], hits[counted], ious[counted]


@dataclass(frozen=True)
class Evaluation:
    labels: tuple[str, ...]
    outcomes: Sequence[Outcome]

    @cached_property
    def box_ap(self) -> dict[str, Any]:
        return self._coco("bbox")

    @cached_property
    def mask_ap(self) -> dict[str, Any] | None:
        """None unless both the labels and the model have masks."""
        outlined = all(i.outline for outcome in self.outcomes for i in outcome.image.instances)
        masked = any(outcome.found.masks is not None for outcome in self.outcomes)
        return self._coco("segm") if outlined and masked else None

    @property
    def ap50(self) -> float:
        return float(self.box_ap["ap50"])

    def curve(self, class_index: int | None = None) -> tuple[Floats, Floats, Floats]:
        """Score, precision and recall as the threshold falls, for one class or for all."""
        scores, classes, ious = self._ranked
        chosen = np.ones(len(scores), bool) if class_index is None else classes == class_index
        right = np.cumsum(ious[chosen] > 0)
        labelled = max(self._labelled(class_index), 1)
        return scores[chosen], right / np.arange(1, len(right) + 1), right / labelled

    def best_threshold(self) -> float:
        """The lowest score whose F1 is within 0.005 of the best: other orchards score lower."""
        scores, precision, recall = self.curve()
        f1 = _f1(precision, recall)
        if not f1.any():
            return 0.5
        return max(round(float(scores[f1 >= f1.max() - 0.005].min()), 3), LOWEST_SCORE)

    def counts(self, threshold: float, class_index: int | None = None) -> dict[str, float]:
        scores, classes, ious = self._ranked
        ious = ious[(scores >= threshold) & (class_index is None or classes == class_index)]
        right, labelled = int((ious > 0).sum()), self._labelled(class_index)
        precision, recall = right / max(len(ious), 1), right / max(labelled, 1)
        return {
            "labelled": labelled,
            "precision": precision,
            "recall": recall,
            "f1": float(_f1(precision, recall)),
            "mean_iou": float(ious.sum()) / max(right, 1),
        }

    def headline(self, threshold: float) -> dict[str, float]:
        figures = {"ap": self.box_ap["ap"], "ap50": self.ap50} | self.counts(threshold)
        if self.mask_ap:
            figures |= {"mask_ap": self.mask_ap["ap"], "mask_ap50": self.mask_ap["ap50"]}
        return {name: round(value, 4) for name, value in figures.items()}

    def confusion(self, threshold: float) -> Ints:
        """Rows are labels and columns are detections. The last of each stands for "nothing"."""
        matrix = np.zeros((len(self.labels) + 1,) * 2, np.int64)
        for outcome in self.outcomes:
            found, hits, _ = outcome.match(threshold, by_class=False)
            np.add.at(matrix, (np.append(outcome.classes, -1)[hits], found.classes), 1)
            np.add.at(matrix[:, -1], np.delete(outcome.classes, hits[hits >= 0]), 1)
        return matrix

    def counting_error(self, threshold: float) -> dict[str, float]:
        """The mean error of an image's count, and the error of the total as a share of it."""
        errors = np.array([len(o.match(threshold)[0]) - len(o.boxes) for o in self.outcomes])
        total = float(errors.sum()) / max(self._labelled(None), 1)
        return {"mean_absolute": float(abs(errors).mean()), "total_share": total}

    def by_tag(self, most_values: int = 40) -> dict[str, "Evaluation"]:
        """A part for each `name=value`, and by the fruit in an image. Ids are no tags."""
        parts: dict[str, dict[str, list[Outcome]]] = {}
        for outcome in self.outcomes:
            density = next(band for most, band in _DENSITIES if len(outcome.boxes) <= most)
            for name, value in ({"fruit": density} | dict(outcome.image.tags)).items():
                parts.setdefault(name, {}).setdefault(value, []).append(outcome)
        return {
            f"{name}={value}": Evaluation(self.labels, outcomes)
            for name, values in parts.items()
            if len(values) <= most_values
            for value, outcomes in sorted(values.items())
        }

    @cached_property
    def _ranked(self) -> tuple[Array, ...]:
        """Every detection's score, class and overlap with the label that it hit, best first."""
        matches = (outcome.match(0) for outcome in self.outcomes)
        rows = [(found.scores, found.classes, ious) for found, _, ious in matches]
        columns = [np.concatenate(column) for column in zip(*rows, strict=True)]
        order = np.argsort(-columns[0], kind="stable")
        return tuple(column[order] for column in columns)

    def _labelled(self, class_index: int | None) -> int:
        classes = np.concatenate([outcome.classes for outcome in self.outcomes])
        return len(classes) if class_index is None else int((classes == class_index).sum())

    def _coco(self, kind: str) -> dict[str, Any]:
        truths, results = [], []
        for number, outcome in enumerate(self.outcomes):
            size, found = (outcome.image.width, outcome.image.height), outcome.found
            for instance in outcome.image.instances:
                entry = _entry(number, instance.box, self.labels.index(instance.label))
                mask = run_lengths(instance.outline, *size) if kind == "segm" else None
                truths.append(entry | {"iscrowd": int(instance.crowd), "segmentation": mask})
            for row, box in enumerate(found.boxes):
                entry = _entry(number, box.tolist(), int(found.classes[row]))
                if kind == "segm" and found.masks is not None:
                    entry["segmentation"] = detected_run_lengths(found.masks[row], box, *size)
                results.append(entry | {"score": float(found.scores[row])})
        with contextlib.redirect_stdout(io.StringIO()):
            scorer = COCOeval(self._indexed(truths), self._indexed(results), kind)
            # COCO's limit of 100 would cap the recall of a tree or a wheat field.
            most = max(len(outcome.boxes) for outcome in self.outcomes)
            scorer.params.maxDets = [max(_COCO_MOST_DETECTIONS, most)]
            scorer.evaluate()
            scorer.accumulate()
        precision = scorer.eval["precision"][..., 0]  # IoU, recall, class, size
        parts = {
            "ap": precision[..., 0],
            "ap50": precision[0, ..., 0],
            "ap75": precision[5, ..., 0],
        }
        for index, name in enumerate(("ap_small", "ap_medium", "ap_large"), start=1):
            parts[name] = precision[..., index]
        by_class = {name: _mean(precision[0, :, row, 0]) for row, name in enumerate(self.labels)}
        return {name: _mean(part) for name, part in parts.items()} | {"ap50_by_class": by_class}

    def _indexed(self, annotations: list[dict[str, Any]]) -> Any:
        coco = COCO()
        coco.dataset = {
            "images": [
                {"id": number, "width": outcome.image.width, "height": outcome.image.height}
                for number, outcome in enumerate(self.outcomes)
            ],
            "categories": [{"id": index} for index in range(len(self.labels))],
            "annotations": [entry | {"id": n} for n, entry in enumerate(annotations, start=1)],
        }
        coco.createIndex()
        return coco


def _entry(image: int, box: Sequence[float], class_index: int) -> dict[str, Any]:
    width, height = box[2] - box[0], box[3] - box[1]
    bbox = [box[0], box[1], width, height]
    return {"image_id": image, "category_id": class_index, "bbox": bbox, "area": width * height}


def _mean(precision: Floats) -> float | None:
    """pycocotools writes -1 where there is no label to score against."""
    return float(precision[precision >= 0].mean()) if (precision >= 0).any() else None


def _f1(precision: Any, recall: Any) -> Array:
    return np.asarray(2 * precision * recall / np.maximum(precision + recall, 1e-9))


def outcome_of(image: LabelledImage, found: Detections, labels: Sequence[str]) -> Outcome:
    singles = [instance for instance in image.instances if not instance.crowd]
    boxes = np.reshape([instance.box for instance in singles], (-1, 4))
    classes = np.array([labels.index(instance.label) for instance in singles], np.int64)
    return Outcome(image, boxes, classes, found)


def classless_outcome(image: LabelledImage, found: Detections) -> Outcome:
    instances = tuple(replace(instance, label=ANY_CLASS) for instance in image.instances)
    found = replace(found, classes=np.zeros_like(found.classes))
    return outcome_of(replace(image, instances=instances), found, [ANY_CLASS])


def evaluate(
    detector: Detector, images: Sequence[LabelledImage], *, by_class: bool = True
) -> Evaluation:
    """Classes are matched by name, if at all. Give the detector a min_score of LOWEST_SCORE."""
    labels = detector.model.crop.labels
    unknown = {i.label for image in images for i in image.instances} - set(labels)
    if unknown and by_class:
        raise InputError(
            f"the labels have classes that {detector.model.name} lacks: "
            f"{', '.join(sorted(unknown))}; it has {', '.join(labels)}. "
            "Rename them, or give --ignore-classes"
        )
    progress = tqdm(images, "evaluating", leave=False, disable=None)
    results = ((image, detector.detect(read_image(image.path))) for image in progress)
    if by_class:
        return Evaluation(labels, [outcome_of(*result, labels) for result in results])
    return Evaluation((ANY_CLASS,), [classless_outcome(*result) for result in results])
