from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from picking_perception.core.camera import Camera
from picking_perception.core.errors import InputError
from picking_perception.sources.calibration import camera_from_info, fitted, is_rectified

from . import making

PINHOLE = Camera(width=1280, height=720, fx=640, fy=642, cx=645, cy=355)
LENSES = [
    ("plumb_bob", ()),
    ("plumb_bob", (-0.055, 0.064, -0.0009, 0.0005, -0.02)),
    ("plumb_bob", (-0.28, 0.09, 0.002, -0.003, -0.005)),
    ("rational_polynomial", (0.55, -2.7, 0.0006, -0.0003, 1.57, 0.43, -2.53, 1.5)),
    ("equidistant", (-0.006, 0.04, -0.04, 0.007)),
    ("equidistant", (0.0, 0.0, 0.0, 0.0)),
]
CAMERAS = [replace(PINHOLE, distortion_model=model, distortion=d) for model, d in LENSES]


@pytest.mark.parametrize("camera", CAMERAS)
def test_projection_equals_opencv(camera):
    points = np.random.default_rng(0).uniform((-1, -0.6, 1), (1, 0.6, 3), (200, 1, 3))
    model = cv2.fisheye if camera.distortion_model == "equidistant" else cv2
    still, coefficients = np.zeros((3, 1)), np.array(camera.distortion)
    expected, _ = model.projectPoints(points, still, still, camera.matrix, coefficients)
    np.testing.assert_allclose(camera.project(points), expected, atol=1e-6)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sampled_from(CAMERAS), st.floats(0, 1279), st.floats(0, 719), st.floats(0.1, 9))
def test_a_ray_projects_back_onto_its_pixel(camera, x, y, distance):
    pixel = np.array([x, y])
    np.testing.assert_allclose(camera.project(camera.rays(pixel) * distance), pixel, atol=0.01)


@pytest.mark.parametrize("camera", CAMERAS)
def test_points_far_outside_the_view_never_fold_into_the_image(camera):
    sideways = np.linspace(2.5, 50, 500)
    points = np.stack([sideways, 0 * sideways, 1 + 0 * sideways], axis=1)
    assert (camera.project(points)[:, 0] > camera.width).all()


@pytest.mark.parametrize("camera", CAMERAS)
def test_empty_arrays_and_nan_pass_through(camera):
    assert camera.project(camera.rays(np.empty((0, 2)))).shape == (0, 2)
    assert np.isnan(camera.rays(np.full(2, np.nan))[:2]).all()


def test_binning_and_the_region_of_interest_move_the_pixels():
    camera = camera_from_info(making.info(PINHOLE, binning=2, region=(100, 40, 400, 800)))
    point = np.array([-0.2, -0.1, 1.0])
    expected = (PINHOLE.project(point) + 0.5 - (100, 40)) / 2 - 0.5
    assert (camera.width, camera.height) == (400, 200)
    np.testing.assert_allclose(camera.project(point), expected)


def test_a_rectified_image_takes_the_projection_matrix():
    message = making.info(CAMERAS[4])
    message.p[0] = 500
    camera = camera_from_info(message, rectified=True)
    assert (camera.fx, camera.lens) == (500, None)
    assert is_rectified("/left/image_rect_color/compressed")
    assert not any(map(is_rectified, ["/d405/color/image_rect_raw", "/direct/image_raw"]))


def test_calibration_follows_a_scaled_image_but_not_a_cropped_one():
    assert fitted(PINHOLE, 640, 360, "it").fx == 320
    with pytest.raises(InputError, match="640x480 but its camera_info is for 1280x720"):
        fitted(PINHOLE, 640, 480, "it")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"fx": 0}, "not calibrated"),
        ({"cy": np.nan}, "not calibrated"),
        ({"distortion_model": "ftheta", "distortion": (0.9,)}, "'ftheta'"),
        ({"distortion": (0.01,) * 12}, "12 coefficients"),
    ],
)
def test_an_unusable_calibration_is_refused(change, words):
    with pytest.raises(InputError, match=words):
        replace(PINHOLE, **change)
