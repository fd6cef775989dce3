import csv
import json
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
from rosbags.highlevel import AnyReader

from picking_perception.cli.main import main
from picking_perception.core.detections import box_iou
from picking_perception.pipeline import MOST_DETECTIONS
from picking_perception.reporting.pick_log.log import PickLog
from picking_perception.settings import Settings
from picking_perception.sources.recording import recorded_frames

from .making import COLOR, DEPTH, INFO, write_bag


@pytest.fixture
def bag(scene, tmp_path):
    return write_bag(tmp_path / "bag", scene.records())


@pytest.fixture
def folder(scene, tmp_path):
    return scene.write_folder(tmp_path / "folder")


def located(line):
    return sorted(target["center"] for target in line["targets"] if target["center"])


def test_targets_lie_on_the_simulated_fruit(scene, bag, replay):
    lines, summary = replay(bag, "--target-frame", "odom")
    assert [(line["frame"], line["stamp_ns"]) for line in lines] == list(enumerate(scene.stamps))
    assert {line["frame_id"] for line in lines} == {"odom"}
    errors = np.linalg.norm(
        np.array(located(lines[-1]))[:, None] - scene.orchard.fruit.centers, axis=2
    )
    assert np.median(errors.min(axis=1)) < 0.01
    assert (summary["frames"], summary["lost_frames"]) == (scene.FRAMES, 0)
    assert abs(summary["fruit_count"] - len(errors)) <= 2


def test_a_cluster_crop_has_cut_points_in_the_lines_and_the_bag(bag, replay, tmp_path):
    options = "--model", "grape", "--target-frame", "odom", "--output-bag", tmp_path / "out"
    targets = [target for target in replay(bag, *options)[0][-1]["targets"] if target["center"]]
    with AnyReader([tmp_path / "out"]) as reader:
        *_, (topic, _, data) = (m for m in reader.messages() if m[0].topic.endswith("/fruit"))
        fruit = reader.deserialize(data, topic.msgtype).detections
    assert targets
    for target, detection in zip(targets, fruit, strict=True):
        cut = detection.results[2].pose.pose.position
        assert target["cut_point"] == pytest.approx([cut.x, cut.y, cut.z], abs=1e-6)
        assert cut.z > target["center"][2] + 0.01


def test_a_folder_gives_the_bags_targets(bag, folder, replay):
    stills, frames = replay(folder)[0], replay(bag, "--no-tracking")[0]
    assert {line["stamp"] for line in stills} == {None}
    for still, frame in zip(stills, frames, strict=True):
        np.testing.assert_allclose(located(still), located(frame), atol=0.001)


def test_stamps_make_a_folder_a_sequence(scene, folder, replay):
    rows = [f" {index + 7}\t1700000000.{index}00000001 " for index in range(scene.FRAMES)]
    (folder / "stamps.txt").write_bytes("\r\n".join(["# s", "", *rows]).encode("utf-8-sig"))
    assert [line["stamp_ns"] - 1 for line in replay(folder)[0]] == scene.stamps


@pytest.mark.parametrize(
    ("text", "words"),
    [("7 1,5", "line 1"), ("7 1\n7 2", "line 2"), ("7 1", "image '8'"), ("7 2\n8 1", "not later")],
)
def test_bad_stamps_are_refused(text, words, folder, refusal):
    (folder / "stamps.txt").write_text(text)
    assert words in refusal(folder)


def test_a_bad_file_costs_its_frame_alone(folder, replay, caplog):
    (folder / "color" / "8.png").write_bytes((folder / "color" / "8.png").read_bytes()[:900])
    (folder / "depth" / "10.png").unlink()
    (folder / "color" / "._7.png").write_bytes(b"")
    lines, summary = replay(folder)
    assert [line["frame"] for line in lines] == [0, 2, 4, 5]
    assert summary["lost_frames"] == 2
    assert "frame 1 is lost" in caplog.text
    assert "8.png is damaged" in caplog.text


def test_a_bad_message_costs_its_frame_alone(scene, bag, replay, tmp_path):
    records = scene.records()
    records[2] = (*records[2][:2], b"\0\1\0\0 cut")
    records[11] = (*records[11][:2], replace(records[11][2], step=3))
    lines, summary = replay(write_bag(tmp_path / "damaged", records), "--no-tracking")
    plain = replay(bag, "--no-tracking")[0]
    assert list(map(located, lines)) == [located(plain[index]) for index in (1, 3, 4, 5)]
    assert [fault["first_frame"] for fault in summary["faults"]] == [0, 2]


