"""Each ordinary form of a recording gives the plain one's targets."""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from picking_perception.core.errors import InputError
from picking_perception.core.frame import Frame
from picking_perception.settings import Settings
from picking_perception.sources.recording import recorded_frames

from . import making
from .making import COLOR, DEPTH, INFO, OPTICAL, write_bag

IN_ODOM = ("--target-frame", "odom")


def centers(lines):
    """By frame and box, since the ranking may break ties differently."""
    return {
        (line["frame"], *target["box"]): target["center"] or [np.nan] * 3
        for line in lines
        for target in line["targets"]
    }


@pytest.fixture(scope="module")
def expected():
    """The plain bag's centres, worked out by the first test that needs them."""
    return {}


@pytest.fixture
def assert_as_plain(scene, replay, expected, tmp_path):
    def check(recording, *options, tolerance=0.001):
        if not expected:
            plain = write_bag(tmp_path / "plain", scene.records())
            expected.update(centers(replay(plain, *IN_ODOM)[0]))
        lines, summary = replay(recording, *IN_ODOM, *options)
        found = centers(lines)
        assert found.keys() == expected.keys()
        assert np.isfinite([*expected.values()]).sum() > 3 * 3 * scene.FRAMES
        np.testing.assert_allclose(
            [found[key] for key in expected], [*expected.values()], atol=tolerance
        )
        return summary

    return check


def with_official_writer(path, records, compression="NONE", index="ALL", **options):
    writer = pytest.importorskip("mcap.writer")
    options |= {
        "compression": writer.CompressionType[compression],
        "index_types": writer.IndexType[index],
    }
    with path.open("wb") as file:
        bag = writer.Writer(file, chunk_size=400_000, **options)
        bag.start("ros2")
        channels = {}
        for log_ns, topic, message in records:
            if topic not in channels:
                schema = bag.register_schema(message.__msgtype__, "ros2msg", b"")
                channels[topic] = bag.register_channel(topic, "cdr", schema)
            bag.add_message(channels[topic], log_ns, making.serialised(message), log_ns)
        bag.finish()
    return path


def split(path, records, storage, compression):
    path.mkdir()
    for part in range(12):
        bag = write_bag(
            path.with_name(f"row_{part}"), records[2 * part :][:2], storage, compression
        )
        for file in bag.glob("row_*"):
            file.rename(path / file.name)
    return path


def by_topic(records):
    return sorted(records, key=lambda record: record[1])


CONTAINERS = {
    "sqlite": lambda p, r: write_bag(p, r, "SQLITE3"),
    "sqlite, zstd file": lambda p, r: write_bag(p, r, "SQLITE3", "FILE"),
    "sqlite, zstd messages": lambda p, r: write_bag(p, r, "SQLITE3", "MESSAGE"),
    "sqlite, out of order": lambda p, r: write_bag(p, by_topic(r), "SQLITE3"),
    "bare db3": lambda p, r: next(write_bag(p, r, "SQLITE3").glob("*.db3")),
    "mcap, zstd file": lambda p, r: write_bag(p, r, "MCAP", "FILE"),
    "mcap, zstd chunks": lambda p, r: write_bag(p, r, "MCAP", "STORAGE"),
    "mcap, lz4 chunks": lambda p, r: with_official_writer(p, r, compression="LZ4"),
    "mcap, no chunks": lambda p, r: with_official_writer(p, r, use_chunking=False),
    "mcap, no index": lambda p, r: with_official_writer(p, r, index="NONE"),
    "mcap, no topics in summary": lambda p, r: with_official_writer(p, r, repeat_channels=False),
    "mcap, no types in summary": lambda p, r: with_official_writer(p, r, repeat_schemas=False),
    "mcap, out of order": lambda p, r: with_official_writer(p, by_topic(r)),
    "split mcap, no metadata": lambda p, r: split(p, r, "MCAP", "NONE"),
    "split sqlite, zstd, no metadata": lambda p, r: split(p, r, "SQLITE3", "FILE"),
    "ros 1": making.write_ros1_bag,
    "ros 1, lz4": lambda p, r: making.write_ros1_bag(p, r, "LZ4"),
}


@pytest.mark.parametrize("form", CONTAINERS)
def test_each_container(form, scene, assert_as_plain, tmp_path):
    recording = CONTAINERS[form](tmp_path / "row", scene.records())
    summary = assert_as_plain(recording.rename(tmp_path / "row #1? é"))
    assert (summary["frames"], summary["faults"]) == (scene.FRAMES, [])


def changed(scene, topic, make, name=None):
    """The records with each message on the topic made anew from its frame's index and stamp."""
    stamps = iter(enumerate(scene.stamps))
    return [
        (log_ns, name or topic, make(*next(stamps))) if on == topic else (log_ns, on, message)
        for log_ns, on, message in scene.records()
    ]


