"""What colour says: which pixels are a given fruit, and which are ripe."""

from functools import cache

import cv2
import numpy as np

from picking_perception.core.arrays import Array, Bools, Floats, Ints

_CHROMA_BINS, _LIGHT_BINS = 16, 3
_BINS = _CHROMA_BINS**2 * _LIGHT_BINS
_BIN_WIDTH = 0.16
"""In the logarithm of the ratio of two channels."""
_GREY_WARM_BIN, _GREY_COOL_BIN = 5.5, 10.5
"""Off centre, since plants are more often red or yellow than blue."""
_LIGHT_STEPS = (85, 160)
_LEAST_SATURATION = 0.15
_BLUR = sum(w * np.eye(_CHROMA_BINS, k=k, dtype="f4") for k, w in ((-1, 0.2), (0, 1), (1, 0.2)))
_ROW_BLUR = np.kron(np.array([[1, 0.4, 0.1], [0.4, 1, 0.4], [0.1, 0.4, 1]], "f4"), _BLUR)


def color_codes(colors: Array) -> Ints:
    """RGB colours (n, s, 3) as 16-bit codes, so that any rule on colour is one table look-up."""
    return cv2.cvtColor(colors, cv2.COLOR_RGB2BGR565).view(np.uint16)[..., 0].astype(np.intp)


@cache
def _coded_colors() -> Floats:
    """The RGB colour, from 0 to 255, that each code stands for."""
    codes = np.arange(1 << 16)
    channels = [(codes >> 11) * 8 + 4, (codes >> 5 & 63) * 4 + 2, (codes & 31) * 8 + 4]
    return np.stack(channels, axis=1).astype(np.float32)


@cache
def _hues_and_saturations() -> tuple[Floats, Floats]:
    hsv = cv2.cvtColor(_coded_colors()[None] / 255, cv2.COLOR_RGB2HSV)[0]
    return hsv[:, 0], hsv[:, 1]


@cache
def hue_table(first: float, last: float) -> Bools:
    """Which codes have a clear hue from `first` round to `last`, in degrees."""
    hues, saturations = _hues_and_saturations()
    span = last - first if last >= first else last - first + 360
    return np.asarray(((hues - first) % 360 <= span) & (saturations > _LEAST_SATURATION))


@cache
def _bin_table() -> Ints:
    """Ratios of channels, which shading leaves alone, are binned finely; brightness coarsely."""
    red, green, blue = np.log(_coded_colors().T + 10)
    warm, cool = (
        np.clip(ratio / _BIN_WIDTH + middle, 0, _CHROMA_BINS - 1).astype(np.intp)
        for ratio, middle in ((red - green, _GREY_WARM_BIN), (blue - green, _GREY_COOL_BIN))
    )
    light = np.digitize(_coded_colors().max(axis=1), _LIGHT_STEPS)
    return np.asarray((light * _CHROMA_BINS + warm) * _CHROMA_BINS + cool, dtype=np.int16)


def color_bins(codes: Ints) -> Ints:
    """Each sample's place in a stack of histograms, one for each fruit (row)."""
    return _bin_table().take(codes) + np.arange(len(codes))[:, None] * _BINS


def histograms(bins: Ints, weights: Floats | Bools | None = None) -> Floats:
    """Smoothed counts, flat, to be indexed by `color_bins`."""
    flat_weights = None if weights is None else weights.ravel()
    counts = np.bincount(bins.ravel(), flat_weights, len(bins) * _BINS).astype(np.float32)
    smooth = counts.reshape(-1, _CHROMA_BINS) @ _BLUR
    return np.asarray(_ROW_BLUR @ smooth.reshape(len(bins), -1, _CHROMA_BINS)).ravel()


def pooled(counts: Floats) -> Floats:
    """The sum of a stack of histograms."""
    return np.asarray(counts.reshape(-1, _BINS).sum(axis=0))
