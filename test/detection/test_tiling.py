from dataclasses import replace

import cv2
import numpy as np
import pytest

from picking_perception.core.detections import Detections, box_iou
from picking_perception.core.errors import SettingsError
from picking_perception.detection.detector import Detector
from picking_perception.detection.loading import load_model
from picking_perception.detection.seams import joined
from picking_perception.detection.settings import DetectionSettings
from picking_perception.detection.tiling import plan_tiles
from picking_perception.simulation import SimulatedCamera, d435_color, facing_row, grow_orchard

APPLE = load_model("apple")


@pytest.mark.parametrize("frame", [(848, 480), (1920, 1080), (1080, 1920), (2208, 1242), (1, 1)])
def test_a_cameras_frame_takes_one_pass(frame):
    assert not plan_tiles(frame, APPLE)


def test_the_setting_turns_tiling_on_and_off():
    assert not plan_tiles((6000, 4000), APPLE, 6000)
    assert plan_tiles((1920, 1080), APPLE, 640)[0].box == (0, 0, 640, 640)
    with pytest.raises(SettingsError, match="raise tile_size"):
        plan_tiles((6000, 4000), APPLE, 8)


def scattered_fruit(random, frame):
    """Boxes of every size from 24 px to the frame's, beyond each other's unsteady edges."""
    boxes = np.empty((0, 4))
    for size in np.geomspace(random.uniform(0.2, 0.9) * min(frame), 24, 600):
        sides = random.permutation([size, size * random.uniform(0.4, 1)])
        corner = random.uniform(0, frame - sides)
        box = np.array([[*corner, *(corner + sides)]])
        margins = 0.06 * np.tile(boxes[:, 2:] - boxes[:, :2], 2) * (-1, -1, 1, 1)
        if not box_iou(box, boxes + margins).any():
            boxes = np.vstack([boxes, box])
    return boxes


def seen_in(tile, fruit, random):
    """As a network would: with unsteady edges, what is cut too, and nothing under 12 px.

    Each mask spells its fruit's number.
    """
    sides = np.tile(fruit[:, 2:] - fruit[:, :2], 2)
    boxes = fruit + sides * random.uniform(-0.06, 0.06, fruit.shape)
    boxes = boxes.clip(np.tile(tile.box[:2], 2), np.tile(tile.box[2:], 2))
    scale = min(np.divide(tile.input_size, np.subtract(tile.box[2:], tile.box[:2])))
    shown = (boxes[:, 2:] - boxes[:, :2]) * scale
    numbers = np.flatnonzero((shown.min(axis=1) > 2) & (shown.max(axis=1) > 12))
    masks = (numbers[:, None] >> np.arange(16) & 1).astype(bool).reshape(-1, 4, 4)
    return Detections(boxes[numbers], random.uniform(0.3, 1, len(numbers)), 0 * numbers, masks)


@pytest.mark.parametrize("sizes", [APPLE.input_sizes, ((640, 384),), ((1280, 1280),)])
@pytest.mark.parametrize("frame", [(6000, 4000), (2600, 2048), (700, 9000), (12000, 10000)])
def test_each_fruit_of_any_size_is_found_once_whole_and_with_its_own_mask(frame, sizes):
    tiles = plan_tiles(frame, replace(APPLE, input_sizes=sizes))
    for seed in range(3):
        random = np.random.default_rng(seed)
        fruit = scattered_fruit(random, frame)
        found = joined(tiles, [seen_in(tile, fruit, random) for tile in tiles], APPLE.crop)
        numbers = found.masks.reshape(-1, 16) @ (1 << np.arange(16))
        assert sorted(numbers) == list(range(len(fruit)))
        assert box_iou(fruit[numbers], found.boxes).diagonal().min() > 0.75


def test_a_piece_of_a_large_fruit_is_no_fruit_but_a_small_one_beside_it_is():
    tiles = plan_tiles((6000, 4000), APPLE)
    large, piece, beside = [0, 0, 1500, 1500], [700, 700, 800, 800], [20, 20, 120, 120]
    results = [Detections.empty()] * len(tiles)
    results[0] = Detections(np.array([piece, beside], float), np.full(2, 0.5), np.zeros(2, int))
    results[-1] = Detections(np.array([large], float), np.array([0.8]), np.zeros(1, int))
    assert joined(tiles, results, APPLE.crop).boxes.tolist() == [large, beside]


def test_the_shipped_model_counts_a_mosaic_and_a_close_up():
    view = SimulatedCamera(1, d435_color(), stereo=None).view(grow_orchard(seed=1), facing_row(1))
    image, detector = view.frame.color, Detector(DetectionSettings(threads=1))
    alone = detector.detect(image)
    assert len(detector.detect(np.tile(image, (4, 4, 1)))) == pytest.approx(16 * len(alone), 0.1)

    box = alone.boxes[0]
    side = round(1.3 * (box[2] - box[0]))
    fruit = cv2.getRectSubPix(image, (side, side), ((box[:2] + box[2:]) / 2).tolist())
    boxes = detector.detect(cv2.resize(fruit, (3000, 3000))).boxes
    (found,) = boxes[(abs(boxes[:, :2] + boxes[:, 2:] - 3000) < 1600).all(axis=1)]
    assert min(found[2:] - found[:2]) > 1800


@pytest.mark.parametrize(
    ("sizes", "chosen"),
    [(APPLE.input_sizes, (640, 352)), (((224, 128), (224, 160), (160, 224)), (224, 160))],
)
def test_the_whole_photo_is_seen_in_a_small_input_but_not_needlessly_small(sizes, chosen):
    assert plan_tiles((6000, 4000), replace(APPLE, input_sizes=sizes))[-1].input_size == chosen
