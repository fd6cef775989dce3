"""Transforms and stamps that cannot be right are refused by name, and a lag is undone."""

import numpy as np
import pytest

from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.errors import TransformError
from picking_perception.pipeline import Pipeline
from picking_perception.settings import Settings
from picking_perception.simulation import SimulatedCamera, facing_row, grow_orchard
from picking_perception.sources.assembler import FrameAssembler
from picking_perception.sources.optical import axes_fault
from picking_perception.sources.transforms import TransformBuffer

from . import making
from .making import OPTICAL, START_NS, link, pose

MS = 10**6
BODY_FROM_OPTICAL = np.array([[0, 0, 1, 0], [-1, 0, 0, 0], [0, -1, 0, 0], [0, 0, 0, 1.0]])


def buffer_of(*links):
    """Each link is a parent, a child, a pose and its time in ms; with no time it is static."""
    buffer = TransformBuffer()
    for parent, child, matrix, *time in links:
        buffer.add(link(parent, child, START_NS + sum(time) * MS, matrix), static=not time)
    return buffer


def moving(parent, x, times):
    return [(parent, "camera", pose((x + time / 2000, 0, 0)), time) for time in times]


MOUNT = ("base", "camera", pose((0.2, 0, 1)))


@pytest.mark.parametrize(
    ("links", "words"),
    [
        ([MOUNT, ("mast", "camera", pose())], "two parents, 'base' and 'mast'"),
        ([MOUNT, *moving("odom", 0, range(0, 300, 20))], "two parents, 'base' and 'odom'"),
        ([*moving("odom", 0, range(0, 300, 20)), MOUNT], "two parents, 'base' and 'odom'"),
        ([MOUNT, ("base", "camera", pose((0.25, 0, 1)))], "two publishers"),
        ([MOUNT, *moving("base", 0, range(0, 300, 20))], "two publishers"),
        (
            moving("base", 0, range(0, 300, 20)) + moving("base", 0.05, range(100, 300, 20)),
            "two publishers",
        ),
        (
            sorted(
                moving("base", 0, range(0, 300, 20)) + moving("base", 0.05, range(45, 300, 100)),
                key=lambda each: each[3],
            ),
            "two publishers",
        ),
    ],
    ids=["static", "ZED", "ZED first", "two static", "static and moving", "same stamps", "zigzag"],
)
def test_a_disputed_link_is_refused(links, words):
    buffer = buffer_of(("odom", "base", pose()), *links)
    with pytest.raises(TransformError, match=words):
        buffer.lookup("odom", "camera", START_NS + 200 * MS)


def standing(x, milliseconds):
    return moving("base", x - milliseconds / 2000, [milliseconds])


@pytest.mark.parametrize(("period", "lead"), [(20, 500), (200, 100)], ids=["ahead", "slow"])
def test_rivals_that_are_slow_or_far_apart_in_time_are_refused(period, lead):
    links = [
        each
        for now in range(0, 1400, period)
        for each in standing(0, now) + standing(0.5, now + lead)
    ]
    with pytest.raises(TransformError, match="two publishers"):
        buffer_of(*links, *standing(0, 1400)).lookup("base", "camera", START_NS + 1400 * MS)


def test_an_arm_that_starts_and_backs_off_is_no_dispute():
    places = [0, 0, 0.1, 0.02, 0.08, 0.04, 0, 0, 0.1, 0.02, 0.08]
    links = [each for step, x in enumerate(places) for each in standing(x, 100 * step)]
    assert buffer_of(*links).lookup("base", "camera", START_NS + 1000 * MS)[0, 3] == pytest.approx(
        0.08
    )


def test_what_is_no_dispute():
    jump = moving("base", 0, range(0, 200, 20)) + moving("base", -0.06, range(200, 400, 20))
    buffer_of(*jump).lookup("base", "camera", START_NS + 300 * MS)
    elsewhere = buffer_of(MOUNT, MOUNT, ("a", "wheel", pose()), ("b", "wheel", pose()))
    elsewhere.lookup("base", "camera", START_NS)
    elsewhere.add(link("base", "camera", START_NS, pose((0.3, 0, 1))), static=True)
    assert elsewhere.lookup("base", "camera", START_NS)[0, 3] == 0.3
    stopped = buffer_of(MOUNT, *moving("odom", 0, range(0, 300, 20)))
    assert stopped.lookup("base", "camera", START_NS + 3000 * MS)[0, 3] == 0.2


@pytest.mark.parametrize(
    ("name", "links", "is_refused"),
    [
        ("camera_link", [("base", "camera_link", pose((0, 0, 1)))], True),
        ("camera_link", [("base", "camera_link", pose(turn=(0, 1.2, 0)))], True),
        ("camera", [("base", "camera", pose(turn=(0, 0.4, 1)))], True),
        ("camera", [("camera", OPTICAL, BODY_FROM_OPTICAL)], True),
        ("camera_link", [("base", "camera_link", BODY_FROM_OPTICAL)], False),
        ("camera", [("base", "camera", pose(turn=(1.57, 0, 0)) @ BODY_FROM_OPTICAL)], False),
        ("camera", [("camera", "depth", pose((0.02, 0, 0)))], False),
        ("camera", [], False),
        (OPTICAL, [("base", OPTICAL, pose())], False),
    ],
)
def test_images_must_be_stamped_in_an_optical_frame(name, links, is_refused):
    fault = axes_fault(buffer_of(*links), name, START_NS)
    assert repr(name) in fault if is_refused else fault is None


@pytest.mark.parametrize("lag_ms", [-15, 15])
def test_a_lag_of_the_depth_at_speed_is_undone_through_tf(lag_ms):
    orchard, camera, settings = grow_orchard(3), SimulatedCamera(3), Settings(target_frame="odom")

    def place(milliseconds):
        at = facing_row(1 + 0.7e-3 * milliseconds)
        at[1, 3] += 0.7e-3 * milliseconds
        return at

    view, lagged = (camera.view(orchard, place(time)) for time in (0, lag_ms))
    assembler = FrameAssembler(settings)
    assembler.add_camera_info(making.info(camera.camera))
    for time in range(-40, 41, 20):
        assembler.add_transforms(
            making.tf("odom", OPTICAL, START_NS + time * MS, place(time)), False
        )
    assembler.add_color(making.image(view.frame.color, "rgb8", START_NS))
    assembler.add_depth(making.image(lagged.frame.depth.values, "16UC1", START_NS + lag_ms * MS))
    (frame,) = assembler.frames(final=True)
    truth = view.truth.select(view.truth.visible > 0.75)
    pipeline = Pipeline(settings, Crop((FruitClass("apple"),)))
    centers = pipeline.process(frame, truth.detections(np.random.default_rng(0))).centers
    errors = np.linalg.norm(centers[:, None] - truth.centers, axis=2).min(axis=1)
    assert np.median(errors) < 0.003
    assert errors.max() < 0.01
