"""Other varieties, other light, and things that look like fruit or leaves but are not."""

import cv2
import numpy as np

from picking_perception.core.scene import Material

# Hue (degrees), saturation and gain in brightness: from pale green to dark red. None is orange.
VARIETIES = [
    (85, 0.3, 1.0),
    (80, 0.5, 1.0),
    (66, 0.45, 1.1),
    (54, 0.55, 1.15),
    (4, 0.7, 0.95),
    (348, 0.65, 0.5),
    (345, 0.55, 1.0),
    (352, 0.7, 0.85),
    (351, 0.95, 1.15),
]


def _hsv(pixels):
    return cv2.cvtColor(pixels.astype(np.float32) / 255, cv2.COLOR_RGB2HSV)


def _rgb(hsv):
    hsv[..., 1:] = hsv[..., 1:].clip(0, 1)
    return _bytes(cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB) * 255)


def _bytes(values):
    return values.clip(0, 255).astype(np.uint8)


def noise(shape, cells, random):
    coarse = random.normal(0, 1, cells).astype(np.float32)
    return cv2.resize(coarse, shape[1::-1], interpolation=cv2.INTER_CUBIC)[..., None]


def recolored(pixels, random):
    """The pixels with their shading kept, in the colour of a random variety."""
    hue, saturation, gain = VARIETIES[random.integers(len(VARIETIES))]
    hsv = _hsv(pixels)
    blush = ((hsv[..., 0] + 120) % 360 - 150).clip(-50, 50)
    hsv[..., 0] = (hue + random.normal(0, 4) + blush * random.uniform(0, 0.3)) % 360
    hsv[..., 1] = hsv[..., 1].clip(0, 1) ** 0.5 * saturation * random.uniform(1.0, 1.6)
    hsv[..., 2] *= gain * random.uniform(0.85, 1.1)
    return _rgb(hsv)


def with_other_apples(pixels, masks, random):
    """What is under the masks as apples of one variety, as smooth as a denoising camera shows."""
    share = cv2.blur(np.any(masks, axis=0).astype(np.float32), (3, 3))[..., None]
    smooth = cv2.bilateralFilter(pixels, 7, random.uniform(10, 60), 3)
    return _bytes(pixels * (1 - share) + recolored(smooth, random) * share)


def without_red(pixels, random):
    """The whole scene with all that is red turned green, even the glimpses."""
    hsv = _hsv(pixels)
    hue = (hsv[..., 0] + 90) % 360 - 90
    share = np.clip((random.uniform(42, 60) - hue) / 12, 0, 1)
    wanted = random.uniform(60, 100) + hue * random.uniform(0, 0.25)
    hsv[..., 0] = (hue + share * (wanted - hue)) % 360
    hsv[..., 1] *= 1 - share * random.uniform(0, 0.5)
    return _rgb(hsv)


def vivid(pixels, where, random):
    """As a camera with strong colour shows a red variety: flat crimson. `where` spares bark."""
    smooth = cv2.bilateralFilter(pixels, 7, random.uniform(20, 70), 3)
    hsv = _hsv(smooth)
    hue = (hsv[..., 0] + 90) % 360 - 90
    is_red = np.clip((random.uniform(30, 50) - hue) / 12, 0, 1) * (hue > -45) * where
    share = cv2.blur(is_red * ((hsv[..., 1] - 0.2) / 0.12).clip(0, 1), (3, 3))[..., None]
    hsv[..., 0] = (random.uniform(345, 360) + hue * random.uniform(0, 0.25)) % 360
    hsv[..., 1] = hsv[..., 1] ** random.uniform(0.3, 0.7) * random.uniform(0.95, 1.25)
    hsv[..., 2] = hsv[..., 2] ** random.uniform(0.5, 1)
    return _bytes(pixels * (1 - share) + _rgb(hsv) * share)


def backlit(pixels, random):
    """As a camera exposes for the sky: dark, grey-blue shade with burnt-out patches of sun."""
    hsv = _hsv(pixels)
    hsv[..., 1] *= random.uniform(0.35, 0.8)
    light = (_rgb(hsv) / np.float32(255)) ** random.uniform(1.4, 2.4)
    sun = (noise(pixels.shape, (22, 22), random) * 3 - random.uniform(1.5, 4)).clip(0, 1)
    shade = random.uniform(0.55, 1.1) * random.normal((0.92, 1, 1.2), (0.06, 0.02, 0.12))
    return _bytes(255 * light * (shade + sun * random.uniform(0.5, 1.8)))


