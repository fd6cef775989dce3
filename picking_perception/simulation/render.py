"""Casts each pixel's ray at an orchard. Each object is worked out only inside its own box."""

import operator
from collections.abc import Iterator
from functools import cache
from itertools import product

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Image, Pose
from picking_perception.core.camera import Camera
from picking_perception.core.geometry import unit
from picking_perception.core.scene import Material
from picking_perception.simulation import textures
from picking_perception.simulation.apple import intersect_apple, shade_apple
from picking_perception.simulation.orchard import Block, Branches, Fruit, Leaves, Orchard

NO_FRUIT = -1
_NEAREST = 0.02
_NEXT_ROW = 3.4
_SUN = unit(np.array([-0.35, -0.65, 0.68]))
_CUBE = np.array(list(product((-1.0, 1.0), repeat=3)))
_Window = tuple[slice, slice]


@cache
def _pixel_rays(camera: Camera) -> tuple[Array, Array, tuple[Array, ...]]:
    """Each pixel's ray, its x and y alone, and the extremes of those in each column and row."""
    pixels = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)))
    rays = camera.rays(pixels.astype(float)).astype(np.float32)
    x, y = rays[..., 0], rays[..., 1]
    return rays, rays[..., :2].copy(), (x.max(axis=0), x.min(axis=0), y.max(axis=1), y.min(axis=1))


