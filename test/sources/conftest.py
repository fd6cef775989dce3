import json
import subprocess
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

from picking_perception.cli.main import main
from picking_perception.simulation.growth import grow_orchard
from picking_perception.simulation.view import SimulatedCamera, d435_color, facing_row

from . import making

_SYSTEM_PYTHON = "/usr/bin/python3"


@pytest.fixture(scope="session")
def ask_reference():
    """Puts cases to the real cv_bridge or tf2, in the Python that Debian built them for."""
    script = Path(__file__).with_name("references.py")

    @cache
    def is_installed(module):
        command = [_SYSTEM_PYTHON, "-I", "-c", f"import sensor_msgs.msg, rospy, {module}"]
        found = Path(_SYSTEM_PYTHON).exists()
        return found and subprocess.run(command, capture_output=True, env={}).returncode == 0

    def ask(module, cases):
        if not is_installed(module):
            pytest.skip(f"needs Debian's {module} (python3-cv-bridge, -tf2, -sensor-msgs, -rospy)")
        command = [_SYSTEM_PYTHON, "-I", script, module]
        result = subprocess.run(
            command, input=json.dumps(cases), capture_output=True, text=True, env={}
        )
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return ask


@pytest.fixture(scope="session")
def rs():
    return pytest.importorskip(
        "pyrealsense2", reason="needs the RealSense SDK", exc_type=ImportError
    )


class Scene:
    """A short simulated pass, with depth in whole millimetres and the true boxes."""

    FRAMES = 6

    def __init__(self, folder):
        self.camera = d435_color(424, 240)
        self.orchard = grow_orchard(1, length=1.0, foliage=0.3, distance=(0.45, 0.8))
        self.stamps = [making.START_NS + index * 100_000_000 for index in range(self.FRAMES)]
        self.poses = [facing_row(0.4 + 0.01 * index) for index in range(self.FRAMES)]
        views = self.seen_by(self.camera, np.eye(4))
        self.colors = [view.frame.color for view in views]
        self.depths = [self.millimetres(view) for view in views]
        self.boxes = folder / "boxes.json"
        entries = [
            {"image_id": index, "category_id": 1, "score": 0.9, "bbox": [x, y, right - x, low - y]}
            for index, view in enumerate(views)
            for x, y, right, low in view.truth.boxes[view.truth.visible > 0.8].tolist()
        ]
        self.boxes.write_text(json.dumps(entries))

    def seen_by(self, camera, color_from_sensor):
        sensor = SimulatedCamera(0, camera, stereo=None, flat=True)
        return [sensor.view(self.orchard, pose @ color_from_sensor) for pose in self.poses]

    @staticmethod
    def millimetres(view):
        metres = np.nan_to_num(view.frame.depth.values, posinf=0)
        return (metres.clip(0, 60) * 1000).round().astype(np.uint16)

    def records(self):
        """What a plain bag holds, in order of time."""
        records = []
        for stamp, pose, color, depth in zip(
            self.stamps, self.poses, self.colors, self.depths, strict=True
        ):
            records += [
                (stamp, "/tf", making.tf("odom", making.OPTICAL, stamp, pose)),
                (stamp + 1, making.INFO, making.info(self.camera)),
                (stamp + 2, making.COLOR, making.image(color, "rgb8", stamp)),
                (stamp + 3, making.DEPTH, making.image(depth, "16UC1", stamp)),
            ]
        return records

    def write_folder(self, folder):
        for kind, images in (
            ("color", [c[..., ::-1] for c in self.colors]),
            ("depth", self.depths),
        ):
            (folder / kind).mkdir(parents=True)
            for index, pixels in enumerate(images):
                cv2.imwrite(str(folder / kind / f"{index + 7}.png"), pixels)
        calibration = {"width": 424, "height": 240, "k": self.camera.matrix.ravel().tolist()}
        (folder / "camera_info.yaml").write_text(json.dumps(calibration))
        return folder


@pytest.fixture(scope="session")
def scene(tmp_path_factory):
    return Scene(tmp_path_factory.mktemp("scene"))


@pytest.fixture
def replay(scene, tmp_path):
    """Runs the command on the scene's true boxes, and gives its lines and its summary."""

    def run(recording, *options):
        lines, summary = tmp_path / "out.jsonl", tmp_path / "out.json"
        outputs = ["--detections", scene.boxes, "--jsonl", lines, "--summary", summary]
        assert main(["replay", *map(str, [recording, *outputs, *options])]) == 0
        return [*map(json.loads, lines.read_text().splitlines())], json.loads(summary.read_text())

    return run


@pytest.fixture
def refusal(scene, capsys, caplog):
    """Runs the command, expects it to be refused in one line, and gives that line."""

    def run(recording, *options):
        assert main(["replay", *map(str, [recording, "--detections", scene.boxes, *options])]) == 2
        (line,) = capsys.readouterr().err.splitlines()
        assert not caplog.records
        return line

    return run
