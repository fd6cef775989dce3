import csv
import json
import re
from dataclasses import replace

import numpy as np
import pytest

from picking_perception.core.camera import Camera
from picking_perception.core.detections import Detections
from picking_perception.core.frame import Frame
from picking_perception.core.reasons import Reason, Status
from picking_perception.core.targets import Targets
from picking_perception.picking.handover.claims import Claim
from picking_perception.reporting.annotate import STATUS_COLORS, annotate, annotate_targets
from picking_perception.reporting.faults import MAX_KINDS, Fault, Faults
from picking_perception.reporting.records import claim_record, frame_record
from picking_perception.reporting.report import MAX_PICTURES, Report
from picking_perception.reporting.summary import summary_record
from picking_perception.reporting.tables import csv_rows
from picking_perception.settings import Settings

from .making import counted, seen

NOWHERE = [np.nan] * 3
ODOM_FROM_CAMERA = np.array([[0, 0, 1, 5], [-1, 0, 0, 0], [0, -1, 0, 1], [0, 0, 0, 1.0]])
FRAME = Frame(
    color=np.broadcast_to(np.uint8(30), (120, 160, 3)),
    camera=Camera(width=160, height=120, fx=100, fy=100, cx=80, cy=60),
    poses={"odom": ODOM_FROM_CAMERA},
)
TARGETS = Targets(
    stamp_ns=1_800_000_000_123_456_789,
    frame_id="odom",
    detections=Detections(
        np.float32([[80, 50, 120, 90], [-5, 100, 10, 130]]),
        np.float32([0.93, 0.5]),
        np.int64([0, 0]),
    ),
    labels=("apple", "apple"),
    ids=np.array([7, -1]),
    reasons=(None, Reason.NO_DEPTH),
    centers=np.array([[5.5, -0.1, 0.95], NOWHERE]),
    surfaces=np.array([[5.5, -0.063, 0.95], NOWHERE]),
    diameters=np.array([0.074, np.nan]),
    covariances=np.array([np.eye(3) * 2.5e-7, [NOWHERE] * 3]),
    approaches=np.array([[0, -1, 0], NOWHERE]),
    orientations=np.array([[0.5, -0.5, 0.5, 0.5], [np.nan] * 4]),
    visible=np.array([0.8, np.nan]),
)


def count_of(number, unlisted=0):
    rng = np.random.default_rng(0)
    centers = rng.uniform((0, 0.5, 1), (number / 20, 1, 2), (number, 3))
    diameters = np.linspace(0.06, 0.08, number)
    return counted(seen(centers, diameters), unlisted=unlisted)


def test_a_frame_record_is_strict_json_with_null_for_what_is_unknown():
    record = json.loads(json.dumps(frame_record(3, TARGETS), allow_nan=False))
    located, unlocated = record.pop("targets")
    assert record == {
        "frame": 3,
        "ready": True,
        "fault": None,
        "stamp": 1_800_000_000.123456789,
        "stamp_ns": TARGETS.stamp_ns,
        "frame_id": "odom",
    }
    assert located == {
        "id": 7,
        "label": "apple",
        "score": 0.93,
        "box": [80, 50, 120, 90],
        "center": [5.5, -0.1, 0.95],
        "surface": [5.5, -0.063, 0.95],
        "diameter": 0.074,
        "covariance": [2.5e-7, 0, 0, 0, 2.5e-7, 0, 0, 0, 2.5e-7],
        "approach": [0, -1, 0],
        "orientation": [0.5, -0.5, 0.5, 0.5],
        "visible": 0.8,
        "status": "pickable",
        "reason": None,
    }
    unknown = {"center", "surface", "diameter", "covariance", "approach", "orientation", "visible"}
    assert {key for key, value in unlocated.items() if value is None} == unknown


def test_a_lone_target_carries_its_stamp_and_frame():
    line = frame_record(0, TARGETS)
    header = {key: line[key] for key in ("stamp", "stamp_ns", "frame_id")}
    assert (
        claim_record(Claim("c", TARGETS[1:], None, 1))
        == {"claim": "c"} | header | line["targets"][1]
    )


def test_a_still_with_no_fruit_has_a_record():
    record = frame_record(0, replace(TARGETS[:0], stamp_ns=None))
    assert (record["stamp"], record["targets"]) == (None, [])


