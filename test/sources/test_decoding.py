import struct
from array import array
from dataclasses import replace

import cv2
import numpy as np
import PIL.Image
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from picking_perception.core.errors import InputError
from picking_perception.sources import images
from picking_perception.sources.decoding import decode_color, decode_depth

from . import making

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
CHANNELS = {"rgb": 3, "bgr": 3, "rgba": 4, "bgra": 4, "mono": 1}
CHANNELS |= {f"bayer_{pattern}": 1 for pattern in ("rggb", "bggr", "gbrg", "grbg")}


def random_messages(rng, encoding, channels, dtype):
    """Each also without its padding, for the reference: cv_bridge's Python side ignores `step`."""
    for big_endian in (False, True):
        for padding in (0, 3, 24):
            shape = (*2 * rng.integers(2, 9, 2), channels)
            if dtype is np.float32:
                pixels = rng.choice([0, np.nan, np.inf, -np.inf, *rng.random(8)], shape)
            else:
                pixels = rng.integers(0, np.iinfo(dtype).max + 1, shape)
            yield [
                making.image(pixels.astype(dtype), encoding, padding=pad, big_endian=big_endian)
                for pad in (padding, 0)
            ]


def as_case(message, wanted):
    names = ("height", "width", "encoding", "is_bigendian", "step")
    fields = {name: getattr(message, name) for name in names}
    return {**fields, "data": message.data.tobytes().hex(), "wanted": wanted}


def test_colour_equals_cv_bridge(ask_reference):
    rng = np.random.default_rng(1)
    kinds = [(f"{name}8", count, np.uint8) for name, count in CHANNELS.items()]
    kinds += [(f"{name}16", count, np.uint16) for name, count in CHANNELS.items()]
    kinds += [("yuv422", 2, np.uint8)]
    messages = [pair for kind in kinds for pair in random_messages(rng, *kind)]
    answers = ask_reference("cv_bridge", [as_case(plain, "rgb8") for _, plain in messages])
    for (message, _), expected in zip(messages, answers, strict=True):
        np.testing.assert_array_equal(decode_color(message), expected, message.encoding)


def test_depth_equals_cv_bridge(ask_reference):
    rng = np.random.default_rng(2)
    kinds = [("16UC1", 1, np.uint16), ("mono16", 1, np.uint16), ("32FC1", 1, np.float32)]
    messages = [pair for kind in kinds for pair in random_messages(rng, *kind)]
    answers = ask_reference("cv_bridge", [as_case(plain, "passthrough") for _, plain in messages])
    for (message, _), expected in zip(messages, answers, strict=True):
        depth = decode_depth(message)
        np.testing.assert_array_equal(depth.values, expected)
        assert depth.metres_per_unit == (1 if message.encoding == "32FC1" else 0.001)


def test_rgb8_is_not_copied_out_of_an_rclpy_style_message():
    message = replace(making.image(PIXELS, "rgb8"), data=array("B", PIXELS.tobytes()))
    color = decode_color(message)
    assert np.shares_memory(color, np.frombuffer(message.data, np.uint8))
    np.testing.assert_array_equal(color, PIXELS)


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("uyvy", [[90, 81, 240, 81]] * 2),
        ("yuyv", [[81, 90, 81, 240]] * 2),
        ("yuv422_yuy2", [[81, 90, 81, 240]] * 2),
        ("nv12", [[81, 81], [81, 81], [90, 240]]),
        ("nv21", [[81, 81], [81, 81], [240, 90]]),
    ],
)
def test_red_stays_red_in_each_yuv_layout(encoding, rows):
    message = replace(making.image(np.array(rows, np.uint8), encoding), width=2, height=2)
    np.testing.assert_allclose(decode_color(message), np.full((2, 2, 3), (255, 0, 0)), atol=2)


@pytest.mark.parametrize(
    ("form", "stored"),
    [
        ("png", PIXELS[..., ::-1]),
        ("rgb8; png compressed bgr8", PIXELS[..., ::-1]),
        ("rgb8; png compressed rgb8", PIXELS),
    ],
)
def test_compressed_colour_keeps_its_channel_order(form, stored):
    np.testing.assert_array_equal(decode_color(making.compressed(making.png(stored), form)), PIXELS)


def test_compressed_bayer_is_demosaiced():
    mosaic = PIXELS[..., 0]
    message = making.compressed(making.png(mosaic), "bayer_grbg8; png compressed ")
    expected = decode_color(making.image(mosaic, "bayer_grbg8"))
    np.testing.assert_array_equal(decode_color(message), expected)


def test_compressed_float_depth_is_dequantised():
    metres = np.array([[0.3, 1.0, 2.5, np.inf]])
    scale = 100 * 101
    offset = 1 - scale / 10
    stored = np.where(metres < 10, scale / metres + offset, 0).round().astype(np.uint16)
    data = struct.pack("<iff", 0, scale, offset) + making.png(stored)
    depth = decode_depth(making.compressed(data, "32FC1; compressedDepth png"))
    np.testing.assert_allclose(depth.values * depth.metres_per_unit, [[0.3, 1, 2.5, 0]], atol=5e-4)


