"""Painting fruit of other varieties, and things that look like fruit but are not."""

import cv2
import numpy as np

# Hue (degrees), saturation and gain in brightness: green, yellow, orange, red and dark red.
VARIETIES = [
    (80, 0.55, 1.0),
    (66, 0.5, 1.1),
    (52, 0.65, 1.15),
    (22, 0.65, 1.05),
    (0, 0.75, 0.9),
    (348, 0.65, 0.5),
]


def recolored(pixels, random):
    """The pixels with their shading kept, in the colour of a random variety."""
    hue, saturation, gain = VARIETIES[random.integers(len(VARIETIES))]
    hsv = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    blush = ((hsv[..., 0] + 120) % 360 - 150).clip(-50, 50)
    hsv[..., 0] = (hue + random.normal(0, 4) + blush * random.uniform(0, 0.3)) % 360
    hsv[..., 1] = hsv[..., 1].clip(0, 1) ** 0.5 * saturation * random.uniform(1.1, 1.7)
    hsv[..., 2] *= gain * random.uniform(0.85, 1.1)
    hsv[..., 1:] = hsv[..., 1:].clip(0, 1)
    return (cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB) * 255).astype(np.uint8)


def without_red(pixels, random):
    """The whole scene with all that is red turned green or yellow, even the glimpses."""
    hsv = cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    hue = (hsv[..., 0] + 90) % 360 - 90
    share = np.clip((random.uniform(42, 60) - hue) / 12, 0, 1)
    wanted = random.uniform(48, 100) + hue * random.uniform(0, 0.25)
    hsv[..., 0] = (hue + share * (wanted - hue)) % 360
    return (cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB) * 255).clip(0, 255).astype(np.uint8)


def whitened(piece, random):
    """An RGBA fruit turned into a white ball, with the light and shade of a real photo."""
    grey = cv2.GaussianBlur(piece[..., :3].max(axis=2), (0, 0), len(piece) / 12).astype(np.float32)
    shade = random.uniform(195, 265) + (grey - grey.mean()) * random.uniform(0.2, 0.9)
    tint = np.array([random.uniform(0.92, 1), random.uniform(0.95, 1), 1])
    outline, middle = np.zeros(grey.shape, np.uint8), np.array(grey.shape[::-1]) // 2
    cv2.ellipse(outline, middle.tolist(), (middle - 2).tolist(), 0, 0, 360, 255, -1, cv2.LINE_AA)
    return np.dstack([(shade[..., None] * tint).clip(0, 255), outline]).astype(np.uint8)


def _noise(shape, cells, random):
    coarse = random.normal(0, 1, cells).astype(np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def speckled(piece, size, random):
    """An RGBA fruit enlarged to `size`, with the crisp edge, streaks and dots of a close-up."""
    zoom = size / max(piece.shape)
    piece = cv2.resize(piece, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC).astype(
        np.float32
    )
    streaks = (
        _noise(piece.shape, (5, 40), random) * random.uniform(0, 0.1) * np.array([0.3, 1.5, 1])
    )
    dots = (_noise(piece.shape, (70, 70), random) > 2.2) * random.uniform(-25, 55)
    piece[..., :3] = piece[..., :3] * (1 + streaks) + dots
    piece[..., 3] = (cv2.GaussianBlur(piece[..., 3], (0, 0), zoom) - 150) * max(zoom, 1) * 2 + 127
    return piece.clip(0, 255).astype(np.uint8)


def paste(canvas, piece, center, random):
    """Lays an RGBA piece on the canvas at a random angle, and returns the pixels that it covers."""
    middle = (piece.shape[1] / 2, piece.shape[0] / 2)
    move = cv2.getRotationMatrix2D(middle, random.uniform(0, 360), 1)
    move[:, 2] += np.subtract(center, middle)
    layer = cv2.warpAffine(piece, move, canvas.shape[1::-1])
    share = layer[..., 3].astype(np.float32) / 255
    canvas[:] = cv2.blendLinear(layer[..., :3].copy(), canvas, share, 1 - share)
    return share > 0.5


def _shape(size, random):
    """A leaf, a branch, a white ball, a strip of red tape or a gripper's finger, as RGBA."""
    side = int(size * random.uniform(0.9, 1.7))
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    kind = random.choice(
        ["leaf", "branch", "ball", "tape", "finger"], p=[0.5, 0.1, 0.12, 0.2, 0.08]
    )
    shade = 1 + 0.15 * _noise(x.shape, (4, 4), random)[..., 0]
    if kind == "leaf":
        inside = abs(y) < random.uniform(0.3, 0.6) * (1 - x**2) * (1 + 0.04 * np.sin(50 * x))
        veins = (abs(y) < 0.015) | (np.sin(22 * (x - abs(y))) > 0.96)
        shade += 0.25 * veins + 0.12 * np.sign(y) + 0.06 * _noise(x.shape, (40, 40), random)[..., 0]
        color = np.array(
            [random.uniform(0.45, 0.95), 1, random.uniform(0.25, 0.7)]
        ) * random.uniform(50, 190)
    elif kind == "ball":
        bulge = np.sqrt((1 - (x**2 + y**2) / 0.45).clip(0))
        inside, shade = bulge > 0, 0.7 + random.uniform(0.1, 0.3) * (bulge - y)
        color = random.uniform(190, 255) * np.array([random.uniform(0.9, 1), 0.98, 1])
    else:
        inside = (abs(y) < random.uniform(0.05, 0.1 if kind == "branch" else 0.3)) & (abs(x) < 0.98)
        color = {
            "branch": np.array([110, 85, 65]) * random.uniform(0.4, 1.3),
            "tape": np.array(
                [random.uniform(170, 255), random.uniform(10, 90), random.uniform(10, 70)]
            ),
            "finger": np.full(3, random.uniform(15, 200)),
        }[kind]
    return np.dstack([(shade[..., None] * color).clip(0, 255), inside * 255]).astype(np.uint8)


def add_distractors(canvas, size, random):
    """Paints things of about `size` pixels that are no fruit, and returns what they cover."""
    covered = np.zeros(canvas.shape[:2], bool)
    for _ in range(random.integers(2, 5 + int(900 / size))):
        covered |= paste(canvas, _shape(size, random), random.uniform(0, len(canvas), 2), random)
    return covered
