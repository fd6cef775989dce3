from dataclasses import replace

import numpy as np
import pytest

from picking_perception.core.camera import Camera
from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.detections import Detections
from picking_perception.core.errors import InputError
from picking_perception.core.frame import Depth
from picking_perception.core.reasons import Status

CENTER = np.array([0.03, -0.02, 0.6])


def error(targets, center=CENTER):
    return np.linalg.norm(targets.centers - center, axis=1).min()


def test_centre_size_and_surface_of_a_fruit_in_the_open(stage):
    stage.fruit(CENTER)
    targets = stage.still()
    assert targets.statuses == (Status.PICKABLE,)
    assert error(targets) < 0.0015
    assert targets.diameters[0] == pytest.approx(0.074, abs=0.0015)
    assert targets.visible[0] > 0.95
    assert targets.covariances[0] == pytest.approx(targets.covariances[0].T, abs=1e-18)
    line_of_sight = CENTER / np.linalg.norm(CENTER)
    assert targets.approaches[0] == pytest.approx(line_of_sight, abs=0.01)
    assert targets.surfaces[0] == pytest.approx(CENTER - 0.037 * line_of_sight, abs=0.002)


@pytest.mark.parametrize("color", [(190, 40, 35), (60, 125, 50)], ids=["red", "leaf green"])
def test_a_leaf_across_the_middle_is_not_taken_for_the_fruit(stage, color):
    stage.fruit(CENTER, color=color)
    stage.leaf(CENTER * 0.9, 0.06, 0.014)
    targets = stage.still()
    assert error(targets) < 0.004
    assert 0.35 < targets.visible[0] < 0.65


def test_touching_fruit_of_one_colour_are_told_apart(stage):
    behind = CENTER + np.array([0.045, 0.0, 0.059])
    stage.fruit(CENTER)
    stage.fruit(behind)
    targets = stage.still()
    assert error(targets) < 0.002
    assert error(targets, behind) < 0.004


def test_a_fruit_cut_by_the_edge_of_the_image(stage):
    center = np.array([0.42, 0.0, 0.6])
    stage.fruit(center)
    targets = stage.still()
    assert error(targets, center) < 0.005
    assert targets.visible[0] == pytest.approx(0.47, abs=0.1)


@pytest.mark.parametrize(
    ("model", "distortion"),
    [("plumb_bob", (-0.25, 0.08, 0.001, 0.001, 0.0)), ("equidistant", (0.02, -0.01, 0.0, 0.0))],
)
def test_a_fruit_in_the_corner_of_a_distorting_lens(make_stage, model, distortion):
    lens = {"distortion_model": model, "distortion": distortion}
    stage = make_stage(camera=Camera(width=424, height=240, fx=260, fy=262, cx=210, cy=123, **lens))
    center = np.array([-0.3, 0.14, 0.45])
    stage.fruit(center)
    targets = stage.still()
    assert error(targets, center) < 0.002
    assert targets.diameters[0] == pytest.approx(0.074, abs=0.002)


@pytest.mark.parametrize("told", [True, False])
def test_a_loose_box_is_not_the_diameter(stage, told):
    stage.fruit(CENTER)
    frame, tight = stage.render(still=True)
    boxes = tight.boxes + np.array([-1, -1, 1, 1]) * 0.075 * np.ptp(tight.boxes[0, ::2])
    loose = replace(tight, boxes=boxes, box_looseness=1.15 if told else 1.0)
    assert stage.pipeline.process(frame, loose).diameters[0] == pytest.approx(0.074, abs=0.002)


def test_float_depth_with_every_kind_of_hole_equals_integer_depth(stage):
    stage.fruit(CENTER)
    frame, boxes = stage.render(still=True)
    holes = stage.rng.random(frame.depth.values.shape) < 0.3
    metres = np.float32(frame.depth.values / 1000)
    metres[holes] = stage.rng.choice([np.nan, np.inf, -np.inf, -1, 0], holes.sum())
    padded = np.pad(metres, ((0, 0), (0, 7)))[:, :-7]
    results = [
        stage.pipeline.process(replace(frame, depth=depth), boxes)
        for depth in (Depth(padded, 1.0), Depth(frame.depth.values * ~holes, 0.001))
    ]
    assert error(results[0]) < 0.002
    assert results[0].centers == pytest.approx(results[1].centers, abs=1e-4)


