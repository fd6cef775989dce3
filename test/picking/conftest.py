"""Scenes made of a few balls, where a test needs to place each thing exactly."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pytest

from picking_perception.core.camera import Camera
from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.detections import Detections
from picking_perception.core.frame import Depth, Frame
from picking_perception.core.scene import Material, SceneMap
from picking_perception.picking.settings import PickingSettings
from picking_perception.pipeline import Pipeline

APPLE = Crop((FruitClass("apple"),))
CAMERA = Camera(width=424, height=240, fx=305.0, fy=305.0, cx=212.0, cy=120.0)
RED, GREEN, BROWN, GREY = (190, 40, 35), (60, 125, 50), (100, 75, 50), (120, 120, 125)
# The camera's optical frame in a world whose z is up and whose y it looks along.
LOOKING_ALONG_Y = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])


@dataclass
class Thing:
    """Ellipsoids of one colour. Those with a `kind` are fruit, and get one box."""

    centers: np.ndarray
    radii: np.ndarray
    color: tuple
    kind: int | None = None
    material: Material = Material.RIGID
    has_depth: bool = True


class Stage:
    """Things are placed in the frame of a camera at rest: x right, y down, z ahead."""

    frame_ns = 100_000_000

    def __init__(self, crop=APPLE, camera=CAMERA, **settings):
        self.settings = PickingSettings().updated(settings)
        self.pipeline = Pipeline(self.settings, crop)
        self.camera, self.things, self.now_ns = camera, [], 0
        self.odometry_error = np.zeros(3)
        self.mount_error = np.eye(4)
        """Where /tf says that the camera is, in its true frame."""
        self.rng = np.random.default_rng(0)
        pixels = np.stack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)), axis=-1)
        self._rays = camera.rays(pixels.astype(float)).astype(np.float32)

    def add(self, centers, radii, color, kind=None, material=Material.RIGID):
        material = material if kind is None else Material.FRUIT
        centers = np.array(centers, float).reshape(-1, 3)
        self.things.append(
            Thing(centers, np.broadcast_to(radii, centers.shape), color, kind, material)
        )
        return self.things[-1]

    def fruit(self, center, diameter=0.074, color=RED, kind=0):
        return self.add(center, diameter / 2, color, kind)

    def leaf(self, center, half_width, half_height):
        return self.add(center, (half_width, half_height, 0.001), GREEN, material=Material.LEAF)

    def branch(self, center, half_length=0.3, radius=0.004):
        return self.add(center, (half_length, radius, radius), BROWN)

    def gripper(self, center, radius):
        return self.add(center, radius, GREY)

    def hand(self, center):
        return self.add(center, (0.045, 0.05, 0.02), (220, 165, 135), material=Material.PERSON)

    def remove(self, thing):
        self.things = [other for other in self.things if other is not thing]

    def _window(self, center, radii):
        """The pixels that an ellipsoid may cover."""
        if center[2] <= radii[2] or self.camera.lens:
            return np.s_[:, :]
        corners = self.camera.project(center + radii * [*product((-1, 1), repeat=3)])
        (x1, y1), (x2, y2) = np.clip([corners.min(0), corners.max(0) + 2], 0, 10**5).astype(int)
        return np.s_[y1:y2, x1:x2]

    def render(self, eye=(0, 0, 0), *, still=False, masks=False):
        depth = np.full(self._rays.shape[:2], 2.0, np.float32)
        owner = np.full(depth.shape, -1)
        for index, thing in enumerate(self.things):
            for center, radii in zip(thing.centers - eye, thing.radii, strict=True):
                window = self._window(center, radii)
                rays, middle = self._rays[window] / radii, center / radii
                squared, along = np.einsum("...i,...i", rays, rays), rays @ middle
                chord = along**2 - squared * (middle @ middle - 1)
                hit = (along - np.sqrt(np.abs(chord))) / squared
                nearer = (chord > 0) & (hit > 0) & (hit < depth[window])
                depth[window][nearer], owner[window][nearer] = hit[nearer], index
        color = np.uint8([thing.color for thing in self.things] + [(50, 90, 45)])[owner]
        color += self.rng.integers(0, 2, color.shape, np.uint8)
        depth += self.rng.normal(0, 0.002, depth.shape) * depth**2
        depth *= np.array([thing.has_depth for thing in self.things] + [True])[owner]
        materials = np.uint8([thing.material for thing in self.things] + [Material.LEAF])[owner]
        boxes, kinds, grids = [], [], []
        for index, thing in enumerate(self.things):
            y, x = np.nonzero(owner == index)
            if thing.kind is not None and len(x) > 30:
                boxes.append((x.min(), y.min(), x.max() + 1, y.max() + 1))
                kinds.append(thing.kind)
                steps = (np.arange(28) + 0.5) / 28
                rows, columns = ((v.min() + steps * (np.ptp(v) + 1)).astype(int) for v in (y, x))
                grids.append(owner[np.ix_(rows, columns)] == index)
        self.now_ns += self.frame_ns
        true, moved = np.eye(4), np.eye(4)
        true[:3, 3] = eye
        moved[:3, 3] = np.add(eye, self.odometry_error)
        moved = moved @ self.mount_error
        frame = Frame(
            color=color,
            depth=Depth(np.rint(1000 * depth).astype(np.uint16) * (depth > 0.2), 0.001),
            camera=self.camera,
            stamp_ns=None if still else self.now_ns,
            poses={
                "world": LOOKING_ALONG_Y @ moved,
                "rest": moved,
                "wrist": np.eye(4),
                "base": true,
            },
        )
        return frame, Detections(
            np.array(boxes, float).reshape(-1, 4),
            np.full(len(boxes), 0.9),
            np.array(kinds, int),
            np.array(grids) if masks else None,
            scene=SceneMap(materials),
        )

    def look(self, eye=(0, 0, 0), *, frames=1):
        for _ in range(frames):
            targets = self.pipeline.process(*self.render(eye))
        return targets

    def claim(self, arm="", fruit_id=None):
        return self.pipeline.claim(self.now_ns, arm, fruit_id).target

    @property
    def claimed(self):
        """What ~/claimed would hold."""
        claim = self.pipeline.live_claim(self.now_ns)
        return claim.target if claim and not claim.obstacle else None

    @property
    def obstacle(self):
        return self.pipeline.live_claim(self.now_ns).obstacle

    def still(self, **options):
        return self.pipeline.process(*self.render(still=True, **options))


@pytest.fixture
def make_stage():
    return Stage


@pytest.fixture
def stage():
    return Stage()


@pytest.fixture
def tracked():
    """Outputs are in `rest`: the frame in which things are placed."""
    return Stage(target_frame="rest")