def test_depth_at_half_the_rate_gives_every_other_frame(scene, replay, tmp_path):
    records = [record for place, record in enumerate(scene.records()) if place % 8 != 7]
    lines, summary = replay(write_bag(tmp_path / "bag", records))
    assert [line["frame"] for line in lines] == [0, 2, 4]
    assert summary["lost_frames"] == 3


def test_a_looping_bag_starts_afresh_and_counts_each_fruit_once(scene, bag, replay, tmp_path):
    twice = [(ns + lap * 10**9, *rest) for lap in (0, 1) for ns, *rest in scene.records()]
    boxes = json.loads(scene.boxes.read_text())
    boxes += [{**box, "image_id": box["image_id"] + scene.FRAMES} for box in boxes]
    (tmp_path / "twice.json").write_text(json.dumps(boxes))
    options = "--target-frame", "odom", "--detections", tmp_path / "twice.json"
    lines, summary = replay(write_bag(tmp_path / "loop", twice), *options)
    assert list(map(located, lines[: scene.FRAMES])) == list(map(located, lines[scene.FRAMES :]))
    assert summary["fruit_count"] == replay(bag, "--target-frame", "odom")[1]["fruit_count"]
    assert "time jumped" in summary["faults"][0]["message"]


def without(topic):
    return lambda records: [record for record in records if record[1] != topic]


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        (without(COLOR), (), "no colour images"),
        (without(DEPTH), (), "no depth images"),
        (without(INFO), (), "no camera_info"),
        (without("/tf"), ("--target-frame", "odom"), "nothing has come on /tf"),
        (list, ("--target-frame", "map"), "camera_color_optical_frame, odom"),
    ],
)
def test_an_unusable_bag_is_refused_and_leaves_no_output(
    change, options, words, scene, refusal, tmp_path
):
    bag, out = write_bag(tmp_path / "bag", change(scene.records())), tmp_path / "out"
    outputs = "--jsonl", out / "a", "--summary", out / "b", "--output-bag", out / "c"
    assert words in refusal(bag, *options, *outputs)
    assert not list(out.glob("*"))


def test_with_no_depth_topic_the_boxes_are_still_given(scene, replay, tmp_path):
    bag = write_bag(tmp_path / "bag", [record for record in scene.records() if record[1] == COLOR])
    lines, _ = replay(bag, "--set", "depth_topic=")
    assert {target["status"] for line in lines for target in line["targets"]} == {"no_depth"}


def test_what_is_no_recording_is_refused(folder, refusal, tmp_path):
    assert "does not exist" in refusal(tmp_path / "nothing")
    assert "no MCAP" in refusal(folder / "camera_info.yaml")
    assert "no recording" in refusal(folder / "depth")
    assert "no transforms" in refusal(folder, "--target-frame", "odom")
    (folder / "camera_info.yaml").unlink()
    assert "lacks camera_info.yaml" in refusal(folder)


def test_no_output_replaces_an_input(scene, bag, folder, refusal, tmp_path):
    (file,), link = bag.glob("*.mcap"), tmp_path / "link.jsonl"
    link.symlink_to(file)
    before = file.read_bytes()
    for recording, *options in (
        (bag, "--jsonl", file),
        (bag, "--jsonl", link),
        (file, "--summary", file),
        (file, "--summary", bag / "metadata.yaml"),
        (folder, "--jsonl", folder / "depth" / "7.png"),
        (bag, "--summary", scene.boxes),
    ):
        assert "is an input" in refusal(recording, *options)
    assert "exists already" in refusal(bag, "--output-bag", bag)
    assert "two outputs" in refusal(bag, "--jsonl", tmp_path / "a", "--summary", tmp_path / "a")
    assert file.read_bytes() == before


TERMINATED_AT_FRAME_3 = """
import signal, sys
from picking_perception.cli.main import main
from picking_perception.pipeline import Pipeline

def interrupted(self, frame, detections, process=Pipeline.process):
    if frame.index == 3:
        signal.raise_signal(signal.SIGTERM)
    return process(self, frame, detections)

Pipeline.process = interrupted
sys.exit(main())
"""


def test_a_terminated_run_leaves_earlier_results_as_they_were(scene, bag, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "a.jsonl").write_text("earlier")
    options = "--jsonl", out / "a.jsonl", "--output-bag", out / "b", "--report", out
    options += "--csv", out / "c.csv", "--pictures", out
    # In a process of its own: a signal is not safe among all the libraries that the tests load.
    command = [sys.executable, "-c", TERMINATED_AT_FRAME_3, "replay", bag]
    assert subprocess.run([*command, "--detections", scene.boxes, *options]).returncode == 130
    assert {file.name: file.read_text() for file in out.iterdir()} == {"a.jsonl": "earlier"}


