import base64
import errno
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import zipfile
from dataclasses import replace

import cv2
import numpy as np
import pytest

from picking_perception.core.camera import Camera
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Depth, Frame, LostFrame
from picking_perception.core.reasons import Reason
from picking_perception.reporting.pick_log import failures, writer
from picking_perception.reporting.pick_log.history import History
from picking_perception.reporting.pick_log.log import PickLog
from picking_perception.reporting.report import Report
from picking_perception.settings import Settings
from picking_perception.sources.pick_log.entries import entry_files, read_entry
from picking_perception.sources.recording import recorded_frames
from picking_perception.sources.registration import RegisteredDepth

from .making import FACING_Y, counted, seen

CAMERA = Camera(width=160, height=120, fx=100, fy=100, cx=80, cy=60, distortion=(0.01, 0, 0, 0, 0))
TARGET = {"id": 7, "frame_id": "odom", "center": [0.2, 1, 1.1], "diameter": 0.2}


def frame_of(seed, seconds=0):
    """Noise, which takes about 65 kB as an entry."""
    rng = np.random.default_rng(seed)
    return Frame(
        color=rng.integers(0, 256, (120, 160, 3), np.uint8),
        depth=Depth(rng.integers(0, 2**16, (120, 160), np.uint16), 0.0001),
        camera=CAMERA,
        stamp_ns=round(seconds * 1e9),
        poses={"odom": FACING_Y},
    )


FRAME = frame_of(0, 5)
GREY = replace(FRAME, color=np.full((120, 160, 3), (140, 100, 60), np.uint8))


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "log"


@pytest.fixture
def start(folder):
    logs = []

    def started(**settings):
        logs.append(PickLog(Settings(pick_log=str(folder), **settings)))
        logs[-1].flush()
        return logs[-1]

    yield started
    for log in logs:
        log.close()


def attempt(log, outcome="picked", frame=FRAME, arm="", **details):
    log.claimed(arm, TARGET, frame)
    log.ended(arm, outcome, frame, **details)
    log.flush()


def frames_in(path, warn=pytest.fail, **settings):
    return list(recorded_frames(path, Settings(**settings), warn))


def events_in(folder):
    return [read_entry(file).event for file in entry_files(folder)]


def test_a_frame_comes_back_as_a_still_with_its_camera_and_pose(start, folder):
    attempt(start(), frame=GREY)
    claim, end = frames_in(folder, target_frame="odom")
    assert (end.index, end.stamp_ns, end.logged_stamp_ns) == (1, None, 5 * 10**9)
    assert (claim.entry.target, claim.camera) == (TARGET, CAMERA)
    np.testing.assert_allclose(claim.color, GREY.color, atol=2)
    np.testing.assert_array_equal(claim.depth.values, FRAME.depth.values)
    np.testing.assert_array_equal(claim.poses["odom"], FACING_Y)
    assert claim.depth.metres_per_unit == 0.0001
    assert len(frames_in(end.file)) == 1
    assert frames_in(folder, depth_topic="")[0].depth is None
    assert "settings named: odom" in frames_in(folder, target_frame="map")[0].cause


def test_float_depth_keeps_its_holes_and_its_far_distances(start, folder):
    metres = np.resize(np.float32([0.12345, np.nan, np.inf, -1, 30]), (120, 160))
    attempt(start(), frame=replace(FRAME, depth=Depth(metres, 1.0)))
    depth = frames_in(folder)[0].depth
    found = depth.values[0, :5] * depth.metres_per_unit
    assert found == pytest.approx([0.12345, 0, 0, 0, 13.107], abs=1e-4)


