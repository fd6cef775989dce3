from dataclasses import replace

import numpy as np
import pytest

from picking_perception.core.geometry import distances_to_segments
from picking_perception.simulation import (
    SimulatedCamera,
    Stereo,
    d435_color,
    facing_row,
    grow_orchard,
    looking,
)
from picking_perception.simulation.orchard import Block

SMALL = d435_color(424, 240)


def lone_sphere(center, radius=0.04):
    """One round fruit, whose cavities point up and down."""
    orchard = grow_orchard(0, length=0.5)
    fruit = replace(
        orchard.fruit.select([0]),
        centers=np.array([center], dtype=float),
        rotations=np.eye(3)[None],
        radii=np.full((1, 3), radius),
        bumps=np.zeros((1, 2)),
    )
    nothing = np.array([], dtype=int)
    leaves, branches = orchard.leaves.select(nothing), orchard.branches.select(nothing)
    return replace(orchard, fruit=fruit, leaves=leaves, branches=branches)


def test_a_seed_gives_one_scene():
    first, again, other = (
        SimulatedCamera(seed, SMALL).view(grow_orchard(seed), facing_row(1)).frame
        for seed in (3, 3, 4)
    )
    assert np.array_equal(first.color, again.color)
    assert np.array_equal(first.depth.values, again.depth.values)
    assert not np.array_equal(first.color, other.color)


def test_fruit_are_flattened_and_touch_but_meet_no_fruit_or_wood():
    orchard = grow_orchard(1, length=6)
    fruit, wood = orchard.fruit, orchard.branches
    assert len(fruit) == 120
    assert 0.45 <= fruit.centers[:, 1].min() < fruit.centers[:, 1].max() <= 1.1
    assert 0.85 <= (2 * fruit.radii[:, 2] / fruit.diameters).min() < 0.87
    widest = fruit.radii[:, 0]
    gaps = np.linalg.norm(fruit.centers[:, None] - fruit.centers, axis=2) - widest - widest[:, None]
    np.fill_diagonal(gaps, 1)
    assert gaps.min() > -1e-6
    assert (gaps.min(axis=1) < 1e-6).mean() > 0.25
    assert (distances_to_segments(fruit.centers, wood.ends) > widest[:, None] + wood.radii).all()


@pytest.mark.parametrize("distortion", [(), (-0.12, 0.03, 0.002, -0.001, 0.0)])
def test_exact_depth_lies_on_the_true_fruit(distortion):
    camera = d435_color(424, 240, distortion)
    pose = looking(np.array([0.8, 0.1, 1.2]), np.array([0.3, 1, 0.15]))
    view = SimulatedCamera(0, camera, stereo=None).view(
        grow_orchard(5, sway=0.01), pose, stamp_ns=300_000_000
    )
    assert len(view.truth) > 8
    for fruit_id, center, box in zip(
        view.truth.ids, view.truth.centers, view.truth.boxes, strict=True
    ):
        y, x = np.nonzero(view.instances == fruit_id)
        assert box.tolist() == [x.min(), y.min(), x.max() + 1, y.max() + 1]
        points = camera.rays(np.stack([x, y], axis=1)) * view.frame.depth.values[y, x, None]
        offsets = points @ pose[:3, :3].T + pose[:3, 3] - center
        local = offsets @ view.orchard.fruit.rotations[fruit_id]
        radii = np.linalg.norm(local / view.orchard.fruit.radii[fruit_id], axis=1)
        assert 0.8 < radii.min() <= radii.max() < 1.04
        assert len(x) < 200 or np.median(radii) == pytest.approx(1, abs=0.03)


def test_a_sphere_has_the_size_and_depth_that_geometry_gives():
    view = SimulatedCamera(0, stereo=None).view(lone_sphere([1, 0.6, 1.3]), facing_row(1))
    left, _, right, _ = view.truth.boxes[0]
    camera = view.frame.camera
    assert right - left == pytest.approx(2 * camera.fx * np.tan(np.arcsin(0.04 / 0.6)), abs=1)
    assert (left + right) / 2 - 0.5 == pytest.approx(camera.cx, abs=0.5)
    assert view.frame.depth.values.min() == pytest.approx(0.56, abs=1e-4)
    np.testing.assert_allclose(view.truth.camera_centers, [[0, 0, 0.6]], atol=1e-9)
    assert view.truth.visible.tolist() == [1]


