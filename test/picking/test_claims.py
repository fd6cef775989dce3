import numpy as np
import pytest

from picking_perception.core.reasons import Status
from picking_perception.picking.handover.claims import ClaimError

NEAR, FAR = np.array([-0.1, 0.0, 0.6]), np.array([0.15, 0.0, 0.8])
SECOND = 10**9


@pytest.fixture
def two(tracked):
    tracked.near = tracked.fruit(NEAR)
    tracked.fruit(FAR)
    tracked.look(frames=3)
    return tracked


def test_one_claim_at_a_time_and_never_a_picked_fruit_again(two):
    assert two.claim().centers[0] == pytest.approx(NEAR, abs=0.002)
    assert two.look().statuses == (Status.PICKABLE, Status.CLAIMED)
    with pytest.raises(ClaimError, match="still claimed"):
        two.claim()
    two.pipeline.report(True, two.now_ns)
    assert two.claimed is None
    assert two.claim().centers[0] == pytest.approx(FAR, abs=0.002)
    two.pipeline.report(True, two.now_ns)
    two.look()
    with pytest.raises(ClaimError, match="2 picked"):
        two.claim()
    assert two.pipeline.census().statuses == (Status.PICKED,) * 2


def test_a_claim_holds_while_the_arm_hides_the_fruit_or_is_too_near_to_measure(two):
    held = two.claim()
    gripper = two.gripper(NEAR * 0.5, 0.06)
    two.look(frames=5)
    two.remove(gripper)
    two.look(NEAR - (0, 0, 0.15), frames=5)
    now = two.claimed
    assert (now.ids[0], now.statuses[0]) == (held.ids[0], Status.CLAIMED)
    assert now.centers == pytest.approx(held.centers)


def test_a_claim_follows_the_fruit_on_the_same_approach(two):
    held = two.claim()
    two.near.centers[0, 0] += 0.012
    two.look((0.05, 0, 0.2), frames=3)
    now = two.claimed
    assert now.centers[0] == pytest.approx(two.near.centers[0], abs=0.002)
    assert (now.approaches == held.approaches).all()


def test_a_view_that_the_gripper_partly_hides_does_not_move_the_claim(two):
    held = two.claim()
    two.gripper(NEAR * 0.5 + (0.0225, 0, 0), 0.0156)
    targets = two.look(frames=5)
    assert 0.5 < targets.visible[targets.ids == held.ids[0]] < 0.85
    assert (two.claimed.centers == held.centers).all()


def test_a_fruit_that_falls_is_withdrawn_and_its_claim_can_still_be_ended(two):
    two.claim()
    two.remove(two.near)
    two.look(frames=3)
    assert two.claimed is None
    two.pipeline.report(False, two.now_ns)
    two.look()
    assert two.claim().centers[0] == pytest.approx(FAR, abs=0.002)


def test_failed_fruit_go_last_and_are_given_up_after_their_retries(two):
    tried = []
    for _ in range(4):
        tried.append(two.claim().ids[0])
        two.pipeline.report(False, two.now_ns)
        targets = two.look()
    assert tried[0] == tried[2] != tried[1] == tried[3]
    assert targets.statuses == (Status.FAILED,) * 2


@pytest.mark.parametrize("ending", ["release", "timeout"])
def test_an_untried_fruit_is_passed_over_for_a_while(two, ending):
    first = two.claim().ids[0]
    if ending == "release":
        two.pipeline.release(two.now_ns)
    else:
        two.now_ns += 31 * SECOND
    with pytest.raises(ClaimError, match="no live claim"):
        two.pipeline.report(True, two.now_ns)
    assert two.look().statuses == (Status.PICKABLE, Status.OUT_OF_REACH)
    assert two.claim().ids[0] != first
    two.pipeline.report(True, two.now_ns)
    two.now_ns += 10 * SECOND
    two.look()
    assert two.claim().ids[0] == first


def test_the_fruit_behind_a_picked_one_is_offered(tracked):
    front = tracked.fruit((0, 0, 0.6))
    tracked.fruit((0.01, 0, 0.675))
    tracked.look(frames=3)
    tracked.claim()
    tracked.remove(front)
    tracked.pipeline.report(True, tracked.now_ns)
    assert tracked.look(frames=3).statuses == (Status.PICKABLE,)


@pytest.mark.parametrize("age", [0.6, -5.0])
def test_a_stale_target_is_refused(two, age):
    with pytest.raises(ClaimError, match="stale"):
        two.pipeline.claim(two.now_ns + int(age * SECOND))


def test_a_reset_withdraws_everything(two):
    two.claim()
    two.pipeline.reset()
    assert two.claimed is None
    with pytest.raises(ClaimError, match="no target yet"):
        two.claim()


@pytest.mark.parametrize(
    ("settings", "cure"),
    [({}, "camera_is_fixed"), ({"camera_is_fixed": True, "tracking": False}, "tracking")],
)
def test_a_claim_needs_fruit_that_keep_their_place_and_id(make_stage, settings, cure):
    stage = make_stage(**settings)
    stage.fruit(NEAR)
    assert stage.look(frames=3).statuses == (Status.PICKABLE,)
    with pytest.raises(ClaimError, match=cure):
        stage.claim()


@pytest.mark.parametrize(("shift", "still_held"), [(0.013, False), (-0.013, True)])
def test_a_claim_whose_path_moves_onto_another_fruit_is_withdrawn(make_stage, shift, still_held):
    stage = make_stage(target_frame="rest", approach_cone=0.0)
    fruit = stage.fruit((0, 0, 0.7))
    stage.look(frames=3)
    stage.fruit((0.072, 0, 0.6))
    stage.pipeline.claim(stage.now_ns)
    stage.look(frames=3)
    assert stage.claimed is not None
    fruit.centers[0, 0] += shift
    stage.look(frames=6)
    assert (stage.claimed is not None) == still_held
