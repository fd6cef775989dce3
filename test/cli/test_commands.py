import json
import shutil

import cv2
import pytest

from picking_perception.cli.main import main
from picking_perception.core.scene import Material
from picking_perception.detection.model import model_path
from picking_perception.simulation import SimulatedCamera, facing_row, grow_orchard
from picking_perception.sources.images import read_image, write_image


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("one/a.jpg", "one/deep/果.JPG", "two/a.jpg"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(model_path("apple") / "reference.jpg", tmp_path / name)
    return tmp_path


def names_in(results):
    entries = json.loads(results.read_text())
    return sorted({(entry["image_id"], entry["file_name"]) for entry in entries})


def test_detect_writes_results_and_pictures_and_does_not_reread_them(photos):
    for _ in range(2):
        assert main(["detect", "one", "--coco", "r.json", "--annotate", "one/drawn"]) == 0
        assert names_in(photos / "r.json") == [(0, "a.jpg"), (1, "deep/果.JPG")]
    first = json.loads((photos / "r.json").read_text())[0]
    assert (first["label"], first["category_id"]) == ("apple", 1)
    assert (read_image(photos / "one/drawn/a.jpg") != read_image(photos / "one/a.jpg")).any()


@pytest.mark.parametrize("model", ["apple", "wheat"])
def test_detect_writes_a_scene_map_with_any_model(photos, model):
    view = SimulatedCamera(1).view(grow_orchard(seed=1, length=1.2), facing_row(0.6))
    write_image(photos / "row.png", view.frame.color)
    assert main(["detect", "row.png", "--model", model, "--scene", "maps"]) == 0
    scene = cv2.imread("maps/row.png", cv2.IMREAD_UNCHANGED)
    assert scene.shape == view.frame.color.shape[:2]
    boxes = view.truth.boxes[view.truth.visible > 0.9]
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2).astype(int).T
    assert set(scene[y, x]) == {Material.FRUIT}
    assert set(scene.ravel()) >= {Material.RIGID, Material.LEAF}


def test_photos_of_one_name_stay_apart(photos):
    assert main(["detect", "one/a.jpg", "two", "--coco", "r.json"]) == 0
    assert names_in(photos / "r.json") == [(0, "one/a.jpg"), (1, "two/a.jpg")]


def test_a_damaged_photo_is_named_and_costs_nothing_else(photos, capsys):
    (photos / "one/b.jpg").write_bytes((photos / "one/a.jpg").read_bytes()[:5000])
    assert main(["detect", "one", "--coco", "r.json"]) == 2
    assert "b.jpg is damaged" in capsys.readouterr().err
    assert names_in(photos / "r.json") == [(0, "a.jpg"), (2, "deep/果.JPG")]


def test_detect_reads_and_annotates_video(photos):
    image = cv2.imread("one/a.jpg")
    video = cv2.VideoWriter("row.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, image.shape[1::-1])
    for _ in range(3):
        video.write(image)
    video.release()
    assert main(["detect", "row.avi", "--coco", "r.json", "--annotate", "drawn"]) == 0
    assert names_in(photos / "r.json") == [(n, "row.avi") for n in range(3)]
    assert cv2.VideoCapture("drawn/row.avi.mp4").get(cv2.CAP_PROP_FRAME_COUNT) == 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("detect two --annotate two", "is never overwritten"),
        ("detect two --coco two/a.jpg", "is never overwritten"),
        ("detect nowhere", "nowhere does not exist"),
        ("detect two --model pear", "there is no model 'pear'"),
        ("detect two --model two/a.jpg", "export it to ONNX first"),
        ("detect two --min-score 50", "min_score must be from 0 to 1"),
        ("evaluate two", "found no labelled object"),
        ("train two --out new --minutes 0", "must be above 0"),
        ("bench --size big", "--size must be like 848x480"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(photos, capsys, arguments, cause):
    before = (photos / "two/a.jpg").read_bytes()
    assert main(arguments.split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert (photos / "two/a.jpg").read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("models", "NON-COMMERCIAL"),
        ("doctor", "will run"),
        ("bench --size 320x180 --frames 3", "p99"),
    ],
)
def test_the_commands_that_only_report(capsys, arguments, said):
    assert main(arguments.split()) == 0
    assert said in capsys.readouterr().out
