"""The settings that `calibrate` finds act once, and alike on every source."""

import numpy as np
import pytest

from picking_perception.settings import Settings
from picking_perception.sources.assembler import FrameAssembler
from picking_perception.sources.recording import recorded_frames
from picking_perception.sources.transforms import TransformBuffer

from . import making
from .making import OPTICAL, START_NS

MS = 10**6


def assembler_with(depth_lag_ms=0, **changes):
    """It holds one frame, of a wall at 1 m."""
    assembler = FrameAssembler(Settings(target_frame="odom", **changes), clock=lambda: 0.0)
    assembler.add_camera_info(making.info())
    assembler.add_color(making.image(np.zeros((6, 8, 3), np.uint8), "rgb8", START_NS))
    wall = np.full((6, 8), 1000, np.uint16)
    for later in (0, 100):
        assembler.add_depth(making.image(wall, "16UC1", START_NS + (depth_lag_ms + later) * MS))
    return assembler


def advance(assembler, time_ms, z):
    message = making.tf("odom", OPTICAL, START_NS + time_ms * MS, making.pose((0, 0, z)))
    assembler.add_transforms(message, static=False)


@pytest.mark.parametrize("offset", [-0.03, 0.04])
def test_transforms_are_taken_at_the_offset_and_the_stamp_is_kept(offset):
    assembler = assembler_with(time_offset=offset)
    advance(assembler, -100, -0.1)
    advance(assembler, round(1000 * offset) - 1, offset - 0.001)
    assert assembler.newest_frame() is None
    advance(assembler, 100, 0.1)
    frame = assembler.newest_frame()
    assert frame.stamp_ns == START_NS
    assert frame.poses["odom"][2, 3] == pytest.approx(offset)


def test_late_depth_is_corrected_and_then_moved_by_the_motion_at_the_offset():
    assembler = assembler_with(10, time_offset=0.05, depth_correction=1.1)
    for time_ms, z in ((-50, 0), (50, 0), (100, 0.1)):
        advance(assembler, time_ms, z)
    depth = assembler.newest_frame().depth
    assert depth.values[3, 4] * depth.metres_per_unit == pytest.approx(1.1 + 0.02)


def test_a_bag_and_a_folder_have_their_depth_corrected_alike(scene, tmp_path):
    recordings = making.write_bag(tmp_path / "bag", scene.records()), tmp_path / "folder"
    scene.write_folder(recordings[1])
    for recording in recordings:
        frame, *_ = recorded_frames(recording, Settings(depth_correction=0.98), pytest.fail)
        metres = frame.depth.values * frame.depth.metres_per_unit
        np.testing.assert_allclose(metres, scene.depths[0] * 0.00098)


def test_a_cubic_follows_a_curve_that_straight_lines_cut():
    def on_circle(time_ms):
        angle = 3.0 + time_ms / 500
        return making.pose((np.cos(angle), np.sin(angle), 0), (0, 0, angle))

    transforms = TransformBuffer()
    for time_ms in range(0, 301, 50):
        link = making.link("odom", OPTICAL, START_NS + time_ms * MS, on_circle(time_ms))
        transforms.add(link, static=False)
    for time_ms in (75, 120, 225):
        straight, cubic = (
            transforms.lookup("odom", OPTICAL, START_NS + time_ms * MS, cubic=is_cubic)
            for is_cubic in (False, True)
        )
        assert np.abs(straight - on_circle(time_ms)).max() > 1e-3
        assert np.abs(cubic - on_circle(time_ms)).max() < 1e-5
