"""Graphs with the layouts and metadata of Ultralytics' exports, whose outputs we set ourselves."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from picking_perception.core.errors import ModelError
from picking_perception.detection.detector import Detector
from picking_perception.detection.settings import DetectionSettings

NAMES = {0: "person", 1: "apple", 2: "梨"}
IMAGE = np.full((64, 128, 3), 255, np.uint8)  # Halved, and 16 px down, in the 64 x 64 input.
# Centre, size, score and class: a fruit, its duplicate, another class on it, and a weak box.
CELLS = [(20, 30, 16, 16, 0.9, 1), (21, 30, 16, 16, 0.8, 1), (20, 30, 16, 16, 0.6, 0)]
CELLS += [(50, 40, 8, 8, 0.1, 2)] * 9
COLUMNS = np.array([[*cell[:4], *(np.eye(3)[cell[5]] * cell[4])] for cell in CELLS])
FINAL = np.array([[12, 22, 28, 38, 0.9, 1], [12, 22, 28, 38, 0.6, 0], [0, 0, 0, 0, 0, 0]])
WITH_OBJECTNESS = np.column_stack([COLUMNS[:, :4], np.full(12, 0.9), COLUMNS[:, 4:] / 0.9])


def export(path, outputs, **metadata):
    """Each output is scaled by the input's brightest value, so it holds only if that is 1."""
    nodes, ends = [helper.make_node("ReduceMax", ["images"], ["peak"], keepdims=0)], []
    values = [numpy_helper.from_array(np.float32([v]), f"v{n}") for n, v in enumerate(outputs)]
    for n, value in enumerate(values):
        nodes.append(helper.make_node("Mul", [value.name, "peak"], [f"output{n}"]))
        ends.append(helper.make_tensor_value_info(f"output{n}", TensorProto.FLOAT, value.dims))
    start = helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 64, 64])
    graph = helper.make_graph(nodes, "main", [start], ends, values)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path / "best.onnx")
    return str(path / "best.onnx")


@pytest.mark.parametrize("runtime", ["cpu", "openvino"])
@pytest.mark.parametrize(
    ("rows", "metadata"),
    [(WITH_OBJECTNESS, {}), (COLUMNS.T, {"task": "detect"}), (FINAL, {"task": "detect"})],
    ids=["v5", "v8 and 11", "26"],
)
def test_each_layout_gives_the_boxes_in_source_pixels(tmp_path, rows, metadata, runtime):
    model = export(tmp_path, [rows], names=NAMES, **metadata)
    detector = Detector(DetectionSettings(model=model, runtime=runtime))
    found = detector.detect(IMAGE)
    assert detector.model.crop.labels == ("person", "apple", "梨")
    assert found.boxes == pytest.approx(np.array([[24, 12, 56, 44]] * 2), abs=1e-3)
    assert (found.scores, found.classes.tolist()) == (pytest.approx([0.9, 0.6]), [1, 0])


def test_a_model_can_be_limited_to_some_classes(tmp_path):
    model = export(tmp_path, [COLUMNS.T], names=NAMES, task="detect")
    found = Detector(DetectionSettings(model=model, classes=("apple",))).detect(IMAGE)
    assert found.classes.tolist() == [1]


def test_a_mask_lies_over_its_box(tmp_path):
    y, x = np.mgrid[2:64:4, 2:64:4]
    prototypes = np.stack([24.0 - x, y - 26.0])
    rows = np.column_stack([FINAL, [[1, 0], [0, 1], [0, 0]]])
    model = export(tmp_path, [rows, prototypes], names=NAMES, task="segment")
    left, lower = Detector(DetectionSettings(model=model)).detect(IMAGE).masks
    assert (left == (np.arange(48) < 36)).all()
    assert ((np.arange(48) >= 12) == lower.T).all()


@pytest.mark.parametrize(
    ("metadata", "found"),
    [
        ({}, "no class names"),
        ({"names": NAMES, "task": "pose"}, "task pose"),
        ({"names": ["a"]}, ""),
    ],
)
def test_another_kind_of_file_is_told_what_was_expected_and_found(tmp_path, metadata, found):
    shown = rf"expected .*\(1, 4 \+ classes, N\).* found .*output0 \(1, 7, 12\).*{found}"
    with pytest.raises(ModelError, match=shown):
        Detector(DetectionSettings(model=export(tmp_path, [COLUMNS.T], **metadata)))
