import json
import math
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from picking_perception.cli.main import main
from picking_perception.simulation import SimulatedCamera, d435_color, grow_orchard
from picking_perception.simulation.robot import Robot
from picking_perception.simulation.sweep import Miscalibration, Sweep
from picking_perception.simulation.sweep_bag import LINK_FROM_OPTICAL, write_sweep_bag

ERROR = Miscalibration.drawn(0, angle=math.radians(3), shift=0.02, clock=0.04, depth=0.03)


class Recording:
    def __init__(self, folder, mount, distance):
        orchard = grow_orchard(2, length=1.5, foliage=0.3, distance=distance)
        self.sweep = Sweep(Robot(mount, 0.75), orchard, 2, seconds=8, frame_rate=3)
        views = list(self.sweep.views(SimulatedCamera(2, d435_color(424, 240))))
        self.frames = [view.frame for view in views]
        # As slow as robot_state_publisher's default.
        self.bag = write_sweep_bag(folder / "bag", self.sweep, self.frames, ERROR, tf_rate=20)
        self.boxes, self.result = folder / "boxes.json", folder / "result.json"
        entries = [
            {"image_id": index, "category_id": 1, "bbox": [x, y, right - x, low - y]}
            for index, view in enumerate(views)
            for x, y, right, low in view.truth.boxes[view.truth.visible > 0.3].tolist()
        ]
        self.boxes.write_text(json.dumps(entries))

    def calibrate(self, *options, bag=None, boxes=True):
        self.result.unlink(missing_ok=True)
        frames = "--target-frame", self.sweep.target_frame, "--mount-frame", self.sweep.mount_frame
        given = ["--detections", self.boxes] if boxes else ["--set", "threads=1"]
        arguments = [bag or self.bag, *frames, *given, "--json", self.result, *options]
        status = main(["calibrate", *map(str, arguments)])
        assert (status, self.result.exists()) in ((0, True), (2, False))
        return None if status else json.loads(self.result.read_text())

    def check(self, result, limit):
        ahead = np.array([0, 0, 0.6])
        measured = ahead * result["depth_correction"] / ERROR.depth_correction
        placed = Rotation.from_quat(result["rotation"]).apply(measured) + result["translation"]
        miss = math.dist(placed, (self.sweep.true_mount @ [*ahead, 1])[:3])
        assert miss < min(limit, result["hand_eye_error"])
        assert result["time_offset"] == pytest.approx(ERROR.time_offset, abs=0.002)
        assert result["error_before"] > 0.02


@pytest.fixture(scope="module")
def wrist(tmp_path_factory):
    return Recording(tmp_path_factory.mktemp("wrist"), "wrist", (0.45, 0.8))


def printed_joint(text):
    joint = ElementTree.fromstring(text[text.index("<joint") : text.index("</joint>") + 8])
    xyz, rpy = (np.array(joint.find("origin").get(key).split(), float) for key in ("xyz", "rpy"))
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_euler("xyz", rpy).as_matrix(), xyz
    return joint.find("parent").get("link"), joint.find("child").get("link"), pose


def test_what_is_printed_puts_the_robot_right(wrist, capsys, tmp_path):
    result = wrist.calibrate(boxes=False)
    wrist.check(result, 0.002)
    assert result["format"] == 1
    text = capsys.readouterr().out
    parent, child, pose = printed_joint(text)
    assert (parent, child) == ("tool0", "camera_link")
    config = tmp_path / "robot.yaml"
    config.write_text(text.partition("replace these:")[2])
    names = "time_offset", "depth_correction", "hand_eye_error"
    assert yaml.safe_load(config.read_text()) == {name: result[name] for name in names}

    left = np.linalg.inv(wrist.sweep.true_mount) @ pose @ LINK_FROM_OPTICAL
    mended = replace(ERROR, mount_error=left)
    bag = write_sweep_bag(tmp_path / "mended", wrist.sweep, wrist.frames, mended)
    again = wrist.calibrate("--config", config, bag=bag, boxes=False)
    assert again["error_before"] < 0.0005
    assert again["scatter_before"] < result["scatter_before"] / 4


def test_the_result_replaces_the_settings_in_use(wrist, capsys):
    wrong = "--set", "time_offset=0.09", "--set", "depth_correction=0.95"
    result = wrist.calibrate(*wrong, "--camera-frame", "camera_color_optical_frame")
    wrist.check(result, 0.002)
    _, child, pose = printed_joint(capsys.readouterr().out)
    assert child == "camera_color_optical_frame"
    believed = wrist.sweep.true_mount @ ERROR.mount_error @ np.linalg.inv(LINK_FROM_OPTICAL)
    assert believed @ pose == pytest.approx(wrist.sweep.true_mount, abs=0.003)


def test_a_camera_on_the_base_is_calibrated_by_the_fruit_in_the_gripper(tmp_path, capsys):
    base = Recording(tmp_path, "base", (0.75, 1.0))
    gripper = "keep_out=tool0 -0.1 -0.1 -0.4 0.1 0.1 0.1"
    result = base.calibrate("--held", "--set", gripper)
    base.check(result, 0.004)
    assert result["fruit"] == 1
    assert printed_joint(capsys.readouterr().out)[:2] == ("base_link", "camera_link")
    assert base.calibrate("--target-frame", "odom") is None
    assert "--held" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--mount-frame", "base_link"], "the camera moves against base_link"),
        (["--mount-frame", "tool"], "the frames that exist are"),
        (["--target-frame", "map"], "the frames that exist are"),
        (["--target-frame", ""], "must each name a frame"),
        (["--mount-frame", "camera_color_optical_frame"], "own optical frame"),
        (["--camera-frame", "odom"], "must lie between"),
        (["--set", "depth_topic="], "needs depth"),
        (["--set", "depth_unit=0.000001"], "wrong unit"),
    ],
)
def test_a_wrong_argument_is_refused_in_one_line(wrist, capsys, options, cause):
    assert wrist.calibrate(*options) is None
    said = capsys.readouterr()
    assert cause in said.err
    assert (said.out, len(said.err.splitlines())) == ("", 1)


def test_a_folder_is_refused_and_no_input_is_overwritten(wrist, capsys, tmp_path):
    assert wrist.calibrate(bag=tmp_path) is None
    assert "record a bag" in capsys.readouterr().err
    assert wrist.calibrate("--json", next(wrist.bag.glob("*.mcap"))) is None
    assert "never overwritten" in capsys.readouterr().err
