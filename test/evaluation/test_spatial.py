from dataclasses import replace

import numpy as np
import pytest

from picking_perception.evaluation import spatial
from picking_perception.simulation import Truth, grow_orchard
from picking_perception.simulation.orchard import Branches


def truth_of(visible, boxes=None):
    count = len(visible)
    boxes = np.zeros((count, 4)) if boxes is None else np.array(boxes, dtype=float)
    points = np.zeros((count, 3))
    return Truth(np.arange(count), points, points, np.zeros(count), np.array(visible), boxes)


def scene(centers, rod=((9, 9, 9), (9, 9, 8))):
    """Round fruit 80 mm wide, and one wire."""
    orchard = grow_orchard(0, length=0.5)
    fruit = replace(
        orchard.fruit.select(np.arange(len(centers))),
        centers=np.array(centers, dtype=float),
        radii=np.full((len(centers), 3), 0.04),
    )
    wire = Branches(np.array([rod], dtype=float), np.array([0.001]), np.zeros((1, 3)))
    return replace(orchard, fruit=fruit, branches=wire)


def test_each_true_fruit_goes_to_its_best_box_only():
    truth = truth_of([1, 1], [[0, 0, 10, 10], [50, 0, 60, 10]])
    boxes = np.array([[2, 0, 12, 10], [51, 0, 60, 10], [0, 0, 10, 10], [90, 0, 99, 9.0]])
    assert spatial.match_boxes(boxes, truth).tolist() == [-1, 1, 0, -1]
    assert spatial.match_boxes(boxes[:0], truth).tolist() == []


def test_a_missing_estimate_counts_as_an_error():
    offsets = np.array([[0.003, 0.004, 0], [0, 0, 0.002], [np.nan] * 3])
    assert spatial.error_statistics(offsets) == spatial.ErrorStatistics(3, 0.005, np.inf, 2 / 3)


def test_an_honest_covariance_covers_95_percent_and_a_bold_one_less():
    covariance = np.array([[4, 1, 0], [1, 2, 0.5], [0, 0.5, 9]]) * 1e-6
    offsets = np.random.default_rng(0).multivariate_normal(np.zeros(3), covariance, 5000)
    covariances = np.tile(covariance, (5000, 1, 1))
    assert spatial.covariance_coverage(offsets, covariances) == pytest.approx(0.95, abs=0.01)
    assert spatial.covariance_coverage(offsets, covariances / 4) < 0.5


def test_the_true_count_needs_a_quarter_in_three_frames():
    frames = [truth_of([0.25, 0.9, 0.2]), truth_of([0.3, 0.9, 0.2]), truth_of([1, 0.1, 0.2])]
    assert spatial.countable_ids(frames) == {0}


def test_a_double_count_does_not_cancel_a_miss():
    orchard = scene([[0, 0, 0], [1, 0, 0], [2, 0, 0]])
    counted = np.array([[0, 0, 0], [0.02, 0, 0], [2, 0, 0], [5, 0, 0]])
    assert spatial.score_count(counted, orchard, {0, 1}) == spatial.CountScore(
        true_count=2, counted=4, missed=1, doubles=1, phantoms=1, glimpsed=1
    )


@pytest.mark.parametrize(
    ("orchard", "collides"),
    [
        (scene([[0, 0, 0]]), False),
        (scene([[0, 0, 0], [0.068, -0.1, 0]]), True),
        (scene([[0, 0, 0], [0.072, -0.1, 0]]), False),
        (scene([[0, 0, 0], [0, 0.08, 0]]), False),
        (scene([[0, 0, 0]], [[-0.1, -0.1, 0.029], [0.15, -0.1, 0.029]]), True),
        (scene([[0, 0, 0]], [[-0.1, -0.1, 0.033], [0.15, -0.1, 0.033]]), False),
        (scene([[0, 0, 0]], [[-0.1, -0.2, 0], [0.15, -0.2, 0]]), False),
    ],
)
def test_an_approach_collides_with_what_is_in_its_cylinder(orchard, collides):
    surface, approach = np.array([0, -0.04, 0]), np.array([0, 1.0, 0])
    assert spatial.approach_collides(orchard, 0, surface, approach, 0.03, 0.15) is collides
