from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.errors import InputError, SettingsError, TransformError
from picking_perception.core.geometry import error_bounds, orientations, unit
from picking_perception.core.reasons import Status
from picking_perception.core.scene import Material
from picking_perception.picking.settings import PickingSettings
from picking_perception.sources.images import write_image

AHEAD = np.array([0.0, 0.0, 0.7])


def test_the_path_goes_under_a_branch(stage):
    stage.fruit(AHEAD)
    stage.branch((0, -0.012, 0.56))
    targets = stage.still()
    assert targets.statuses == (Status.PICKABLE,)
    (_, down, ahead), surface = targets.approaches[0], targets.surfaces[0]
    assert abs((-0.012 - surface[1]) * ahead - (0.56 - surface[2]) * down) > 0.025 + 0.004
    assert np.arccos(ahead) <= stage.settings.approach_cone + 0.01


def test_a_branch_that_no_allowed_path_avoids_blocks(make_stage):
    for stage, depth in ((make_stage(), 0.645), (make_stage(approach_cone=0.0), 0.56)):
        stage.fruit(AHEAD)
        stage.branch((0, 0, depth))
        assert stage.still().statuses == (Status.BLOCKED,)


@pytest.mark.parametrize(
    ("material", "offset", "reason"),
    [
        (Material.LEAF, 0.036, None),
        (Material.RIGID, 0.036, "wood"),
        (Material.LEAF, 0.015, "unseen"),
    ],
    ids=["a leaf brushes the path", "wood in the same place", "a leaf hides much of the path"],
)
def test_leaves_give_way_but_what_they_hide_is_not_free(make_stage, material, offset, reason):
    stage = make_stage(approach_cone=0.0)
    stage.fruit(AHEAD)
    stage.add((offset, 0, 0.6), (0.015, 0.03, 0.001), (60, 125, 50), material=material)
    assert stage.still().reasons == (reason,)


def test_a_path_out_of_the_image_is_not_free(make_stage):
    stage = make_stage(approach_cone=0.0, min_visible=0.3, tolerance=0.03)
    stage.fruit((0.48, 0, 0.7))
    assert stage.still().statuses == (Status.BLOCKED,)


def test_a_leaf_green_neighbour_is_no_leaf(make_stage):
    stage = make_stage(approach_cone=0.0)
    stage.fruit(AHEAD)
    stage.fruit((0.055, 0, 0.6), color=(70, 140, 50))
    targets = stage.still()
    assert targets.reasons == (None, "fruit")
    assert targets.centers[0, 2] == pytest.approx(0.6, abs=0.003)


def test_the_outer_fruit_of_a_cluster_come_first(stage):
    stage.fruit((0.0, 0, 0.7))
    stage.fruit((0.068, 0, 0.67))
    stage.fruit((-0.068, 0, 0.73))
    assert stage.still().centers[:, 2] == pytest.approx([0.67, 0.73, 0.7], abs=0.004)


def test_order_and_approach_hold_between_equals(tracked):
    for x in (-0.15, 0.15):
        tracked.fruit((x, 0, 0.7))
    tracked.branch((0, -0.03, 0.55))
    first = tracked.look(frames=3)
    assert first.statuses == (Status.PICKABLE,) * 2
    for _ in range(15):
        targets = tracked.look()
        assert (targets.ids == first.ids).all()
        assert targets.approaches == pytest.approx(first.approaches, abs=0.02)


def test_classes_give_statuses(make_stage):
    meanings = [{}, {"ripe": False}, {"defective": True}, {"occluded": True}]
    stage = make_stage(Crop(tuple(FruitClass(str(i), **m) for i, m in enumerate(meanings))))
    for kind in range(4):
        stage.fruit((0.15 * kind - 0.2, 0, 0.7), kind=kind)
    targets = stage.still()
    statuses = [
        status.value for _, status in sorted(zip(targets.labels, targets.statuses, strict=True))
    ]
    assert statuses == ["pickable", "unripe", "defective", "occluded"]


def test_a_blemish_that_is_missed_in_one_frame_still_counts(make_stage):
    crop = Crop((FruitClass("sound"), FruitClass("rot", defective=True)))
    stage = make_stage(crop, camera_is_fixed=True)
    fruit = stage.fruit(AHEAD, kind=1)
    stage.look(frames=4)
    fruit.kind = 0
    assert stage.look().statuses == (Status.DEFECTIVE,)


