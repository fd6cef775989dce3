from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from picking_perception.core.frame import Frame, LostFrame
from picking_perception.settings import Settings
from picking_perception.sources.assembler import MAX_WAITING, FrameAssembler

from . import making
from .making import OPTICAL, SMALL, START_NS

MS = 10**6


class Rig:
    """Times are in milliseconds. Each depth image holds its own time, plus 1."""

    def __init__(self, calibrated=True, **changes):
        self.now = 0.0
        self.assembler = FrameAssembler(Settings(**changes), clock=lambda: self.now)
        if calibrated:
            self.assembler.add_camera_info(making.info())

    def color(self, time, level=None):
        pixels = np.full((6, 8, 3), 50 + time % 199 if level is None else level, np.uint8)
        self.assembler.add_color(making.image(pixels, "rgb8", START_NS + time * MS))

    def depth(self, time, frame=OPTICAL, shape=(6, 8), value=None):
        values = np.full(shape, time % 60_000 + 1 if value is None else value, np.uint16)
        self.assembler.add_depth(making.image(values, "16UC1", START_NS + time * MS, frame))

    def both(self, *times):
        for time in times:
            self.color(time)
            self.depth(time)

    def move(self, time, x):
        message = making.tf("odom", OPTICAL, START_NS + time * MS, making.pose((x, 0, 0)))
        self.assembler.add_transforms(message, static=False)

    def problem(self):
        self.now += 1
        assert self.assembler.newest_frame() is None
        return self.assembler.problem


def times_of(frame):
    return (frame.stamp_ns - START_NS) // MS, int(frame.depth.values[0, 0]) - 1


@st.composite
def stream(draw):
    period, start = draw(st.sampled_from([11, 17, 33, 66])), draw(st.integers(0, 70))
    # The first two show the pace, without which a nearer image cannot be foreseen.
    present = [True, True]
    present += draw(st.lists(st.sampled_from([True, True, False]), min_size=1, max_size=25))
    return [start + period * place for place, is_there in enumerate(present) if is_there]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(stream(), stream(), st.integers(-150, 150))
def test_each_image_pairs_with_the_nearest_depth_or_is_reported(colors, depths, depth_lag):
    rig, results = Rig(), []
    arrivals = [(t, "color", t) for t in colors] + [(t + depth_lag, "depth", t) for t in depths]
    for _, kind, time in sorted(arrivals):
        getattr(rig, kind)(time)
        results += rig.assembler.frames()
    results += rig.assembler.frames(final=True)
    assert [result.index for result in results] == list(range(len(colors)))
    for time, result in zip(colors, results, strict=True):
        nearest = min((abs(depth - time) for depth in depths), default=np.inf)
        if nearest > 20:
            assert isinstance(result, LostFrame)
        else:
            assert abs(times_of(result)[1] - time) == nearest


@settings(max_examples=100, derandomize=True, deadline=None)
@given(stream(), stream(), st.integers(-150, 150), st.integers(1, 7))
def test_live_frames_come_once_in_order_and_all_are_accounted_for(colors, depths, lag, pace):
    rig, taken = Rig(), []
    arrivals = [(t, "color", t) for t in colors] + [(t + lag, "depth", t) for t in depths]
    for place, (arrival, kind, time) in enumerate(sorted(arrivals)):
        rig.now = arrival / 1000
        getattr(rig, kind)(time)
        if place % pace == 0:
            taken.append(rig.assembler.newest_frame())
    rig.now += 1
    pairs = [times_of(frame) for frame in (*taken, rig.assembler.newest_frame()) if frame]
    assert [color for color, _ in pairs] == sorted({color for color, _ in pairs})
    assert all(abs(color - depth) <= 20 for color, depth in pairs)
    assert len(pairs) + rig.assembler.dropped + rig.assembler.lost == len(colors)


def test_the_node_gets_the_newest_complete_frame():
    rig = Rig()
    rig.both(0, 33, 66)
    rig.color(100)
    assert times_of(rig.assembler.newest_frame()) == (66, 66)
    assert (rig.assembler.newest_frame(), rig.assembler.dropped) == (None, 2)


def test_depth_a_few_milliseconds_early_needs_no_wait():
    rig = Rig()
    rig.depth(0)
    rig.color(4)
    assert times_of(rig.assembler.newest_frame()) == (4, 0)


def test_a_frame_waits_for_its_own_transform():
    rig = Rig(target_frame="odom")
    rig.move(0, 0.0)
    rig.both(5)
    assert rig.assembler.newest_frame() is None
    rig.move(20, 1.0)
    assert rig.assembler.newest_frame().poses["odom"][0, 3] == pytest.approx(0.25)


def test_a_transform_that_comes_too_late_gives_no_stale_frame():
    rig = Rig(target_frame="odom")
    rig.move(0, 0.0)
    rig.both(5)
    assert "ends 0.005 s before the image" in rig.problem()
    rig.move(20, 1.0)
    assert rig.assembler.newest_frame() is None


