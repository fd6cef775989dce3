"""One camera, saved as each tool saves it, is read as the same camera."""

import json
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import yaml

from picking_perception.core.camera import Camera
from picking_perception.core.errors import InputError
from picking_perception.sources.rgbd.calibration_files import calibration_in

D = [-0.055, 0.064, -0.0009, 0.0005, 0.0]
CAMERA = Camera(width=1280, height=720, fx=640, fy=642, cx=645, cy=355, distortion=tuple(D))
PINHOLE = replace(CAMERA, distortion=())
FISHEYE = replace(CAMERA, distortion_model="equidistant", distortion=tuple(D[:4]))
K = CAMERA.matrix.ravel().tolist()
SIZE = {"width": 1280, "height": 720}
FLAT = SIZE | {"fx": 640, "fy": 642, "cx": 645, "cy": 355}
SAVED = {
    "image_width": 1280,
    "image_height": 720,
    "camera_matrix": {"rows": 3, "cols": 3, "data": K},
    "distortion_coefficients": {"data": D},
}
ECHOED = SIZE | {"k": K, "d": D, "distortion_model": "plumb_bob", "header": {"frame_id": "c"}}
KALIBR = {
    "camera_model": "pinhole",
    "intrinsics": [640, 642, 645, 355],
    "distortion_model": "radtan",
    "distortion_coeffs": D[:4],
    "resolution": [1280, 720],
    "rostopic": "/camera/color/image_raw",
}
INFRARED = KALIBR | {"intrinsics": [400, 400, 640, 360], "rostopic": "/camera/infra1/image_raw"}
LOST = "A message was lost!!!\n\ttotal count change:1\n\ttotal count: 1---\n"
PROMPT = "me@robot:~$ ros2 topic echo /camera_info\nWARNING: topic [/camera_info] is not there\n"
ROWS = "640 0 645\n0 642 355\n0 0 1\n"
OST = f"# oST version 5.0\n\n[image]\n\nwidth\n1280\n\nheight\n720\n\n[c]\n\ncamera matrix\n{ROWS}"
FORMS = {
    "saved": ("camera_info.yaml", yaml.dump(SAVED), CAMERA),
    "ost": ("ost.txt", f"{OST}\ndistortion\n{' '.join(map(str, D))}\n", CAMERA),
    "echoed": ("camera_info.yaml", f"{yaml.dump(ECHOED)}---\nheight: 72", CAMERA),
    "lost": ("camera_info.yaml", f"{LOST}{yaml.dump(ECHOED)}---\n{LOST}", CAMERA),
    "pasted": ("camera_info.txt", f"{PROMPT}{yaml.dump(ECHOED)}^C\n", CAMERA),
    "ros 1": ("d435.yml", yaml.dump({key.upper(): x for key, x in ECHOED.items()}), CAMERA),
    "opencv 4": ("calib.yml", f"%YAML:1.0\n---\n{yaml.dump(SAVED)}", CAMERA),
    "opencv fisheye": (
        "calib.yml",
        yaml.dump(SAVED | {"distortion_coefficients": D[:4], "fisheye_model": 1}),
        FISHEYE,
    ),
    "open3d": (
        "camera_intrinsic.json",
        json.dumps(SIZE | {"intrinsic_matrix": CAMERA.matrix.T.ravel().tolist()}, indent="\t"),
        PINHOLE,
    ),
    "bop": ("camera.json", json.dumps(FLAT | {"depth_scale": 1.0}), PINHOLE),
    "bop scene": ("scene_camera.json", json.dumps({"7": {"cam_K": K}}), PINHOLE),
    "kalibr": ("camchain-row.yaml", yaml.dump({"cam0": INFRARED, "cam1": KALIBR}), CAMERA),
    "kalibr fisheye": (
        "camchain.yaml",
        yaml.dump({"cam0": KALIBR | {"distortion_model": "equidistant"}}),
        FISHEYE,
    ),
    "typed": (
        "camera_info.yaml",
        "Width: 1280\nHeight: 720\nfx: 6.4e2\nfy: 642\ncx: '645' # px\ncy: 355\n"
        "k1: -.055\nk2: .064\np1: -9e-4\np2: 5e-4\n",
        CAMERA,
    ),
    "bare matrix": ("cam_K.txt", ROWS, PINHOLE),
}


def camera_in(folder, size=(1280, 720), **options):
    image = Path("000007.png")
    return calibration_in(folder).of(image).camera(*size, image, **options)


