"""Grippers, and several arms on one node."""

from dataclasses import asdict

import numpy as np
import pytest
import yaml

from picking_perception.core.errors import SettingsError
from picking_perception.picking.handover.claims import ClaimError
from picking_perception.settings import Settings, load_settings

PLACE = np.array([0.0, 0.0, 0.7])
CUP_ON_TUBE = {"gripper_radius": 0.06, "tube_radius": 0.012, "tube_length": 0.1}
FINGERS = {"finger_room": 0.02, "finger_reach": 0.015}


@pytest.mark.parametrize(
    ("gripper", "twig", "reason"),
    [
        ({}, (0, 0.022, -0.08), "wood"),
        (CUP_ON_TUBE, (0, 0.028, -0.08), None),
        (CUP_ON_TUBE, (0, 0.01, -0.08), "wood"),
        ({}, (0, 0.05, -0.16), None),
        (CUP_ON_TUBE, (0, 0.05, -0.16), "wood"),
        ({}, (0, 0.053, 0), None),
        (FINGERS, (0, 0.053, 0), "wood"),
        (FINGERS, (0, 0.053, 0.01), "wood"),
        (FINGERS, (0, 0.053, 0.04), None),
        (FINGERS, (0, 0.075, 0), None),
        (FINGERS, (0, -0.053, 0), "wood"),
        (FINGERS | {"finger_gap": 1.6}, (0, -0.053, 0), None),
        (FINGERS | {"finger_gap": 1.6}, (0, 0.053, 0), "wood"),
    ],
)
def test_each_gripper_needs_its_own_room(make_stage, gripper, twig, reason):
    stage = make_stage(target_frame="world", approach_cone=0.0, **gripper)
    stage.fruit(PLACE)
    stage.look(frames=3)
    stage.claim()
    stage.branch(PLACE + twig)
    stage.look()
    assert stage.obstacle == reason
    stage.pipeline.reset()
    assert stage.look(frames=3).reasons == (reason,)


@pytest.mark.parametrize(("gripper", "reason"), [({}, None), (FINGERS, "fruit")])
def test_fingers_do_not_fit_between_touching_fruit(make_stage, gripper, reason):
    stage = make_stage(**gripper)
    for x in (-0.04, 0.04):
        stage.fruit(PLACE + (x, 0, 0))
    assert stage.still().reasons == (reason, reason)


def test_fruit_that_are_too_small_or_too_large_are_not_offered(make_stage):
    stage = make_stage(min_diameter=0.06, max_diameter=0.085)
    for x, diameter in ((-0.2, 0.052), (0, 0.074), (0.2, 0.095)):
        stage.fruit(PLACE + (x, 0, 0), diameter)
    assert stage.still().reasons == (None, "large", "small")


@pytest.fixture
def two_arms(make_stage):
    def make(xs, **settings):
        stage = make_stage(target_frame="rest", arms=("left", "right"), **settings)
        for x in xs:
            stage.fruit(PLACE + (x, 0, 0))
        stage.look(frames=3)
        return stage

    return make


def offered(targets):
    return sorted(targets.centers[[not reason for reason in targets.reasons], 0].round(2))


def test_each_arm_is_offered_what_it_can_reach_and_hold(two_arms):
    own = {"left.workspace": "rest -1 -1 0 0.1 1 1", "right.workspace": "rest -0.1 -1 0 1 1 1"}
    stage = two_arms([-0.3, 0, 0.3], **own)
    assert offered(stage.look()) == [-0.3, 0, 0.3]
    assert offered(stage.pipeline.offers["left"]) == [-0.3, 0]
    assert offered(stage.pipeline.offers["right"]) == [0, 0.3]
    stage.pipeline.reconfigure(stage.settings.updated({"right.max_diameter": 0.06}))
    assert offered(stage.look()) == [-0.3, 0]


