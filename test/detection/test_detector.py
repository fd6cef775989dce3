import json
import subprocess
import sys

import numpy as np
import pytest

from picking_perception.core.detections import box_iou
from picking_perception.core.errors import InferenceError, ModelError, SettingsError
from picking_perception.detection import detector as detector_module
from picking_perception.detection.detector import Detector
from picking_perception.detection.loading import load_model
from picking_perception.detection.resize import PADDING, Resize
from picking_perception.detection.runtimes.catalogue import gpu_is_present
from picking_perception.detection.settings import DetectionSettings
from picking_perception.simulation import SimulatedCamera, d435_color, facing_row, grow_orchard


def detector(**settings):
    return Detector(DetectionSettings(threads=1, **settings))


@pytest.fixture(scope="module")
def view():
    return SimulatedCamera(1, d435_color(), stereo=None).view(grow_orchard(seed=1), facing_row(1))


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
@pytest.mark.parametrize("runtime", ["openvino", "cpu"])
def test_the_shipped_model_finds_simulated_fruit(view, runtime, precision):
    found = detector(runtime=runtime, precision=precision).detect(view.frame.color)
    overlaps = box_iou(view.truth.boxes, found.boxes)
    assert (overlaps[view.truth.visible > 0.5].max(axis=1) > 0.5).mean() >= 0.9
    assert (overlaps.max(axis=0) > 0.3).mean() >= 0.9


@pytest.mark.parametrize("shape", [(480, 848), (1, 1), (3, 2000), (700, 300)])
def test_a_blank_image_of_any_shape_has_no_fruit(shape):
    assert len(detector().detect(np.full((*shape, 3), 90, np.uint8))) == 0


@pytest.mark.parametrize(
    ("frame", "size"),
    [
        ((848, 480), (640, 352)),
        ((1280, 720), (640, 352)),
        ((1920, 1080), (1280, 704)),
        ((640, 480), (640, 480)),
        ((640, 640), (576, 576)),
        ((3000, 4000), (704, 960)),
    ],
)
def test_the_input_size_suits_the_frame(frame, size):
    assert load_model("apple").input_size_for(frame) == size


@pytest.mark.parametrize(("largest", "size"), [(700, (640, 352)), (512, (512, 288))])
def test_largest_input_gives_a_smaller_network_that_still_finds_fruit(view, largest, size):
    limited = detector(largest_input=largest)
    assert limited.model.input_size_for((1920, 1080)) == size
    overlaps = box_iou(view.truth.boxes, limited.detect(view.frame.color).boxes)
    assert (overlaps[view.truth.visible > 0.5].max(axis=1) > 0.5).mean() >= 0.85
    with pytest.raises(SettingsError, match="apple needs 512 or more"):
        detector(largest_input=300)


@pytest.mark.parametrize("frame", [(848, 480), (300, 900), (4000, 3000), (100, 60)])
def test_boxes_come_back_to_where_they_were_in_the_frame(frame):
    box = (np.array([0.2, 0.3, 0.7, 0.6]) * np.tile(frame, 2)).astype(int)
    image, canvas = np.zeros((frame[1], frame[0], 3), np.uint8), np.ones((352, 640, 3), np.uint8)
    image[box[1] : box[3], box[0] : box[2]] = 255
    resize = Resize.between(frame, (640, 352))
    resize.paint(image, canvas)
    rows, columns = np.nonzero(canvas[..., 0] > 127)
    seen = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], float)
    assert resize.to_frame(seen)[0] == pytest.approx(box, abs=frame[0] / resize.scaled[0])
    assert (canvas[:, 0] == PADDING).all()


@pytest.mark.parametrize(("column", "change"), [(slice(0, 4), 15), (4, -0.3)])
def test_a_runtime_that_differs_from_the_reference_is_refused(model_copy, column, change):
    stored = json.loads((model_copy / "reference.json").read_text())
    rows = np.array(stored["640x352"])
    rows[:, column] += change
    (model_copy / "reference.json").write_text(json.dumps({"640x352": rows.tolist()}))
    with pytest.raises(InferenceError, match="its results are wrong"):
        detector(model=str(model_copy))


def test_auto_says_what_it_passed_over():
    chosen = detector()
    assert "the fastest that works" in chosen.runtime_reason
    assert chosen.runtime_name == "tensorrt" or "not tensorrt" in chosen.runtime_reason


@pytest.mark.skipif(gpu_is_present(), reason="needs a machine with no GPU")
class TestWithoutGpu:
    @pytest.mark.parametrize("runtime", ["tensorrt", "torch", "cuda"])
    def test_a_gpu_runtime_asked_for_by_name_never_drops_to_the_cpu(self, runtime):
        with pytest.raises(InferenceError, match="check the driver with nvidia-smi"):
            detector(runtime=runtime)

    def test_a_gpu_with_no_working_driver_is_a_standing_warning(self, monkeypatch):
        assert detector().warnings == ()
        monkeypatch.setattr(detector_module, "gpu_is_present", lambda: True)
        assert "a GPU is present but unused" in detector().warnings[0]


def test_openvino_never_loads_its_usage_reporting():
    script = (
        "import sys, picking_perception.detection.runtimes.open_vino;"
        "print([name for name in sys.modules if 'telemetry' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format: 2", "format: 3", "its format is 3"),
        ("defective:", "defectiv:", "did you mean 'defective'"),
        ("ripe: true", "ripe: maybe", "must be true or false"),
        ("[0.045, 0.105]", "[45, 105]", r"diameter_range \(m\) must be"),
        ("shape: sphere", "shape: cube", "shape must be one of"),
        ("[640, 352]", "[650, 352]", "multiples of 32"),
        ("[640, 352]", "[672, 352]", "has no result at 672x352"),
        ("name: apple\n", "name: !!python/name:os.getcwd\n", "could not determine a constructor"),
    ],
)
def test_a_mistake_in_the_card_is_named(model_copy, old, new, cause):
    card = model_copy / "model.yaml"
    card.write_text(card.read_text().replace(old, new))
    with pytest.raises(ModelError, match=cause):
        detector(model=str(model_copy))


def test_a_cut_off_onnx_file_is_named(model_copy):
    file = model_copy / "model.onnx"
    file.write_bytes(file.read_bytes()[:100_000])
    for precision in ("fp32", "fp16"):
        with pytest.raises(ModelError, match=r"model\.onnx is not a readable ONNX file"):
            detector(model=str(model_copy), precision=precision)


def test_an_unknown_class_is_refused_with_the_nearest():
    with pytest.raises(SettingsError, match="did you mean 'apple'"):
        detector(classes=("aple",))


def test_signals_still_arrive_after_openvino_sessions_end_out_of_order():
    script = """
import ctypes, gc, signal
from picking_perception.detection.detector import Detector, DetectionSettings

def signal_stack():
    description = (ctypes.c_size_t * 3)()
    ctypes.CDLL(None).sigaltstack(None, description)
    return description[0]

first = Detector(DetectionSettings(runtime="openvino"))
stack = signal_stack()
second = Detector(DetectionSettings(runtime="openvino"))
assert signal_stack() == stack
del first, second
gc.collect()
signal.signal(signal.SIGTERM, lambda *_: print("heard"))
signal.raise_signal(signal.SIGTERM)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "heard\n"
