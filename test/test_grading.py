import numpy as np
import pytest

from picking_perception.core.detections import Detections, box_iou, overlapping_pairs
from picking_perception.detection.grading import graded
from picking_perception.detection.meanings import crop_named

CROP = crop_named(["sound", "unripe", "rot", "mould"])
ITEM, SPOT = (0, 0, 100, 100), (40, 40, 60, 60)
NEIGHBOUR = (70, 0, 170, 100)
CASES = {
    "a less likely defect": ([(ITEM, "sound"), (ITEM, "rot")], ["rot"]),
    "the likelier of two defects": ([(ITEM, "sound"), (ITEM, "mould"), (ITEM, "rot")], ["mould"]),
    "the likelier ripeness": ([(ITEM, "unripe"), (ITEM, "sound")], ["unripe"]),
    "a spot": ([(SPOT, "rot"), (ITEM, "unripe")], ["rot"]),
    "two spots": ([(ITEM, "sound"), (SPOT, "mould"), ((20, 20, 30, 30), "rot")], ["mould"]),
    "a spot on a rotten item": ([(SPOT, "mould"), (ITEM, "rot")], ["rot"]),
    "a spot over the rim": ([(ITEM, "sound"), ((85, 85, 105, 105), "rot")], ["rot"]),
    "a spot on nothing": ([(ITEM, "sound"), ((200, 0, 220, 20), "rot")], ["sound", "rot"]),
    "a rotten neighbour": ([(ITEM, "sound"), (NEIGHBOUR, "rot")], ["sound", "rot"]),
    "a small fruit in front": ([(ITEM, "sound"), (SPOT, "unripe")], ["sound", "unripe"]),
    "a spot on either": (
        [(ITEM, "sound"), (NEIGHBOUR, "sound"), ((80, 45, 90, 55), "rot")],
        ["rot", "rot"],
    ),
    "a spot in the corner of a neighbour's box": (
        [(ITEM, "sound"), ((60, 60, 160, 160), "sound"), ((62, 62, 72, 72), "rot")],
        ["rot", "sound"],
    ),
    "nothing": ([], []),
}


@pytest.mark.parametrize(("seen", "grades"), CASES.values(), ids=CASES)
def test_each_item_gets_its_worst_class(seen, grades):
    """What is seen is listed likeliest first."""
    found = Detections(
        np.array([box for box, _ in seen], float).reshape(-1, 4),
        0.9 - 0.1 * np.arange(len(seen)),
        np.array([CROP.labels.index(label) for _, label in seen], int),
    )
    for order in (found, found[::-1], graded(found, CROP)):
        assert [CROP.labels[index] for index in graded(order, CROP).classes] == grades


def test_overlapping_pairs_are_those_of_the_full_matrix():
    random = np.random.default_rng(0)
    corners = random.uniform(0, 1000, (500, 2))
    boxes = np.hstack([corners, corners + random.exponential(40, (500, 2))])
    rows, columns, _ = overlapping_pairs(boxes)
    assert (
        sorted(np.column_stack([rows, columns]).tolist())
        == np.argwhere(box_iou(boxes, boxes)).tolist()
    )
