"""Bunches, which are cut above their top, and groups of fruit, which are never offered."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.reasons import Status
from picking_perception.reporting.records import claim_record, frame_record

GRAPE = Crop((FruitClass("grape"),), "cluster", (0.05, 0.2))
PAIRS = Crop((FruitClass("one"), FruitClass("two", group=True)))
MIDDLE, PURPLE = np.array([0, 0, 0.7]), (70, 40, 110)


def berries(length=0.15):
    """A tapering bunch of 24 mm berries, about its middle. As in an image, y is down."""
    drop, turn = np.linspace(0, 1, 60), np.arange(60) * 2.4
    reach = 0.04 * (1 - 0.6 * drop)
    return np.column_stack([reach * np.cos(turn), length * (drop - 0.5), reach * np.sin(turn)])


def true_cut(length=0.15):
    """In the frame `world`: 20 mm above the highest berry."""
    return np.array([0, 0.7, length / 2 + 0.012 + 0.02])


@pytest.fixture
def vine(make_stage):
    return make_stage(GRAPE, target_frame="world")


@pytest.mark.parametrize("masks", [True, False])
@pytest.mark.parametrize("length", [0.15, 0.25])
def test_a_bunch_is_cut_above_its_top(vine, masks, length):
    vine.add(MIDDLE + berries(length), 0.012, PURPLE, kind=0)
    targets = vine.still(masks=masks)
    assert targets.statuses == (Status.PICKABLE,)
    assert targets.centers[0] == pytest.approx((0, 0.7, 0), abs=0.025)
    assert targets.cut_points[0] == pytest.approx(true_cut(length), abs=0.015)


@pytest.mark.parametrize(("pitch", "roll"), [(35, 0), (-35, 0), (0, 90), (20, 40), (0, 180)])
def test_the_cut_is_above_the_bunch_however_the_camera_is_turned(vine, pitch, roll):
    turn = Rotation.from_euler("xz", (pitch, roll), degrees=True).as_matrix()
    vine.add(MIDDLE + berries() @ turn.T, 0.012, PURPLE, kind=0)
    frame, boxes = vine.render(still=True, masks=True)
    level_from_turned = np.eye(4)
    level_from_turned[:3] = np.column_stack([turn.T, MIDDLE - MIDDLE @ turn])
    frame = replace(frame, poses={"world": frame.poses["world"] @ level_from_turned})
    targets = vine.pipeline.process(frame, boxes)
    assert targets.statuses == (Status.PICKABLE,)
    assert targets.cut_points[0] == pytest.approx(true_cut(), abs=0.015)


def test_a_bunch_seen_from_straight_below_is_not_offered(make_stage):
    stage = make_stage(GRAPE, target_frame="rest")  # whose +Z, and so up, is the line of sight
    stage.add(MIDDLE + berries()[:, [0, 2, 1]] * (1, 1, -1), 0.012, PURPLE, kind=0)
    assert stage.still(masks=True).statuses == (Status.UNCERTAIN,)


@pytest.mark.parametrize("hidden_by", ["a leaf", "the edge of the image"])
def test_a_bunch_whose_top_is_hidden_is_not_cut_through_its_middle(vine, hidden_by):
    rise = 0.24 * (hidden_by != "a leaf")
    vine.add(MIDDLE + berries() - (0, rise, 0), 0.012, PURPLE, kind=0)
    if hidden_by == "a leaf":
        vine.leaf((0, -0.08, 0.62), 0.09, 0.05)
    assert vine.still(masks=True).statuses == (Status.UNCERTAIN,)


def test_the_cane_that_a_bunch_hangs_from_does_not_hide_it(vine):
    vine.add(MIDDLE + berries(), 0.012, PURPLE, kind=0)
    vine.branch((0, -0.1, 0.7), radius=0.012)
    assert vine.still(masks=True).statuses == (Status.PICKABLE,)


def test_the_cut_stays_when_a_leaf_comes_to_hide_the_top(vine):
    vine.add(MIDDLE + berries(), 0.012, PURPLE, kind=0)
    vine.look(frames=3)
    claimed = claim_record(vine.pipeline.claim(vine.now_ns))
    assert claimed["cut_point"] == pytest.approx(true_cut(), abs=0.015)
    vine.leaf((0, -0.08, 0.62), 0.09, 0.05)
    (line,) = frame_record(0, vine.look(frames=4))["targets"]
    assert line["cut_point"] == pytest.approx(claimed["cut_point"], abs=0.008)
    vine.look(frames=30)
    held = vine.claimed
    assert held.cut_points[0] == pytest.approx(claimed["cut_point"], abs=0.015)


def test_round_fruit_have_no_cut_point(stage):
    stage.fruit(MIDDLE)
    assert "cut_point" not in frame_record(0, stage.still())["targets"][0]


@pytest.mark.parametrize("masks", [True, False])
def test_a_group_is_located_but_never_offered(make_stage, masks):
    stage = make_stage(PAIRS, tolerance=1.0)
    stage.add([(-0.025, 0, 0.6), (0.025, 0, 0.6)], 0.025, (190, 40, 35), kind=1)
    targets = stage.still(masks=masks)
    assert targets.statuses == (Status.UNCERTAIN,)
    assert targets.centers[0] == pytest.approx((0, 0, 0.6), abs=0.025)


def test_a_group_that_is_taken_for_one_fruit_in_one_frame_is_still_a_group(make_stage):
    stage = make_stage(PAIRS, camera_is_fixed=True, tolerance=1.0)
    pair = stage.add([(-0.015, 0, 0.6), (0.015, 0, 0.63)], 0.028, (190, 40, 35), kind=1)
    stage.look(frames=4)
    pair.kind = 0
    assert stage.look().statuses == (Status.UNCERTAIN,)