def rvl_message(values):
    numbers, previous, rest = [], 0, values.ravel().tolist()
    while rest:
        zeros = next((i for i, value in enumerate(rest) if value), len(rest))
        end = next((i for i in range(zeros, len(rest)) if not rest[i]), len(rest))
        numbers += [zeros, end - zeros]
        for value in rest[zeros:end]:
            step, previous = value - previous, value
            numbers.append(2 * step if step >= 0 else -2 * step - 1)
        rest = rest[end:]
    nibbles = ""
    for number in numbers:
        digits = [int(digit) for digit in reversed(f"{number:o}")]
        nibbles += "".join(f"{digit + 8:x}" for digit in digits[:-1]) + str(digits[-1])
    words = [int(nibbles[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(nibbles), 8)]
    data = struct.pack(f"<iffII{len(words)}I", 0, 0, 0, *values.shape[::-1], *words)
    return making.compressed(data, "16UC1; compressedDepth rvl")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(arrays(np.uint16, array_shapes(min_dims=2, max_dims=2, max_side=9)))
def test_lossless_compressed_depth_comes_back_whole(values):
    for message in (rvl_message(values), making.compressed_depth(values)):
        np.testing.assert_array_equal(decode_depth(message).values, values)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 400), st.binary(max_size=6))
def test_a_cut_or_garbled_message_is_refused_and_never_crashes(length, tail):
    values = PIXELS[:20, :20, 0] * np.uint16(9)
    jpeg = making.compressed(cv2.imencode(".jpg", PIXELS)[1].tobytes(), "jpeg")
    for decode, whole in (
        (decode_depth, rvl_message(values)),
        (decode_depth, making.compressed_depth(values)),
        (decode_depth, making.image(values, "16UC1")),
        (decode_color, jpeg),
    ):
        data = np.frombuffer(whole.data.tobytes()[:length] + tail, np.uint8)
        with pytest.raises(InputError):
            decode(replace(whole, data=data))


@pytest.mark.parametrize(
    ("decode", "message", "words"),
    [
        (decode_color, making.image(PIXELS, "8UC3"), "'8UC3' is not understood"),
        (decode_depth, making.image(PIXELS, "rgb8"), "16UC1"),
        (decode_color, replace(making.image(PIXELS, "rgb8"), step=10), "damaged"),
        (decode_color, replace(making.image(PIXELS, "rgb8"), width=10**7), "megapixels"),
        (decode_color, replace(making.image(PIXELS, "rgb8"), height=0), "64x0"),
        (decode_depth, making.compressed(making.png(PIXELS), "16UC1; png"), "16-bit"),
    ],
)
def test_unusable_messages_are_refused_by_name(decode, message, words):
    with pytest.raises(InputError, match=words):
        decode(message)


def test_a_written_image_reads_back(tmp_path):
    images.write_image(tmp_path / "pomme é.png", PIXELS)
    np.testing.assert_array_equal(images.read_image(tmp_path / "pomme é.png"), PIXELS)


@pytest.mark.parametrize(("name", "trailer"), [("a.png", b""), ("a.jpg", b""), ("a.jpg", b"video")])
def test_a_photo_is_turned_upright(tmp_path, name, trailer):
    path, exif, smooth = tmp_path / name, PIL.Image.Exif(), cv2.resize(PIXELS[:2, :2], (64, 48))
    exif[0x0112] = 6
    PIL.Image.fromarray(smooth).save(path, exif=exif, quality=98, subsampling=0)
    path.write_bytes(path.read_bytes() + trailer)
    np.testing.assert_allclose(images.read_image(path), np.rot90(smooth, -1).astype(int), atol=6)
    np.testing.assert_allclose(images.read_image(path, upright=False), smooth.astype(int), atol=6)


@pytest.mark.parametrize(
    ("stored", "expected"),
    [(np.uint16([[0x8000]]), 128), (np.uint8([[77]]), 77), (np.uint8([[[9, 9, 9, 255]]]), 9)],
)
def test_grey_deep_and_transparent_photos_become_rgb8(tmp_path, stored, expected):
    (tmp_path / "a.png").write_bytes(making.png(stored))
    assert images.read_image(tmp_path / "a.png").tolist() == [[[expected] * 3]]


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_a_truncated_photo_is_a_damaged_file(tmp_path, suffix, share):
    data = cv2.imencode(suffix, PIXELS)[1].tobytes()
    path = tmp_path / f"cut{suffix}"
    path.write_bytes(data[: int(len(data) * share)])
    with pytest.raises(InputError, match=f"cut{suffix} is damaged"):
        images.read_image(path)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_000, 60_000])
def test_an_oversized_photo_is_refused_from_its_header(tmp_path, side):
    data = bytearray(cv2.imencode(".bmp", PIXELS)[1])
    struct.pack_into("<ii", data, 18, side, side)
    (tmp_path / "huge.bmp").write_bytes(data)
    with pytest.raises(InputError, match="120 megapixels"):
        images.read_image(tmp_path / "huge.bmp")