def test_without_a_depth_topic_colour_is_enough():
    rig = Rig(calibrated=False, depth_topic="", target_frame="odom")
    rig.color(0)
    assert rig.assembler.newest_frame().depth is None


def test_what_is_missing_is_named():
    rig = Rig(calibrated=False)
    assert "no colour image" in rig.problem()
    rig.color(0)
    assert "no depth image" in rig.problem()
    rig.both(33)
    assert "no camera_info" in rig.problem()
    rig.assembler.add_camera_info(replace(making.info(), k=np.zeros(9)))
    rig.both(66)
    assert "not calibrated" in rig.problem()
    rig.color(150)
    assert "depth comes late or has stopped" in rig.problem()
    rig.color(3000)
    assert "clocks differ" in rig.problem()
    rig.assembler.add_camera_info(making.info())
    rig.both(3033)
    assert rig.assembler.newest_frame()
    assert rig.assembler.problem is None


def test_unaligned_depth_is_refused_until_it_can_be_registered():
    rig = Rig()
    for time, words in ((0, "not aligned.*camera_info"), (33, "not aligned.*no transform")):
        rig.color(time)
        rig.depth(time, "depth_optical")
        assert all(part in rig.problem() for part in words.split(".*"))
        rig.assembler.add_depth_camera_info(making.info(frame="depth_optical"))
    mount = making.tf(OPTICAL, "depth_optical", 0, making.pose((0, 0, 0.05)))
    rig.assembler.add_transforms(mount, static=True)
    rig.color(66)
    rig.depth(66, "depth_optical", value=1000)
    depth = rig.assembler.newest_frame().depth
    assert depth.values[3, 4] * depth.metres_per_unit == pytest.approx(1.05)


def test_depth_with_the_same_frame_but_another_lens_is_registered():
    rig = Rig()
    rig.assembler.add_depth_camera_info(making.info(replace(SMALL, fx=40, fy=40)))
    rig.both(999)
    values = rig.assembler.newest_frame().depth.values
    assert (values[3, 4], values[0, 0]) == (pytest.approx(1), 0)


def test_aligned_depth_may_be_smaller_but_not_of_another_shape():
    rig = Rig()
    rig.color(0)
    rig.depth(0, shape=(3, 4))
    assert rig.assembler.newest_frame().depth.values.shape == (6, 8)
    rig.color(33)
    rig.depth(33, shape=(3, 8))
    assert "not aligned" in rig.problem()


def test_a_repeated_or_late_image_is_not_processed():
    rig = Rig()
    rig.both(0, 33, 33, 0, 66)
    frames = [result for result in rig.assembler.frames() if isinstance(result, Frame)]
    assert [(frame.index, frame.epoch) for frame in frames] == [(0, 0), (1, 0), (4, 0)]


@pytest.mark.parametrize("restart", [0, 50_000])
def test_a_jump_in_time_starts_afresh(restart):
    rig = Rig(target_frame="odom")
    for time in range(0, 1000, 100):
        rig.move(time, 1.0)
        rig.both(time)
    assert rig.assembler.newest_frame().epoch == 0
    rig.both(restart, restart + 100)
    assert rig.assembler.newest_frame() is None
    rig.move(restart, 2.0)
    frame = rig.assembler.newest_frame()
    assert (frame.epoch, frame.poses["odom"][0, 3]) == (1, 2)


@pytest.mark.parametrize("stray", [-50_000, 50_000])
def test_one_bad_stamp_costs_its_frame_alone(stray):
    rig = Rig()
    rig.both(0)
    rig.color(stray)
    rig.both(66)
    frames = [result for result in rig.assembler.frames() if isinstance(result, Frame)]
    assert [(frame.index, frame.epoch) for frame in frames] == [(0, 0), (2, 0)]


def test_a_lone_frame_after_a_jump_is_not_held_for_ever():
    rig = Rig()
    rig.both(9000, 0)
    rig.now += 1
    assert times_of(rig.assembler.newest_frame()) == (0, 0)


def test_a_camera_that_was_away_is_no_jump():
    rig = Rig()
    rig.both(0)
    rig.now += 30
    rig.both(30_000)
    assert rig.assembler.newest_frame().epoch == 0


def test_images_that_never_complete_are_not_hoarded():
    rig, lost = Rig(), []
    for time in range(100):
        rig.color(time)
        lost += rig.assembler.frames()
    assert len(lost) == 100 - MAX_WAITING


def test_the_colour_calibration_never_stands_in_for_the_depth_sensors():
    rig = Rig()
    rig.assembler.add_depth_camera_info(making.info())
    rig.assembler.add_transforms(making.tf(OPTICAL, "ir", 0, making.pose()), static=True)
    rig.color(0)
    rig.depth(0, "ir")
    assert "no camera_info of its own" in rig.problem()