def renamed(records, old, new):
    return [(log_ns, topic.replace(old, new), message) for log_ns, topic, message in records]


def as_metres(depth, nothing):
    return np.where(depth > 0, depth / 1000, nothing).astype(np.float32)


def sent_once_at_the_end(scene):
    records = [record for record in scene.records() if record[1] != INFO]
    return [*records, (records[-1][0] + 1, INFO, making.info(scene.camera))]


def through_a_static_mount(scene):
    mount = making.pose((0.1, 0.2, 0.3), (1, 2, 0.5))
    base = [pose @ np.linalg.inv(mount) for pose in scene.poses]
    records = changed(scene, "/tf", lambda i, t: making.tf("/odom", "/base", t, base[i]))
    return [*records, (records[-1][0] + 1, "/tf_static", making.tf("base", OPTICAL, 0, mount))]


def among_a_drivers_other_topics(scene):
    records, grey = scene.records(), scene.colors[0][..., 0]
    others = {
        "/camera/camera/infra1/image_rect_raw": making.image(grey, "mono8", frame="infra1"),
        "/camera/camera/infra1/camera_info": making.info(frame="infra1"),
        "/camera/camera/depth/image_rect_raw": making.image(scene.depths[0], "16UC1", frame="ir"),
        "/camera/camera/depth/camera_info": making.info(frame="ir"),
        f"{COLOR}/compressed": making.compressed(making.png(grey), "rgb8; png compressed bgr8"),
        f"{DEPTH}/compressedDepth": making.compressed_depth(scene.depths[0] // 2),
        "/picking_perception/annotated": making.image(scene.colors[0], "rgb8"),
    }
    records += [(records[-1][0], topic, message) for topic, message in others.items()]
    return renamed(records, "/camera/camera", "/wrist")


CONTENTS = {
    "padded bgr8": lambda s: changed(
        s, COLOR, lambda i, t: making.image(s.colors[i][..., ::-1], "bgr8", t, padding=5)
    ),
    "png colour": lambda s: changed(
        s,
        COLOR,
        lambda i, t: making.compressed(making.png(s.colors[i][..., ::-1]), "png", t),
        f"{COLOR}/compressed",
    ),
    "32FC1 with NaN": lambda s: changed(
        s, DEPTH, lambda i, t: making.image(as_metres(s.depths[i], np.nan), "32FC1", t)
    ),
    "big-endian depth": lambda s: changed(
        s, DEPTH, lambda i, t: making.image(s.depths[i], "16UC1", t, big_endian=True)
    ),
    "compressedDepth": lambda s: changed(
        s, DEPTH, lambda i, t: making.compressed_depth(s.depths[i], t), f"{DEPTH}/compressedDepth"
    ),
    "depth 2 ms early": lambda s: changed(
        s, DEPTH, lambda i, t: making.image(s.depths[i], "16UC1", t - 2_000_000)
    ),
    "depth twice the size": lambda s: changed(
        s, DEPTH, lambda i, t: making.image(s.depths[i].repeat(2, 0).repeat(2, 1), "16UC1", t)
    ),
    "camera_info elsewhere": lambda s: renamed(s.records(), INFO, "/calibration"),
    "camera_info once": sent_once_at_the_end,
    "static mount": through_a_static_mount,
    "other names and topics": among_a_drivers_other_topics,
}


@pytest.mark.parametrize("form", CONTENTS)
def test_each_content(form, scene, assert_as_plain, tmp_path):
    assert assert_as_plain(write_bag(tmp_path / "bag", CONTENTS[form](scene)))["faults"] == []


def unaligned(scene):
    own, mount = replace(scene.camera, fx=240, fy=240), making.pose((0.015, 0, 0), (0, 0.01, 0.005))
    depths = [scene.millimetres(view) for view in scene.seen_by(own, mount)]
    return [
        (0, "/tf_static", making.tf(OPTICAL, "ir", 0, mount)),
        (0, "/d/camera_info", making.info(own, "ir")),
        *changed(scene, DEPTH, lambda i, t: making.image(depths[i], "16UC1", t, "ir"), "/d/depth"),
    ]


def test_unaligned_depth_is_registered(scene, assert_as_plain, tmp_path):
    assert_as_plain(write_bag(tmp_path / "bag", unaligned(scene)), tolerance=0.005)


@pytest.mark.parametrize(("missing", "words"), [(0, "no transform joins"), (1, "/d/camera_info")])
def test_unaligned_depth_is_never_taken_as_aligned(missing, words, scene, refusal, tmp_path):
    records = unaligned(scene)
    del records[missing]
    line = refusal(write_bag(tmp_path / "bag", records))
    assert "not aligned" in line
    assert words in line


def test_two_cameras_are_listed_and_one_can_be_chosen(scene, assert_as_plain, refusal, tmp_path):
    wrong = changed(scene, DEPTH, lambda i, t: making.image(scene.depths[i] // 2, "16UC1", t))
    records = [
        *renamed(wrong, "/camera/camera", "/left"),
        *renamed(scene.records(), "/camera/camera", "/right"),
    ]
    bag = write_bag(tmp_path / "bag", sorted(records, key=lambda record: record[0]))
    assert "/left/color/image_raw or /right/color/image_raw" in refusal(bag)
    assert "/left/color/image_raw" in refusal(bag, "--set", "color_topic=/middle")
    assert_as_plain(bag, "--set", "color_topic=/right/color/image_raw")


def frames_of(path):
    warnings = []
    results = list(recorded_frames(path, Settings(), warnings.append))
    return [result for result in results if isinstance(result, Frame)], warnings


@pytest.mark.parametrize("zeros", [0, 50_000], ids=["short", "zero-filled"])
@pytest.mark.parametrize(
    "form", ["sqlite", "mcap, zstd chunks", "mcap, no chunks", "mcap, no index", "mcap, zstd file"]
)
def test_a_bag_cut_by_a_power_loss_gives_what_is_whole(form, zeros, scene, tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, scene.colors[0].shape, np.uint8)
    records = changed(scene, COLOR, lambda i, t: making.image(np.roll(noise, i) ^ i, "rgb8", t))
    bag = CONTAINERS[form](tmp_path / "bag", records)
    file = next(bag.glob("bag*")) if bag.is_dir() else bag
    data = file.read_bytes()
    file.write_bytes(data[: int(len(data) * 0.8)] + bytes(zeros))
    frames, warnings = frames_of(bag)
    assert 2 <= len(frames) < scene.FRAMES
    assert "cut off" in warnings[0]
    for frame in frames:
        np.testing.assert_array_equal(frame.color, np.roll(noise, frame.index) ^ frame.index)
        np.testing.assert_array_equal(frame.depth.values, scene.depths[frame.index])


def test_messages_still_in_sqlites_log_are_read(scene, tmp_path):
    records = scene.records()
    file = next(write_bag(tmp_path / "bag", records[:4], "SQLITE3").glob("*.db3"))
    with closing(sqlite3.connect(file)) as database:
        database.executescript("PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0")
        insert = "INSERT INTO messages (timestamp, data, topic_id) "
        insert += "SELECT ?, ?, id FROM topics WHERE name = ?"
        database.executemany(insert, [(ns, making.serialised(m), on) for ns, on, m in records[4:]])
        database.commit()
        crashed = shutil.copytree(file.parent, tmp_path / "crashed")
    assert len(frames_of(crashed)[0]) == scene.FRAMES


def test_a_damaged_chunk_costs_only_its_own_frames(scene, tmp_path):
    bag = with_official_writer(tmp_path / "bag.mcap", scene.records())
    data = bytearray(bag.read_bytes())
    data[len(data) // 2] ^= 1
    bag.write_bytes(data)
    frames, warnings = frames_of(bag)
    assert "checksum" in warnings[0]
    assert scene.FRAMES - 2 <= len(frames) < scene.FRAMES
    assert all(frame.stamp_ns == scene.stamps[frame.index] for frame in frames)


@pytest.mark.parametrize("form", ["sqlite", "mcap, zstd chunks", "mcap, no chunks", "ros 1"])
def test_random_damage_is_survived_or_refused(form, tmp_path):
    color, depth = np.full((6, 8, 3), 99, np.uint8), np.ones((6, 8), np.uint16)
    records = [(0, INFO, making.info())]
    for stamp in range(0, 10**9, 10**8):
        records.append((stamp, COLOR, making.image(color, "rgb8", stamp)))
        records.append((stamp, DEPTH, making.image(depth, "16UC1", stamp)))
    bag = CONTAINERS[form](tmp_path / "bag", records)
    file = next(bag.glob("bag*")) if bag.is_dir() else bag
    whole, rng, survived = np.fromfile(file, np.uint8), np.random.default_rng(0), 0
    for _ in range(60):
        data = whole[: rng.choice([len(whole), rng.integers(len(whole)) + 1])].copy()
        data[rng.integers(len(data), size=4)] = rng.integers(256, size=4)
        data.tofile(file)
        try:
            survived += bool(frames_of(bag)[0])
        except InputError:
            continue
    assert survived


def test_a_missing_or_empty_part_of_a_split_bag_is_reported(scene, tmp_path):
    bag = split(tmp_path / "bag", scene.records(), "MCAP", "NONE")
    (bag / "row_3.mcap").unlink()
    (bag / "row_11.mcap").write_bytes(b"")
    frames, warnings = frames_of(bag)
    assert len(frames) == scene.FRAMES - 2
    assert "row_11.mcap is empty" in warnings[0]
    assert "missing" in warnings[1]
