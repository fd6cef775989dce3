"""Inputs as they come, and what the node says and does when they are wrong."""

import json
from array import array
from dataclasses import replace
from itertools import cycle

import cv2
import numpy as np
import pytest

pytest.importorskip("rclpy", reason="needs ROS 2 or its stand-in")

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseArray
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_srvs.srv import SetBool, Trigger
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

from picking_perception.core.frame import Depth
from picking_perception.ros.messages import image_message
from picking_perception.settings import Settings
from picking_perception.simulation import SimulatedCamera, facing_row
from picking_perception.simulation.rig.frame_publisher import FramePublisher, frame_messages, link
from picking_perception.sources.decoding import stamp_of

SECOND = 10**9
TOPICS = Settings()
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


@pytest.fixture(scope="module")
def node(module_bench):
    bench = module_bench("target_frame=odom", "retries=100", "claim_timeout=3600")
    bench.claimed = bench.listen("~/claimed", PoseArray)
    bench.fruit = bench.listen("~/fruit", Detection3DArray)
    return bench


@pytest.fixture
def bench(node):
    """The node with a live claim. After the test it sees fruit again by itself."""
    node.see_fruit()
    node.claimed.clear()
    center = json.loads(node.call("~/claim", Trigger).message)["center"]
    yield node
    node.camera.close()
    node.camera = FramePublisher(node.node)
    node.set(blind_time=60, max_target_age=60)
    node.see_fruit()
    node.call("~/report", SetBool, data=False)
    for place in (pose.position for message in node.claimed for pose in message.poses):
        assert [place.x, place.y, place.z] == pytest.approx(center, abs=0.004)


def assert_blind(bench, pattern, send=None):
    bench.set(blind_time=0.4)
    bench.answer_to(bench.send())
    assert bench.hear(pattern, send).level == DiagnosticStatus.ERROR
    bench.wait_until(lambda: not bench.is_ready and not bench.targets[-1].poses, "a withdrawal")


def replace_publisher(bench, name, kind, topic=None, qos=5):
    old = bench.camera.publishers[name]
    topic = topic or old.topic_name
    bench.node.destroy_publisher(old)
    bench.camera.publishers[name] = bench.node.create_publisher(kind, topic, qos)


def centers(bench, send):
    for _ in range(8):
        stamp_ns = stamp_of(bench.see_fruit(send))
    fruit = sorted(bench.answer_to(stamp_ns, bench.fruit).detections, key=lambda each: each.id)
    points = [
        each.bbox.center.position
        for each in fruit
        if "pickable" in each.results[1].hypothesis.class_id
    ]
    return np.array([[point.x, point.y, point.z] for point in points])


def test_a_stopped_camera_withdraws_targets_once_and_is_logged_once(bench):
    bench.set(blind_time=0.4)
    last = bench.answer_to(bench.send())
    bench.wait_until(lambda: "no image has come on /camera/camera/color" in bench.log, "the log")
    for _ in range(2):
        bench.hear("no image has come on /camera/camera/color/image_raw.*check the camera")
    assert bench.targets[-2] is last
    assert (bench.targets[-1].poses, bench.targets[-1].header.frame_id) == ([], "odom")
    assert not bench.is_ready
    assert bench.log.count("no image has come on /camera/camera/color") == 1


def test_a_topic_that_nobody_publishes_is_named_with_those_that_exist(bench):
    bench.set(blind_time=0.4)
    bench.answer_to(bench.send())
    replace_publisher(bench, "depth", Image, "/camera/camera/depth/image_rect_raw")
    bench.hear(
        "nobody publishes .*aligned_depth.*exist: .*/camera/depth/image_rect_raw", bench.send
    )
    replace_publisher(bench, "color", CameraInfo)
    bench.hear("color/image_raw carries sensor_msgs/msg/CameraInfo, not sensor_msgs/msg/Image")


def test_stopped_depth(bench):
    assert_blind(bench, "no image has come on .*aligned_depth", lambda: bench.send(depth=None))


