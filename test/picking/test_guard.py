"""What empties a live claim, and what does not."""

from dataclasses import replace

import numpy as np
import pytest

from picking_perception.core.reasons import Status
from picking_perception.core.scene import Material

PLACE = np.array([0.0, 0.0, 0.7])
IN_PATH = np.array([0.0, 0.0, 0.58])


@pytest.fixture
def holding(make_stage):
    def make(others=(), **settings):
        stage = make_stage(target_frame="rest", approach_cone=0.0, **settings)
        stage.apple = stage.fruit(PLACE)
        for place in others:
            stage.fruit(place)
        stage.look(frames=3)
        assert stage.claim().centers[0] == pytest.approx(PLACE, abs=0.002)
        return stage

    return make


@pytest.mark.parametrize(
    ("enter", "reason"),
    [
        (lambda stage: stage.branch(IN_PATH), "wood"),
        (lambda stage: stage.add(IN_PATH, (0.3, 0.002, 0.002), (60, 125, 50)), "wood"),
        (
            lambda stage: stage.add(IN_PATH + (0.05, 0, 0), (0.04, 0.008, 0.008), (220, 165, 135)),
            "wood",
        ),
        (lambda stage: stage.add(IN_PATH, (0.2, 0.045, 0.03), (220, 165, 135)), "wood"),
        (lambda stage: stage.hand(IN_PATH + (0.25, 0, 0)), "person"),
    ],
    ids=["a branch", "a green wire", "a finger", "a forearm that hides it all", "a hand nearby"],
)
def test_what_is_in_the_way_empties_the_claim_while_it_is_there(holding, enter, reason):
    stage = holding()
    thing = enter(stage)
    for _ in range(4):
        stage.look()
        assert (stage.claimed, stage.obstacle) == (None, reason)
    stage.remove(thing)
    stage.look(frames=2)
    assert stage.claimed.centers[0] == pytest.approx(PLACE, abs=0.002)


@pytest.mark.parametrize(
    "enter",
    [
        lambda stage: stage.gripper(IN_PATH, 0.04),
        lambda stage: stage.leaf(PLACE - (0.01, 0, 0.06), 0.03, 0.04),
        lambda stage: stage.branch((0, 0, 0.4), radius=0.03),
        lambda stage: stage.hand((0.5, 0, 0.9)),
    ],
    ids=["the arm", "a leaf", "wood that only hides the path", "a hand far off"],
)
def test_what_leaves_the_claim_alone(holding, enter):
    stage = holding(keep_out=("wrist -0.05 -0.05 0.53 0.05 0.05 0.625",))
    enter(stage)
    for _ in range(4):
        stage.look()
        assert stage.claimed.centers[0] == pytest.approx(PLACE, abs=0.003)


def test_a_claim_follows_no_further_than_was_checked(holding):
    stage = holding()
    for _ in range(30):
        stage.apple.centers[0, 0] += 0.004
        stage.look()
        assert stage.claimed is None or abs(stage.claimed.centers[0, 0]) < 0.016
    assert stage.obstacle == "moved"


def test_a_claim_does_not_follow_out_of_the_workspace(holding):
    stage = holding(workspace="rest -1 -1 0 0.004 1 1")
    stage.apple.centers[0, 0] += 0.01
    stage.look(frames=4)
    assert stage.obstacle == "reach"


def test_a_fruit_that_starts_to_swing_is_withdrawn_even_in_mid_swing(holding):
    stage, held = holding(), []
    for step in range(30):
        stage.apple.centers[0, 0] = 0.012 * np.sin(0.44 * step)
        stage.look()
        held.append(stage.claimed is not None)
    assert not any(held[10:])


@pytest.mark.parametrize("behind", ["a leaf just behind", "the sky"])
def test_a_fallen_fruit_is_withdrawn_at_once(holding, behind):
    stage = holding(others=[(0.3, 0, 0.9)])
    stage.remove(stage.apple)
    if behind == "the sky":
        stage.add(
            (0, 0, 1.5), (0.2, 0.2, 0.01), (200, 220, 250), material=Material.SKY
        ).has_depth = False
    else:
        stage.leaf(PLACE + (0, 0, 0.01), 0.05, 0.05)
    stage.look()
    assert stage.obstacle == "gone"
    stage.look(frames=2)
    stage.gripper((0, 0, 0.3), 0.05)
    stage.look(frames=4)
    assert stage.claimed is None


@pytest.mark.parametrize(
    "keep_out",
    [(), ("rest -1 -1 0.6 1 1 0.9",), ("wrist -0.05 -0.05 -0.05 0.05 0.05 0.05",)],
    ids=["no box", "a box behind the fruit", "a box round the camera"],
)
def test_a_twig_that_is_too_near_to_measure_empties_the_claim(make_stage, keep_out):
    stage = make_stage(target_frame="rest", approach_cone=0.0, keep_out=keep_out)
    stage.fruit((0, 0, 0.35))
    stage.look(frames=3)
    stage.claim()
    stage.branch((0, 0.012, 0.18), radius=0.002)
    stage.look()
    assert stage.obstacle == "wood"


