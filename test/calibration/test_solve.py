from dataclasses import replace

import numpy as np
import pytest

from picking_perception.calibration.keyframes import BURST, MAX_BURSTS, KeyframeChooser
from picking_perception.calibration.solve import CalibrationError

from .synthetic import MOUNT, Trial, poses, swaying

NONE = (0, 0, 0)


def stop_and_go(times):
    stop, phase = np.divmod(times / 2, 1)
    share = np.clip(2 * phase - 1, 0, 1)
    return swaying()(0.7 * (stop + share**2 * (3 - 2 * share)))


GOOD = {
    "as specified": {},
    "already right": {"angle": 0, "shift": 0, "clock": 0, "depth": 1},
    "far off": {"angle": np.radians(20), "shift": 0.1, "clock": -0.2, "depth": 0.9},
    "a frame a second": {"rate": 1, "seconds": 30, "angle": np.radians(6), "clock": 0.08},
    "half of the boxes false": {"strays": 1, "missed": 0.4},
    "fruit come and go": {"path": swaying(speed=0.3), "row": (-1, 4), "fruit": 70},
    "stop and go": {"path": stop_and_go, "seconds": 20},
    "a breeze": {"wind": 0.003},
    "held": {"held": True, "angle": np.radians(6), "strays": 0.5, "seconds": 25},
}


@pytest.mark.parametrize("case", GOOD)
def test_the_true_calibration_is_found(case):
    trial = Trial(1, **GOOD[case])
    solution = trial.solved()
    assert trial.miss(solution) < min(0.002, solution.hand_eye_error)
    assert solution.hand_eye_error < 0.003
    assert solution.correction.time_offset == pytest.approx(trial.clock, abs=0.001)
    assert solution.correction.depth_factor == pytest.approx(trial.depth, abs=0.002)
    assert solution.correction.mount == pytest.approx(MOUNT, abs=0.002)


def test_the_errors_before_and_after_are_told():
    solution = Trial(angle=0, shift=0.02, clock=0, depth=1).solved()
    assert solution.error_before == pytest.approx(0.02, abs=0.001)
    assert solution.scatter_before > 2 * solution.scatter_after


def test_the_stated_error_covers_what_moves_all_fruit_at_once():
    trials = [Trial(seed, pose_noise=0.0015, rate=5) for seed in range(12)]
    misses, stated = np.transpose([(t.miss(s := t.solved()), s.hand_eye_error) for t in trials])
    assert np.median(misses) > Trial().solved().hand_eye_error
    assert (misses < stated).sum() >= 11
    assert np.median(stated) < 4 * np.median(misses)


def test_fruit_that_ride_with_the_camera_do_no_harm():
    trial, in_bin = Trial(), np.array([[-0.1, 0.12, 0.4], [0, 0.12, 0.4], [0.1, 0.13, 0.4]])
    keyframes = [
        replace(
            each,
            centers=np.vstack([each.centers, in_bin]),
            covariances=np.vstack([each.covariances, [1e-7 * np.eye(3)] * 3]),
        )
        for each in trial.keyframes()
    ]
    assert trial.miss(trial.solved(keyframes)) < 0.001


@pytest.mark.parametrize(("jump", "epoch"), [(0.06, 0), (0.015, 1)])
def test_a_jump_in_odometry_or_in_time_does_no_harm(jump, epoch):
    trial = Trial()
    keyframes = list(trial.keyframes())
    keyframes[30:] = [
        replace(each, path=poses([jump, 0, 0], NONE) @ each.path, epoch=epoch)
        for each in keyframes[30:]
    ]
    assert trial.miss(trial.solved(keyframes)) < 0.001


POSITION, ROTATION = "camera's position", "camera's rotation"
SCALE, CLOCK = "depth's scale", "clock's offset"
POOR = {
    "straight": (
        {"path": swaying(NONE, NONE, speed=0.1)},
        [f"{POSITION}: turn", f"{ROTATION} about the x axis", f"{CLOCK}: keep recording"],
    ),
    "on a floor, with noisy odometry": (
        {"path": swaying((0.2, 0.1, 0), (0, 0, 0.35)), "pose_noise": 0.001},
        [f"{POSITION} along the z axis of mount: also turn or tilt"],
    ),
    "no turn": ({"path": swaying(turn=NONE)}, [f"{POSITION}: turn"]),
    "no travel": ({"path": swaying(NONE)}, [f"{SCALE}: move"]),
    "held, no turn": ({"path": swaying(turn=NONE), "held": True}, [f"{POSITION}: turn"]),
    "tiny": ({"path": swaying((0.01,) * 3, (0.02,) * 3)}, [POSITION, ROTATION, SCALE]),
    "only at rest": (
        {"path": lambda times: swaying()(np.round(times)), "rate": 1, "seconds": 30},
        [CLOCK],
    ),
    "standing": ({"path": swaying(NONE, NONE)}, ["does not move", "--held"]),
}


@pytest.mark.parametrize("case", POOR)
def test_poor_motion_is_refused_for_just_what_it_hides(case):
    changes, phrases = POOR[case]
    with pytest.raises(CalibrationError) as refusal:
        Trial(**changes).solved()
    assert all(phrase in str(refusal.value) for phrase in phrases), refusal.value
    if case != "standing":
        assert str(refusal.value).count("; nor ") == len(phrases) - 1


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"wind": 0.06}, "still wander"),
        ({"clock": 0.32}, "add 0.3 to the setting time_offset"),
        ({"pose_noise": 0.005, "seconds": 5}, "places a fruit only to"),
        ({"fruit": 0}, "found again in only 0 frames"),
        ({"seconds": 1}, "found again in only 6 frames"),
    ],
)
def test_what_no_calibration_explains_is_refused(changes, cause):
    with pytest.raises(CalibrationError, match=cause):
        Trial(**changes).solved()


def test_a_long_recording_keeps_bounded_bursts_from_all_of_it():
    chooser, pose, numbers = KeyframeChooser(), np.eye(4), []
    for step in range(9000):
        pose = pose.copy()
        pose[0, 3] = 0.01 * step
        numbers.append(chooser.number_for(pose))
    kept = [number for number in numbers if number is not None and chooser.keeps(number)]
    assert BURST * MAX_BURSTS / 2 <= len(kept) <= BURST * MAX_BURSTS
    assert kept[0] == 0
    assert kept[-1] > 7000
    assert np.median(np.diff(kept)) == 1


def test_a_pause_gives_few_keyframes():
    chooser = KeyframeChooser()
    assert [chooser.number_for(np.eye(4)) for _ in range(5)] == [0, 1, 2, None, None]