class Rendering:
    """What an ideal camera sees: colour, exact depth, and the material and fruit of each pixel."""

    def __init__(
        self,
        orchard: Orchard,
        camera: Camera,
        world_from_camera: Pose,
        *,
        flat: bool = False,
        earlier: "Rendering | None" = None,
    ) -> None:
        """The canopy is taken from an `earlier` picture by this camera, if neither has moved."""
        self._camera, self._flat = camera, flat
        self._rays, self._plane, self._extremes = _pixel_rays(camera)
        self._rotation, self._origin = world_from_camera[:3, :3], world_from_camera[:3, 3]
        self._sun = (_SUN @ self._rotation).astype(np.float32)
        self._subject = (world_from_camera.copy(), orchard.leaves, orchard.branches)
        self._canopy: tuple[Array, ...] = (
            earlier._canopy if earlier and self._is_like(earlier) else self._draw_canopy(orchard)
        )
        self.color, self.depth, self.materials = (layer.copy() for layer in self._canopy)
        self.instances = np.full(self.depth.shape, NO_FRUIT, dtype=np.int32)
        self.outlines: dict[int, tuple[_Window, float]] = {}
        """By fruit row: where it is, and its area in pixels if nothing hid or cut it."""
        self._draw_rods(orchard.people, Material.PERSON)
        for block in orchard.blocks:
            self._draw_block(block)
        # Fruit come last, so that only they ever need to write to `instances`.
        self._draw_fruit(orchard.fruit)

    def _is_like(self, other: "Rendering") -> bool:
        (pose, *parts), (other_pose, *other_parts) = self._subject, other._subject
        return np.array_equal(pose, other_pose) and all(map(operator.is_, parts, other_parts))

    def _draw_canopy(self, orchard: Orchard) -> tuple[Array, ...]:
        self.color, self.depth = self._backdrop()
        is_sky = cv2.inRange(self.color, np.subtract(textures.SKY, 40), np.add(textures.SKY, 15))
        self.materials = np.where(is_sky, np.uint8(Material.SKY), np.uint8(Material.LEAF))
        self._draw_leaves(orchard.leaves)
        self._draw_rods(orchard.branches, Material.RIGID)
        return self.color, self.depth, self.materials

    def _in_camera(self, points: Floats) -> Floats:
        return np.asarray((points - self._origin) @ self._rotation)

    def _windows(self, hulls: Floats) -> Iterator[tuple[int, _Window]]:
        """The pixels that may show each object, from points (n, k, 3) that enclose it."""
        plane = hulls[..., :2] / np.maximum(hulls[..., 2:], _NEAREST)
        low, high = plane.min(axis=1), plane.max(axis=1)
        bounds = (low[:, 0], high[:, 0], low[:, 1], high[:, 1])
        left, right, top, bottom = (
            edges.searchsorted(bound) for edges, bound in zip(self._extremes, bounds, strict=True)
        )
        seen = (left < right) & (top < bottom) & (hulls[..., 2].max(axis=1) > _NEAREST)
        for row in np.flatnonzero(seen).tolist():
            yield row, (slice(top[row], bottom[row]), slice(left[row], right[row]))

    def _close_by(self, points: Floats) -> Bools:
        return np.asarray(np.abs(points[:, 0] - self._origin[0]) < 4.0)

    def _paint(
        self, window: _Window, mask: Bools, depth: Array, color: Array, material: Material
    ) -> None:
        np.copyto(self.materials[window], np.uint8(material), where=mask)
        where = mask.view(np.uint8)
        cv2.copyTo(depth, where, self.depth[window])
        cv2.copyTo(color, where, self.color[window])

    def _tinted(self, brightness: Array, color: Floats) -> Image:
        if self._flat:
            brightness = np.ones_like(brightness)
        return cv2.merge([cv2.convertScaleAbs(brightness, alpha=value) for value in color])

    def _backdrop(self) -> tuple[Image, Array]:
        across, toward, up = self._rotation
        gap, scale = _NEXT_ROW - self._origin[1], textures.BACKDROP_PIXELS_PER_METRE
        below_top = textures.BACKDROP_TOP - self._origin[2]
        to_texture = np.array(
            [
                scale * (gap * across + self._origin[0] % textures.BACKDROP_WIDTH * toward),
                scale * (below_top * toward - gap * up),
                toward,
            ]
        )
        lookup = cv2.perspectiveTransform(self._plane, to_texture)
        color = cv2.remap(
            textures.backdrop(), lookup, None, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP
        )
        nearness = cv2.transform(self._plane, toward[None] / gap)
        color[nearness < 0.05] = textures.SKY
        if self._flat:
            color[:] = (52, 78, 44)
        return color, 1 / np.maximum(nearness, np.float32(0.01))

    def _draw_leaves(self, leaves: Leaves) -> None:
        leaves = leaves.select(self._close_by(leaves.centers))
        centers, axes = self._in_camera(leaves.centers), leaves.axes @ self._rotation
        # A ray is a mix of a leaf's two axes and its centre; the centre's weight is 1 / depth.
        unmix = np.linalg.inv(np.stack([axes[:, 0], axes[:, 1], centers], axis=2))
        half_x, half_y = (np.array(textures.LEAF_SIZE) - 1) / 2
        to_sprite = np.array([[half_x, 0, half_x], [0, half_y, half_y], [0, 0, 1]]) @ unmix
        octagon = np.array([(1, 0.3), (0.45, 1), (-0.65, 1), (-1, 0.4)])
        hulls = centers[:, None] + np.concatenate([octagon, octagon * (1, -1)]) @ axes
        blades = textures.leaf_blades()
        for row, window in self._windows(hulls):
            if hulls[row, :, 2].min() < _NEAREST:
                continue
            plane, color = self._plane[window], leaves.colors[row]
            blade = blades[int(color[1] * 1000) % len(blades)]
            lookup = cv2.perspectiveTransform(plane, to_sprite[row])
            brightness, relief = cv2.split(cv2.remap(blade, lookup, None, cv2.INTER_NEAREST))
            depth = 1 / np.maximum(cv2.transform(plane, unmix[row, 2:]), 1e-6) + relief
            mask = (brightness > 0) & (depth < self.depth[window])
            self._paint(window, mask, depth, self._tinted(brightness, color), Material.LEAF)

    def _draw_rods(self, branches: Branches, material: Material) -> None:
        branches = branches.select(self._close_by(branches.ends[:, 0]))
        ends = self._in_camera(branches.ends)
        hulls = ends[:, :, None] + _CUBE * branches.radii[:, None, None, None]
        sides = np.cross(ends[:, 0], ends[:, 1]).astype(np.float32)
        for row, window in self._windows(hulls.reshape(-1, 16, 3)):
            radius, (start, stop) = float(branches.radii[row]), ends[row].astype(np.float32)
            # Only pixels close to the plane through the camera and the rod can show it.
            side = sides[row : row + 1]
            reach = 2 * radius * np.linalg.norm(side) / max(min(start[2], stop[2]), _NEAREST)
            near = np.nonzero(np.abs(cv2.transform(self._plane[window], side)) <= reach)
            rays, along = self._rays[window][near], stop - start
            squared = np.einsum("ij,ij->i", rays, rays)
            ray_along, ray_start = rays @ along, rays @ start
            skew = np.maximum(along @ along - ray_along**2 / squared, 1e-12)
            share = np.clip((ray_start * ray_along / squared - start @ along) / skew, 0, 1)
            axis = start + share[:, None] * along
            closest = (ray_start + share * ray_along) / squared
            miss = rays * closest[:, None] - axis
            inside = radius**2 - np.einsum("ij,ij->i", miss, miss)
            depth = closest - np.sqrt(np.maximum(inside, 0) / squared)
            hit = (inside > 0) & (depth > _NEAREST) & (depth < self.depth[window][near])
            if hit.any():
                pixels = near[0][hit], near[1][hit]
                normals = (rays[hit] * depth[hit, None] - axis[hit]) / radius
                bark = 0.06 * np.sin(17 * share[hit] + 9 * normals[:, 0]) * np.sin(23 * share[hit])
                light = 0.6 + 0.55 * np.maximum(normals @ self._sun, 0) + bark
                self.depth[window][pixels] = depth[hit]
                self.materials[window][pixels] = material
                self.color[window][pixels] = self._tinted(light[None], branches.colors[row])[0]

    def _draw_block(self, block: Block) -> None:
        center = self._in_camera(block.world_from_block[:3, 3])
        axes, half = self._rotation.T @ block.world_from_block[:3, :3], np.array(block.size) / 2
        for _, window in self._windows((center + (_CUBE * half) @ axes.T)[None]):
            rays = self._rays[window] @ axes.astype(np.float32) + np.float32(1e-9)
            middle, spread = center @ axes / rays, half / np.abs(rays)
            entries, exits = np.moveaxis(middle - spread, 2, 0), np.moveaxis(middle + spread, 2, 0)
            depth = np.maximum.reduce(entries).astype(np.float32)
            mask = (depth < np.minimum.reduce(exits)) & (depth > _NEAREST)
            light = (0.6 + 0.5 * np.abs(self._sun @ axes))[entries.argmax(axis=0)]
            color = self._tinted(light, np.array(block.color, dtype=float))
            self._paint(window, mask & (depth < self.depth[window]), depth, color, Material.RIGID)

    def _draw_fruit(self, fruit: Fruit) -> None:
        rows = np.flatnonzero(self._close_by(fruit.centers))
        centers = self._in_camera(fruit.centers[rows])
        hulls = centers[:, None] + _CUBE * 1.04 * fruit.radii[rows, :1, None]
        for index, window in self._windows(hulls):
            row, center = int(rows[index]), centers[index]
            if hulls[index, :, 2].min() < _NEAREST:
                continue
            axes = self._rotation.T @ fruit.rotations[row]
            shape = (center, axes / fruit.radii[row], fruit.bumps[row])
            rays = self._rays[window]
            hit, depth, directions = intersect_apple(rays.reshape(-1, 3), *shape)
            if not len(hit):
                continue
            area = float(len(hit))
            if self._touches_border(window):
                plane = hulls[index, :, :2] / hulls[index, :, 2:]
                grid = np.linspace(plane.min(axis=0), plane.max(axis=0), 48)
                probes = np.stack([*np.meshgrid(*grid.T), np.ones((48, 48))], -1).reshape(-1, 3)
                area /= self._share_in_image(probes[intersect_apple(probes, *shape)[0]])
            self.outlines[row] = window, area
            y, x = np.divmod(hit, rays.shape[1])
            front = depth < self.depth[window][y, x]
            pixels = y[front], x[front]
            self.depth[window][pixels] = depth[front]
            self.instances[window][pixels] = fruit.ids[row]
            self.materials[window][pixels] = Material.FRUIT
            if front.any():
                sun, eye = self._sun @ axes, -unit(center) @ axes
                skin = shade_apple(fruit, row, directions[:, front], sun, eye, flat=self._flat)
                self.color[window][pixels] = skin

    def _touches_border(self, window: _Window) -> bool:
        sides = zip(window, self.depth.shape, strict=True)
        return any(span.start == 0 or span.stop == size for span, size in sides)

    def _share_in_image(self, rays: Floats) -> float:
        # A lens model folds far outside the image, so rays are first drawn in to just beyond it.
        limit = 1.1 * np.abs(self._rays[[0, 0, -1, -1], [0, -1, 0, -1]]).max(axis=0)
        pixels = self._camera.project(np.clip(rays, -limit, limit)) + 0.5
        inside = ((pixels >= 0) & (pixels < (self._camera.width, self._camera.height))).all(axis=1)
        return max(int(inside.sum()), 1) / len(rays)