def test_the_visible_share_counts_what_is_hidden_and_what_is_outside_the_image():
    camera, whole = SimulatedCamera(0, stereo=None), lone_sphere([1, 0.6, 1.3])
    pose = np.eye(4)
    pose[:3, 3] = (0.9, 0.5, 1.3)
    screened = replace(whole, blocks=(Block(pose, (0.2, 0.001, 0.2), (9, 9, 9)),))
    assert camera.view(screened, facing_row(1)).truth.visible == pytest.approx([0.5], abs=0.02)

    edge = np.arctan((camera.camera.cx + 0.5) / camera.camera.fx)
    cut = camera.view(whole, facing_row(1, yaw=edge))
    # Perspective enlarges the outer half.
    assert cut.truth.visible == pytest.approx([0.47], abs=0.015)


def test_a_removed_fruit_is_gone_and_an_empty_view_works():
    camera = SimulatedCamera(0, SMALL)
    view = camera.view(lone_sphere([1, 0.6, 1.3]).without(0), facing_row(1))
    assert (view.instances == -1).all()
    assert len(view.truth.detections(np.random.default_rng(0))) == 0


def test_flat_fruit_have_one_colour_each():
    view = SimulatedCamera(0, SMALL, flat=True).view(grow_orchard(2), facing_row(1))
    colors = [np.unique(view.frame.color[view.instances == i], axis=0) for i in view.truth.ids]
    assert {len(found) for found in colors} == {1}


@pytest.mark.parametrize("distance", [0.7, 1.4])
def test_depth_noise_grows_with_the_square_is_smooth_and_partly_repeats(distance):
    stereo, rng = Stereo(), np.random.default_rng(0)
    wall = np.full((480, 848), distance, dtype=np.float32)
    pattern = stereo.pattern(rng, wall.shape, 610)
    first, second = (stereo.measure(wall, 610, pattern, rng) for _ in range(2))
    assert (first == 0).mean() == pytest.approx(stereo.holes, abs=0.01)
    both = (first > 0) & (second > 0)
    assert first[first > 0].std() / 1000 == pytest.approx(0.004 * distance**2, rel=0.15)
    assert np.corrcoef(first[both], second[both])[0, 1] == pytest.approx(0.4, abs=0.08)
    pairs = (first[:, 1:] > 0) & (first[:, :-1] > 0)
    assert np.corrcoef(first[:, 1:][pairs], first[:, :-1][pairs])[0, 1] > 0.85


def test_an_edge_has_a_shadow_on_its_left_and_flying_pixels():
    depth = np.full((100, 200), 1, dtype=np.float32)
    depth[:, 100:150] = 0.5
    stereo = Stereo(noise=0, holes=0)
    sensed = stereo.measure(depth, 600, np.zeros_like(depth), np.random.default_rng(0))
    assert not sensed[:, 72:99].any()
    assert sensed[:, :69].all()
    assert sensed[:, 152:].all()
    assert ((sensed[:, 149:151] > 520) & (sensed[:, 149:151] < 980)).mean() > 0.3


@pytest.mark.parametrize("size", [(16, 12), (40, 30), (64, 48)])
def test_objects_of_a_pixel_or_two_are_drawn_from_any_pose(size):
    camera, orchard = SimulatedCamera(0, d435_color(*size)), grow_orchard(0, length=1)
    rng = np.random.default_rng(0)
    for _ in range(8):
        pose = looking(rng.uniform((0, -0.5, 1), (1, 1, 1.6)), rng.normal((0, 1, 0), 0.8))
        view = camera.view(orchard, pose)
        assert view.frame.color.shape == (*size[::-1], 3)
        assert set(view.truth.ids) == set(np.unique(view.instances)) - {-1}
