"""Which fruit lie on the ground or in a bin. Those rest on something broad and level.

Rays are aimed at rings round the point that a fruit would rest on. A floor or a heap stops them
there. Under a hanging fruit they go on, or are stopped by things that are not level with it.
"""

import numpy as np

from picking_perception.core.arrays import Bools, Floats
from picking_perception.core.geometry import lengths, unit
from picking_perception.core.scene import Material
from picking_perception.core.spheres import Spheres
from picking_perception.picking.sampling import Pattern, Sensor

_TURNS = np.arange(16) * np.pi / 8
_RINGS = np.array([1.8, 2.8, 3.8])
"""In the fruit's radii, as are the lengths below."""
_PATTERN = Pattern(
    (np.stack([np.cos(_TURNS), np.sin(_TURNS)])[:, None] * _RINGS[:, None]).reshape(2, -1)
)
_OWN_SKIN = 1.2
_OVERSHOOT, _SAG = 1.8, 0.35
"""A ray has gone through if it ends this far past its aim, and this far below the fruit."""
_HEAP_SAG = 2.0
"""The fruit on top of a heap lies this far above the rest."""
_HEAP_TOP, _GRASS_TOP = 2.5, 0.9
"""Above the fruit's underside: as high as its neighbours in a heap reach, and as high as grass."""
_LEAST_STOPPED, _MOST_THROUGH = 0.6, 0.18
_HOLE = 0.4
"""What a ray with no depth counts for. It may have gone far, or end in a stereo shadow."""
_LEAST_ELEVATION = 0.17
"""The sine of 10 degrees. Seen from lower than that, what a fruit lies on does not show."""
_UNKNOWN_PITCHES = np.radians([0, 15, 30])
"""Without a target_frame, the camera may look down by any of these."""


def resting(sensor: Sensor, spheres: Spheres, up: Floats | None) -> Bools:
    """`up` is in the camera's frame, if it is known."""
    ups = (
        [up] if up is not None else [-np.array([0, np.cos(a), np.sin(a)]) for a in _UNKNOWN_PITCHES]
    )
    found = np.zeros(len(spheres), bool)
    for each in ups:
        seen_from_above = -unit(spheres.centers) @ each > _LEAST_ELEVATION
        if len(rows := np.flatnonzero(seen_from_above & ~found)):
            found[rows] = _on_a_level(sensor, spheres[rows], each)
    return found


def _on_a_level(sensor: Sensor, spheres: Spheres, up: Floats) -> Bools:
    centers, radii = spheres.centers, spheres.radii[:, None]
    feet, level = centers - up * radii, np.linalg.svd(up[None])[2][1:]
    spans = level * radii[..., None]
    samples, reach = sensor.read_around(feet, spans, _PATTERN)
    aims = feet[:, None] + _PATTERN.offsets.T @ spans
    points = aims * reach[..., None]
    heights = (points - feet[:, None]) @ up / radii
    past = (reach - 1) * lengths(aims) / radii
    counted = (reach > 0) & (lengths(points - centers[:, None]) > _OWN_SKIN * radii)
    materials = sensor.scene.at(samples.pixels)
    # Fruit that are higher still only hide the level, as the middle of a heap does.
    counted &= (materials != Material.FRUIT) | (heights < _HEAP_TOP)
    sags = np.where(materials == Material.FRUIT, _HEAP_SAG, _SAG)
    through = counted & (past > _OVERSHOOT) & (heights < -sags)
    tops = np.where(materials == Material.LEAF, _GRASS_TOP, _HEAP_TOP)
    stopped = counted & ~through & (heights < tops) & (past > -2 * _RINGS[-1])
    holes = (reach == 0) & ~samples.outside
    enough = stopped.sum(axis=1) > _LEAST_STOPPED * np.maximum(
        counted.sum(axis=1), reach.shape[1] / 2
    )
    gaps = through.sum(axis=1) + _HOLE * holes.sum(axis=1)
    return np.asarray(enough & (gaps <= _MOST_THROUGH * (counted | holes).sum(axis=1)))
