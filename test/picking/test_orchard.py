"""A short form of benchmarks/picking_accuracy.py, with room for the smaller sample."""

from dataclasses import replace

import numpy as np
import pytest

from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.reasons import Status
from picking_perception.evaluation import spatial
from picking_perception.picking.settings import PickingSettings
from picking_perception.pipeline import Pipeline
from picking_perception.simulation import (
    WORLD_FRAME,
    SimulatedCamera,
    d435_color,
    facing_row,
    grow_orchard,
    looking,
)
from picking_perception.simulation.orchard import Block, Branches
from picking_perception.simulation.robot import tool_pose

APPLE = Crop((FruitClass("apple"),))
SETTINGS = PickingSettings(target_frame=WORLD_FRAME)


def process(pipeline, view, rng):
    """The targets, and the truth of each."""
    truth = view.truth.select(view.truth.visible >= 0.25)
    targets = pipeline.process(view.frame, replace(truth.detections(rng), scene=view.scene))
    return targets, truth.select(spatial.match_boxes(targets.detections.boxes, truth))


@pytest.mark.parametrize("flat", [False, True], ids=["shaded", "flat"])
def test_single_frames(flat):
    rng, columns, collisions = np.random.default_rng(0), [], []
    for seed in range(500, 530):
        view = SimulatedCamera(seed, flat=flat).view(grow_orchard(seed), facing_row(1.0))
        targets, truth = process(Pipeline(SETTINGS, APPLE), view, rng)
        pickable = np.array([status is Status.PICKABLE for status in targets.statuses])
        columns.append(
            (targets.centers - truth.centers, targets.covariances, truth.visible, pickable)
        )
        collisions += [
            spatial.approach_collides(
                view.orchard,
                truth.ids[row],
                targets.surfaces[row],
                targets.approaches[row],
                SETTINGS.gripper_radius,
                SETTINGS.gripper_length,
            )
            for row in np.flatnonzero(pickable)
        ]
    offsets, covariances, visible, pickable = map(np.concatenate, zip(*columns, strict=True))
    well_seen = spatial.error_statistics(offsets[visible >= 0.5])
    assert well_seen.median < 0.002
    assert well_seen.within_tolerance >= 0.99
    assert spatial.error_statistics(offsets[visible < 0.5]).within_tolerance >= 0.88
    assert spatial.error_statistics(offsets[pickable]).within_tolerance >= 0.995
    assert pickable[visible >= 0.75].mean() >= 0.8
    assert 0.9 <= spatial.covariance_coverage(offsets, covariances) <= 0.99
    assert len(collisions) > 300
    assert np.mean(collisions) <= 0.005


def test_a_pass_along_a_row_and_back():
    orchard, camera = grow_orchard(520, sway=0.005), SimulatedCamera(520, d435_color(640, 360))
    pipeline, rng = Pipeline(SETTINGS, APPLE), np.random.default_rng(0)
    stops, truths, offers = np.arange(0.6, 1.4, 0.03), [], set()
    for index, x in enumerate([*stops, *stops[::-1]]):
        view = camera.view(orchard, facing_row(x), index * 10**8)
        targets, truth = process(pipeline, view, rng)
        truths.append(view.truth)
        rows = zip(truth.ids, targets.ids, targets.statuses, strict=True)
        offers |= {(fruit, track) for fruit, track, status in rows if status is Status.PICKABLE}
    score = spatial.score_count(pipeline.census().centers, orchard, spatial.countable_ids(truths))
    assert score.missed + score.doubles + score.phantoms <= 1
    assert len(offers) == len(dict(offers)) >= 0.65 * score.true_count


@pytest.mark.parametrize("settings", [SETTINGS, PickingSettings()], ids=["tf", "no tf"])
@pytest.mark.parametrize("is_heaped", [False, True], ids=["ground", "bin"])
def test_fruit_that_lie_are_not_offered_and_those_that_hang_are(settings, is_heaped):
    rng, orchard = np.random.default_rng(0), grow_orchard(530, length=3.0)
    down = looking(np.array([1.5, 0.1, 1.75]), np.array([0, 1, -0.6]))
    hanging = SimulatedCamera(1).view(orchard, down)
    assert "resting" not in process(Pipeline(settings, APPLE), hanging, rng)[0].reasons

    step = 0.085 if is_heaped else 0.22
    grid = np.array([(x, y) for x in np.arange(-3.5, 4) for y in np.arange(-3, 4)])
    places = np.column_stack([grid * step + (1.5, 0.75), 1.36 + orchard.fruit.radii[:56, 2]])
    places[:, 2] += is_heaped * rng.uniform(0, 0.04, len(places)) * (np.abs(grid).max(axis=1) < 2)
    floor = Block(tool_pose(np.array([1.5, 1, 1.35]), np.eye(3)[1]), (0.02, 3, 3), (110, 100, 70))
    lying = replace(
        orchard,
        fruit=replace(orchard.fruit.select(np.arange(56)), centers=places),
        leaves=orchard.leaves.select(np.arange(0)),
        branches=Branches.none(),
        blocks=(floor,),
    )
    targets, _ = process(Pipeline(settings, APPLE), SimulatedCamera(1).view(lying, down), rng)
    assert "resting" in targets.reasons
    assert None not in targets.reasons