def test_a_centre_is_drawn_where_the_camera_sees_it():
    picture = annotate_targets(FRAME, TARGETS)
    assert tuple(picture[70, 100]) == STATUS_COLORS[Status.PICKABLE]
    assert picture[70, 88].min() > 200, "the arrow comes from the left"
    assert set(STATUS_COLORS) == set(Status)


def test_boxes_and_masks_are_drawn_on_a_copy():
    masks = np.zeros((2, 8, 8), dtype=bool)
    masks[0, 2:6, 2:6] = True
    picture = annotate(FRAME.color, replace(TARGETS.detections, masks=masks), ["苹果"])
    drawn = (picture != FRAME.color).any(axis=2)
    assert drawn[70, [80, 86, 92, 100, 119]].tolist() == [True, False, True, False, True]


def test_no_caption_lies_on_a_fruit():
    corners = np.random.default_rng(0).uniform(0, (600, 440), (60, 2)).round()
    boxes = np.hstack([corners, corners + 30])
    targets = seen(np.full((60, 3), np.nan), 0.07)
    targets = replace(targets, detections=replace(targets.detections, boxes=boxes))
    frame = Frame(color=np.full((480, 640, 3), 100, np.uint8))
    for picture in (
        annotate_targets(frame, targets),
        annotate(frame.color, targets.detections, ["apple"]),
    ):
        is_plate = picture.max(axis=2) < 100
        assert is_plate.sum() > 10_000
        assert not any(is_plate[y1:y2, x1:x2].any() for x1, y1, x2, y2 in boxes.astype(int))


def test_the_summary_counts_unlisted_fruit_too():
    summary = summary_record(9, count_of(5, unlisted=2), "odom")
    assert (summary["frames"], summary["fruit_count"], len(summary["fruit"])) == (9, 7, 5)
    assert summary["statuses"] == {"pickable": 5}
    assert summary["diameter"]["median"] == 0.07
    assert summary_record(0, count_of(0), None)["diameter"] is None


@pytest.mark.parametrize(
    ("cell", "read"),
    [
        ("=1+1.jpg", "'=1+1.jpg"),
        ("\t@sum", "'\t@sum"),
        ("-2+3", "'-2+3"),
        (-2.5, "-2.5"),
        ('a,"b"\n苹果', 'a,"b"\n苹果'),
        ("caf\udce9.jpg", "caf\\udce9.jpg"),
    ],
)
def test_csv_keeps_text_as_text(tmp_path, cell, read):
    with csv_rows(tmp_path / "counts.csv") as add_row:
        add_row(["+file"])
        add_row([cell])
    with (tmp_path / "counts.csv").open(newline="", encoding="utf-8") as file:
        assert list(csv.reader(file)) == [["'+file"], [read]]


def test_the_report_is_self_contained_and_keeps_names_as_text(tmp_path):
    name = "<i>row</i>"
    report = Report(name, {name: name}, Settings(target_frame=name))
    for seconds in [0.001] * 10 + [0.002] * 9 + [0.005]:
        report.add(FRAME, replace(TARGETS, frame_id=name), {name: seconds})
    page = report.write(tmp_path, count_of(30), [Fault(name, 0, 1)]).read_text()
    assert "<i>" not in page
    assert "&lt;i&gt;row&lt;/i&gt;</td><td>1.0</td><td>2.0</td><td>5.0</td>" in page
    assert page.count("<circle") == 2 * 30
    assert set(re.findall(r'(?:src|href)="(\w*)', page)) == {"data"}
    assert [path.name for path in tmp_path.iterdir()] == ["index.html"]


def test_a_long_recording_gives_a_small_report_that_spans_it(tmp_path):
    report, faults = Report("long", {}, Settings()), Faults()
    for index in range(1000):
        report.add(replace(FRAME, index=index), TARGETS, {"locate": 0.002})
        faults.add(f"{index} frames were dropped", index)
        faults.add("x" * (index % 200))
    page = report.write(tmp_path, count_of(50_000), faults.all).read_text()
    shown = [int(index) for index in re.findall(r'alt="Frame (\d+)', page)]
    assert shown == list(range(0, 1000, 32))
    assert len(shown) <= MAX_PICTURES
    assert page.count('class="message"') == MAX_KINDS + 1
    assert "0 frames were dropped</td><td>1000</td>" in page
    assert len(page) < 1_500_000


def test_a_report_of_nothing_says_so(tmp_path):
    page = Report("empty", {}, Settings()).write(tmp_path, count_of(0), [])
    assert "No fruit was found" in page.read_text()
