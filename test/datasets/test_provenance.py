"""What labels say of their licence and their maker is kept; a model's results serve as labels."""

import json

import pytest

from picking_perception.cli.main import main
from picking_perception.core.errors import InputError
from picking_perception.datasets.load import load_data_set

from .test_fields import PLAIN, coco_with
from .test_formats import FORMATS, LABELS, photo, saved, voc, yolo

LICENCES = [{"id": 1, "name": "CC BY 4.0"}, {"id": 2, "name": "", "url": "example.org/terms"}]
UNDER_THE_FIRST = [{"id": 1, "file_name": "a.jpg", "license": 1}]
ROBOFLOW = "names: [no, 红苹果]\nroboflow:\n  license: CC BY-NC 4.0\n"


@pytest.mark.parametrize(
    ("files", "licence"),
    [
        (coco_with({}, licenses=LICENCES), "CC BY 4.0; example.org/terms"),
        (coco_with({}, licenses=LICENCES, images=UNDER_THE_FIRST), "CC BY 4.0"),
        (coco_with({}, licenses=[{"id": 0, "name": "", "url": ""}]), ""),
        (coco_with({}, info={"license": "MIT"}), "MIT"),
        (yolo(LABELS) | {"data.yaml": ROBOFLOW}, "CC BY-NC 4.0"),
        (voc(LABELS) | {"LICENSE.txt": "\nMIT License\n\nPermission is"}, "MIT License"),
    ],
)
def test_the_stated_licence_is_read(tmp_path, files, licence):
    assert load_data_set(saved(tmp_path, files)).about.licence == licence


def test_a_later_format_of_our_own_facts_is_refused(tmp_path):
    files = coco_with({}, info={"picking_perception": {"format": 2}})
    with pytest.raises(InputError, match=r"its format is 2.*upgrade"):
        load_data_set(saved(tmp_path, files))


@pytest.mark.parametrize("given", [".", "found.json"])
def test_what_detect_writes_is_a_model_labelled_data_set(tmp_path, scripted_model, given):
    model = scripted_model(["ripe", "green"], [(40, 80, 120, 160, 0.9, "green")])
    photos = tmp_path / "photos"
    for name in ("a.jpg", "images/a.jpg"):
        photo(photos / name, len(name), size=(320, 320))
    command = ["detect", str(photos), "--model", model, "--runtime", "cpu"]
    assert main([*command, "--coco", str(photos / "found.json")]) == 0
    data = load_data_set(photos / given)
    assert data.classes == ("green",)
    assert [image.path for image in data.train] == [photos / "a.jpg", photos / "images/a.jpg"]
    for image in data.train:
        assert (image.is_model_labelled, image.boxes.tolist()) == (True, [[40, 80, 120, 160]])


def test_results_never_mix_with_other_labels_and_those_of_a_video_give_the_cure(tmp_path):
    entry = PLAIN | {"file_name": "row.mp4", "label": "apple", "frame": 3}
    saved(tmp_path, FORMATS["voc"] | {"found.json": json.dumps([entry])})
    assert "apple" not in load_data_set(tmp_path).classes
    with pytest.raises(InputError, match="give the video to `label`"):
        load_data_set(tmp_path / "found.json")