def test_stopped_transforms(bench):
    assert_blind(bench, "from odom to .* ends .* before the image", lambda: bench.send(tf=None))


def test_a_missing_transform_lists_the_frames_that_exist(bench, shots):
    other = frame_messages(replace(shots[0], poses={"world": np.eye(4)}))["tf"]
    pattern = "no transform joins 'odom'.*exist are camera_color_optical_frame, world"
    assert_blind(bench, "two parents, 'odom' and 'world'", lambda: bench.send(tf=other))
    bench.reconfigure()
    bench.hear(pattern, lambda: bench.send(tf=other))


def test_stamps_that_never_pair(bench):
    def send():
        bench.camera.send({"depth": bench.shot()["depth"]}, bench.send(depth=None) + 100 * SECOND)

    assert_blind(bench, "stamps do not pair.*clocks differ", send)


def test_an_uncalibrated_camera(bench):
    blank = CameraInfo(width=848, height=480)
    assert_blind(bench, "calibrat", lambda: bench.send(info=blank))


def test_a_black_image(bench):
    black = image_message(np.zeros((480, 848, 3), np.uint8), "rgb8", bench.shot()["color"].header)
    assert_blind(bench, "black", lambda: bench.send(color=black))


def test_depth_in_the_wrong_unit(bench, shots):
    tenths = Depth(np.minimum(shots[0].depth.values, 6000) * 10, 0.001)
    depth = frame_messages(replace(shots[0], depth=tenths))["depth"]
    assert_blind(bench, "wrong unit", lambda: bench.send(depth=depth))


def test_a_frozen_image_is_withheld_even_while_the_camera_stands(bench):
    for _ in range(12):  # The node learns that this camera has noise.
        bench.answer_to(bench.send())
    color = bench.shot()["color"]
    assert bench.hear("frozen", lambda: bench.send(color=color)).level == DiagnosticStatus.ERROR
    assert not bench.answer_to(bench.send(color=color)).poses
    bench.wait_until(lambda: not bench.claimed[-1].poses, "the claim to be withheld")


def test_frozen_depth_is_withheld_once_the_camera_moves(bench, orchard):
    depth = bench.shot()["depth"]
    bench.answer_to(bench.send(depth=depth))
    nearer = facing_row(x=1.0)
    nearer[1, 3] += 0.08
    moved = frame_messages(SimulatedCamera(seed=3).view(orchard, nearer, 0).frame)
    assert_blind(bench, "depth image is frozen", lambda: bench.send(**moved | {"depth": depth}))


def test_intrinsics_of_another_image_size(bench, shots):
    small = replace(shots[0], camera=replace(shots[0].camera, fx=277, fy=277, cx=160, cy=120))
    info = frame_messages(small)["info"]
    assert_blind(bench, "principal point", lambda: bench.send(info=info))


def test_a_hand_eye_error_that_stops_all_picking_is_told_of(bench):
    bench.set(hand_eye_error=0.003)
    assert bench.hear("hand_eye_error", bench.send).level == DiagnosticStatus.WARN
    bench.set(hand_eye_error=0.0)


@pytest.mark.parametrize(
    ("seconds", "cause"),
    [(-8, "stale.*come late"), (-3600, "behind.*use_sim_time"), (3600, "ahead.*use_sim_time")],
)
def test_stamps_far_from_the_clock_give_no_targets(bench, seconds, cause):
    def send():
        return bench.send(bench.now_ns() + seconds * SECOND)

    bench.set(max_target_age=5)
    assert bench.hear(cause, send).level == DiagnosticStatus.ERROR
    assert not bench.answer_to(send()).poses
    assert not bench.is_ready


def test_targets_are_withdrawn_as_they_grow_stale(bench):
    bench.set(max_target_age=4)
    last = bench.answer_to(bench.send())
    bench.wait_until(lambda: bench.targets[-1] is not last and not bench.is_ready, "a withdrawal")
    assert last.poses
    assert not bench.targets[-1].poses
    assert stamp_of(bench.targets[-1]) - stamp_of(last) >= 4 * SECOND


