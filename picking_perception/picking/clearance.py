"""Whether given paths of the gripper touch another fruit, or wood too thin for a sparse look."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from picking_perception.core.arrays import Bools, Floats, Ints
from picking_perception.core.geometry import TINY, cross, dot, lengths, unit
from picking_perception.core.scene import Material
from picking_perception.core.spheres import Spheres
from picking_perception.picking.color import color_codes
from picking_perception.picking.gripper import Section
from picking_perception.picking.rigidity import gives_way, looks_like_skin, to_front
from picking_perception.picking.sampling import Pattern, Samples, Sensor
from picking_perception.picking.settings import PickingSettings

MARGIN = 0.005
"""Kept clear round the gripper, and before its tip, for the errors of depth and centre."""
_LATTICE, _DENSE_LATTICE = (610, 987), (1597, 2584)
"""Fibonacci lattices have no rows for a wire to hide between. Their rays are about 3 mm apart."""
_WIDE = 0.04
"""Metres. A path of a greater radius gets the dense one."""
_NEAREST_SEEN = 0.06
"""Metres from the camera. Of a path that comes nearer, that part is not looked at."""
_BLIND_SHARES = (0.1, 0.55, 1.0)
"""Of the part of a path that is nearer than `least_range`: where a ray with no depth may end."""
_SLANT = np.array([1e-6, 0, 0])
"""Gives a path that lies along the line of sight a way to slant too."""
_MOST_MAGNIFIED = 2.0
_SKIN_SLACK, _WELL_ON_FRUIT = 1.1, 0.85
"""In the fruit's radii."""
_LEAST_HOLE = 0.012
"""The share of a path's rays that a thing with no depth must cover. Fewer are stray holes."""


@cache
def _lattice(step: int, count: int) -> tuple[Pattern, Floats]:
    """Its pattern, and the same offsets with a row of ones below."""
    rays = np.arange(count)
    pattern = Pattern(2 * np.stack([(rays + 0.5) / count, rays * step / count % 1]) - 1)
    return pattern, np.vstack([pattern.offsets, np.ones(count, np.float32)])


@dataclass(frozen=True)
class Wood:
    """For each path, how many of the rays that cover it end on something rigid."""

    measured: Ints
    unmeasured: Ints
    """With no depth, so that it may be in the path: a twig too near or too thin to measure."""


@dataclass(frozen=True)
class Look:
    """Rays that cover one section of each of n paths."""

    samples: Samples
    rays: Floats
    """(n, 3, s), in the camera's frame."""
    points: Floats
    """Where they end. One with no depth ends at the camera."""
    centers: Floats
    directions: Floats
    up: Floats
    section: Section

    @classmethod
    def along(
        cls, sensor: Sensor, centers: Floats, directions: Floats, up: Floats, section: Section
    ) -> "Look":
        middles, spans, section = _covering_planes(centers, directions, section)
        pattern, offsets = _lattice(*(_DENSE_LATTICE if section.radius.max() > _WIDE else _LATTICE))
        samples, reach = sensor.read_around(middles, spans, pattern)
        plane = np.concatenate([spans, middles[:, None]], axis=1).astype(np.float32)
        rays = plane.transpose(0, 2, 1) @ offsets
        return cls(samples, rays, rays * reach[:, None], centers, directions, up, section)

    def placed(self, points: Floats) -> tuple[Bools, Floats]:
        """Whether points (n, 3, s) are in the section, and their squared distance to its fruit."""
        offsets = points - self.centers[..., None].astype(np.float32)
        back = -(self.directions[:, None].astype(np.float32) @ offsets)[:, 0]
        squares = np.einsum("nks,nks->ns", offsets, offsets)
        section, aside = self.section, squares - np.square(back)
        within = (back > section.start[:, None] - MARGIN / 2) & (back < section.end[:, None])
        within &= aside < np.square(section.radius)[:, None]
        if section.gap:
            tops = unit(self.up - self.directions * (self.directions @ self.up)[:, None])
            within &= (tops[:, None] @ offsets)[:, 0] < np.cos(section.gap / 2) * np.sqrt(
                np.abs(aside)
            )
        return within, squares


def find_wood(
    sensor: Sensor,
    settings: PickingSettings,
    spheres: Spheres,
    errors: Floats,
    directions: Floats,
    margins: Floats,
    up: Floats,
) -> Wood:
    """Looks along one path to each of `spheres`, widened by `margins`.

    `errors` says how far the depth of each fruit's own skin may stand out of its sphere.
    """
    counts = np.zeros((2, len(spheres)), int)
    for section in settings.gripper.sections(spheres.radii, margins):
        ahead = section._replace(start=section.start - margins)
        look = Look.along(sensor, spheres.centers, directions, up, ahead)
        counts += _count_wood(sensor, settings.least_range, look, spheres.radii[:, None], errors)
    return Wood(*counts)


