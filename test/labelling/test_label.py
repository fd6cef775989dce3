import csv
import json
import shutil
import sys

import cv2
import numpy as np
import pytest

from picking_perception.cli.main import main
from picking_perception.core.detections import Detections, box_iou
from picking_perception.datasets.labelled import Instance, LabelledImage
from picking_perception.datasets.load import load_data_set
from picking_perception.datasets.masks import detected_polygons, outline_area
from picking_perception.datasets.trained_on import digest
from picking_perception.labelling import label as label_module
from picking_perception.labelling.gather import gather
from picking_perception.labelling.outlines import with_masks
from picking_perception.labelling.self_training import least_size, working_size
from picking_perception.labelling.voting import fused, voted
from picking_perception.reporting.video import video_frames
from picking_perception.simulation import SimulatedCamera, d435_color, facing_row, grow_orchard
from picking_perception.sources.images import write_image
from picking_perception.sources.settings import SourceSettings
from picking_perception.training import learner, teachers
from picking_perception.training.options import Method, TrainingOptions
from picking_perception.training.train import _first_card

SIZE = (320, 192)


@pytest.fixture(scope="module")
def views():
    cameras = [SimulatedCamera(seed, d435_color(*SIZE), stereo=None) for seed in range(4)]
    return [
        camera.view(grow_orchard(seed=seed, length=1.2), facing_row(0.6))
        for seed, camera in enumerate(cameras)
    ]


def seen_boxes(view):
    return view.truth.boxes[view.truth.visible > 0.2]


@pytest.fixture
def label(views, tmp_path, monkeypatch):
    """Runs the command, at a small size, with the first view as its example."""
    monkeypatch.setattr(label_module, "working_size", lambda _: SIZE[0])
    monkeypatch.setattr(learner, "_GENTLE", learner._GENTLE | {"batch": 2, "view": 128})
    write_image(tmp_path / "examples/given.png", views[0].frame.color)
    boxes = [[x1, y1, x2 - x1, y2 - y1] for x1, y1, x2, y2 in seen_boxes(views[0]).tolist()]
    content = {
        "licenses": [{"id": 1, "name": "CC BY 4.0"}],
        "categories": [{"id": 5, "name": "quince"}],
        "images": [{"id": 1, "file_name": "given.png"}],
        "annotations": [{"image_id": 1, "category_id": 5, "bbox": box} for box in boxes],
    }
    (tmp_path / "examples/labels.json").write_text(json.dumps(content))
    start = ["--examples", str(tmp_path / "examples"), "--out", str(tmp_path / "out")]
    # No test downloads anything, so each meets the fallback.
    monkeypatch.setitem(sys.modules, "transformers", None)
    teachers.published_model.cache_clear()
    return lambda photos, *options: main(["label", str(photos), *start, "--steps", "3", *options])


def test_photos_become_a_data_set_with_the_least_sure_first(label, views, tmp_path, caplog):
    photos, out = tmp_path / "photos/images", tmp_path / "out"
    for number in (1, 2):
        write_image(photos / f"{number}.png", views[number].frame.color)
    write_image(photos / "2b.jpg", cv2.convertScaleAbs(views[2].frame.color[:, 2:], alpha=1.1))
    shutil.copy(tmp_path / "examples/given.png", photos / "0.png")
    (photos / "broken.jpg").write_text("not a photo")
    assert label(photos.parent, "--min-score", "0.25") == 0  # Three steps leave scores low.
    assert "broken.jpg is damaged" in caplog.text
    assert "outlines are drawn by the apple model" in caplog.text
    assert "images/2b.jpg,images/2.png" in (out / "skipped.csv").read_text()

    data = load_data_set(out)
    assert (data.classes, data.about.licence) == (("quince",), "CC BY 4.0")
    example, *drawn = data.train
    assert not example.is_model_labelled
    assert example.boxes == pytest.approx(seen_boxes(views[0]).clip(0, SIZE * 2), abs=0.02)
    for image, view in zip(drawn, views[1:3], strict=True):
        assert image.is_model_labelled
        assert (box_iou(image.boxes, view.truth.boxes).max(axis=1) > 0.4).mean() > 0.8
        assert (box_iou(image.boxes, seen_boxes(view)).max(axis=0) > 0.4).mean() > 0.7
        assert all(instance.outline for instance in image.instances)

    listed = json.loads((out / "annotations.json").read_text())["images"]
    assert listed[0]["uncertainty"] > listed[1]["uncertainty"] > listed[2]["uncertainty"]
    review = csv.DictReader((out / "review.csv").read_text().splitlines())
    assert [row["file_name"] for row in review] == [image["file_name"] for image in listed]