def assert_same(camera, expected):
    points = np.array([[0.5, -0.3, 1], [-0.7, 0.4, 1]])
    assert (camera.width, camera.height) == (expected.width, expected.height)
    np.testing.assert_allclose(camera.project(points), expected.project(points))


@pytest.mark.parametrize(
    "style", [{}, {"encoding": "utf-8-sig", "newline": "\r\n"}, {"newline": "\r"}]
)
@pytest.mark.parametrize(("name", "text", "expected"), FORMS.values(), ids=FORMS)
def test_every_form_gives_the_camera(tmp_path, name, text, expected, style):
    (tmp_path / name).write_text(text, **style)
    (tmp_path / "notes.json").write_text("{ not finished")
    (tmp_path / "depth_camera.yaml").write_text(yaml.dump(FLAT | {"fx": 1}))
    assert_same(camera_in(tmp_path), expected)


def test_a_dump_that_powershell_saved(tmp_path):
    (tmp_path / "camera_info.yaml").write_text(yaml.dump(ECHOED), "utf-16")
    assert camera_in(tmp_path) == CAMERA


@pytest.mark.parametrize("suffix", [".yaml", ".xml", ".json", ".npz"])
def test_what_opencv_and_numpy_themselves_write(tmp_path, suffix):
    path = tmp_path / f"calibration{suffix}"
    if suffix == ".npz":
        np.savez(path, mtx=CAMERA.matrix, dist=np.array([D]), rvecs=np.zeros((4, 3, 1)))
    else:
        storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
        storage.write("image_width", 1280)
        storage.write("image_height", 720)
        storage.write("cameraMatrix", CAMERA.matrix)
        storage.write("distCoeffs", np.array([D]))
        storage.release()
    assert_same(camera_in(tmp_path), CAMERA)


def test_a_files_binning_region_and_projection_are_honoured(tmp_path):
    region = {"x_offset": 100, "y_offset": 40, "width": 800, "height": 400, "do_rectify": False}
    projection = [500, 0, 600, 0, 0, 500, 340, 0, 0, 0, 1, 0]
    content = ECHOED | {"binning_x": 2, "binning_y": 2, "roi": region, "p": projection}
    (tmp_path / "camera_info.yaml").write_text(yaml.dump(content))
    raw, rectified = (camera_in(tmp_path, (400, 200), rectified=r) for r in (False, True))
    assert (raw.fx, raw.cx, raw.cy) == (320, 272.25, 157.25)
    assert (rectified.fx, rectified.cx, rectified.lens) == (250, 249.75, None)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "no camera matrix"),
        (b"- 1", "no camera matrix"),
        (b"k: [\n", "not valid YAML at line"),
        (b"fx: 1\nfx: 2", "line 2 repeats 'fx'"),
        ("# 相机\nfx: 1".encode("gbk"), "save it as UTF-8"),
        (ECHOED | {"k": [1]}, "k has 1 numbers, not 9"),
        (FLAT | {"fx": "640,5"}, "fx must hold numbers.*'640,5'"),
        ({"fx": 640, "cx": 1, "cy": 1}, "lacks fy"),
        (SAVED | {"distortion_coefficients": D[:4]}, "either lens model"),
        (FLAT | {"RadialDistortion": [0.1, 0.2]}, "radialdistortion is not understood"),
        (FLAT | {"p1": 0.01}, "p1 and p2"),
        (ECHOED | {"k": [640, 9, *K[2:]]}, "skew"),
        ({"cam0": KALIBR | {"camera_model": "omni"}}, "'omni' is not understood"),
        ({"cam0": KALIBR | {"distortion_model": "fov"}}, "'fov'"),
        ({"cam0": KALIBR, "cam1": KALIBR}, r"several cameras \(cam0, cam1\)"),
    ],
)
def test_a_bad_calibration_is_named_with_its_cause(tmp_path, content, words):
    data = content if isinstance(content, bytes) else yaml.dump(content).encode()
    (tmp_path / "camera_info.yaml").write_bytes(data)
    with pytest.raises(InputError, match=rf"camera_info\.yaml.*{words}"):
        camera_in(tmp_path)


def test_two_calibrations_must_agree(tmp_path):
    (tmp_path / "camera.json").write_text(json.dumps(FLAT))
    (tmp_path / "intrinsics.yaml").write_text(yaml.dump(FLAT))
    assert camera_in(tmp_path) == PINHOLE
    (tmp_path / "intrinsics.yaml").write_text(yaml.dump(FLAT | {"fx": 600}))
    with pytest.raises(InputError, match="different calibrations"):
        camera_in(tmp_path)