def test_a_fruit_that_moves_while_mostly_hidden_is_withdrawn(holding):
    stage = holding()
    stage.gripper((-0.012, 0, 0.35), 0.027)
    stage.look(frames=2)
    assert stage.claimed is not None
    stage.apple.centers[0, 1] += 0.026
    stage.look(frames=2)
    assert stage.claimed is None


def test_any_fault_but_blindness_empties_the_claim(holding):
    stage = holding()
    frame, detections = stage.render()
    stage.pipeline.process(replace(frame, fault="the frame is not optical"), detections)
    assert stage.obstacle == "untrusted"


@pytest.mark.parametrize("others", [[], [(0.2, 0, 0.8), (-0.2, 0.1, 0.85), (0.1, -0.15, 0.9)]])
@pytest.mark.parametrize("jump", [(0.06, 0, 0), (0, 0.03, 0.05), (1.5, 0, 0)], ids=str)
def test_a_jump_in_odometry_ends_the_claim_and_counts_no_fruit_again(holding, others, jump):
    stage = holding(others)
    ids = set(stage.look().ids)
    stage.odometry_error = np.array(jump)
    stage.look()
    assert (stage.claimed, stage.obstacle) == (None, "jumped")
    assert set(stage.look(frames=6).ids) == ids
    assert stage.claimed is None
    stage.pipeline.report(False, stage.now_ns)
    targets = stage.look()
    assert set(targets.statuses) == {Status.PICKABLE}
    census = stage.pipeline.census()
    assert census.count == len(ids)
    for centers in (targets.centers, census.centers):
        assert np.linalg.norm(centers - (PLACE + jump), axis=1).min() < 0.003


@pytest.mark.parametrize("frame_ns", [100_000_000, 250_000_000])
def test_a_jump_is_seen_by_the_base_while_the_arm_hides_the_fruit(holding, frame_ns):
    stage = holding(arm_frame="base")
    stage.frame_ns = frame_ns
    stage.gripper((0, 0, 0.3), 0.05)
    stage.look(frames=2)
    assert stage.claimed is not None
    stage.odometry_error = np.array([0.06, 0, 0])
    stage.look()
    assert stage.obstacle == "jumped"


def test_each_claim_has_its_own_identity(holding):
    stage = holding(claim_timeout=0.5, pass_over_time=0.0)
    first = stage.pipeline.live_claim(stage.now_ns)
    stage.look(frames=7)
    second = stage.pipeline.claim(stage.now_ns)
    assert second.target.ids == first.target.ids
    assert second.id != first.id


def test_with_no_scene_map_a_leaf_in_the_path_is_rigid(holding):
    stage = holding()
    stage.leaf(IN_PATH, 0.03, 0.04)
    frame, boxes = stage.render()
    stage.pipeline.process(frame, replace(boxes, scene=None))
    assert stage.obstacle == "wood"


@pytest.mark.parametrize("came_later", [True, False])
def test_a_branch_that_runs_into_the_robots_own_box_empties_the_claim(make_stage, came_later):
    box = "base -0.05 -0.05 0.45 0.05 0.05 0.64"
    stage = make_stage(target_frame="rest", approach_cone=0.0, keep_out=(box,))
    stage.fruit(PLACE)
    if not came_later:
        stage.branch(IN_PATH + (0, 0.045, 0))
    stage.look(frames=3)
    stage.claim()
    stage.gripper((0, 0, 0.5), 0.02)
    if came_later:
        stage.branch(IN_PATH)
    stage.look()
    assert stage.obstacle == ("wood" if came_later else None)


def test_odometry_that_drifts_while_the_arm_hides_the_fruit_empties_the_claim(holding):
    stage = holding(others=[(0.25, 0, 0.8), (-0.25, 0.1, 0.85)])
    stage.gripper((0, 0, 0.3), 0.04)
    stage.look(frames=3)
    assert stage.claimed is not None
    for _ in range(6):
        stage.odometry_error[0] += 0.004
        stage.look()
    assert stage.obstacle == "moved"


def test_obstacles_are_what_is_rigid_but_for_the_robot_and_the_claimed_fruit(holding):
    stage = holding(others=[(0.3, 0, 0.8)], keep_out=("base -0.25 -0.15 0.45 -0.15 -0.05 0.55",))
    stage.gripper((-0.2, -0.1, 0.5), 0.04)
    stage.leaf((-0.2, 0.1, 0.6), 0.05, 0.05)
    stage.branch((0, 0.2, 0.9))
    stage.look((0.05, 0, 0))
    for_camera, points = stage.pipeline.obstacles()()
    assert points - for_camera == pytest.approx(np.tile((0.05, 0, 0), (len(points), 1)))
    on_branch = np.linalg.norm(points[:, 1:] - (0.2, 0.9), axis=1) < 0.012
    on_other = np.linalg.norm(points - (0.3, 0, 0.8), axis=1) < 0.045
    assert (on_branch | on_other).all()
    assert np.ptp(points[on_branch, 0]) > 0.4
    assert on_other.sum() > 20
