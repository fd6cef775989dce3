"""The same frames, laid out as each data set or tool lays them out, give the same fruit."""

import json

import cv2
import numpy as np
import pytest

from picking_perception.core.frame import LostFrame
from picking_perception.settings import Settings
from picking_perception.sources.recording import recorded_frames

TUM_START = 1305031102


def lay_out(scene, folder, color, depth, convert=lambda millimetres: millimetres, **calibration):
    """`color` and `depth` are patterns for the files' names."""
    for index, (picture, millimetres) in enumerate(zip(scene.colors, scene.depths, strict=True)):
        for pattern, values in ((color, picture[..., ::-1]), (depth, convert(millimetres))):
            path = folder / pattern.format(index)
            path.parent.mkdir(exist_ok=True, parents=True)
            (np.save if path.suffix == ".npy" else cv2.imwrite)(str(path), values)
    matrix = scene.camera.matrix.ravel().tolist()
    (folder / "intrinsics.json").write_text(json.dumps({"K": matrix} | calibration))
    return folder


def counts(per_millimetre):
    return lambda depth: np.where(depth < 6000, depth * per_millimetre, 0).astype(np.uint16)


def assert_frames_of(scene, folder, **settings):
    frames = list(recorded_frames(folder, Settings(**settings), pytest.fail))
    assert not [frame.cause for frame in frames if isinstance(frame, LostFrame)]
    for frame, color, depth in zip(frames, scene.colors, scene.depths, strict=True):
        np.testing.assert_array_equal(frame.color, color)
        near, metres = depth < 6000, frame.depth.values * frame.depth.metres_per_unit
        np.testing.assert_allclose(metres[near], depth[near] / 1000, rtol=1e-5)
        assert frame.camera == scene.camera
    return frames


@pytest.mark.parametrize(
    ("color", "depth", "convert"),
    [
        ("rgb/{}.png", "depth/{}.png", np.uint16),
        ("RGB/{:04}.png", "Depth/{}.png", np.uint16),
        ("image/frame{}.png", "depths/depth{}.npy", np.int32),
        ("color/color_{:04}.png", "depth/depth_{:04}.npy", lambda depth: depth / 1000),
        ("color_{:04}.png", "depth_{:04}.png", np.uint16),
        ("images/{}_rgb.png", "images/{}_depth.png", np.uint16),
        ("frame-{}.color.png", "frame-{}.depth.tiff", lambda depth: np.float32(depth / 1000)),
        ("{}.png", "{}.npy", lambda depth: depth[..., None].astype(">u2")),
    ],
)
def test_every_layout_gives_the_same_frames(scene, tmp_path, color, depth, convert):
    assert_frames_of(scene, lay_out(scene, tmp_path, color, depth, convert))


def test_previews_and_unaligned_depth_give_way(scene, tmp_path):
    lay_out(scene, tmp_path, "rgb/{}.png", "depth/{}.png", np.zeros_like)
    lay_out(scene, tmp_path, "rgb/{}.png", "aligned_depth/{}.png", np.uint8)
    assert_frames_of(scene, lay_out(scene, tmp_path, "rgb/{}.png", "aligned_depth/{}.npy"))


@pytest.mark.parametrize("has_lists", [True, False])
def test_tums_layout_pairs_by_time_and_needs_its_unit(scene, tmp_path, refusal, has_lists):
    names = f"rgb/{TUM_START}.{{}}00000.png", f"depth/{TUM_START}.{{}}08000.png"
    folder = lay_out(scene, tmp_path, *names, counts(5))
    cv2.imwrite(str(folder / f"depth/{TUM_START - 1}.970000.png"), scene.depths[0])
    for kind in ("rgb", "depth") if has_lists else ():
        lines = [f"{file.stem} {kind}/{file.name}" for file in sorted((folder / kind).iterdir())]
        (folder / f"{kind}.txt").write_text("\n".join(["# timestamp filename", *lines]))
    assert "depth_unit=0.0002" in refusal(folder)
    second = assert_frames_of(scene, folder, depth_unit=0.0002)[1]
    assert (second.stamp_ns, second.depth_lag_ns) == (TUM_START * 10**9 + 10**8, 8 * 10**6)


@pytest.mark.parametrize("field", ["cam_K", "intrinsic_matrix"])
def test_a_unit_that_the_format_defines_is_honoured(scene, tmp_path, refusal, field):
    folder = lay_out(scene, tmp_path, "rgb/{:06}.png", "depth/{:06}.png", counts(10))
    entry = {field: scene.camera.matrix.ravel().tolist()}
    if field == "cam_K":
        bop = dict.fromkeys(range(scene.FRAMES), entry | {"depth_scale": 0.1})
        (folder / "scene_camera.json").write_text(json.dumps(bop))
    else:
        (folder / "intrinsics.json").write_text(json.dumps(entry | {"depth_scale": 10000}))
    assert_frames_of(scene, folder)
    assert "states 0.0001 m" in refusal(folder, "--set", "depth_unit=0.001")


@pytest.mark.parametrize(
    ("convert", "calibration", "words"),
    [
        (counts(10), {"depth_scale": 0.0001}, "tools mean in different ways"),
        (lambda depth: depth * 10.0, {}, "too large to be metres"),
    ],
)
def test_an_unclear_unit_is_asked_for(scene, tmp_path, refusal, convert, calibration, words):
    folder = lay_out(scene, tmp_path, "rgb/{}.png", "depth/{}.npy", convert, **calibration)
    assert words in refusal(folder)
    assert_frames_of(scene, folder, depth_unit=0.0001)


@pytest.mark.parametrize(
    ("name", "convert", "words"),
    [
        ("{}.png", lambda depth: np.dstack([depth.astype(np.uint8)] * 3), "is colourised"),
        ("{}.npy", lambda depth: np.dstack([depth] * 3), "rows by columns"),
        ("{}.npy", lambda depth: np.array([{}]), "no array of numbers"),
    ],
)
def test_what_is_no_depth_is_named(scene, tmp_path, refusal, name, convert, words):
    assert words in refusal(lay_out(scene, tmp_path, "rgb/{}.png", f"depth/{name}", convert))


def test_boxes_alone_need_no_depth_and_no_calibration(scene, tmp_path, replay):
    folder = lay_out(scene, tmp_path / "in", "rgb/{}.png", "other/{}.png")
    (folder / "intrinsics.json").unlink()
    assert len(replay(folder, "--set", "depth_topic=")[0]) == scene.FRAMES
