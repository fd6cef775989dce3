"""What camera drivers really send: other units, other image types, spare calibrations, delays."""

from dataclasses import replace

import numpy as np
import pytest
from rosbags.typesys import get_types_from_msg

from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame
from picking_perception.settings import Settings
from picking_perception.sources.calibration import camera_from_info
from picking_perception.sources.decoding import decode_depth
from picking_perception.sources.recording import recorded_frames

from . import making
from .making import COLOR, DEPTH, INFO, SMALL, write_bag
from .test_assembler import Rig, times_of

PICTURE = np.full((6, 8, 3), 90, np.uint8)
COUNTS = np.full((6, 8), 5000, np.uint16)
making.STORE.register(get_types_from_msg("string encoding", "ffmpeg_msgs/msg/FFMPEGPacket"))


def frames_of(tmp_path, messages, **settings):
    usual = {INFO: making.info(), COLOR: making.image(PICTURE, "rgb8")}
    records = [(1, topic, message) for topic, message in (usual | messages).items() if message]
    return list(recorded_frames(write_bag(tmp_path / "bag", records), Settings(**settings), print))


@pytest.mark.parametrize(
    "depth",
    [
        making.image(COUNTS, "16UC1"),
        making.compressed_depth(COUNTS),
        making.image(np.float32(COUNTS / 10000), "32FC1"),
    ],
)
def test_depth_unit_scales_counts_and_leaves_metres(tmp_path, depth):
    (frame,) = frames_of(tmp_path, {DEPTH: depth}, depth_unit=0.0001)
    assert frame.depth.values[0, 0] * frame.depth.metres_per_unit == pytest.approx(0.5)


@pytest.mark.parametrize(
    "spare", [replace(making.info(), k=np.zeros(9)), making.info(replace(SMALL, width=20))]
)
def test_aligned_depth_needs_no_calibration_of_its_own(tmp_path, spare):
    messages = {
        DEPTH: making.image(COUNTS, "16UC1"),
        DEPTH.replace("image_raw", "camera_info"): spare,
    }
    (frame,) = frames_of(tmp_path, messages)
    assert isinstance(frame, Frame)
    np.testing.assert_array_equal(frame.depth.values, COUNTS)


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ({DEPTH: making.image(PICTURE, "rgb8")}, "aligned_depth.*rgb8.*colourised"),
        (
            {
                COLOR: None,
                "/depth_camera/image": making.image(PICTURE, "rgb8"),
                "/depth_camera/depth/image": making.image(PICTURE, "bgr8"),
            },
            "/depth/image .*colourised",
        ),
        (
            {COLOR: None, "/video": making.new("ffmpeg_msgs/FFMPEGPacket", "h264")},
            "/video is ffmpeg_msgs/msg/FFMPEGPacket.*republish",
        ),
    ],
)
def test_a_bag_of_other_image_types_says_which(tmp_path, messages, words):
    with pytest.raises(InputError, match=words):
        frames_of(tmp_path, messages)


def test_video_and_colourised_depth_are_named_in_a_live_stream_too(tmp_path):
    (lost,) = frames_of(tmp_path, {COLOR: making.compressed(b"\0\0\1", "h264")}, depth_topic="")
    assert "compressed as 'h264'" in lost.cause
    with pytest.raises(InputError, match="colourised"):
        decode_depth(making.image(PICTURE, "rgb8"))


def test_a_stereo_pairs_second_camera_needs_a_frame_of_its_own():
    shared, own = making.info(frame="left_optical"), making.info(frame="right_optical")
    shared.p[3] = own.p[3] = -0.12 * SMALL.fx
    assert camera_from_info(own, rectified=True) == camera_from_info(shared) == SMALL
    with pytest.raises(InputError, match="baseline"):
        camera_from_info(shared, rectified=True)


def test_a_region_that_is_rectified_elsewhere_is_refused():
    message = making.info(replace(SMALL, distortion=(0.2,)), region=(1, 1, 4, 4))
    message.roi.do_rectify = True
    assert camera_from_info(message).cx == SMALL.cx - 1
    with pytest.raises(InputError, match="do_rectify"):
        camera_from_info(message, rectified=True)


def play(rig, *, color_delay=0, depth_delay=0, period=33):
    """The pairs of times that a live stream gives, if each kind comes that many ms late."""
    delays = {"color": color_delay, "depth": depth_delay}
    times, frames = range(0, 2000, period), []
    for arrival, kind, time in sorted((t + d, k, t) for t in times for k, d in delays.items()):
        if arrival < times[-1]:
            rig.now = arrival / 1000
            getattr(rig, kind)(time)
            frames.append(rig.assembler.newest_frame())
    return [times_of(frame) for frame in frames if frame]


def test_the_advice_for_late_depth_cures_it():
    rig = Rig()
    assert not play(rig, depth_delay=350)
    assert "max_stamp_difference" not in rig.assembler.problem
    advised = float(rig.assembler.problem.partition("raise max_wait")[2].split()[-2])
    pairs = play(Rig(max_wait=advised), depth_delay=350)
    assert len(pairs) > 45
    assert all(color == depth for color, depth in pairs)


def test_late_colour_is_not_blamed_on_the_stamps():
    rig = Rig()
    play(rig, color_delay=500, period=11)
    assert "colour comes so late" in rig.assembler.problem


def test_a_wider_tolerance_is_advised_only_for_streams_that_are_out_of_step():
    synchronised, free = Rig(), Rig()
    synchronised.both(0)
    assert synchronised.assembler.newest_frame()
    for rig in (synchronised, free):
        rig.color(33)
        rig.depth(66)
    assert "its own depth image is missing" in synchronised.problem()
    assert "max_stamp_difference" in free.problem()