def test_unaligned_depth_is_registered_on_replay_and_not_in_the_node(start, folder):
    shift = np.eye(4)
    shift[0, 3] = 0.05
    sensed = Depth(FRAME.depth.values[::2, ::2] // 100 + 500, 0.001)
    depth = RegisteredDepth(sensed, CAMERA.resized(80, 60), CAMERA, shift)
    attempt(start(), frame=replace(FRAME, depth=depth))
    assert "values" not in vars(depth)
    np.testing.assert_array_equal(frames_in(folder)[0].depth.values, depth.values)


def test_each_arms_attempts_and_each_change_of_settings_are_told(start, folder):
    log = start()
    log.claimed("left", TARGET, FRAME)
    log.claimed("right", TARGET | {"id": 8}, FRAME)
    log.reconfigure(Settings(pick_log=str(folder), tolerance=0.02))
    log.ended("left", "void", None, reason="person")
    log.ended("left", "released", FRAME)
    log.flush()
    history = History.read(entry_files(folder))
    assert [(a.arm, a.target["id"], a.outcome, a.reason) for a in history.attempts] == [
        ("left", 7, "void", "person"),
        ("right", 8, "unfinished", None),
    ]
    first, second = history.changes
    assert (first["settings"]["tolerance"], second["settings"]) == (0.01, {"tolerance": 0.02})
    warnings = []
    assert len(frames_in(folder, warnings.append)) == 2
    assert warnings == ["000000003-void.pick.zip was logged without its frame"]


def test_with_no_folder_it_only_counts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log, reasons = PickLog(Settings()), (None, Reason.UNSEEN, Reason.WOOD, Reason.WOOD)
    log.saw(FRAME, replace(seen(np.ones((4, 3)), scores=0.3), reasons=reasons))
    log.saw(FRAME, seen(np.ones((9, 3))).withheld("the image is black"))
    attempt(log, "failed")
    log.close()
    assert log.counts == dict.fromkeys(("picked", "released", "lapsed", "void"), "0") | {
        "attempts": "1",
        "failed": "1",
        "commonest refusals": "wood 50%, unseen 25%",
    }
    assert not list(tmp_path.iterdir())


def test_the_sample_is_of_unsure_frames_that_are_spaced_and_differ(start, folder):
    log = start(unsure_interval=10)
    shown = [(0, 0, 0.9), (1, 1, 0.3), (2, 5, 0.3), (1, 20, 0.3), (3, 21, 0.3), (4, 2, 0.3)]
    for seed, seconds, score in shown:
        log.saw(frame_of(seed, seconds), seen([(0, 1, 1)], scores=score))
        log.flush()
    assert [frame.logged_stamp_ns / 1e9 for frame in frames_in(folder)] == [1, 21, 2]


def test_the_bound_holds_across_restarts_and_costs_only_the_oldest_entries(start, folder):
    folder.mkdir()
    names = "notes.txt", "000000001-picked.pick.zip.bak", "0000000001-picked.pick.zip"
    for name in names:
        (folder / name).write_text("mine")
    for _ in range(3):
        log = start(pick_log_size=1)
        for _ in range(5):
            attempt(log)
            assert sum(file.stat().st_size for file in entry_files(folder)) <= 10**6
        log.close()
    numbers = [int(file.name[:9]) for file in entry_files(folder)]
    assert numbers == list(range(numbers[0], 31))
    assert len(numbers) > 10
    assert [(folder / name).read_text() for name in names] == ["mine"] * 3


def test_an_idle_day_does_not_push_the_attempts_out(start, folder):
    log = start(pick_log_size=1)
    attempt(log, "failed")
    for hour in range(24):
        log.saw(frame_of(hour, 3600 * hour), seen([(0, 1, 1)], scores=0.3))
        log.flush()
    events = events_in(folder)
    assert events[:3] == ["claimed", "failed", "unsure"]
    assert len(events) < 24


def test_a_full_disk_costs_entries_alone_and_the_log_recovers(start, folder, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    log, nearly_full = start(), shutil.disk_usage(folder)._replace(free=10**6)
    for fault, words in (
        ((os, "fsync", full), "No space left"),
        ((shutil, "disk_usage", lambda _: nearly_full), "only 1 MB free"),
    ):
        with monkeypatch.context() as patch:
            patch.setattr(*fault)
            attempt(log)
        assert words in log.trouble
    assert [file.name for file in folder.iterdir()] == [".pick_log.lock"]
    with pytest.raises(InputError, match="is empty"):
        frames_in(folder)
    attempt(log)
    assert (log.trouble, log.counts["pick log: entries lost"]) == (None, "4")
    assert events_in(folder) == ["claimed", "picked"]


def test_a_disk_that_hangs_holds_up_nobody_and_fills_no_memory(start, folder, monkeypatch):
    log, goes_on = start(), threading.Event()
    monkeypatch.setattr(os, "fsync", lambda _: goes_on.wait())
    monkeypatch.setattr(writer, "MOST_ENTRIES", 20)
    for _ in range(15):
        log.claimed("", TARGET, FRAME)
        log.ended("", "failed", FRAME)
    assert "does not keep up" in log.trouble
    goes_on.set()
    log.flush()
    assert len(frames_in(folder, lambda _: None)) == writer.MOST_FRAMES
    assert History.read(entry_files(folder)).outcomes == {"failed": 10}
    counts = log.counts
    assert (counts["pick log: entries lost"], counts["pick log: frames left out"]) == ("10", "12")


def test_a_second_node_keeps_out_until_the_first_has_gone(start, folder):
    first, second = start(), start()
    assert "another node" in second.trouble
    attempt(second, "failed")
    attempt(first)
    first.close()
    attempt(second, "released")
    assert events_in(folder) == ["claimed", "picked", "claimed", "released"]


def test_a_folder_that_is_unusable_or_moved_away_is_opened_again(start, folder, tmp_path):
    folder.write_text("a file")
    log = start()
    assert "check that it is a folder" in log.trouble
    folder.unlink()
    attempt(log)
    folder.rename(tmp_path / "morning")
    attempt(log, "failed")
    assert (log.trouble, events_in(folder)) == (None, ["claimed", "failed"])


KILLED_WHILE_WRITING = """
import os, signal, sys
from picking_perception.reporting.pick_log.log import PickLog
from picking_perception.settings import Settings

def killed(file):
    os.ftruncate(file, 100)
    os.kill(os.getpid(), signal.SIGKILL)

log = PickLog(Settings(pick_log=sys.argv[1]))
log.claimed("", {}, None)
log.flush()
os.fsync = killed
log.ended("", "picked", None)
log.flush()
"""


def test_a_kill_while_writing_leaves_a_log_that_opens_and_goes_on(start, folder):
    result = subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, folder])
    assert result.returncode == -signal.SIGKILL
    assert events_in(folder) == ["claimed"]
    attempt(start())
    assert History.read(entry_files(folder)).outcomes == {"picked": 1, "unfinished": 1}
    assert len(list(folder.iterdir())) == 4


