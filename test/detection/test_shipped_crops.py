"""The shipped models besides `apple`, on their own pictures and on real photos."""

import numpy as np
import onnx
import pytest

from picking_perception.datasets.load import load_data_set
from picking_perception.detection.card import read_card
from picking_perception.detection.detector import Detector
from picking_perception.detection.masks import MASK_GRID, moved_masks
from picking_perception.detection.model import model_path, shipped_models
from picking_perception.detection.settings import DetectionSettings
from picking_perception.evaluation.detection import LOWEST_SCORE, evaluate
from picking_perception.sources.images import read_image


def drawn(name):
    with Detector(DetectionSettings(model=name, threads=1)) as detector:
        return detector.detect(read_image(model_path(name) / "reference.jpg"))


@pytest.mark.parametrize("name", ["grape", "tomato", "wheat"])
def test_each_finds_the_fifteen_in_its_drawn_picture(name):
    found = drawn(name)
    assert 13 <= len(found) <= 17
    if name != "wheat":
        assert 0.5 < found.masks.mean() < 0.85


def test_of_the_tomatoes_only_the_fully_ripe_may_be_picked():
    classes = read_card(model_path("tomato")).crop.classes
    assert [each.name for each in classes if each.ripe] == ["fully_ripened"]
    found = drawn("tomato")
    green = found.boxes[:, 1].argsort()[-4:]  # The picture's lowest row.
    assert {classes[index].name for index in found.classes[green]} == {"green"}


@pytest.mark.parametrize(
    ("name", "measure", "least"),
    [("grape", "mask_ap50", 0.7), ("tomato", "ap50", 0.75), ("wheat", "ap50", 0.7)],
)
def test_each_keeps_its_score_on_real_photos(shared_data, name, measure, least):
    with Detector(DetectionSettings(model=name, min_score=LOWEST_SCORE)) as detector:
        evaluation = evaluate(detector, load_data_set(shared_data / name).val)
    assert evaluation.headline(0.5)[measure] >= least


def test_yolov3_has_its_papers_score(shared_data):
    with Detector(DetectionSettings(model="apple-yolov3", min_score=LOWEST_SCORE)) as detector:
        assert evaluate(detector, load_data_set(shared_data / "apple").val).ap50 >= 0.877


def test_yolov3_has_13_convolutions():
    layers = onnx.load(model_path("apple-yolov3") / "model.onnx").graph.node
    # Each of the two that predict is stored in three parts.
    assert [node.op_type for node in layers].count("Conv") == 11 + 2 * 3


def test_the_shipped_models_stay_small():
    sizes = {
        name: sum(file.stat().st_size for file in folder.iterdir())
        for name, folder in shipped_models().items()
    }
    assert sum(sizes.values()) < 30e6
    assert sizes["apple-yolov3"] < 6e6


def test_a_mask_stays_in_place_when_its_box_is_cut_or_moved():
    left_half = np.where(np.arange(28) < 14, 5, -5).astype(np.float32) * np.ones((1, 28, 1), "f")
    (mask,) = moved_masks(left_half, np.array([[0.0, 0, 100, 50]]), np.array([[25.0, 0, 125, 50]]))
    assert mask.sum(axis=1).tolist() == [MASK_GRID // 4] * MASK_GRID
    assert mask[:, 0].all()


def test_a_folder_of_the_first_release_is_among_those_that_are_run():
    """When none is left, put one in test/released/."""
    assert (shipped_models()["grape"] / "model.yaml").read_text().startswith("format: 1\n")