def test_two_arms_that_ask_between_the_same_frames_keep_apart(two_arms):
    stage = two_arms([0, 0.12, 0.35])
    assert stage.claim("left").centers[0, 0] == pytest.approx(0, abs=0.003)
    assert stage.claim("right").centers[0, 0] == pytest.approx(0.35, abs=0.003)
    stage.pipeline.report(True, stage.now_ns, "right")
    with pytest.raises(ClaimError, match="1 claimed, 1 blocked, 1 picked"):
        stage.claim("right")
    stage.look()
    assert stage.pipeline.offers["right"].reasons == ("claimed", "other_arm", "picked")
    stage.pipeline.release(stage.now_ns, "left")
    stage.look()
    assert offered(stage.pipeline.offers["right"]) == []  # The left arm is backing out.
    stage.look(frames=20)
    assert offered(stage.pipeline.offers["left"]) == [0.12]
    assert offered(stage.pipeline.offers["right"]) == [0, 0.12]


def test_what_crosses_one_arms_path_leaves_the_others_claim(two_arms):
    stage = two_arms([0, 0.35], approach_cone=0.0)
    for arm in ("left", "right"):
        stage.claim(arm)
    stage.branch((0, 0, 0.6), half_length=0.08)
    stage.look()
    claims = [stage.pipeline.live_claim(stage.now_ns, arm) for arm in ("left", "right")]
    assert [claim.obstacle for claim in claims] == ["wood", None]


def test_a_planner_can_claim_the_fruit_that_it_names(tracked):
    for x in (0, 0.3):
        tracked.fruit(PLACE + (x, 0, 0))
    tracked.fruit((-0.3, 0, 0.7), diameter=0.13)
    _, second, refused = tracked.look(frames=3).ids.tolist()
    with pytest.raises(ClaimError, match=rf"fruit {refused} is not pickable \(\w+\)"):
        tracked.claim(fruit_id=refused)
    with pytest.raises(ClaimError, match="fruit 99 is not in the newest frame"):
        tracked.claim(fruit_id=99)
    assert tracked.claim(fruit_id=second).ids == [second]


@pytest.mark.parametrize(
    "text",
    [
        "arms: [a, b]\nmax_reach: 2\na:\n  max_reach: 0.8",
        "/**:\n ros__parameters:\n  arms: [a, b]\n  max_reach: 2\n  a:\n   max_reach: 0.8",
        "arms: [a, b]\nmax_reach: 2\na.max_reach: 0.8",
    ],
)
def test_an_arms_own_settings_are_read_in_each_form_and_can_be_saved(tmp_path, text):
    (file := tmp_path / "robot.yaml").write_text(text)
    settings = load_settings(file, ["b.arm_frame=b_base"])
    own = [(arm.max_reach, arm.arm_frame) for arm in settings.by_arm.values()]
    assert own == [(0.8, ""), (2, "b_base")]
    assert settings.needed_frames == ("b_base",)
    file.write_text(yaml.safe_dump(asdict(settings)))
    assert load_settings(file) == settings


def test_setting_one_arms_reach_keeps_the_others_until_all_are_cleared():
    settings = Settings().updated({"arms": ["a", "b"], "a.max_reach": 0.5})
    settings = settings.updated({"arm_settings": ["b.max_reach=0.6"]})
    assert [arm.max_reach for arm in settings.by_arm.values()] == [0.5, 0.6]
    assert settings.updated({"arm_settings": [""], "arms": ["c"]}).by_arm["c"].max_reach == 0


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"a.max_reach": 1.0}, "not in arms"),
        ({"arms": ["a"], "a.retries": 1}, "same for all arms"),
        ({"arms": ["a"], "a.max_reech": 1}, "nearest is 'max_reach'"),
        ({"arms": ["a"], "a.min_reach": 2.0, "max_reach": 1.0}, "arm a: min_reach"),
        ({"arms": ["a"], "a.b.max_reach": 1.0}, "no setting"),
        ({"arms": ["a", "a"]}, "distinct"),
        ({"arms": ["left arm"]}, "letters"),
        ({"tube_length": 0.05}, "tube_radius"),
        ({"finger_reach": 0.01}, "finger_room"),
    ],
)
def test_a_setting_that_could_not_take_effect_is_refused(values, cause):
    with pytest.raises(SettingsError, match=cause):
        Settings().updated(values)
