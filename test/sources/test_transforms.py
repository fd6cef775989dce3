import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from picking_perception.core.errors import TransformError
from picking_perception.core.geometry import quaternion_of
from picking_perception.sources import rivals
from picking_perception.sources.transforms import (
    TransformBuffer,
    TransformPendingError,
)

from .making import link, pose

MS = 10**6
START_NS = 100 * 10**9  # Small, because the reference interpolates in floating-point seconds.


def random_pose(rng):
    return pose(rng.normal(size=3), rng.normal(size=3) * 2)


def random_forest(rng):
    """Static and moving links at their own rates, slightly out of order, in one or two trees."""
    for child in range(1, 7):
        parent = f"f{rng.integers(child)}" if rng.random() < 0.93 else "island"
        static, period = rng.random() < 0.4, rng.integers(20, 200)
        for milliseconds in [0] if static else range(rng.integers(100), 1500, period):
            stamp_ns = START_NS + milliseconds * MS + int(rng.integers(-25 * MS, 25 * MS))
            message = link(parent, f"f{child}", stamp_ns, random_pose(rng))
            yield message, stamp_ns, static


def test_lookups_equal_tf2(ask_reference, monkeypatch):
    monkeypatch.setattr(rivals, "_QUICK_NS", 0)  # Random poses zigzag as two publishers would.
    rng, cases, buffers = np.random.default_rng(3), [], []
    for _ in range(25):
        buffer, links = TransformBuffer(), []
        for message, stamp_ns, static in random_forest(rng):
            buffer.add(message, static=static)
            shift, turn = message.transform.translation, message.transform.rotation
            numbers = [shift.x, shift.y, shift.z], [turn.x, turn.y, turn.z, turn.w]
            links.append(
                [message.header.frame_id, message.child_frame_id, stamp_ns, *numbers, static]
            )
        stamps = [*(START_NS + rng.integers(-100 * MS, 1600 * MS, 35)).tolist()]
        stamps += [links[row][2] for row in rng.integers(len(links), size=5)]
        queries = [[*(f"f{n}" for n in rng.choice(8, 2, replace=False)), ns] for ns in stamps]
        cases.append({"links": links, "queries": queries})
        buffers.append(buffer)
    refused = 0
    for buffer, case, answers in zip(buffers, cases, ask_reference("tf2_py", cases), strict=True):
        for query, expected in zip(case["queries"], answers, strict=True):
            if expected is None:
                refused += 1
                with pytest.raises(TransformError):
                    buffer.lookup(*query)
            else:
                matrix = pose(expected[:3], Rotation.from_quat(expected[3:]).as_rotvec())
                np.testing.assert_allclose(buffer.lookup(*query), matrix, atol=1e-7)
    assert 100 < refused < 700


def moving(milliseconds, speed=1.0):
    buffer = TransformBuffer()
    for moment in milliseconds:
        shift = (speed * moment / 1000, 0, 0)
        buffer.add(link("odom", "camera", START_NS + moment * MS, pose(shift)), static=False)
    return buffer


def x_at(buffer, milliseconds):
    return buffer.lookup("odom", "camera", START_NS + milliseconds * MS)[0, 3]


def test_the_latest_transform_never_stands_in():
    with pytest.raises(TransformPendingError, match=r"ends 0\.001 s before"):
        x_at(moving([0, 10]), 11)


def test_an_outage_is_not_bridged_while_moving():
    outage = [*range(0, 100, 10), *range(1100, 1200, 10)]
    with pytest.raises(TransformError, match=r"not published for 1\.01 s"):
        x_at(moving(outage), 600)
    assert x_at(moving(outage, speed=0), 600) == 0


def test_a_slow_publisher_is_interpolated():
    assert x_at(moving([0, 1000, 2000]), 1250) == pytest.approx(1.25)


def test_a_jump_back_forgets_the_old_motion():
    buffer = moving(range(0, 3000, 100))
    for moment in (0, 100):
        buffer.add(link("odom", "camera", START_NS + moment * MS, pose((7, 0, 0))), static=False)
    assert x_at(buffer, 50) == pytest.approx(7)
    with pytest.raises(TransformPendingError):
        x_at(buffer, 500)


def test_history_is_bounded():
    buffer = moving(range(0, 30_000, 100))
    assert x_at(buffer, 20_050) == pytest.approx(20.05)
    with pytest.raises(TransformError, match="begins"):
        x_at(buffer, 15_000)


def test_an_unknown_frame_lists_those_that_exist():
    with pytest.raises(TransformError, match="exist are camera, odom"):
        moving([0]).lookup("map", "camera", START_NS)


def test_broken_transforms_are_passed_over():
    buffer = moving([0, 20])
    broken = link("odom", "camera", START_NS + 10 * MS, pose((np.nan, 0, 0)))
    empty = link("odom", "camera", START_NS + 11 * MS, pose())
    empty.transform.rotation.w = 0.0
    for message in (broken, empty):
        buffer.add(message, static=False)
    assert x_at(buffer, 10) == pytest.approx(0.01)


def test_a_loop_does_not_hang():
    buffer = moving([0])
    buffer.add(link("camera", "odom", START_NS, pose()), static=False)
    with pytest.raises(TransformError, match="no transform joins"):
        buffer.lookup("map", "camera", START_NS)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.tuples(*[st.floats(-3.14, 3.14)] * 3))
def test_a_quaternion_gives_its_rotation_back(turn):
    rotation = pose(turn=turn)[:3, :3]
    found = Rotation.from_quat(quaternion_of(rotation)).as_matrix()
    np.testing.assert_allclose(found, rotation, atol=1e-4)