def test_depth_gives_the_size_range_of_the_trained_models_card(label, views, tmp_path):
    recording = tmp_path / "row"
    (recording / "depth").mkdir(parents=True)
    for number, view in enumerate(views[1:]):
        write_image(recording / f"color/{number}.png", view.frame.color)
        # At twice the distance they are twice as large, so no apple's usual size can pass.
        metres = 2 * view.frame.depth.values * view.frame.depth.metres_per_unit
        np.save(recording / f"depth/{number}.npy", np.float32(metres))
    (fx, _, cx), (_, fy, cy), _ = views[0].frame.camera.matrix.tolist()
    intrinsics = {"width": SIZE[0], "height": SIZE[1], "fx": fx, "fy": fy, "cx": cx, "cy": cy}
    (recording / "intrinsics.json").write_text(json.dumps(intrinsics))
    assert label(recording, "--shape", "pear") == 0

    options = TrainingOptions(data=tmp_path / "out", out=tmp_path / "model", method={}, steps=1)
    card = _first_card(options, Method(), load_data_set(options.data), None)
    widths = 2 * np.concatenate([view.truth.diameters for view in views[1:]])
    low, high = card.crop.diameter_range
    assert 0.6 * widths.min() < low < widths.min() < widths.max() < high < 1.5 * widths.max()
    assert (card.crop.size_is_stated, card.crop.shape) == (True, "pear")
    assert (card.training["licence"], card.training["model_labelled"]) == ("CC BY 4.0", "3 images")


def test_photos_deep_in_a_folder_called_images_are_no_recording(views, tmp_path):
    write_image(tmp_path / "photos/images/monday/a.png", views[0].frame.color)
    gather(tmp_path / "photos", SourceSettings(), tmp_path / "out")
    assert (tmp_path / "out/images/monday/a.png").exists()


def test_a_video_keeps_only_frames_that_show_something_new(views, tmp_path):
    first, second = (view.frame.color for view in views[:2])
    with_a_fruit = cv2.circle(first.copy(), (110, 102), 11, (255, 20, 20), -1)
    with video_frames(tmp_path / "row.mp4", 10, SIZE) as add:
        for image in (first, first, second, first, with_a_fruit):
            add(image)
    gather(tmp_path / "row.mp4", SourceSettings(), tmp_path / "out")
    kept = sorted(path.name for path in (tmp_path / "out").iterdir())
    assert kept == ["row-000000.jpg", "row-000002.jpg", "row-000004.jpg"]


@pytest.mark.parametrize(
    ("photos", "options", "cause"),
    [
        ("absent", [], "does not exist"),
        ("examples", [], "holds only the examples"),
        ("examples/labels.json", [], "no picture of"),
        ("examples", ["--set", "min_score=0.5"], "min_score has no effect on label"),
        ("examples", ["--min-score", "2"], "between 0 and 1"),
    ],
)
def test_a_refusal_gives_the_cause_and_leaves_nothing(
    label, tmp_path, capsys, photos, options, cause
):
    assert label(tmp_path / photos, *options) == 2
    assert cause in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["examples"]


def test_corrected_labels_are_never_overwritten(label, tmp_path, capsys):
    shutil.copytree(tmp_path / "examples", tmp_path / "out")
    assert label(tmp_path / "examples") == 2
    assert "already holds files" in capsys.readouterr().err


def one_box(box, score, kind=0):
    return Detections(np.array([box], float), np.array([score]), np.array([kind]))


def test_each_mask_lands_on_its_own_fruit_across_images_and_sheets(tmp_path, monkeypatch):
    monkeypatch.setattr(teachers, "CELLS_ON_A_SHEET", 2)
    shapes, found = [np.tri(48), np.tri(48).T, np.tri(48)[::-1]], {}
    for name, own in {"a.png": shapes[:1], "empty.png": [], "b.png": shapes[1:]}.items():
        image, boxes = np.zeros((120, 200, 3), np.uint8), [one_box((0, 0, 1, 1), 1)[:0]]
        for x, shape in zip((5, 100), own, strict=False):
            image[10:106, x : x + 48, 0] = 255 * shape.repeat(2, axis=0)
            boxes.append(one_box((x, 10, x + 48, 106), 1))
        write_image(tmp_path / name, image)
        found[tmp_path / name] = Detections.of_all(boxes)
    results = with_masks(found, lambda cells, _: np.stack(cells)[..., 0] > 127).values()
    assert [len(each.masks) for each in results] == [1, 0, 2]
    for mask, shape in zip(np.concatenate([r.masks for r in results]), shapes, strict=True):
        assert (mask == shape).mean() > 0.97


