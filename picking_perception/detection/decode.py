"""From a network's fixed list of candidates to one box for each fruit."""

from collections.abc import Mapping

import cv2
import numpy as np

from picking_perception.arrays import Array, Floats, Ints
from picking_perception.detections import Detections, box_iou

OUTPUTS = ("boxes", "scores", "classes")
MOST_DETECTIONS = 1000
_SAME_FRUIT_IOU = 0.5
_VOTING_IOU = 0.7


def suppress_overlaps(boxes: Floats, scores: Floats, iou: float) -> Ints:
    """The rows that greedy non-maximum suppression keeps, best first."""
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(float)
    kept = cv2.dnn.NMSBoxes(sized, scores.astype(np.float32), 0.0, iou)  # type: ignore[arg-type]
    return np.array(kept, dtype=np.int64).ravel()


def decode_candidates(outputs: Mapping[str, Array], _: object, min_score: float) -> Detections:
    """Overlaps are suppressed across classes: a fruit is never both ripe and unripe."""
    wanted = outputs["scores"][0] >= min_score
    boxes, scores, classes = (outputs[name][0][wanted] for name in OUTPUTS)
    kept = suppress_overlaps(boxes, scores, _SAME_FRUIT_IOU)[:MOST_DETECTIONS]
    # Neighbouring cells see the same fruit; their mean is steadier than the best one alone.
    votes = (box_iou(boxes[kept], boxes) > _VOTING_IOU) * scores**2
    votes[np.arange(len(kept)), kept] = scores[kept] ** 2
    voted = votes @ boxes / votes.sum(axis=1, keepdims=True)
    return Detections(voted, scores[kept].astype(float), classes[kept].astype(np.int64))