def washed_out(pixels, random):
    """As a camera exposes for the shade: pale, hazy leaves and a cast of violet."""
    hsv = _hsv(pixels)
    is_green = (abs(hsv[..., 0] - 95) < 55).astype(np.float32)
    hsv[..., 1] *= 1 - cv2.blur(is_green, (3, 3)) * random.uniform(0.3, 0.7)
    hsv[..., 0] = (hsv[..., 0] - (1 - is_green) * random.uniform(0, 15)) % 360
    light = (_rgb(hsv) / np.float32(255)) ** random.uniform(1, 1.7) * random.uniform(0.8, 1.3)
    veil = random.uniform(0, 0.2)
    return _bytes(255 * (veil + (1 - veil) * light) * random.normal((1.03, 1, 1.1), 0.04))


def under_lamps(pixels, scene, masks, random):
    """Night: the sky and what is far are black, and each fruit has a lamp's highlight."""
    height, width = scene.shape
    fruit = np.any([np.zeros(scene.shape, bool), *masks], axis=0)
    near = cv2.dilate(fruit.view(np.uint8), np.ones((25, 25))).astype(np.float32)[..., None]
    near = cv2.blur(near, (25, 25))[..., None] + noise(scene.shape, (9, 9), random)
    light = (near + random.uniform(0.2, 1.2)).clip(0.08, 1) * random.uniform(0.7, 1.5)
    is_sky = (scene == Material.SKY) | ((pixels[..., 2] > 205) & ~fruit)
    light *= 1 - cv2.blur(is_sky.astype(np.float32), (3, 3))[..., None]
    glints = np.zeros((height, width), np.float32)
    for mask in masks:
        x, y, across, down = cv2.boundingRect(mask.view(np.uint8))
        spot = (np.array([x, y]) + random.normal(0.5, 0.08, 2) * (across, down)).astype(int)
        cv2.circle(glints, spot.tolist(), max(min(across, down) // 12, 1), 1, cv2.FILLED)
    glints = (cv2.GaussianBlur(glints, (0, 0), 1.5) * fruit)[..., None] * random.uniform(0, 1)
    lit = (pixels / np.float32(255)) ** random.uniform(1.2, 2) * light + glints
    return _bytes(255 * lit * random.normal(1, (0.1, 0.03, 0.12)))


def _grid(size):
    side = max(int(size), 8)
    return np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j].astype(np.float32)


def _piece(colors, inside):
    return _bytes(np.dstack([colors * np.ones((*inside.shape, 3)), inside * 255]))


def relit_piece(piece, random):
    """An RGBA piece with light from one side."""
    ramp = np.linspace(-1, 1, piece.shape[1])[:, None] * random.uniform(0, 0.45)
    return _bytes(np.dstack([piece[..., :3] * (random.uniform(0.6, 1.15) + ramp), piece[..., 3]]))


def _markings(directions, random):
    """Print, and the string that a ball hangs by."""
    x, y, z = np.moveaxis(directions, 2, 0)
    letters = noise(x.shape, (18, 18), random)[..., 0] > 0
    printed = letters & (abs(x) < 0.55) & (abs(abs(y) - 0.12) < 0.08) & (random.random() < 0.6)
    string = (abs(x + 0.5 * z) < random.uniform(0.03, 0.07)) & (random.random() < 0.5)
    return (printed | string)[..., None]


def _tennis_felt(directions, random):
    hsv = np.float32([[[random.uniform(64, 102), random.uniform(0.4, 0.8), 0.9]]])
    felt = _rgb(hsv) * (1 + random.uniform(0, 0.04) * noise(directions.shape, (60, 60), random))
    turned = directions @ cv2.Rodrigues(random.normal(0, 2, 3))[0]
    off_seam = turned[..., 2] - 0.9 * (turned[..., 0] ** 2 - turned[..., 1] ** 2)
    seam = np.exp(-((off_seam / 0.075) ** 2))[..., None] * random.uniform(0.4, 1)
    groove = np.exp(-((off_seam / 0.16) ** 2))[..., None] * random.uniform(0, 0.35)
    colors = felt * (1 - groove) * (1 - seam) + seam * random.uniform(170, 245)
    return colors * (1 - random.uniform(0.4, 0.85) * _markings(turned, random))


def with_tennis_balls(pixels, masks, random):
    """Each masked fruit as a ball, in the fruit's own light, so that only its skin tells."""
    pixels, brightness = pixels.astype(np.float32), pixels.max(axis=2).astype(np.float32)
    for mask in masks:
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        window = np.s_[y : y + height, x : x + width]
        down, across = _grid(max(width, height)) * 0.97
        directions = np.dstack([across, down, np.sqrt((1 - across**2 - down**2).clip(0))])
        felt = cv2.resize(_tennis_felt(directions, random), (width, height))
        inside, blur = mask[window].astype(np.float32), width * random.uniform(0.03, 0.1)
        light = cv2.GaussianBlur(brightness[window] * inside, (0, 0), blur)
        light /= cv2.GaussianBlur(inside, (0, 0), blur) + 1e-3
        light *= random.uniform(0.7, 1.2) / light[mask[window]].mean()
        share = cv2.blur(cv2.dilate(inside, np.ones((3, 3))), (2, 2))[..., None]
        pixels[window] += (felt * light[..., None] - pixels[window]) * share
    return _bytes(pixels)


def ball(size, texture, random):
    """A tennis ball, a white or a coloured one, or one that is wrapped in `texture`."""
    y, x = _grid(size) * 1.04
    z = np.sqrt((1 - x * x - y * y).clip(0))
    sun = random.normal((0, 0, 0.7), 0.6)
    facing = np.dstack([x, y, z]) @ (sun / np.linalg.norm(sun))
    shade = (random.uniform(0.4, 0.8) + random.uniform(0.2, 0.7) * facing.clip(0))[..., None]
    kind = random.choice(["tennis", "white", "coloured", "wrapped"], p=[0.62, 0.08, 0.08, 0.22])
    if kind == "tennis":
        colors = _tennis_felt(np.dstack([x, y, z]), random)
    elif kind == "wrapped":
        colors = cv2.resize(texture, x.shape)
    elif kind == "white":
        colors = random.uniform(210, 300) * random.normal(1, 0.03, 3)
    else:
        colors = _rgb(np.float32([[[random.uniform(150, 320), random.uniform(0, 1), 0.85]]]))
    if random.random() < 0.4:
        shade = shade * (1 + noise(x.shape, (3, 3), random)).clip(0.55, 1.5)
    return _piece(colors * shade, z > 0)


def leaf(size, random):
    y, x = _grid(size)
    inside = abs(y) < random.uniform(0.25, 0.6) * (1 - x**2) * (1 + 0.04 * np.sin(50 * x))
    veins = (abs(y) < 0.015) | (np.sin(22 * (x - abs(y))) > 0.96)
    shade = (1 + random.uniform(0, 0.25) * veins + random.normal(0, 0.12) * np.sign(y))[..., None]
    shade = shade + 0.15 * noise(x.shape, (4, 4), random) + 0.05 * noise(x.shape, (40, 40), random)
    color = np.array([random.uniform(0.4, 1), 1, random.uniform(0.25, 1.05)])
    return _piece(shade * color * random.uniform(40, 200), inside)


def pole(length, width, texture, random):
    """Bark, steel, wire, hose, tape or a green cane: long, and a little bent."""
    rows, columns = int(width + 0.06 * length) + 4, int(length)
    y, x = np.mgrid[:rows, :columns].astype(np.float32)
    bend = 0.012 * length * random.uniform(0, 1) * noise(x.shape, (1, 6), random)[..., 0]
    across = (y - rows / 2 - bend) / (width / 2)
    kind = random.choice(["bark", "grey", "green", "tape", "any"], p=[0.3, 0.25, 0.2, 0.1, 0.15])
    colors = {
        "bark": np.array([110, 90, 75]) * random.uniform(0.25, 1.7) * random.normal(1, 0.07, 3),
        "grey": random.uniform(10, 240) * random.normal((0.97, 1, 1.08), 0.04),
        "green": random.uniform((20, 90, 20), (110, 170, 100)),
        "tape": np.where(
            np.sin((x + y) / max(width, 4))[..., None] > 0, (200, 40, 45), (225, 220, 230)
        ),
        "any": cv2.resize(texture, (columns, rows)),
    }[kind]
    grain = noise(x.shape, (max(rows // 3, 2), max(columns // 8, 2)), random)
    rounding = random.uniform(0, 0.5) * across[..., None].clip(-1, 1)
    shade = 1 + rounding - abs(rounding) * 0.6 + grain * random.uniform(0, 0.2) * (kind == "bark")
    shade = shade * (1 + random.uniform(0, 0.25) * noise(x.shape, (2, 14), random))
    return _piece(colors * shade, ((1 - abs(across)) * width / 2 + 0.5).clip(0, 1))


def net(size, random):
    y, x = np.mgrid[:size, :size]
    mesh, strand = random.integers(12, 45), random.integers(1, 4)
    color = random.uniform((20, 70, 20), (90, 160, 100)) if random.random() < 0.6 else 30
    return _piece(color, (x % mesh < strand) | (y % mesh < strand))


def paste(canvas, piece, center, random):
    """Lays an RGBA piece on the canvas at a random angle, and returns the pixels that it covers."""
    middle = (piece.shape[1] / 2, piece.shape[0] / 2)
    move = cv2.getRotationMatrix2D(middle, random.uniform(0, 360), 1)
    move[:, 2] += np.subtract(center, middle)
    layer = cv2.warpAffine(piece, move, canvas.shape[1::-1], borderValue=0)
    share = layer[..., 3].astype(np.float32) / 255
    canvas[:] = cv2.blendLinear(layer[..., :3].copy(), canvas, share, 1 - share)
    return share > 0.4