BOX = {"image_id": 0, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ({"annotations": []}, "results list"),
        ([{**BOX, "category_id": 0}], "1 (apple)"),
        ([{**BOX, "image_id": "a.jpg"}], "index from 0"),
        ([BOX, {**BOX, "bbox": [1, 2, -3, 4]}], "entry 2: bbox has a negative"),
        ([{**BOX, "bbox": [1, 2, 3, float("nan")]}], "four numbers"),
        ([{"image_id": 0}], "lacks 'category_id'"),
    ],
)
def test_bad_detections_are_refused(content, words, bag, refusal, tmp_path):
    (tmp_path / "boxes.json").write_text(json.dumps(content))
    assert words in refusal(bag, "--detections", tmp_path / "boxes.json")


@pytest.mark.parametrize("name", ["results", "results.mcap"])
def test_the_output_bag_holds_the_lines_targets(name, bag, replay, tmp_path):
    lines, _ = replay(bag, "--target-frame", "odom", "--output-bag", tmp_path / name)
    heard = {}
    with AnyReader([tmp_path / name]) as reader:  # It knows only the definitions in the bag.
        for link, _, data in reader.messages():
            topic = link.topic.removeprefix("/picking_perception/")
            heard.setdefault(topic, []).append(reader.deserialize(data, link.msgtype))
    assert heard.keys() == {"targets", "fruit", "detections", "annotated/compressed", "/tf"}
    assert all(len(messages) == len(lines) for messages in heard.values())
    targets = lines[-1]["targets"]
    pickable = [target["center"] for target in targets if target["status"] == "pickable"]
    positions = [pose.position for pose in heard["targets"][-1].poses]
    assert pickable
    np.testing.assert_allclose([(p.x, p.y, p.z) for p in positions], pickable, atol=1e-6)
    statuses = [fruit.results[1].hypothesis.class_id for fruit in heard["fruit"][-1].detections]
    assert statuses == [f"status:{target['status']}" for target in targets if target["center"]]
    assert len(heard["detections"][-1].detections) == len(targets)


def test_real_ros_reads_the_output_bag(bag, replay, tmp_path):
    serialization = pytest.importorskip("rclpy.serialization")
    vision = pytest.importorskip("vision_msgs.msg")
    lines, _ = replay(bag, "--output-bag", tmp_path / "out")
    with AnyReader([tmp_path / "out"]) as reader:
        last = {link.topic.split("/")[2]: bytes(data) for link, _, data in reader.messages()}
    best = lines[-1]["targets"][0]
    fruit = serialization.deserialize_message(last["fruit"], vision.Detection3DArray).detections[0]
    boxes = serialization.deserialize_message(last["detections"], vision.Detection2DArray)
    assert (fruit.id, fruit.bbox.size.x) == (
        str(best["id"]),
        pytest.approx(best["diameter"], abs=1e-6),
    )
    assert boxes.detections[0].bbox.size_x == best["box"][2] - best["box"][0]


def test_a_frame_with_too_many_boxes_is_lost_alone(scene, bag, replay, tmp_path):
    (tmp_path / "many.json").write_text(json.dumps([BOX] * (MOST_DETECTIONS + 1)))
    lines, summary = replay(bag, "--detections", tmp_path / "many.json")
    assert [line["frame"] for line in lines] == list(range(1, scene.FRAMES))
    assert "limit" in summary["faults"][0]["message"]


def test_the_report_tells_of_lost_frames(folder, replay, tmp_path):
    (folder / "depth" / "9.png").unlink()
    replay(folder, "--report", tmp_path / "report")
    assert "9.png has no depth image" in (tmp_path / "report" / "index.html").read_text()


def read_table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_tables_agree_with_the_summary_and_the_simulated_sizes(scene, bag, replay, tmp_path):
    tables = "--csv", tmp_path / "fruit.csv", "--row-csv", tmp_path / "row.csv"
    _, summary = replay(bag, "--target-frame", "odom", "--set", "row_section=0.2", *tables)
    fruit, sections = read_table(tmp_path / "fruit.csv"), read_table(tmp_path / "row.csv")
    assert len(fruit) == sum(int(row["fruit"]) for row in sections) == summary["fruit_count"]
    assert len(sections) == len(summary["sections"]) > 1
    assert (summary["merged"], summary["settings"]["row_section"]) == (True, 0.2)
    sized, truth = [row for row in fruit if row["diameter_mm"]], scene.orchard.fruit
    assert len(sized) == sum(grade["count"] for grade in summary["grades"]) > 3
    for row in sized:
        offsets = truth.centers - [float(row[f"{axis}_m"]) for axis in "xyz"]
        true_size = 1000 * truth.diameters[np.linalg.norm(offsets, axis=1).argmin()]
        assert float(row["diameter_mm"]) == pytest.approx(true_size, abs=8)