@pytest.mark.parametrize(("hues", "second"), [((), "pickable"), ((330, 25), "unripe")])
def test_the_colour_rule(make_stage, hues, second):
    stage = make_stage(ripe_hue=hues)
    stage.fruit((-0.1, 0, 0.75))
    stage.fruit((0.1, 0, 0.8), color=(170, 190, 70))
    assert [status.value for status in stage.still().statuses] == ["pickable", second]


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"max_reach": 0.5}, Status.OUT_OF_REACH),
        ({"hand_eye_error": 0.005}, Status.UNCERTAIN),
        ({"arm_frame": "rest", "max_reach": 0.5}, Status.OUT_OF_REACH),
        ({"arm_frame": "rest", "min_reach": 0.8}, Status.OUT_OF_REACH),
        ({"workspace": "world -1 0.6 -1 1 0.8 1"}, Status.PICKABLE),
        ({"workspace": "world -1 0 0.2 1 1 1"}, Status.OUT_OF_REACH),
        ({"tolerance": 0.002}, Status.UNCERTAIN),
        ({"target_frame": "world", "hand_eye_error": 0.005}, Status.UNCERTAIN),
    ],
)
def test_reach_and_tolerance(make_stage, settings, status):
    stage = make_stage(**settings)
    stage.fruit(AHEAD)
    assert stage.still().statuses == (status,)


def test_a_missing_transform_is_named(make_stage):
    with pytest.raises(TransformError, match="map"):
        make_stage(target_frame="map").still()


@pytest.mark.parametrize("way", ["neither", "keep_out", "image_mask"])
def test_the_robot_is_neither_fruit_nor_obstacle(make_stage, tmp_path, way):
    mask = np.zeros((120, 212, 3), np.uint8)
    mask[63:] = 255
    write_image(tmp_path / "mask.png", mask)
    settings = {
        "keep_out": {"keep_out": ("wrist -1 0.01 0 1 1 0.62",)},
        "image_mask": {"image_mask": str(tmp_path / "mask.png")},
    }
    stage = make_stage(approach_cone=0.0, **settings.get(way, {}))
    stage.fruit(AHEAD)
    stage.gripper((0, 0.045, 0.58), 0.03)
    stage.fruit((0.15, 0.1, 0.45))
    expected = (Status.PICKABLE, Status.BLOCKED) if way == "neither" else (Status.PICKABLE,)
    targets = stage.still()
    assert targets.statuses == expected
    assert targets.centers[-1] == pytest.approx(AHEAD, abs=0.005)


def test_a_mask_of_another_camera_is_refused(make_stage, tmp_path):
    write_image(tmp_path / "mask.png", np.zeros((480, 640, 3), np.uint8))
    with pytest.raises(SettingsError, match="640x480, but frames are 424x240"):
        make_stage(image_mask=str(tmp_path / "mask.png")).still()


def test_new_settings_apply_whole_or_not_at_all(tracked, tmp_path):
    tracked.fruit(AHEAD)
    tracked.look(frames=3)
    strict = replace(tracked.settings, tolerance=0.001)
    with pytest.raises(InputError, match=r"none\.png"):
        tracked.pipeline.reconfigure(replace(strict, image_mask=str(tmp_path / "none.png")))
    assert tracked.look().statuses == (Status.PICKABLE,)
    tracked.pipeline.reconfigure(strict)
    assert tracked.look().statuses == (Status.UNCERTAIN,)


@pytest.mark.parametrize(
    "settings",
    [
        {"keep_out": ("tool 0 0 0 1 1",)},
        {"keep_out": ("tool 0,0,0,1,1,1",)},
        {"keep_out": ("tool 0 0 nan 1 1 1",)},
        {"workspace": "base 1 0 0 0 1 1"},
        {"workspace": " "},
        {"ripe_hue": (10,)},
        {"min_reach": 2.0, "arm_frame": "base"},
    ],
)
def test_bad_settings_are_named(settings):
    with pytest.raises(SettingsError, match=next(iter(settings))):
        PickingSettings(**settings)


def test_orientations_have_z_along_the_approach_and_x_up():
    up = np.array([0.0, 0, 1])
    approaches = np.vstack([unit(np.random.default_rng(0).normal(size=(200, 3))), np.eye(3), -up])
    axes = Rotation.from_quat(orientations(approaches, up)).as_matrix()
    assert axes[..., 2] == pytest.approx(approaches)
    assert axes[:, 2, 0] == pytest.approx(np.sqrt(1 - approaches[:, 2] ** 2), abs=1e-9)


@pytest.mark.parametrize("deviations", [(1, 1, 1), (1, 1, 3), (0.1, 2, 2), (0.01, 0.01, 1)])
def test_the_error_bound_is_the_99th_percentile(deviations):
    errors = np.random.default_rng(0).normal(0, deviations, (100_000, 3))
    bound = error_bounds(np.diag(np.square(deviations))[None].astype(float))[0]
    assert bound == pytest.approx(np.percentile(np.linalg.norm(errors, axis=1), 99), rel=0.06)


def test_the_end_of_a_thin_twig_is_seen_wherever_it_enters_the_path(make_stage):
    for turn in np.linspace(0, 2 * np.pi, 8, endpoint=False):
        stage = make_stage(approach_cone=0.0)
        stage.fruit(AHEAD)
        stage.add((0.024 * np.cos(turn), 0.024 * np.sin(turn), 0.53), 0.003, (100, 75, 50))
        assert stage.still().statuses == (Status.BLOCKED,)
