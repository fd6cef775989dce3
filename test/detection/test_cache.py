"""A second start takes its networks from the cache, and no state of the cache changes a result."""

import os
import subprocess
import sys

import numpy as np
import pytest

from picking_perception.detection.detector import Detector
from picking_perception.detection.model import model_path
from picking_perception.detection.runtimes import cache, open_vino
from picking_perception.detection.runtimes.cache import CachedFile, Prepared
from picking_perception.detection.settings import DetectionSettings
from picking_perception.sources.images import read_image


@pytest.fixture(autouse=True)
def prepared(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return cache.cache_folder() / "prepared"


@pytest.fixture
def boxes(scripted_model):
    model = scripted_model(["apple"], [[10, 10, 50, 50, 0.9, "apple"]])
    settings = DetectionSettings(model=model, runtime="openvino", threads=1)
    return lambda: (
        Detector(settings).detect(np.ones((320, 320, 3), np.uint8)).boxes.round().tolist()
    )


def test_a_second_start_compiles_nothing_and_gives_the_same_results(monkeypatch):
    def detect():
        image = read_image(model_path("apple") / "reference.jpg")
        settings = DetectionSettings(runtime="openvino", precision="int8", threads=1)
        return Detector(settings, first_frame=(640, 480)).detect(image)

    first = detect()
    monkeypatch.setattr(type(open_vino._CORE), "compile_model", None)
    second = detect()
    assert len(first)
    assert np.array_equal(first.boxes, second.boxes)
    assert np.array_equal(first.masks, second.masks)
    assert np.array_equal(first.scene.cells, second.scene.cells)


def test_a_second_start_does_not_import_onnx():
    Detector(DetectionSettings(runtime="cpu", threads=1), first_frame=(640, 480))
    script = (
        "import sys; from picking_perception.detection.detector import *;"
        "import picking_perception.detection.runtimes.tensor_rt;"
        "found = Detector(DetectionSettings(runtime='cpu'), first_frame=(640, 480));"
        "print(found.precision, 'onnx' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "int8 False\n"


@pytest.mark.parametrize("damage", ["cut", "emptied", "foreign"])
def test_a_damaged_file_is_replaced(boxes, prepared, damage):
    expected = boxes()
    (file,) = prepared.iterdir()
    if damage == "foreign":  # Whole, but nothing that this OpenVINO reads.
        CachedFile(file).write(bytes(1000))
    else:
        file.write_bytes(file.read_bytes()[: 100 if damage == "cut" else 0])
    assert boxes() == expected == [[10, 10, 50, 50]]
    assert any(CachedFile(file).read())


def test_a_cache_that_cannot_be_written_costs_only_time(boxes, tmp_path):
    (tmp_path / "cache").touch()
    assert boxes() == [[10, 10, 50, 50]]


def test_new_weights_or_new_code_are_never_served_the_old(monkeypatch):
    assert Prepared.of(b"weights", "int8").or_made_by(lambda: b"old") == b"old"
    assert Prepared.of(b"weights", "int8").or_made_by(lambda: b"new") == b"old"
    assert Prepared.of(b"retrained", "int8").read() is None
    assert Prepared.of(b"weights", "fp16").read() is None
    monkeypatch.setattr(cache, "code_version", lambda: "another")
    assert Prepared.of(b"weights", "int8").read() is None


def test_what_was_used_longest_ago_makes_room(monkeypatch):
    monkeypatch.setattr(cache, "_MOST_PREPARED_BYTES", 2500)
    used, unused, new = (Prepared.of(name) for name in (b"used", b"unused", b"new"))
    for time, each in enumerate((used, unused)):
        each.write(bytes(1000))
        os.utime(each.path, (time, time))
    used.read()
    new.write(bytes(1000))
    assert [each.path.exists() for each in (used, unused, new)] == [True, False, True]
