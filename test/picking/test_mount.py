"""The watch on the camera's calibration."""

import cv2
import numpy as np
import pytest

from picking_perception.core.geometry import error_bounds, rigid


def turned(degrees, axis):
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(np.radians(degrees) * np.eye(3)[axis])[0]
    return pose


@pytest.fixture
def row(make_stage):
    def make(**settings):
        stage = make_stage(target_frame="rest", **settings)
        for n in range(10):
            stage.fruit((0.12 * n - 0.35, 0.13 * (n % 3 - 1), 0.7 + 0.05 * (n % 2)))
        stage.look(frames=3)
        return stage

    return make


def drive(stage, slip=0.0):
    for x in np.arange(0.05, 0.7, 0.05):
        stage.odometry_error[0] = slip * x
        targets = stage.look((x, 0, 0))
    return targets


def test_a_true_mount_is_checked_and_changes_nothing(row):
    stage = row()
    assert stage.pipeline.landmarks == 0
    assert None in drive(stage).reasons
    assert stage.pipeline.landmarks >= 6
    assert not stage.pipeline.warnings


@pytest.mark.parametrize("axis", [1, 2], ids=["yaw", "roll"])
def test_fruit_that_move_with_the_camera_widen_the_covariance_and_are_told_of(row, axis):
    stage = row()
    stage.mount_error = turned(2.0, axis)
    stage.pipeline.reset()
    targets = drive(stage)
    true = np.concatenate([thing.centers for thing in stage.things])
    errors = np.linalg.norm(targets.centers[:, None] - true, axis=2).min(axis=1)
    assert all(
        reason for reason, error in zip(targets.reasons, errors, strict=True) if error > 0.01
    )
    assert np.mean(error_bounds(targets.covariances) > errors) > 0.8
    assert "still fruit move with the camera" in " ".join(stage.pipeline.warnings)


def test_wheels_that_slip_are_told_of_but_do_not_stop_the_picking(row):
    stage = row(arm_frame="wrist")
    drive(stage, slip=0.03)
    stage.frame_ns = 10**9
    assert None in stage.look((0.65, 0, 0), frames=10).reasons
    (warning,) = stage.pipeline.warnings
    assert "odometry and depth disagree by" in warning


@pytest.mark.parametrize(("degrees", "axis"), [(1.2, 0), (4.0, 1), (3.0, 2)])
def test_a_knock_to_a_camera_that_stands_still_stops_the_picking_until_undone(row, degrees, axis):
    stage = row()
    stage.frame_ns = 200_000_000
    stage.look(frames=8)
    # Turning the world the other way is what leaves /tf as it was.
    still = [thing.centers for thing in stage.things]
    for thing in stage.things:
        thing.centers = thing.centers @ turned(degrees, axis)[:3, :3]
    targets = stage.look(frames=26)
    assert "knocked" in " ".join(stage.pipeline.warnings)
    far_off = np.linalg.norm(targets.centers[:, None] - np.concatenate(still), axis=2).min(1) > 0.01
    assert far_off.any()
    assert all(targets[far_off].reasons)
    for thing, centers in zip(stage.things, still, strict=True):
        thing.centers = centers
    stage.look(frames=9)
    assert not stage.pipeline.warnings


def move_world(stage, motion, frames):
    for _ in range(frames):
        for thing in stage.things:
            thing.centers = thing.centers @ motion[:3, :3].T + motion[:3, 3]
        stage.look()


@pytest.fixture
def at_rest(row):
    stage = row()
    stage.frame_ns = 200_000_000
    stage.look(frames=8)
    return stage


@pytest.mark.parametrize(("degrees", "axis", "frames"), [(2, 1, 8), (2, 0, 40), (12, 1, 1)])
def test_a_slow_or_large_knock_is_seen_and_outlasts_a_reset(at_rest, degrees, axis, frames):
    move_world(at_rest, turned(degrees / frames, axis), frames)
    assert all(at_rest.look(frames=12).reasons)
    at_rest.pipeline.reset()
    assert all(at_rest.look(frames=6).reasons)
    assert "knocked" in " ".join(at_rest.pipeline.warnings)


def shifted(x):
    return rigid(np.array([x, 0, 0]), np.zeros(3))


def test_a_platform_that_moves_with_no_odometry_is_no_knock(at_rest):
    move_world(at_rest, shifted(-0.025), 2)
    assert None in at_rest.look(frames=25).reasons
    assert not at_rest.pipeline.warnings


def test_a_sudden_shift_stops_the_picking_until_the_fruit_are_back_and_is_told_of(at_rest):
    move_world(at_rest, shifted(0.014), 1)
    assert all(at_rest.look(frames=25).reasons)
    move_world(at_rest, shifted(-0.0007), 20)
    assert None in at_rest.look(frames=45).reasons
    assert "slid on its mount" in at_rest.pipeline.warnings[0]
    at_rest.claim()
    at_rest.pipeline.report(True, at_rest.now_ns)
    at_rest.look()
    assert not at_rest.pipeline.warnings


def test_turning_the_watch_off_and_on_clears_a_knock(at_rest):
    move_world(at_rest, turned(2, 1), 1)
    assert all(at_rest.look(frames=25).reasons)
    for is_on in (False, True):
        at_rest.pipeline.reconfigure(at_rest.settings.updated({"watch_calibration": is_on}))
    assert None in at_rest.look(frames=10).reasons


def test_trees_that_lean_slowly_are_no_knock(at_rest):
    move_world(at_rest, shifted(0.002), 15)
    at_rest.look(frames=12)
    assert not at_rest.pipeline.warnings


@pytest.mark.parametrize("is_camera", [False, True])
def test_driving_on_tells_a_base_that_turned_from_a_knocked_camera(at_rest, is_camera):
    turn = turned(2.0, 1)
    move_world(at_rest, turn, 1)
    at_rest.look(frames=10)
    assert "knocked" in " ".join(at_rest.pipeline.warnings)
    for x in np.arange(0.05, 0.7, 0.05):
        # A knocked camera looks one way and is carried another.
        eye = turn[:3, :3] @ (x, 0, 0) if is_camera else np.array([x, 0, 0])
        at_rest.odometry_error = (x, 0, 0) - eye
        at_rest.look(eye)
    assert ("knocked" in " ".join(at_rest.pipeline.warnings)) == is_camera


def test_a_step_in_odometry_is_no_knock(row):
    stage = row()
    stage.frame_ns = 200_000_000
    stage.look(frames=8)
    stage.odometry_error[0] = 0.015
    stage.look(frames=10)
    assert not stage.pipeline.warnings


def test_a_run_of_failed_picks_is_told_of(row):
    stage = row()
    for _ in range(7):
        assert not stage.pipeline.warnings
        stage.claim()
        stage.pipeline.report(False, stage.now_ns)
        stage.look()
    assert "7 of the last 7 picks failed" in stage.pipeline.warnings[0]
