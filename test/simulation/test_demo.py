import json
import re
import subprocess
import sys
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest

from picking_perception.sources.images import read_image

ROOT = Path(__file__).parents[2]
needs_ros = pytest.mark.skipif(find_spec("rclpy") is None, reason="needs ROS 2")


def python(*arguments):
    command = [sys.executable, "-m", *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=900)


def demo(folder, *options):
    return python("picking_perception", "demo", "--frames", 6, "--out", folder, *options)


def table_of(result):
    assert result.returncode == 0, result.stderr
    return result.stdout.split("\n\n")[2]


@pytest.fixture(scope="module")
def without_ros(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return demo(folder, "--no-ros"), folder


def test_the_demo_finds_fruit_and_says_that_they_are_simulated(without_ros):
    result, folder = without_ros
    assert table_of(result).count("pickable") >= 3
    assert "simulated" in result.stdout.splitlines()[0]
    assert float(re.search(r"median error is ([\d.]+) mm", result.stdout)[1]) < 4
    assert read_image(folder / "demo.jpg").shape == (720, 1280, 3)


@needs_ros
def test_the_node_gives_the_pipelines_targets_whatever_camera_is_configured(without_ros, tmp_path):
    result = demo(tmp_path, "--set", "depth_topic=")
    assert table_of(result) == table_of(without_ros[0])
    assert "over DDS" in result.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--frames", 0), "--frames"),
        (("--set", "arm_frame=arm"), "only the frame odom"),
        (("--set", "classes=[aple]"), "no class 'aple'"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, options, cause):
    result = demo(tmp_path, *options)
    assert result.returncode == 2
    assert cause in result.stderr
    assert result.stderr.count("\n") == 1


@needs_ros
@pytest.mark.parametrize("mount", ["base", "wrist"])
def test_the_example_client_picks_a_short_row(mount, tmp_path):
    row = "--mount", mount, "--seeds", 1, "--length", 0.4, f"--set=pick_log={tmp_path}/log"
    result = python("benchmarks.closed_loop", *row)
    assert result.returncode == 0, result.stderr
    score = json.loads(result.stdout)
    assert score["accessible"] >= 4
    # The guard also stops for the edges of leaves, and the platform does not come back.
    assert score["accessible_picked"] >= 0.6 * score["accessible"]
    assert score["within_10_mm"] == score["attempts"]
    assert score["attempts_after_picking"] == score["collisions"] == 0

    summary = tmp_path / "day.json"
    result = python("picking_perception", "replay", tmp_path / "log", "--summary", summary)
    assert result.returncode == 0, result.stderr
    outcomes = Counter(json.loads(summary.read_text())["pick_log"]["outcomes"])
    assert outcomes["picked"] == score["picked"]
    assert outcomes["failed"] == score["attempts"] - score["picked"]
    assert outcomes.total() == score["claims"]
