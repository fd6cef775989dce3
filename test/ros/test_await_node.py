"""What `replay.launch.py` waits for."""

import sys

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy", reason="needs ROS 2 or its stand-in")

from picking_perception.detection.detector import Detector
from picking_perception.ros.await_node import build_engines_for
from picking_perception.settings import Settings


def test_the_wait_outlasts_an_engine_build_and_ends_once_the_node_is_active(open_bench):
    bench = open_bench(script="troubled_node.py")
    with (log := bench.folder / "waiter").open("wb") as output:
        command = (sys.executable, "-m", "picking_perception.ros.await_node", "row_7")
        waiter = bench.start(*command, "--set=threads=1", stdout=output, stderr=output)
    bench.hear("building an engine")
    bench.wait_until(lambda: "once the node is active" in log.read_text(), "the waiter to wait")
    assert waiter.poll() is None
    (bench.folder / "built").touch()
    bench.wait_until(lambda: waiter.poll() is not None, "the waiter to end")
    assert (waiter.returncode, bench.state()) == (0, "active")


def test_the_network_for_the_size_of_the_recordings_frames_is_prepared(tmp_path, monkeypatch):
    for kind, shape, dtype in (("color", (480, 640, 3), "u1"), ("depth", (480, 640), "u2")):
        (tmp_path / kind).mkdir()
        cv2.imwrite(str(tmp_path / kind / "0.png"), np.full(shape, 200, dtype))
    (tmp_path / "camera_info.yaml").write_text(
        "{width: 640, height: 480, k: [600, 0, 320, 0, 600, 240, 0, 0, 1]}"
    )
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    settings = Settings(runtime="cpu", threads=1)
    build_engines_for(tmp_path, settings, print)
    prepared = set(tmp_path.rglob("prepared/*"))
    Detector(settings, first_frame=(640, 480))
    assert prepared
    assert set(tmp_path.rglob("prepared/*")) == prepared
