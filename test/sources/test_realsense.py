import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from picking_perception.core.camera import Camera
from picking_perception.core.errors import SettingsError
from picking_perception.settings import Settings
from picking_perception.sources.assembler import FrameAssembler
from picking_perception.sources.read_ahead import read_ahead
from picking_perception.sources.realsense import live
from picking_perception.sources.realsense.sdk import usb_context
from picking_perception.sources.recording import recorded_frames

from .making import pose
from .software_camera import SoftwareCamera

LENS = Camera(width=64, height=48, fx=60, fy=60, cx=31.5, cy=23.5)
MOUNT = pose((0.05, 0, 0), (0, 0, 0.02))
COLOR = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
DEPTH = np.full((48, 64), 9000, np.uint16)
DEPTH[20:28, 28:36] = 5000


def assert_registered(frame, distance):
    """The near square appears to the right of the middle, by the mount's parallax."""
    metres = frame.depth.values * frame.depth.metres_per_unit
    _, columns = np.nonzero(np.isclose(metres, distance))
    assert columns.mean() == pytest.approx(31.5 + 60 * 0.05 / distance, abs=0.6)


class Bench:
    def __init__(self, rs, **changes):
        self.rs, self.context = rs, usb_context()
        # A context lists a software device for as long as someone holds the news of it.
        plugged = self.plugged = []
        self.context.set_devices_changed_callback(
            lambda news: plugged.append(news.get_new_devices())
        )
        self.settings = Settings(**{"realsense_profile": "64x48x30", **changes})
        self.assembler = FrameAssembler(self.settings)

    def plug(self, **options):
        camera = SoftwareCamera(self.rs, LENS, LENS, MOUNT, **options)
        camera.device.add_to(self.context)
        return camera

    def open(self):
        return closing(
            live.RealSenseCamera(self.settings, self.assembler, lambda: None, self.context)
        )

    def frame_from(self, camera):
        def attempt():
            if all(sensor.get_active_streams() for sensor in camera.sensors):
                camera.send(COLOR, DEPTH, time.monotonic() * 1000)
            return self.assembler.newest_frame()

        return eventually(attempt)


def eventually(attempt):
    deadline = time.monotonic() + 30
    while not (result := attempt()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return result


@pytest.mark.parametrize(("unit", "sensors"), [(0.001, 2), (0.0001, 1)], ids=["D435", "D405"])
def test_the_camera_with_the_serial_gives_frames_in_its_own_unit(rs, unit, sensors):
    bench = Bench(rs, realsense_serial="_002")
    other, wanted = bench.plug(serial="001"), bench.plug(serial="002", unit=unit, sensors=sensors)
    started_ns = time.time_ns()
    with bench.open() as camera:
        frame = bench.frame_from(wanted)
        assert camera.problem is None
        assert not other.sensors[0].get_active_streams()
    assert not wanted.sensors[0].get_active_streams()
    np.testing.assert_array_equal(frame.color, COLOR)
    assert_registered(frame, 5000 * unit)
    assert started_ns < frame.stamp_ns < time.time_ns()


def test_an_unplugged_camera_is_reported_and_found_again(rs, monkeypatch):
    monkeypatch.setattr(live, "_SILENCE", 0.5)
    bench = Bench(rs)
    with bench.open() as camera:
        eventually(lambda: "no RealSense is plugged in" in camera.problem)
        first = bench.plug()
        bench.frame_from(first)
        bench.plugged.clear()
        eventually(lambda: "no RealSense is plugged in" in (camera.problem or ""))
        bench.assembler.newest_frame()  # The first camera's last.
        assert_registered(bench.frame_from(bench.plug(unit=0.0001)), 0.5)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({}, "plugged in are 1, 2"),
        ({"realsense_serial": "3"}, "realsense_serial is 3"),
        ({"realsense_serial": "1", "realsense_profile": "848x480x30"}, "it has 64x48x30"),
    ],
)
def test_a_wrong_choice_lists_what_there_is(rs, changes, words):
    bench = Bench(rs, **changes)
    plugged = [bench.plug(serial=serial) for serial in "12"]
    with bench.open() as camera:
        eventually(lambda: words in camera.problem)
        assert not any(each.sensors[0].get_active_streams() for each in plugged)


def test_a_malformed_profile_is_refused(rs):
    with pytest.raises(SettingsError, match="848x480x30"):
        Bench(rs, realsense_profile="VGA").open()


@pytest.fixture(scope="module")
def sdk_recording(rs, tmp_path_factory):
    path = tmp_path_factory.mktemp("sdk") / "d405.db3"
    camera = SoftwareCamera(rs, LENS, replace(LENS, fx=50, fy=50), MOUNT, unit=0.0001)
    recorder, heard = rs.recorder(str(path), camera.device), rs.frame_queue(2)
    sensors = recorder.sensors
    for sensor, profile in zip(sensors, camera.profiles, strict=True):
        sensor.open(profile)
        sensor.start(heard)
    for index in range(60):
        camera.send(COLOR + np.uint8(index), DEPTH, 1000 + 33.0 * index)
        heard.wait_for_frame(), heard.wait_for_frame()
        time.sleep(0.005)
    for sensor in sensors:
        sensor.stop()
        sensor.close()
    return path


def test_an_sdk_recording_gives_each_frame_once(sdk_recording):
    frames = list(recorded_frames(sdk_recording, Settings(), pytest.fail))
    assert [frame.stamp_ns for frame in frames] == [10**9 + 33 * 10**6 * i for i in range(60)]
    for frame in frames:
        np.testing.assert_array_equal(frame.color, COLOR + np.uint8(frame.index))
        assert_registered(frame, 0.5)


def test_an_sdk_recording_can_be_left_half_way(sdk_recording):
    with read_ahead(recorded_frames(sdk_recording, Settings(), pytest.fail)) as frames:
        assert next(frames).index == 0
