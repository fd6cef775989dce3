from dataclasses import replace

import numpy as np
import pytest

from picking_perception.core.reasons import Status
from picking_perception.picking.track import memory

AHEAD = np.array([0.0, 0.0, 0.7])
ROW = [(0.13 * i - 0.2, 0.1 * np.sin(2.3 * i), 0.7 + 0.12 * np.cos(1.7 * i)) for i in range(9)]


def test_a_fruit_waits_for_confirmation_unless_frames_are_judged_alone(make_stage, tracked):
    alone = make_stage(tracking=False)
    for stage in (tracked, alone):
        stage.fruit(AHEAD)
    statuses = [tracked.look().statuses[0].value for _ in range(3)]
    assert statuses == ["unconfirmed", "unconfirmed", "pickable"]
    assert alone.look().statuses == (Status.PICKABLE,)


def test_stills_are_unrelated(stage):
    stage.fruit(AHEAD)
    assert stage.still().ids[0] != stage.still().ids[0]
    assert stage.pipeline.census().statuses == (Status.PICKABLE,) * 2


def test_an_id_lasts_through_hiding_and_a_long_absence(tracked):
    tracked.fruit(AHEAD)
    first = tracked.look(frames=3).ids[0]
    leaf = tracked.leaf((0, 0, 0.6), 0.06, 0.06)
    assert not len(tracked.look(frames=5))
    tracked.remove(leaf)
    assert tracked.look().ids[0] == first
    away, nothing = tracked.render((20, 0, 0))
    for step in range(100):
        tracked.pipeline.process(replace(away, stamp_ns=tracked.now_ns + step), nothing)
    back = tracked.look(frames=2)
    assert (back.ids[0], back.statuses[0]) == (first, Status.PICKABLE)
    assert tracked.pipeline.census().count == 1


def test_a_swaying_fruit_is_followed(tracked):
    fruit, ids = tracked.fruit(AHEAD), set()
    for step in range(20):
        fruit.centers[0] = AHEAD + 0.015 * np.sin(0.5 * step) * np.array([1, 0, 0.5])
        targets = tracked.look()
        ids.add(targets.ids[0])
        assert np.linalg.norm(targets.centers[0] - fruit.centers[0]) < 0.005
    assert len(ids) == 1


def test_the_same_view_again_brings_no_certainty(tracked):
    tracked.fruit(AHEAD)
    frame, boxes = tracked.render()
    first, *_, last = (
        tracked.pipeline.process(replace(frame, stamp_ns=step), boxes) for step in range(30)
    )
    assert last.covariances == pytest.approx(first.covariances, rel=0.01, abs=1e-9)


def test_a_good_view_is_not_spoilt_by_a_poor_one(tracked):
    tracked.fruit(AHEAD)
    tracked.look(frames=3)
    tracked.leaf((0.012, 0, 0.62), 0.033, 0.08)
    targets = tracked.look()
    assert targets.statuses == (Status.OCCLUDED,)
    assert np.linalg.norm(targets.centers[0] - AHEAD) < 0.003


def test_camera_speed_widens_the_covariance_along_the_motion(make_stage):
    stage = make_stage(target_frame="rest", timing_error=0.02)
    stage.fruit(AHEAD)
    resting, moving = stage.look(frames=2), stage.look((0.05, 0, 0))
    growth = np.diag(moving.covariances[0] - resting.covariances[0])
    assert growth == pytest.approx([(0.5 * 0.02) ** 2, 0, 0], abs=3e-6)


def test_a_fruit_gone_from_plain_view_is_dropped_but_stays_counted(tracked):
    fruit = tracked.fruit(AHEAD)
    first = tracked.look(frames=3).ids[0]
    tracked.remove(fruit)
    tracked.look(frames=3)
    assert tracked.pipeline.census().ids.tolist() == [first]
    tracked.fruit(AHEAD)
    targets = tracked.look()
    assert (targets.ids[0], targets.statuses[0]) == (first + 1, Status.UNCONFIRMED)


def test_two_boxes_on_one_fruit_give_one_target(tracked):
    tracked.fruit(AHEAD)
    for _ in range(4):
        frame, boxes = tracked.render()
        twice = replace(boxes[np.array([0, 0])], boxes=boxes.boxes + np.array([[0], [2]]))
        targets = tracked.pipeline.process(frame, twice)
    assert targets.statuses.count(Status.PICKABLE) == 1
    assert tracked.pipeline.census().count == 1


@pytest.mark.parametrize("step", [0.03, 0.09])
def test_a_camera_that_moves_with_no_target_frame_keeps_ids_and_never_lags(stage, step):
    for center in ROW:
        stage.fruit(center)
    stops, ids = np.arange(0, 0.6, step), set()
    for x in (*stops, *stops[::-1]):
        targets = stage.look((x, 0, 0))
        offered = targets[np.array([status is Status.PICKABLE for status in targets.statuses])]
        gaps = np.linalg.norm(offered.centers[:, None] + (x, 0, 0) - np.array(ROW), axis=2)
        assert (gaps.min(axis=1) < 0.005).all()
        ids |= set(zip(gaps.argmin(axis=1), offered.ids, strict=True))
    assert len(ids) == stage.pipeline.census().count == len(ROW)


def test_a_jump_back_in_time_starts_afresh(tracked):
    tracked.fruit(AHEAD)
    first = tracked.look(frames=3).ids[0]
    tracked.now_ns = 0
    targets = tracked.look()
    assert targets.statuses == (Status.UNCONFIRMED,)
    assert targets.ids[0] > first


def test_a_long_row_is_counted_in_bounded_memory(make_stage, monkeypatch):
    monkeypatch.setattr(memory, "MOST_TRACKS", 50)
    stage = make_stage(target_frame="rest", confirm_frames=1)
    pair, shots = [stage.fruit((x, 0, 0.7)) for x in (-0.1, 0.1)], []
    for apart in (0, 0.1):
        pair[0].centers[0, 1], pair[1].centers[0, 1] = apart, -apart
        shots.append(stage.render())
    for step in range(300):
        frame, boxes = shots[step % 2]
        pose = np.eye(4)
        pose[0, 3] = 3 * step
        stage.pipeline.process(replace(frame, stamp_ns=step, poses={"rest": pose}), boxes)
    census = stage.pipeline.census()
    assert census.count == 600
    assert len(census) < 220
