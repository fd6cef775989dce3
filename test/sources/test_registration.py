from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from picking_perception.core.camera import Camera
from picking_perception.core.frame import Depth
from picking_perception.settings import Settings
from picking_perception.sources.recording import recorded_frames
from picking_perception.sources.registration import RegisteredDepth

from .making import pose
from .software_camera import SoftwareCamera


def random_camera(rng, distortion=()):
    width, height = [(160, 120), (212, 118), (424, 240)][rng.integers(3)]
    fx, fy = width * rng.uniform(0.5, 0.8) * rng.uniform(0.99, 1.01, 2)
    cx, cy = rng.uniform(0.47, 0.53, 2) * (width, height)
    return Camera(width=width, height=height, fx=fx, fy=fy, cx=cx, cy=cy, distortion=distortion)


def random_depth(rng, camera):
    """Noisy discs before a wall, with holes."""
    depth = np.full((camera.height, camera.width), 2000, np.uint16)
    for x, y, radius, distance in rng.integers((0, 0, 1, 200), (*depth.T.shape, 20, 1900), (25, 4)):
        cv2.circle(depth, (int(x), int(y)), int(radius), int(distance), -1)
    depth += rng.integers(0, 20, depth.shape, np.uint16)
    return depth * (rng.random(depth.shape) > 0.1)


def aligned_by_sdk(rs, depth, depth_camera, camera, color_from_depth):
    device = SoftwareCamera(rs, camera, depth_camera, color_from_depth)
    device.device.create_matcher(rs.matchers.default)
    frames = rs.syncer(8)
    for sensor, profile in zip(device.sensors, device.profiles, strict=True):
        sensor.open(profile)
        sensor.start(frames)
    for time in (0.0, 33.0, 66.0):  # The syncer passes each stream's first frame on by itself.
        device.send(np.zeros((camera.height, camera.width, 3), np.uint8), depth, time)
    pair = next(found for found in iter(frames.wait_for_frames, None) if found.size() == 2)
    aligned = rs.align(rs.stream.color).process(pair)
    result = np.array(aligned.get_depth_frame().get_data())
    for sensor in device.sensors:
        sensor.stop()
        sensor.close()
    return result


def share_that_differs(values, expected, camera, color_from_depth):
    """By over a millimetre, once measured along the depth sensor's axis as the SDK leaves it.

    The first row and column are left out: the SDK rounds pixels outside the image into them.
    """
    assert (expected > 0).mean() > 0.3
    pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), axis=-1)
    points = camera.rays(pixels) * values[..., None] - color_from_depth[:3, 3]
    millimetres = points @ color_from_depth[:3, 2] * 1000 * (values > 0)
    return (np.abs(millimetres - expected) > 1)[1:, 1:].mean()


@pytest.mark.parametrize("seed", range(12))
def test_registration_equals_the_sdks_align(rs, seed):
    rng = np.random.default_rng(seed)
    distortion = (-0.05, 0.06, 0.001, -0.001, -0.02) if seed % 3 == 0 else ()
    # Colour is the finer grid, as on a RealSense. Otherwise the SDK's x86 and plain code disagree.
    depth_camera, zoom = random_camera(rng), rng.uniform(1.1, 1.5)
    camera = replace(
        depth_camera, fx=depth_camera.fx * zoom, fy=depth_camera.fy * zoom, distortion=distortion
    )
    camera = camera.resized(*[(424, 240), (640, 360)][seed % 2])
    mount = pose(rng.normal(0, (0.03, 0.003, 0.002)), rng.normal(0, 0.01, 3))
    depth = random_depth(rng, depth_camera)
    expected = aligned_by_sdk(rs, depth, depth_camera, camera, mount)
    values = RegisteredDepth(Depth(depth, 0.001), depth_camera, camera, mount).values
    # The SDK's lens formula differs from ROS's in its second-order terms.
    assert share_that_differs(values, expected, camera, mount) < (0.003 if distortion else 0.0001)


def test_the_real_recording_equals_the_sdks_align(rs, shared_data):
    path = shared_data / "realsense" / "single_depth_color_640x480.bag"
    (frame,) = recorded_frames(path, Settings(), lambda _: None)
    device = rs.context('{"dds": false}').load_device(str(path))
    depth, color = (s.get_stream_profiles()[0].as_video_stream_profile() for s in device.sensors)
    lens, extrinsics = depth.get_intrinsics(), depth.get_extrinsics_to(color)
    own = Camera(width=640, height=480, fx=lens.fx, fy=lens.fy, cx=lens.ppx, cy=lens.ppy)
    mount = pose(extrinsics.translation)
    mount[:3, :3] = np.reshape(extrinsics.rotation, (3, 3)).T
    expected = aligned_by_sdk(rs, frame.depth.as_sensed.values, own, frame.camera, mount)
    assert share_that_differs(frame.depth.values, expected, frame.camera, mount) < 0.0001


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(0, 10**6))
def test_registering_in_parts_equals_registering_everything(seed):
    rng = np.random.default_rng(seed)
    depth_camera = random_camera(rng, (0.1, -0.05, 0, 0, 0))
    camera = random_camera(rng, (-0.2, 0.05, 0.001, 0, 0))
    mount = pose(rng.normal(0, 0.04, 3), rng.normal(0, 0.08, 3))
    arguments = Depth(random_depth(rng, depth_camera), 0.001), depth_camera, camera, mount
    whole, lazy = RegisteredDepth(*arguments).values, RegisteredDepth(*arguments)
    for count in (0, 1, 20, 200):
        indices = rng.integers(whole.size, size=(count, 2))
        np.testing.assert_array_equal(lazy.at(indices), whole.ravel()[indices])


@pytest.mark.parametrize("turn", [(0.1, 0, 0), (0, -0.1, 0), (0, 0, np.pi), (0, 0, np.pi / 2)])
def test_a_wall_keeps_its_true_distance_from_a_turned_sensor(turn):
    camera = Camera(width=160, height=120, fx=150, fy=150, cx=79.5, cy=59.5)
    mount = pose((0.03, 0, 0.004), turn)
    pixels = np.stack(np.meshgrid(np.arange(160), np.arange(120)), axis=-1)
    metres = ((1 - mount[2, 3]) / (camera.rays(pixels) @ mount[2, :3])).astype(np.float32)
    metres[:3, 0] = np.nan, np.inf, -1
    values = RegisteredDepth(Depth(metres, 1.0), camera, camera, mount).values
    np.testing.assert_allclose(values[40:80, 60:100], 1, atol=1e-5)
