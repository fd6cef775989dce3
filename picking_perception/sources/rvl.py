"""RVL, compressedDepth's fast format (Wilson, "Fast Lossless Depth Image Compression", 2017)."""

import struct

import numpy as np

from picking_perception.core.arrays import Array, Ints
from picking_perception.core.errors import InputError
from picking_perception.sources.images import check_size

_SIZE = struct.Struct("<II")
_DAMAGED = "the compressed depth is damaged: its RVL data does not fill the image"


def unpack_rvl(data: memoryview) -> Array:
    """Runs of (count of zeros, count of others, the others as zigzag differences), as uint16."""
    if len(data) < _SIZE.size + 4:
        raise InputError(_DAMAGED)
    width, height = _SIZE.unpack_from(data)
    check_size(width, height, "the compressed depth")
    numbers = _numbers(data[_SIZE.size :])
    starts, position, pixels, listed = [], 0, 0, numbers.data
    while pixels < width * height and position + 2 <= len(listed):
        starts.append(position)
        pixels += listed[position] + listed[position + 1]
        position += 2 + listed[position + 1]
    if pixels != width * height or position > len(listed):
        raise InputError(_DAMAGED)
    counts = (np.array(starts)[:, None] + (0, 1)).ravel()
    zigzag = np.delete(numbers[:position], counts)
    values = np.zeros(pixels, np.uint16)
    is_measured = np.repeat(np.arange(len(counts)) % 2 == 1, numbers[counts])
    values[is_measured] = np.cumsum((zigzag >> 1) ^ -(zigzag & 1))
    return values.reshape(height, width)


def _numbers(data: memoryview) -> Ints:
    """Each nibble holds three bits, lowest first; its fourth says that the number goes on."""
    octets = np.frombuffer(data, "<u4", len(data) // 4).astype(">u4").view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    last = np.flatnonzero(nibbles < 8)
    numbers = nibbles[last].astype(np.int64)
    unfinished, lengths = np.arange(len(last)), np.diff(last, prepend=-1)
    for back in range(1, 11):  # Eleven nibbles hold 32 bits.
        unfinished = unfinished[lengths[unfinished] > back]
        numbers[unfinished] = numbers[unfinished] << 3 | nibbles[last[unfinished] - back] & 7
    return numbers