def test_classes_that_differ_in_colour_are_told_apart_in_a_few_steps(tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "_GENTLE", learner._GENTLE | {"batch": 4, "view": 128})
    monkeypatch.setitem(learner._GENTLE, "plain_views", True)
    image = np.random.default_rng(0).integers(20, 70, (128, 128, 3), np.uint8)
    colors, fruit = {"red": (220, 40, 30), "green": (120, 200, 60)}, []
    for (name, color), x in zip(colors.items(), (36, 92), strict=True):
        cv2.circle(image, (x, 64), 20, color, -1)
        fruit.append(Instance(name, (x - 20, 44, x + 20, 84)))
    write_image(tmp_path / "a.png", image)
    student = learner.Learner("apple", list(colors), 128)
    student.learn([LabelledImage(tmp_path / "a.png", 128, 128, tuple(fruit))], 25, 0, "")
    found = student.search(image, 1)[:2]
    assert found.classes[found.boxes[:, 0].argsort()].tolist() == [0, 1]


def test_views_vote_on_box_class_and_score():
    stray = one_box((50, 50, 60, 60), 0.9)
    boxes = [one_box((0, 0, 10, 10), 0.6, 1), *[one_box((2, 0, 12, 10), 0.45)] * 2]
    found = fused([Detections.of_all([stray, boxes[0]]), *boxes[1:], stray[:0]])
    assert found.scores == pytest.approx([1.5 / 4, 0.9 / 4])
    assert (found.boxes[0], found.classes[0]) == (pytest.approx([1.2, 0, 11.2, 10]), 0)


def test_what_is_found_in_a_mirrored_view_is_mirrored_back():
    def search(image, _):
        x, y, width, height = cv2.boundingRect(image[..., 0].copy())
        return one_box((x, y, x + width, y + height), 0.8)

    image = np.zeros((10, 20, 3), np.uint8)
    image[2:6, 3:7, 0] = np.tri(4)
    found = voted(search, image)
    assert (found.boxes[0], found.scores[0]) == (pytest.approx([3, 2, 7, 6]), pytest.approx(0.8))


@pytest.mark.parametrize(("grid", "share"), [(np.tri(48), 0.5), (np.zeros((48, 48)), np.pi / 4)])
def test_a_mask_becomes_polygons_over_its_box(grid, share):
    polygons = detected_polygons(grid > 0, np.array([20.0, 10, 120, 60]))
    assert outline_area(polygons, 200, 100) == pytest.approx(share * 5000, rel=0.05)


def test_far_smaller_fruit_are_left_out_unless_most_are(tmp_path, caplog):
    def examples(*sides):
        return [LabelledImage(tmp_path, 1000, 500, [Instance("a", (0, 0, s, 9)) for s in sides])]

    assert least_size(examples(*[40] * 20), np.array([0.01, 0.04, 0.05])) == pytest.approx(0.03)
    assert least_size(examples(*[40] * 20, 12), np.array([0.04])) == pytest.approx(0.012)
    assert not caplog.text
    assert least_size(examples(40), np.array([0.01, 0.02, 0.05])) == 0
    assert "framed like the photos" in caplog.text


@pytest.mark.parametrize(("fruit", "size"), [(400, 640), (75, 1280), (10, 2048)])
def test_small_fruit_are_seen_at_a_larger_size(tmp_path, fruit, size):
    image = LabelledImage(tmp_path, 4000, 3000, (Instance("a", (0, 0, fruit, fruit)),))
    assert working_size([image]) == size


def test_an_example_is_kept_though_an_earlier_photo_looks_like_it(views, tmp_path):
    for name in ("a.jpg", "b.png", "c.jpg"):
        write_image(tmp_path / "photos" / name, views[0].frame.color)
    kept = {digest(tmp_path / "photos/b.png")}
    gathered = gather(tmp_path / "photos", SourceSettings(), tmp_path / "out", kept)
    assert [image.path.name for image in gathered.images] == ["a.jpg", "b.png"]
