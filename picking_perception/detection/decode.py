"""From a network's fixed list of candidates to one box for each fruit."""

from collections.abc import Mapping

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Floats, Ints
from picking_perception.core.detections import SAME_FRUIT_IOU, Detections, box_iou
from picking_perception.detection.masks import mixed_masks, moved_masks
from picking_perception.detection.resize import Resize
from picking_perception.detection.scene import scene_map

OUTPUTS = ("boxes", "scores", "classes")
MASKS, PROTOTYPES = "masks", "prototypes"
"""Optional outputs. A mask is a grid of logits over its box or, with prototypes, their mix."""
SCENE = "scene"
"""An optional output: (1, materials, rows, columns), a logit for each Material of each cell."""
PROTOTYPE_STRIDE = 4
"""Of the prototypes, and of the scene map."""
MOST_KEPT_IN_ONE_PASS = 1000
_VOTING_IOU = 0.7


def suppress_overlaps(boxes: Floats, scores: Floats, iou: float) -> Ints:
    """The rows that greedy non-maximum suppression keeps, best first."""
    sized = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(float)
    kept = cv2.dnn.NMSBoxes(sized, scores.astype(np.float32), 0.0, iou)  # type: ignore[arg-type]
    return np.array(kept, dtype=np.int64).ravel()


def decode_candidates(outputs: Mapping[str, Array], resize: Resize, min_score: float) -> Detections:
    """Overlaps are suppressed across classes: a fruit is never both ripe and unripe."""
    wanted = outputs["scores"][0] >= min_score
    boxes, scores, classes = (outputs[name][0][wanted] for name in OUTPUTS)
    kept = suppress_overlaps(boxes, scores, SAME_FRUIT_IOU)[:MOST_KEPT_IN_ONE_PASS]
    # Neighbouring cells see the same fruit; their mean is steadier than the best one alone.
    votes = (box_iou(boxes[kept], boxes) > _VOTING_IOU) * scores**2
    votes[np.arange(len(kept)), kept] = scores[kept] ** 2
    voted = votes @ boxes / votes.sum(axis=1, keepdims=True)
    masks = None
    if MASKS in outputs:
        # A mask lies over the part of its box within the frame, which is all that stays of it.
        rows, seen = outputs[MASKS][0][np.flatnonzero(wanted)[kept]], resize.clip(voted)
        if PROTOTYPES in outputs:
            masks = mixed_masks(outputs[PROTOTYPES][0], rows, seen, resize.network)
        else:
            masks = moved_masks(rows, boxes[kept], seen)
    scene = scene_map(outputs[SCENE][0], resize) if SCENE in outputs else None
    classes = classes[kept].astype(np.int64)
    return Detections(voted, scores[kept].astype(float), classes, masks, scene=scene)


def decode_defects_apart(
    defective: Ints, outputs: Mapping[str, Array], resize: Resize, min_score: float
) -> Detections:
    """A likelier sound box hides none of the `defective` classes: grading decides between them."""
    is_defect = np.isin(outputs["classes"], defective)
    halves = ({**outputs, "scores": outputs["scores"] * half} for half in (~is_defect, is_defect))
    return Detections.of_all([decode_candidates(half, resize, min_score) for half in halves])