def test_stills_are_said_not_to_be_merged(folder, replay, tmp_path, capsys):
    _, summary = replay(folder, "--report", tmp_path, "--set", "row_distance=0.6")
    page = (tmp_path / "index.html").read_text()
    assert not summary["merged"]
    assert summary["left_out"]["beyond_row"]
    assert max(fruit["center"][2] for fruit in summary["fruit"]) <= 0.6
    assert "not merged" in capsys.readouterr().out
    assert "not merged" in page
    assert '<td>row_distance</td><td class="value">0.6</td>' in page


def test_pictures_are_of_full_size_and_replace_only_earlier_ones(scene, folder, replay, tmp_path):
    out = tmp_path / "pictures"
    replay(folder, "--pictures", out, "--report", out)
    (folder / "depth" / "7.png").unlink()
    replay(folder, "--pictures", out)
    names = [f"frame_00000{index}.jpg" for index in range(1, scene.FRAMES)]
    assert sorted(file.name for file in out.iterdir()) == [*names, "index.html"]
    assert cv2.imread(str(out / names[0])).shape == scene.colors[0].shape


def test_pictures_never_replace_a_users_file(folder, refusal, tmp_path):
    (tmp_path / "frame_000000.jpg").write_text("mine")
    assert "never overwritten" in refusal(folder, "--pictures", tmp_path)
    assert "inside the recording" in refusal(folder, "--pictures", folder / "color")
    assert "takes a folder" in refusal(folder, "--pictures", tmp_path / "frame_000000.jpg")
    assert "two outputs" in refusal(folder, "--pictures", tmp_path / "a", "--csv", tmp_path / "a")


def test_a_pick_log_gives_each_frames_own_targets(scene, bag, replay, tmp_path):
    settings = Settings(target_frame="odom", pick_log=str(tmp_path / "log"))
    frames, log = list(recorded_frames(bag, settings, print)), PickLog(settings, {"model": "pear"})
    # Stamps that go back, and one image at two poses: as a sequence, a jump and a frozen camera.
    frames = [replace(frame, stamp_ns=frame.stamp_ns - frame.index * 10**9) for frame in frames]
    frames[-1] = replace(frames[-2], poses=frames[-1].poses)
    for claim, end in zip(frames[::2], frames[1::2], strict=True):
        log.claimed("left", {"id": claim.index}, claim)
        log.ended("left", "failed" if claim.index else "picked", end)
    log.flush()
    log.close()
    alone = replay(bag, "--target-frame", "odom", "--no-tracking")[0]
    outputs = "--report", tmp_path, "--pictures", tmp_path, "--output-bag", tmp_path / "out"
    lines, summary = replay(tmp_path / "log", "--target-frame", "odom", *outputs)
    assert [line["ready"] for line in lines] == [True] * scene.FRAMES
    assert [line["logged"]["event"] for line in lines[:3]] == ["claimed", "picked", "claimed"]
    np.testing.assert_allclose(located(lines[2]), located(alone[2]), atol=0.003)
    assert summary["pick_log"]["outcomes"] == {"picked": 1, "failed": 2}
    assert ["model pear" in fault["message"] for fault in summary["faults"]] == [True]
    assert (tmp_path / "index.html").read_text().count("<h3>failed") == 2


def test_the_model_finds_and_locates_the_measured_apples(shared_data, tmp_path):
    recording = shared_data / "apple-rgbd"
    assert main(["replay", str(recording), "--jsonl", str(tmp_path / "out")]) == 0
    lines = [json.loads(line) for line in (tmp_path / "out").read_text().splitlines()]
    found = []
    for apple in json.loads((recording / "measured.json").read_text()):
        if not apple["fruit"].startswith("BALL"):
            x, y, width, height = apple["bbox"]
            boxes = [t["box"] for t in lines[apple["image_id"]]["targets"] if t["center"]]
            found.append(
                box_iou(np.array([[x, y, x + width, y + height]]), np.array(boxes)).max() > 0.4
            )
    assert len(found) == 52
    assert np.mean(found) >= 0.78  # It misses some partly hidden, vivid red ones: see its card.
