import re
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest

from picking_perception import Perceiver, PickingError
from picking_perception.perceiver import FramePerceiver
from picking_perception.reporting.records import frame_record
from picking_perception.settings import Settings
from picking_perception.simulation import SimulatedCamera, facing_row, grow_orchard


@pytest.fixture(scope="module")
def frame():
    return SimulatedCamera(seed=2).view(grow_orchard(seed=2), facing_row(x=1.0)).frame


@pytest.fixture(scope="module")
def perceiver():
    return Perceiver(threads=np.int64(1))


@pytest.fixture
def arrays(frame):
    return {"rgb": frame.color, "depth": frame.depth.values, "camera_matrix": frame.camera.matrix}


def test_the_manuals_examples_run():
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text(encoding="utf-8")
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    truth = names["orchard"].fruit.centers
    assert np.linalg.norm(truth - names["claim"].target.center, axis=1).min() < 0.01
    assert (names["picture"] != names["rgb"]).any()


def test_it_gives_the_lines_of_replay_from_either_kind_of_depth(perceiver, frame, arrays):
    targets = FramePerceiver(Settings(threads=1)).perceive(frame)
    expected = [fruit | {"cut_point": None} for fruit in frame_record(0, targets)["targets"]]
    found = perceiver(**arrays)
    assert [asdict(target) | {"id": 0} for target in found] == [f | {"id": 0} for f in expected]
    assert found.ready
    assert found[:3] == found.pickable[:3]
    metres = np.where(arrays["depth"], arrays["depth"] / 1000, np.nan)
    strided = arrays["rgb"][..., ::-1].copy()[..., ::-1]
    again = perceiver(strided, metres, arrays["camera_matrix"].tolist())
    assert again[0].center == pytest.approx(found[0].center, abs=1e-4)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("rgb", lambda rgb: rgb / 255, "rgb must be uint8"),
        ("rgb", lambda rgb: rgb.transpose(2, 0, 1), r"\(height, width, 3\)"),
        ("rgb", lambda rgb: None, "rgb must be uint8"),
        ("depth", lambda depth: depth[::2, ::2], "aligned to rgb"),
        ("depth", lambda depth: depth.astype(np.int32), "not int32"),
        ("depth", lambda depth: depth.astype(float), "wrong unit"),
        ("depth", lambda depth: (depth / 1000).round().astype(np.uint16), "wrong unit"),
        ("camera_matrix", lambda matrix: matrix.T, "camera_matrix must be"),
        ("camera_matrix", lambda matrix: "K", "array of numbers"),
        ("camera_matrix", lambda matrix: np.diag([0, 0, 1]), "not calibrated"),
        ("distortion", lambda _: [0.1], "4, 5 or 8"),
        ("stamp", lambda _: 1_800_000_000 * 10**9, "in seconds"),
        ("poses", lambda _: {"odom": np.eye(4)}, "set target_frame"),
    ],
)
def test_a_wrong_input_is_named(perceiver, arrays, name, change, cause):
    with pytest.raises(PickingError, match=cause):
        perceiver(**arrays | {name: change(arrays.get(name))})


def test_a_missing_or_transposed_pose_and_an_unknown_arm_are_named(arrays):
    perceiver = Perceiver(target_frame="odom", threads=1)
    for poses, cause in (({}, "name the frame 'odom'"), ({"odom": facing_row(1).T}, "4x4")):
        with pytest.raises(PickingError, match=cause):
            perceiver(**arrays, poses=poses)
    with pytest.raises(PickingError, match="no arm 'left'"):
        perceiver.claimed(0.0, arm="left")


def test_an_untrusted_frame_offers_nothing_and_logs_why(perceiver, arrays, caplog):
    half_size = np.diag([0.5, 0.5, 1]) @ arrays["camera_matrix"]
    found = perceiver(**arrays | {"camera_matrix": half_size})
    assert (found.ready, found.pickable) == (False, [])
    assert "principal point" in found.fault
    assert found.fault in caplog.text


@pytest.mark.parametrize(
    ("settings", "cause"), [({"modle": "apple"}, "nearest"), ({"pick_log": "log"}, "of the node")]
)
def test_a_setting_that_could_not_take_effect_is_refused(settings, cause):
    with pytest.raises(PickingError, match=cause):
        Perceiver(**settings)


def test_importing_the_package_loads_no_library():
    code = "import sys, picking_perception; print(*{'numpy', 'cv2', 'yaml'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code]).strip()
