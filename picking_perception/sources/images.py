"""Image files, and the same formats inside messages."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps

from picking_perception.core.arrays import Array, Image
from picking_perception.core.errors import InputError
from picking_perception.core.files import whole_file

MAX_PIXELS = 120_000_000
_HAS_AVIF = find_spec("PIL._avif") is not None  # From Pillow 11.3 on.
WRITTEN_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
IMAGE_SUFFIXES = (*WRITTEN_SUFFIXES, ".jfif", ".jpe", ".mpo", *[".avif"] * _HAS_AVIF)
UNREAD_SUFFIXES = (
    *(".heic", ".heif", ".hif", ".jxl", ".jp2", ".gif", ".ppm", ".pgm", ".exr", ".psd"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".raf", ".orf", ".rw2"),
    *[".avif"] * (not _HAS_AVIF),
)
"""Pictures all the same, which must be named and not passed over."""
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", *["AVIF"] * _HAS_AVIF)
COLOURISED = (
    "is colourised, a picture of depth with no distances in it: save or record the raw depth "
    "(on RealSense, colorizer.enable:=false)"
)
_END_OF_JPEG = b"\xff\xd9"
_ORIENTATION_TAG = 0x0112

# MAX_PIXELS is the limit, and is enforced with a message of its own.
warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)


def check_size(width: int, height: int, name: object) -> None:
    if not 0 < width * height <= MAX_PIXELS:
        raise InputError(
            f"{name} is {width}x{height}: the limit is 1 pixel to {MAX_PIXELS // 10**6} megapixels"
        )


def read_image(path: Path, *, upright: bool = True) -> Image:
    """The photo in RGB. `upright` turns it as its EXIF orientation says."""
    with _opened(path, path) as picture:
        return _rgb(picture, path.read_bytes, upright=upright)


def without_originals(files: Sequence[Path]) -> list[Path]:
    """Without a RAW or HEIC file that has a readable copy beside it."""
    copied = {file.with_suffix("") for file in files if file.suffix.lower() in IMAGE_SUFFIXES}
    return [
        file
        for file in files
        if file.suffix.lower() not in UNREAD_SUFFIXES or file.with_suffix("") not in copied
    ]


def unread_cause(path: Path) -> str:
    return f"{path} is in a format that is not read ({path.suffix}): convert it to JPEG or PNG"


def read_depth_image(path: Path) -> Array:
    """16-bit counts, or the floats of a TIFF."""
    with _opened(path, path) as picture:
        return np.asarray(picture) if picture.mode == "F" else _depth(picture, path)


def unpack_image(data: memoryview) -> Image:
    with _opened(io.BytesIO(data), "the compressed image") as picture:
        return _rgb(picture, data.tobytes, upright=False)


def unpack_depth_image(data: memoryview) -> Array:
    with _opened(io.BytesIO(data), "the compressed depth") as picture:
        return _depth(picture, "the compressed depth")


def write_image(path: Path, image: Image, *, trailer: bytes = b"") -> None:
    """Writes an RGB or a grey image, whole or not at all, in the format that the suffix names."""
    if path.suffix.lower() not in WRITTEN_SUFFIXES:
        raise InputError(f"cannot write {path}: end its name with {', '.join(WRITTEN_SUFFIXES)}")
    pixels = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    encoded, data = cv2.imencode(path.suffix, pixels)
    if not encoded:
        raise InputError(f"cannot write {path}: the image is too large for that format")
    with whole_file(path) as partial:
        partial.write_bytes(data.tobytes() + trailer)


@contextmanager
def _opened(source: Path | io.BytesIO, name: object) -> Iterator[PIL.Image.Image]:
    # Pillow, unlike OpenCV, tells the size before decoding, and says what is wrong with a file.
    try:
        with PIL.Image.open(source, formats=_FORMATS) as picture:
            check_size(picture.width, picture.height, name)
            yield picture
    except PIL.Image.DecompressionBombError:
        raise InputError(f"{name} is over the limit of {MAX_PIXELS // 10**6} megapixels") from None
    except PIL.UnidentifiedImageError:
        if isinstance(source, Path) and source.suffix.lower() in UNREAD_SUFFIXES:
            raise InputError(unread_cause(source)) from None
        raise InputError(f"{name} is damaged, or is not {', '.join(_FORMATS)}") from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None)
        raise InputError(
            f"cannot read {name}: {cause}" if cause else f"{name} is damaged: {error}"
        ) from None


def _rgb(picture: PIL.Image.Image, read: Callable[[], bytes], *, upright: bool) -> Image:
    # OpenCV decodes a JPEG in half the time, but may fill a truncated one with grey.
    if picture.format in ("JPEG", "MPO") and (data := read()).endswith(_END_OF_JPEG):
        flags = cv2.IMREAD_COLOR | (0 if upright else cv2.IMREAD_IGNORE_ORIENTATION)
        decoded = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if decoded is None:
            raise ValueError("its JPEG data cannot be decoded")
        return cv2.cvtColor(decoded, cv2.COLOR_BGR2RGB, dst=decoded)
    if upright and picture.getexif().get(_ORIENTATION_TAG, 1) != 1:
        picture = PIL.ImageOps.exif_transpose(picture)
    if picture.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        grey: Array = (np.asarray(picture) >> 8).astype(np.uint8)
        return cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))


def _depth(picture: PIL.Image.Image, name: object) -> Array:
    if not picture.mode.startswith("I"):
        raise InputError(f"{name} {COLOURISED}; depth must be 16-bit greyscale")
    return np.asarray(picture).astype(np.uint16, copy=False)