def _count_wood(
    sensor: Sensor, least_range: float, look: Look, radii: Floats, errors: Floats
) -> tuple[Ints, Ints]:
    samples, rays, points, centers = look.samples, look.rays, look.points, look.centers
    has_depth = samples.depths > 0
    in_path, squares = look.placed(points)
    skin = has_depth & (squares < np.square(_SKIN_SLACK * radii + errors[:, None]))
    # How far from the fruit's centre each ray passes, in radii, squared.
    along = (centers[:, None].astype(np.float32) @ rays)[:, 0]
    misses = dot(centers, centers)[:, None] - along**2 / np.einsum("nks,nks->ns", rays, rays)
    misses /= np.square(radii)

    materials = sensor.scene.at(samples.pixels)
    wood = has_depth & in_path & ~skin
    holes = ~(has_depth | samples.outside | samples.robot)
    holes &= (materials == Material.RIGID) | (materials == Material.PERSON)
    may_be_in_path = misses < _WELL_ON_FRUIT**2
    nearest = centers[:, 2] - look.directions[:, 2] * look.section.end
    if (nearest - look.section.radius < least_range).any():
        for share in _BLIND_SHARES:
            depths = np.minimum(nearest + share * (least_range - nearest), least_range)
            may_be_in_path |= look.placed(rays * (depths[:, None] / rays[:, 2])[:, None])[0]
    holes &= may_be_in_path

    if len(rows := np.flatnonzero((wood | holes).any(axis=1))):
        codes = color_codes(sensor.colors(samples.pixels[:, rows]))
        foreign = ~looks_like_skin(codes, materials[rows], skin[rows])
        foreign |= misses[rows] > _SKIN_SLACK**2
        wood[rows] &= foreign
        holes[rows] &= foreign
        hits = points.transpose(0, 2, 1)
        hits[wood] = to_front(sensor, samples.pixels[:, wood], hits[wood])
        wood &= look.placed(points)[0]
        hit = hits[wood]
        wood[wood] = ~(sensor.is_robot(hit) | gives_way(sensor, samples.pixels[:, wood], hit))
        fruit_depths = centers[np.nonzero(holes)[0], 2]
        holes[holes] = ~sensor.may_meet_robot(rays.transpose(0, 2, 1)[holes], fruit_depths)
    unmeasured = holes.sum(axis=1)
    return wood.sum(axis=1), unmeasured * (unmeasured > _LEAST_HOLE * holes.shape[1])


def _covering_planes(
    centers: Floats, directions: Floats, section: Section
) -> tuple[Floats, Floats, Section]:
    """Each section's middle, the axes of a patch there that covers it, and the part looked at."""
    tips, widths = centers - directions * section.start[:, None], section.radius
    room = (tips[:, 2] - _NEAREST_SEEN) / np.maximum(directions[:, 2], TINY)
    extents = np.clip(room, 0, section.end - section.start + MARGIN)
    middles = tips - directions * extents[:, None] / 2
    middles[:, 2] = np.maximum(middles[:, 2], _NEAREST_SEEN)
    sights = unit(middles)
    cosines = dot(directions, sights)
    across = unit(cross(sights, directions + _SLANT))
    halves = widths + np.sqrt(np.abs(1 - cosines**2)) * extents / 2
    nearness = 1 - np.abs(cosines) * extents / 2 / lengths(middles)
    spans = np.stack([cross(across, sights) * halves[:, None], across * widths[:, None]], axis=1)
    spans /= np.maximum(nearness, 1 / _MOST_MAGNIFIED)[:, None, None]
    return middles, spans, section._replace(end=section.start + extents)


def meets_fruit(
    settings: PickingSettings,
    spheres: Spheres,
    directions: Floats,
    others: Spheres,
    margins: Floats,
) -> Bools:
    """Which paths (n, k) touch another fruit, of which the camera may see only a part, or none."""
    apart = spheres.distances_to(others)
    is_other = apart > spheres.radii[:, None]
    meets = np.zeros(directions.shape[:2], bool)
    for start, end, radius, _ in settings.gripper.sections(spheres.radii, margins):
        near = apart < np.hypot(radius, end)[:, None] + others.radii
        rows, columns = np.nonzero(near & is_other)
        offsets = spheres.centers[rows] - others.centers[columns]
        back = (directions[rows] @ offsets[..., None])[..., 0]
        aside = np.sqrt(np.abs(apart[rows, columns, None] ** 2 - back**2))
        past_ends = np.maximum(start[rows, None] - back, back - end[rows, None])
        gaps = np.hypot(np.maximum(aside - radius[rows, None], 0), np.maximum(past_ends, 0))
        pairs, paths = np.nonzero(gaps < others.radii[columns, None])
        meets[rows[pairs], paths] = True
    return meets
