"""A frame that is not trusted offers nothing, and changes no track, count or claim."""

from dataclasses import replace

import numpy as np
import pytest

from picking_perception import trust
from picking_perception.core.crop import Crop, FruitClass
from picking_perception.core.frame import Depth
from picking_perception.core.reasons import Status
from picking_perception.picking.handover.claims import ClaimError
from picking_perception.reporting.records import frame_record

PLACE = np.array([0.0, 0.0, 0.6])


@pytest.fixture
def seen(tracked):
    tracked.apple = tracked.fruit(PLACE)
    tracked.fruit((0.2, 0, 0.8))
    tracked.look(frames=3)
    return tracked


def frozen(stage, parts, eye):
    """Frames in which those parts repeat, while the camera moves to `eye`."""
    first, boxes = stage.render()
    stage.pipeline.process(first, boxes)
    for share in (0.3, 0.6, 1):
        frame, live = stage.render(np.multiply(eye, share))
        frame = replace(frame, **{name: getattr(first, name) for name in parts})
        yield stage.pipeline.process(frame, boxes if "color" in parts else live)


@pytest.mark.parametrize("parts", [("color", "depth"), ("color",), ("depth",)], ids=str)
def test_a_frozen_image_does_not_move_a_claim(seen, parts):
    seen.claim()
    for targets in frozen(seen, parts, (0, 0, 0.15)):
        assert targets.fault == (trust.FROZEN if "color" in parts else trust.FROZEN_DEPTH)
        assert Status.PICKABLE not in targets.statuses
        assert (seen.claimed, seen.obstacle) == (None, "untrusted")
    assert seen.pipeline.census().count == 2
    assert not seen.look((0, 0, 0.15)).fault
    assert seen.claimed.centers[0] == pytest.approx(PLACE, abs=0.002)


@pytest.mark.parametrize("part", ["color", "depth"])
def test_with_no_tf_each_image_shows_that_the_other_is_frozen(stage, part):
    stage.fruit(PLACE)
    assert all("frozen" in targets.fault for targets in frozen(stage, [part], (0.1, 0, 0.08)))


def test_a_still_scene_may_repeat_and_is_only_told_of(seen):
    frame, boxes = seen.render()
    for step in range(15):
        targets = seen.pipeline.process(
            replace(frame, stamp_ns=frame.stamp_ns + step * 10**8), boxes
        )
        assert targets.statuses == (Status.PICKABLE,) * 2
    assert seen.pipeline.warnings == (trust.FROZEN,)


def test_a_camera_that_has_shown_its_noise_may_not_repeat(seen):
    seen.look(frames=10)
    seen.claim()
    frame, boxes = seen.render()
    for step in range(3):
        later = replace(frame, stamp_ns=frame.stamp_ns + step * 10**8)
        targets = seen.pipeline.process(later, boxes)
    assert (targets.fault, seen.obstacle) == (trust.FROZEN, "untrusted")


def test_one_depth_image_may_serve_two_colour_images(seen):
    first, boxes = seen.render()
    seen.pipeline.process(first, boxes)
    frame, boxes = seen.render((0.005, 0, 0))
    shared = replace(frame, depth=first.depth, depth_lag_ns=first.stamp_ns - frame.stamp_ns)
    assert not seen.pipeline.process(shared, boxes).fault


@pytest.mark.parametrize(("unit", "with_boxes"), [(0.01, True), (0.004, True), (1.0, False)])
def test_frames_in_the_wrong_unit_do_not_bring_a_failed_fruit_back(make_stage, unit, with_boxes):
    stage = make_stage(target_frame="rest", retries=0)
    stage.fruit(PLACE)
    stage.look(frames=3)
    failed = stage.claim().ids[0]
    stage.pipeline.report(False, stage.now_ns)
    for _ in range(4):
        frame, boxes = stage.render()
        wrong = replace(frame, depth=Depth(frame.depth.values, unit))
        assert "wrong unit" in stage.pipeline.process(wrong, boxes[: int(with_boxes)]).fault
    targets = stage.look(frames=4)
    assert (targets.ids[0], targets.statuses) == (failed, (Status.FAILED,))
    assert stage.pipeline.census().count == 1


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("color", lambda frame: frame.color // 30, "black"),
        ("depth", lambda frame: Depth(frame.depth.values * 0, 0.001), "empty"),
        ("camera", lambda frame: replace(frame.camera, cx=160, cy=120), "principal point"),
        ("fault", lambda frame: "it is stale", "stale"),
    ],
)
def test_an_untrusted_line_says_why_and_offers_nothing(seen, name, change, words):
    frame, boxes = seen.render()
    line = frame_record(0, seen.pipeline.process(replace(frame, **{name: change(frame)}), boxes))
    assert not line["ready"]
    assert words in line["fault"]
    assert {target["reason"] for target in line["targets"]} <= {"untrusted", "no_depth"}
    with pytest.raises(ClaimError, match=words):
        seen.claim()
    line = frame_record(1, seen.look())
    assert (line["ready"], line["fault"], line["targets"][0]["reason"]) == (True, None, None)


def test_an_image_that_is_said_to_be_cropped_may_be_off_centre(make_stage, stage):
    cropped = make_stage(camera=replace(stage.camera, cx=100), image_is_cropped=True)
    cropped.fruit(PLACE)
    assert cropped.still().statuses == (Status.PICKABLE,)


@pytest.mark.parametrize("is_stated", [True, False])
def test_only_a_stated_size_can_tell_of_a_wrong_scale(make_stage, is_stated):
    stage = make_stage(Crop((FruitClass("melon"),), size_is_stated=is_stated))
    stage.fruit((0, 0, 1.2), diameter=0.25)
    assert bool(stage.still().fault) == is_stated