def test_a_damaged_frame_costs_that_frame_alone(bench):
    cut = bench.shot()["color"]
    cut.data = cut.data[:1000]
    damaged = bench.send(color=cut)
    bench.wait_until(
        lambda: bench.diagnostics and "damaged" in bench.facts["latest cause of loss"], "the loss"
    )
    assert bench.answer_to(bench.send()).poses
    assert damaged not in map(stamp_of, bench.targets)
    assert bench.is_ready


def test_no_frame_is_answered_twice_and_a_burst_builds_no_queue(bench):
    burst = [bench.shot() for _ in range(2)] * 15
    bench.targets.clear()
    sent = [bench.camera.send(parts) for parts in burst]

    def is_past_the_burst():  # DDS may send a part of its last frames again too late.
        return any(each.poses and stamp_of(each) > sent[-1] for each in bench.targets)

    bench.repeat(bench.send, is_past_the_burst, "a frame after the burst")
    sent.append(bench.send())
    bench.answer_to(sent[-1])
    bench.camera.send(burst[0], sent[-1])
    bench.answer_to(bench.send())
    answered = [stamp for stamp in map(stamp_of, bench.targets) if stamp in sent]
    assert answered == sorted(set(answered))
    assert 0 < len(answered) < len(burst)


def test_other_encodings_give_the_same_fruit(bench, shots):
    plain = frame_messages(shots[0])
    header, millimetres = plain["color"].header, shots[0].depth.values
    bgr = cv2.cvtColor(shots[0].color, cv2.COLOR_RGB2BGR)
    noisy = bgr.copy()
    noisy[:8] ^= 1  # One image, repeated, would be frozen.

    def found(encode, depth):
        colors = cycle([encode(bgr), encode(noisy)])
        return centers(bench, lambda: bench.send(color=next(colors), depth=depth))

    def raw(conversion, encoding):
        return lambda pixels: image_message(cv2.cvtColor(pixels, conversion), encoding, header)

    def packed(pixels, form="bgr8; png compressed bgr8", prefix=b""):
        data = array("B", prefix + cv2.imencode(".png", pixels)[1].tobytes())
        return CompressedImage(header=header, format=form, data=data)

    expected = pytest.approx(found(raw(cv2.COLOR_BGR2RGB, "rgb8"), plain["depth"]), abs=1e-3)
    metres = np.where(millimetres, millimetres / 1000, np.nan).astype(np.float32)
    depth = image_message(metres, "32FC1", header)
    assert found(raw(cv2.COLOR_BGR2BGRA, "bgra8"), depth) == expected

    for name in ("color", "depth"):
        replace_publisher(bench, name, CompressedImage)
    assert found(packed, packed(millimetres, "16UC1; compressedDepth png", bytes(12))) == expected


def test_calibration_and_transforms_that_were_latched_before_the_node_listened(bench, shots):
    replace_publisher(bench, "info", CameraInfo, qos=LATCHED)
    bench.camera.send({"info": bench.shot()["info"]})
    static = bench.node.create_publisher(TFMessage, "/tf_static", LATCHED)
    static.publish(TFMessage(transforms=[link("odom", shots[0].frame_id, shots[0].poses["odom"])]))
    bench.reconfigure()
    bench.see_fruit(lambda: bench.send(info=None, tf=None))
    bench.node.destroy_publisher(static)


def test_with_no_depth_topic_there_are_only_2d_detections(bench):
    boxes = bench.listen("~/detections", Detection2DArray)
    bench.reconfigure(depth_topic="")
    status = bench.hear("2D detections only", lambda: bench.send(depth=None, info=None, tf=None))
    bench.targets.clear()
    assert len(bench.answer_to(bench.send(), boxes).detections) >= 5
    assert (status.level, bench.is_ready, len(bench.targets)) == (DiagnosticStatus.OK, False, 0)
    bench.reconfigure(depth_topic=TOPICS.depth_topic)
