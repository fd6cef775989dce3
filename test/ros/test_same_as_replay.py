"""The same frames give the same targets, live or recorded."""

import json
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("rclpy", reason="needs ROS 2 or its stand-in")

from rclpy.serialization import serialize_message
from rosbags.rosbag2 import Writer
from rosbags.typesys import Stores, get_typestore
from std_msgs.msg import String
from vision_msgs.msg import Detection2DArray, Detection3DArray

from picking_perception.core.reasons import Status
from picking_perception.perceiver import FramePerceiver
from picking_perception.settings import Settings
from picking_perception.simulation import SimulatedCamera, d435_color, facing_row
from picking_perception.simulation.rig.frame_publisher import FramePublisher, frame_messages
from picking_perception.sources.rgbd.frames import folder_frames
from picking_perception.sources.rgbd.layout import layout_of

MICROMETRE = 1e-6


@pytest.fixture(scope="module")
def bench(module_bench):
    bench = module_bench("max_wait=5")
    bench.fruit = bench.listen("~/fruit", Detection3DArray)
    bench.boxes = bench.listen("~/detections", Detection2DArray)
    bench.records = bench.listen("~/record", String)
    bench.see_fruit()
    bench.wait_until(lambda: bench.fruit and bench.boxes and bench.records, "the node to be heard")
    return bench


@pytest.fixture(scope="module")
def drive(orchard):
    camera = SimulatedCamera(seed=2, camera=d435_color(1280, 720))
    return [camera.view(orchard, facing_row(x=0.9 + 0.01 * n), 0).frame for n in range(5)]


def restart(bench, *, reliable, **settings):
    bench.camera.close()
    bench.camera = FramePublisher(bench.node, reliable=reliable)
    bench.reconfigure(**settings)
    bench.wait_until(lambda: bench.camera.is_heard, "the node to subscribe")
    bench.hear("no image has come")  # by now the node's side has matched as well
    bench.spin(0.3)


def replayed(recording, folder, *options):
    lines = folder / "targets.jsonl"
    # In a process of its own, like the node: this one's BLAS threads round sums differently.
    command = [sys.executable, "-m", "picking_perception", "replay", recording, "--jsonl", lines]
    subprocess.run([*command, "--set=threads=1", *options], check=True)
    return [json.loads(line) for line in lines.read_text().splitlines()]


def record(bag, publishers, sent):
    store = get_typestore(Stores.ROS2_JAZZY)
    with Writer(bag, version=8) as writer:
        for name, publisher in publishers.items():
            kind = publisher.msg_type
            type_name = f"{kind.__module__.split('.')[0]}/msg/{kind.__name__}"
            connection = writer.add_connection(publisher.topic_name, type_name, typestore=store)
            for stamp_ns, parts in sent.items():
                writer.write(connection, stamp_ns, serialize_message(parts[name]))


def numbers(vector):
    return [getattr(vector, axis) for axis in "xyzw" if hasattr(vector, axis)]


def assert_same(bench, stamp_ns, line):
    targets, fruit, boxes = (
        bench.answer_to(stamp_ns, heard) for heard in (bench.targets, bench.fruit, bench.boxes)
    )
    records = lambda: (json.loads(message.data) for message in bench.records)  # noqa: E731
    record = bench.wait_until(
        lambda: next((each for each in records() if each["stamp_ns"] == stamp_ns), None), "a record"
    )
    assert (record["ready"], record["fault"]) == (line["ready"], line["fault"])
    assert [t["reason"] for t in record["targets"]] == [t["reason"] for t in line["targets"]]
    located = [target for target in line["targets"] if target["center"]]
    pickable = [target for target in located if target["status"] == "pickable"]
    assert len(located) >= 5
    assert targets.header.frame_id == fruit.header.frame_id == line["frame_id"]
    for pose, target in zip(targets.poses, pickable, strict=True):
        assert numbers(pose.position) == pytest.approx(target["center"], abs=MICROMETRE)
        x, y, z, w = numbers(pose.orientation)
        z_axis = [2 * (x * z + y * w), 2 * (y * z - x * w), 1 - 2 * (x * x + y * y)]
        assert z_axis == pytest.approx(target["approach"], abs=1e-5)
    for detection, target in zip(fruit.detections, located, strict=True):
        kind, status = (result.hypothesis.class_id for result in detection.results)
        estimate = detection.results[0].pose
        assert (kind, status) == (target["label"], f"status:{target['status']}")
        assert numbers(estimate.pose.position) == pytest.approx(target["center"], abs=MICROMETRE)
        assert detection.bbox.size.x == pytest.approx(target["diameter"], abs=MICROMETRE)
        covariance = np.reshape(estimate.covariance, (6, 6))[:3, :3].ravel()
        assert covariance == pytest.approx(target["covariance"], rel=1e-3, abs=1e-10)
    for detection, target in zip(boxes.detections, line["targets"], strict=True):
        box, (x1, y1, x2, y2) = detection.bbox, target["box"]
        found = [*numbers(box.center.position), box.size_x, box.size_y]
        assert found == pytest.approx([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1], abs=1e-3)