def test_depth_round_a_fruit_that_has_none_is_not_used(stage):
    stage.fruit(CENTER)
    frame, boxes = stage.render(still=True)
    frame.depth.values[frame.depth.values < 1000] = 0
    for blind in (frame, replace(frame, depth=None, camera=None)):
        targets = stage.pipeline.process(blind, boxes)
        assert targets.statuses == (Status.NO_DEPTH,)
        assert np.isnan(targets.centers).all()


def test_a_false_box_on_a_flat_thing_is_not_offered(stage):
    stage.add(CENTER, (0.035, 0.035, 0.001), (190, 40, 35), kind=0)
    assert stage.still().statuses != (Status.PICKABLE,)


@pytest.mark.parametrize("metres_per_unit", [1e-6, 1e-4, 1e-2, 1.0])
def test_depth_in_the_wrong_unit_is_named_and_nothing_is_offered(stage, metres_per_unit):
    stage.fruit(CENTER)
    frame, boxes = stage.render(still=True)
    wrong = replace(frame, depth=Depth(frame.depth.values, metres_per_unit))
    targets = stage.pipeline.process(wrong, boxes)
    assert Status.PICKABLE not in targets.statuses
    assert "wrong unit" in targets.fault
    assert not stage.pipeline.process(frame, boxes).fault


def test_a_mask_says_which_of_two_fruit_in_one_box_is_meant(stage):
    stage.fruit(CENTER, diameter=0.09)
    stage.add(CENTER * 0.8, 0.024, (190, 40, 35))
    assert error(stage.still(masks=True)) < 0.006


@pytest.mark.parametrize("axis", [(0, -1, 0), (0.6, -0.8, 0)], ids=["upright", "tilted"])
def test_a_pear_is_gripped_by_its_body(make_stage, axis):
    stage = make_stage(Crop((FruitClass("pear"),), "pear", (0.045, 0.09)))
    heights, radii = [0, 0.02, 0.035, 0.05], [0.033, 0.025, 0.019, 0.014]
    stage.add(CENTER + np.outer(heights, axis), np.array(radii)[:, None], (190, 180, 70), kind=0)
    targets = stage.still()
    assert targets.statuses == (Status.PICKABLE,)
    assert error(targets) < 0.007
    assert targets.diameters[0] == pytest.approx(0.066, abs=0.005)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("shape", ["sphere", "pear", "cluster"])
def test_any_box_on_any_depth_gives_a_row(make_stage, shape):
    stage = make_stage(Crop((FruitClass("fruit"),), shape), confirm_frames=1)
    stage.fruit(CENTER)
    rng = stage.rng
    for turn in range(24):
        frame, _ = stage.render()
        junk = rng.integers(0, 2 ** rng.integers(1, 17), frame.depth.values.shape, np.uint16)
        depth = (frame.depth.values, junk, np.full_like(junk, junk[0, 0]))[turn % 3]
        count = rng.integers(0, 90)
        corners = rng.uniform(-100, 500, (count, 2))
        sizes = rng.choice([0, 0.3, 3, 40, 600, 1e6], (count, 2))
        boxes = Detections(
            np.hstack([corners, corners + sizes]), np.ones(count), np.zeros(count, int)
        )
        targets = stage.pipeline.process(replace(frame, depth=Depth(depth, 0.001)), boxes)
        located = np.array([status is not Status.NO_DEPTH for status in targets.statuses], bool)
        assert len(targets) == count
        assert (np.isfinite(targets.orientations).all(axis=1) == located).all()
        assert (np.linalg.eigvalsh(targets.covariances[located]) > 0).all()


def test_frames_that_cannot_be_right_are_refused(stage):
    stage.fruit(CENTER)
    frame, boxes = stage.render()
    with pytest.raises(InputError, match="colour is 424x240, the calibration is 848x480"):
        stage.pipeline.process(replace(frame, camera=frame.camera.resized(848, 480)), boxes)
    with pytest.raises(InputError, match="class"):
        stage.pipeline.process(frame, replace(boxes, classes=np.array([1])))
    with pytest.raises(InputError, match="limit"):
        stage.pipeline.process(frame, boxes[np.zeros(5000, int)])