def test_a_damaged_or_newer_entry_costs_its_frame_alone(start, folder):
    log = start()
    attempt(log)
    attempt(log)
    cut, flipped, newer, _ = entry_files(folder)
    cut.write_bytes(cut.read_bytes()[:5000])
    data = bytearray(flipped.read_bytes())
    data[10_000] ^= 1
    flipped.write_bytes(data)
    with zipfile.ZipFile(newer, "w") as archive:
        archive.writestr("entry.json", json.dumps({"version": 2}))
    *lost, whole = frames_in(folder)
    assert all(isinstance(each, LostFrame) for each in lost)
    assert ["is damaged" in each.cause for each in lost] == [True, True, False]
    assert "version 2" in lost[2].cause
    assert whole.index == 3
    assert History.read(entry_files(folder)).outcomes == {"picked": 2}


def test_the_report_rings_each_failed_target_and_keeps_names_as_text(start, folder, monkeypatch):
    log, aside = start(), FACING_Y.copy()
    aside[0, 3] = 0.5
    attempt(log, "void", reason="<i>")
    attempt(log, "picked")
    log.claimed("<i>", TARGET | {"label": "<i>"}, GREY)
    log.ended("<i>", "failed", replace(GREY, poses={"odom": aside}))
    log.flush()
    monkeypatch.setattr(failures, "MOST_PICTURED", 1)
    history = History.read(entry_files(folder))
    page = Report("log", {}, Settings()).write(folder, counted(), [], history).read_text()
    assert "<i>" not in page
    assert re.findall(r"<h3>(\w+).*: fruit #7", page) == ["failed", "void"]
    assert "replay 000000002-void.pick.zip alone" in page
    for jpeg, column in zip(re.findall(r'base64,([^"]+)', page), (100, 50), strict=True):
        picture = cv2.imdecode(np.frombuffer(base64.b64decode(jpeg), np.uint8), cv2.IMREAD_COLOR)
        assert np.argwhere(picture[..., 1] > 180).mean(axis=0) == pytest.approx((50, column), abs=1)
