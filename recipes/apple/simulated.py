"""Simulated frames with exact labels, as varied as the simulator can make them."""

from dataclasses import replace

import numpy as np
from label import Picture

from picking_perception.core.geometry import unit
from picking_perception.core.scene import Material
from picking_perception.datasets.scene_maps import UNBOXED_FRUIT
from picking_perception.simulation import SimulatedCamera, d435_color, grow_orchard, props
from picking_perception.simulation.growth import CANOPY_HEIGHT
from picking_perception.simulation.orchard import Block, Branches, rod
from picking_perception.simulation.robot import Robot, tool_pose
from picking_perception.simulation.view import looking

FIRST_SEED = 900_000
"""Far from the seeds of tests and benchmarks."""
_LEAST_VISIBLE = 0.12


def _somewhere(random):
    return random.uniform((0.3, 0.3, CANOPY_HEIGHT - 0.2), (1.2, 0.9, CANOPY_HEIGHT + 0.2))


def _with_clutter(orchard, random):
    wood, people, blocks = [orchard.branches], [orchard.people], []
    for _ in range(random.integers(0, 4)):
        middle, reach = _somewhere(random), random.normal(0, (0.3, 0.08, 0.3))
        color = random.uniform(20, 200) * random.normal(1, random.choice([0.05, 0.3]), 3)
        wood.append(rod(middle - reach, middle + reach, 0.0015 * 12 ** random.random(), abs(color)))
    if random.random() < 0.12:
        wood.append(props.net(_somewhere(random), mesh=random.uniform(0.015, 0.05)))
    if random.random() < 0.3:
        pointing, gloved = random.normal(0, (1, 0.4, 1)), random.random() < 0.35
        people.append(props.hand(random, _somewhere(random), pointing, closed=False, gloved=gloved))
    if random.random() < 0.25:
        pose, color = (
            tool_pose(_somewhere(random), random.normal(size=3)),
            random.uniform(20, 230, 3),
        )
        blocks.append(Block(pose, tuple(0.02 * 15 ** random.random(3)), tuple(color)))
    return replace(
        orchard, branches=Branches.joined(wood), people=Branches.joined(people), blocks=(*blocks,)
    )


def simulated(seed):
    random = np.random.default_rng([seed, 9])
    orchard = grow_orchard(seed, length=1.5, foliage=random.uniform(0.5, 1.6))
    if random.random() < 0.35:
        greens = random.uniform((40, 90, 25), (100, 160, 80))
        shades = random.uniform(0.4, 1.4, (len(orchard.leaves), 1))
        orchard = replace(orchard, leaves=replace(orchard.leaves, colors=greens * shades))
    if random.random() < 0.7:
        kinds = props.DECOYS if random.random() < 0.5 else ("knot", "knob")
        orchard = props.with_decoys(orchard, random, random.integers(3, 12), kinds)
    orchard = _with_clutter(orchard, random)
    camera = SimulatedCamera(seed, d435_color(640, 400), stereo=None, flat=seed % 10 == 0)
    if seed % 3 == 1:
        robot = Robot(random.choice(["base", "wrist", "wrist"]), 0.75)
        way = unit(random.normal((0, 1, 0), 0.3))
        tip = random.choice(orchard.fruit.centers) - way * random.uniform(0.04, 0.25)
        tool = tool_pose(tip, way)
        view = robot.view(camera, orchard, tool, 0)
    else:
        eye = random.uniform((0.6, -0.25, CANOPY_HEIGHT - 0.1), (0.9, 0.28, CANOPY_HEIGHT + 0.1))
        view = camera.view(orchard, looking(eye, random.normal((0, 1, 0), (0.25, 0, 0.2))))
    boxed = view.truth.ids[view.truth.visible > _LEAST_VISIBLE]
    scene = view.scene.cells.copy()
    scene[(scene == Material.FRUIT) & ~np.isin(view.instances, boxed)] = UNBOXED_FRUIT
    return Picture(view.frame.color, scene, [view.instances == i for i in boxed], [])
