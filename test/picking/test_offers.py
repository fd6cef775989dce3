"""Only what will be there is offered, and only by a path that is known to be clear."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from picking_perception.core.geometry import error_bounds
from picking_perception.core.reasons import Status
from picking_perception.core.scene import Material

PLACE = np.array([0.0, 0.0, 0.7])
GREEN = (60, 125, 50)


@pytest.mark.parametrize("rate", [10, 30])
@pytest.mark.parametrize(("amplitude", "is_offered"), [(0.003, True), (0.02, False), (0.04, False)])
def test_a_fruit_is_offered_only_if_its_swing_is_within_the_tolerance(
    tracked, rate, amplitude, is_offered
):
    tracked.frame_ns, apples = 10**9 // rate, [tracked.fruit(PLACE), tracked.fruit(PLACE + 0.15)]
    for step in range(2 * rate):
        # The first starts at the end of its swing, where it seems to stand still.
        apples[0].centers[0, 0] = amplitude * np.cos(4.4 * step / rate)
        apples[1].centers[0, 1] = 0.15 + amplitude * np.sin(4.4 * step / rate)
        targets = tracked.look()
        settled = {None if is_offered else "swaying"}
        assert set(targets.reasons) <= (
            settled if step > 0.25 * rate else settled | {"unconfirmed"}
        )
    assert is_offered or error_bounds(targets.covariances).min() > amplitude


def test_a_fruit_is_offered_again_when_the_wind_has_dropped(tracked):
    apple = tracked.fruit(PLACE)
    for step in range(15):
        apple.centers[0, 0] = 0.02 * np.sin(0.44 * step)
        tracked.look()
    assert tracked.look(frames=35).statuses == (Status.PICKABLE,)


@pytest.mark.parametrize(("lag_ms", "reason"), [(0, None), (15, "imprecise")])
def test_a_lag_of_the_depth_that_tf_cannot_undo_counts_as_error(stage, lag_ms, reason):
    stage.frame_ns = 33_000_000
    stage.fruit((0.1, 0, 0.7))
    for step in range(8):
        frame, boxes = stage.render((0.033 * (step - 4), 0, 0))
        targets = stage.pipeline.process(replace(frame, depth_lag_ns=lag_ms * 10**6), boxes)
    assert targets.reasons == (reason,)


@pytest.mark.parametrize("height", [0.0, 0.012, 0.024])
def test_a_twig_that_is_too_near_to_measure_blocks(make_stage, height):
    stage = make_stage(approach_cone=0.0)
    stage.fruit((0, 0, 0.35))
    assert stage.still().reasons == (None,)
    stage.branch((0, height, 0.18), radius=0.002)
    assert stage.still().reasons == ("wood",)


def test_the_sky_behind_a_near_fruit_does_not(make_stage):
    stage = make_stage(approach_cone=0.0)
    stage.fruit((0, 0, 0.35))
    stage.add(
        (0, 0.15, 1.5), (0.5, 0.1, 0.01), (200, 220, 250), material=Material.SKY
    ).has_depth = False
    assert stage.still().reasons == (None,)


def test_a_wire_with_no_depth_before_a_far_fruit_blocks(make_stage):
    stage = make_stage(approach_cone=0.0)
    stage.fruit(PLACE)
    stage.branch((0, 0, 0.6), radius=0.0025).has_depth = False
    assert stage.still().reasons == ("wood",)


@pytest.mark.parametrize("material", [Material.RIGID, Material.LEAF], ids=["known", "mistaken"])
def test_a_green_cane_is_no_leaf_even_before_a_green_fruit(make_stage, material):
    stage = make_stage(approach_cone=0.0)
    stage.fruit(PLACE, color=GREEN)
    stage.add((0.02, 0, 0.6), (0.003, 0.4, 0.003), GREEN, material=material)
    assert stage.still().reasons == ("wood",)


def test_no_fruit_is_offered_near_a_person(make_stage):
    stage = make_stage(person_distance=0.15)
    stage.fruit((-0.2, 0, 0.7))
    stage.fruit((0.2, 0, 0.7))
    hand = stage.hand((0.3, 0.1, 0.6))
    assert stage.still().reasons == (None, "person")
    hand.centers[0] = (0.09, 0.05, 0.15)  # too near to have depth
    stage.pipeline.reconfigure(replace(stage.settings, person_distance=0.3))
    assert stage.still().reasons[1] == "person"


def test_given_boxes_are_the_crop_whatever_the_map_says(stage):
    stage.fruit(PLACE).material = Material.PERSON
    frame, boxes = stage.render(still=True)
    assert stage.pipeline.process(frame, boxes).reasons == ("doubtful",)
    given = replace(boxes, scores=boxes.scores / 10, given=True)
    assert stage.pipeline.process(frame, given).reasons == (None,)


def test_one_good_score_does_not_make_a_fruit(tracked):
    tracked.fruit(PLACE)
    for score in (0.3, 0.3, 0.3, 0.3, 0.6):
        frame, boxes = tracked.render()
        targets = tracked.pipeline.process(frame, replace(boxes, scores=np.array([score])))
    assert targets.reasons == ("doubtful",)


@pytest.mark.parametrize("settings", [{}, {"target_frame": "world"}], ids=["no tf", "tf"])
@pytest.mark.parametrize("under", ["the ground", "a heap", "air"])
def test_fruit_that_rest_on_something_are_not_offered(make_stage, settings, under):
    stage, level = make_stage(**settings), 0.2
    if under == "a heap":
        heap = [
            (x, level + 0.03, z)
            for x in np.arange(-4, 5) * 0.07
            for z in 0.7 + np.arange(-3, 5) * 0.07
        ]
        stage.add(heap, 0.037, (150, 60, 40), material=Material.FRUIT)
    drop = {"the ground": 0.037, "a heap": 0.07, "air": 0.2}[under]
    stage.add((0, level + drop + 0.001, 0.7), (3, 0.001, 3), (90, 110, 60), material=Material.LEAF)
    stage.fruit((0, level - 0.02 * (under == "a heap"), 0.7))
    assert stage.still().reasons == (None if under == "air" else "resting",)
    stage.pipeline.reconfigure(replace(stage.settings, pick_resting=True))
    assert "resting" not in stage.still().reasons


@pytest.mark.parametrize("phase", np.arange(8) * np.pi / 4)
def test_a_lone_swinging_fruit_is_not_offered_when_first_seen(make_stage, phase):
    stage = make_stage(target_frame="rest")
    stage.frame_ns, apple = 33_333_334, stage.fruit(PLACE)
    for frame in range(14):
        apple.centers[0, 0] = PLACE[0] + 0.03 * np.sin(phase + 2 * np.pi * 0.7 * frame / 30)
        assert stage.look().reasons != (None,)


def test_noise_at_a_limit_does_not_make_an_offer_flicker(make_stage):
    probe = make_stage(target_frame="rest")
    probe.fruit(PLACE)
    bounds = [error_bounds(probe.look().covariances)[0] for _ in range(20)]
    stage = make_stage(target_frame="rest", tolerance=float(np.median(bounds[3:])))
    stage.fruit(PLACE)
    reasons = [stage.look().reasons[0] for _ in range(60)][2:]
    assert sum(a != b for a, b in pairwise(reasons)) <= 1


@pytest.mark.parametrize("error", [0.0028, 0.003])
def test_a_hand_eye_error_that_stops_all_picking_says_so(make_stage, error):
    stage = make_stage(hand_eye_error=error)
    stage.fruit(PLACE)
    assert stage.still().reasons == ("calibration",)
    assert "hand_eye_error" in stage.pipeline.warnings[0]


def test_reach_with_no_arm_frame_is_measured_from_the_camera(make_stage):
    stage = make_stage(max_reach=1.0)
    stage.fruit((0, 0, 1.1))
    assert stage.still().reasons == ("reach",)
    assert "arm_frame" in stage.pipeline.warnings[0]


@pytest.mark.parametrize(("distance", "reason"), [(0.55, None), (0.3, "unseen")])
def test_the_robot_may_stand_in_a_path_but_not_hide_it_from_afar(make_stage, distance, reason):
    box = f"wrist -0.1 -0.1 {distance - 0.05} 0.1 0.1 {distance + 0.05}"
    stage = make_stage(keep_out=(box,), approach_cone=0.0, gripper_radius=0.05)
    stage.fruit((0, 0, 0.7))
    stage.add((0, 0.08 * distance, distance), (0.06, 0.04 * distance, 0.01), (120, 120, 125))
    assert stage.still().reasons == (reason,)


def test_at_30_hz_a_branch_withdraws_an_offer_in_the_frame_that_first_shows_it(make_stage):
    for frames in (4, 5, 6):
        stage = make_stage(target_frame="rest", approach_cone=0.0)
        stage.frame_ns = 10**9 // 30
        stage.fruit((0, 0, 0.7))
        assert stage.look(frames=frames).reasons == (None,)
        stage.branch((0, 0.01, 0.6))
        assert stage.look().reasons == ("wood",)
