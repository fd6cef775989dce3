from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from picking_perception.core.detections import Detections
from picking_perception.datasets.labelled import Instance, LabelledImage
from picking_perception.evaluation.detection import Evaluation, outcome_of
from picking_perception.evaluation.report import scores_of

LABELS = ("red", "green")


def square(x):
    return (x, 0.0, x + 10.0, 10.0)


def outcome(instances, found, masks=None, **tags):
    xs, scores, classes = np.reshape(found, (-1, 3)).T
    boxes = np.reshape([square(x) for x in xs], (-1, 4))
    image = LabelledImage(Path("a.jpg"), 4000, 20, tuple(instances), tags)
    return outcome_of(image, Detections(boxes, scores, classes.astype(int), masks), LABELS)


def test_scores_of_a_case_worked_by_hand():
    sunny = outcome(
        [Instance("red", square(0)), Instance("green", square(20)), Instance("red", square(40))],
        # A hit, its duplicate, a green fruit called red, and a hit below the threshold.
        [(2, 0.9, 0), (0, 0.8, 0), (20, 0.7, 0), (40, 0.2, 0)],
        light="sun",
    )
    shady = outcome([Instance("green", square(0))], [(0, 0.6, 1)], light="shade")
    scores = scores_of(Evaluation(LABELS, [sunny, shady]), threshold=0.5)
    red = {"labelled": 2, "precision": 1 / 3, "recall": 0.5, "f1": 0.4, "mean_iou": 2 / 3}
    assert scores["classes"]["red"] == pytest.approx(red | {"ap50": (51 + 50 * 0.5) / 101})
    assert scores["confusion"]["rows"] == [[1, 0, 1], [1, 1, 0], [1, 0, 0]]
    assert scores["counting"] == {"mean_absolute": 0, "total_share": 0}
    assert scores["tags"]["light=shade"]["ap50"] == pytest.approx(1)
    assert scores["boxes"]["ap_large"] is scores["masks"] is None


def test_the_threshold_is_where_f1_is_best():
    found = [(0, 0.9, 0), (20, 0.6, 0), (60, 0.3, 0), (80, 0.1, 0)]
    truth = [Instance("red", square(x)) for x in (0, 20)]
    assert Evaluation(LABELS, [outcome(truth, found)]).best_threshold() == 0.6


def test_more_than_a_hundred_fruit_can_all_be_found():
    xs = range(0, 3000, 20)
    many = outcome([Instance("red", square(x)) for x in xs], [(x, 0.9, 0) for x in xs])
    assert Evaluation(LABELS, [many]).ap50 == pytest.approx(1)


def test_finding_nothing_scores_zero():
    assert Evaluation(LABELS, [outcome([Instance("red", square(0))], [])]).ap50 == 0


def test_a_detection_in_a_crowd_is_neither_right_nor_wrong():
    truth = [Instance("red", square(0)), Instance("red", (50, 0, 99, 20), crowd=True)]
    evaluation = Evaluation(LABELS, [outcome(truth, [(60, 0.9, 0), (0, 0.8, 0)])])
    assert evaluation.ap50 == pytest.approx(evaluation.counts(0.5)["f1"]) == 1


@pytest.mark.parametrize(("columns", "ap50"), [(slice(0, 4), 1), (slice(4, 8), 0)])
def test_masks_are_scored_apart_from_boxes(columns, ap50):
    left_half = Instance("red", square(0), [[0, 0, 5, 0, 5, 10, 0, 10]])
    masks = np.zeros((1, 8, 8), bool)
    masks[..., columns] = True
    evaluation = Evaluation(LABELS, [outcome([left_half], [(0, 0.9, 0)], masks)])
    assert (evaluation.ap50, evaluation.mask_ap["ap50"]) == pytest.approx((1, ap50))


def test_the_shipped_model_scores_what_its_card_says(shared_data):
    from picking_perception.datasets.load import load_data_set
    from picking_perception.detection.card import read_card
    from picking_perception.detection.detector import Detector
    from picking_perception.detection.settings import DetectionSettings
    from picking_perception.evaluation.detection import LOWEST_SCORE, evaluate

    detector = Detector(DetectionSettings(min_score=LOWEST_SCORE))

    def tightened(instance):
        """The set's own boxes are about 12% wider than the fruit."""
        corners = np.reshape(instance.box, (2, 2))
        middle = corners.mean(axis=0)
        return replace(instance, box=tuple((middle + (corners - middle) / 1.12).ravel()))

    images = load_data_set(shared_data / "apple/val.json").train
    images = [replace(image, instances=tuple(map(tightened, image.instances))) for image in images]
    ap50 = evaluate(detector, images).ap50
    assert ap50 >= 0.85
    assert ap50 == pytest.approx(read_card(detector.model.folder).scores["ap50"], abs=0.01)