@pytest.mark.parametrize("reliable", [True, False], ids=["reliable", "best effort"])
def test_a_moving_camera_at_720p(bench, drive, tmp_path, reliable):
    if not reliable and int(Path("/proc/sys/net/core/rmem_max").read_text()) < 4 << 20:
        pytest.skip("an untuned best-effort camera needs net.core.rmem_max of 4 MB or more")
    restart(bench, reliable=reliable, target_frame="odom", tracking=True)
    sent = {}
    for parts in map(frame_messages, drive):
        stamp_ns = bench.camera.send(parts)
        sent[stamp_ns] = parts
        bench.answer_to(stamp_ns)
        bench.spin(0.05)  # Nothing is offered until a swing has had time to show.
    record(tmp_path / "bag", bench.camera.publishers, sent)
    lines = replayed(tmp_path / "bag", tmp_path, "--target-frame", "odom")
    for stamp_ns, line in zip(sent, lines, strict=True):
        assert_same(bench, stamp_ns, line)
    assert bench.targets[-1].poses
    ids = [target["id"] for target in lines[-1]["targets"] if target["center"]]
    assert [int(detection.id or -1) for detection in bench.fruit[-1].detections] == ids


@pytest.mark.parametrize(("model", "offered"), [("apple-yolov3", 5), ("apple", 6)])
def test_real_orchard_frames(bench, shared_data, tmp_path, model, offered):
    folder = shared_data / "apple-rgbd"
    restart(bench, reliable=True, target_frame="", tracking=False, model=model)
    lines = replayed(folder, tmp_path, "--no-tracking", "--model", model)
    for frame, line in zip(folder_frames(layout_of(folder), Settings()), lines, strict=True):
        assert_same(bench, bench.camera.publish(frame), line)
        reasons = [(target["status"], target["reason"]) for target in line["targets"]]
        assert reasons.count(("pickable", None)) >= offered
        assert all(reason for status, reason in reasons if status != "pickable")


def test_real_frames_with_noise_do_not_flicker(shared_data):
    settings, rng = Settings(camera_is_fixed=True, threads=1), np.random.default_rng(0)
    frame = next(folder_frames(layout_of(shared_data / "apple-rgbd"), settings))
    perceiver, seen = FramePerceiver(settings), defaultdict(list)
    noise = rng.normal(0, 2, (1140, 1920, 3)).round().astype(np.int16)
    first_offer = 7  # 0.2 s
    for index in range(44):
        color = (frame.color + noise[index : index + 1080]).clip(0, 255).astype(np.uint8)
        targets = perceiver.perceive(replace(frame, color=color, stamp_ns=index * 33_333_333))
        for fruit_id, status in zip(targets.ids, targets.statuses, strict=True):
            seen[fruit_id] += [status is Status.PICKABLE] * (index >= first_offer)
    changes = [np.count_nonzero(np.diff(offers)) for offers in seen.values() if any(offers)]
    assert len(changes) >= 8
    assert max(changes) <= 3
    assert np.mean(changes) <= 1.5


def test_a_frozen_camera_is_withheld_live_and_recorded(bench, drive, tmp_path):
    restart(bench, reliable=True, target_frame="odom", tracking=True)
    frames = [*drive[:3], *(replace(drive[2], poses=later.poses) for later in drive[3:])]
    sent = {}
    for parts in map(frame_messages, frames):
        stamp_ns = bench.camera.send(parts)
        sent[stamp_ns] = parts
        bench.answer_to(stamp_ns)
    record(tmp_path / "bag", bench.camera.publishers, sent)
    lines = replayed(tmp_path / "bag", tmp_path, "--target-frame", "odom")
    assert [line["ready"] for line in lines] == [True, True, True, False, False]
    assert not any(target["status"] == "pickable" for target in lines[-1]["targets"])
    for stamp_ns, line in zip(sent, lines, strict=True):
        assert_same(bench, stamp_ns, line)
