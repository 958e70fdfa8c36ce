"""Random geometry, intensity and noise, wide enough to turn one camera's scan into another's."""

import cv2
import numpy as np
from numpy.random import Generator

from models.arrays import Floats, Pixels
from models.oct.preprocess import BAND_HEIGHTS, HEIGHT, WIDTH, band_height

ACROSS = np.linspace(-1, 1, WIDTH, dtype=np.float32)


def augment(canvas: Pixels, thickness: float, normal: bool, random: Generator) -> Pixels:
    """A band cut from `canvas`, as tall as grading would cut it after the same stretch."""
    image: Floats = _warp(canvas, thickness, normal, random).astype(np.float32) / 255
    if random.random() < 0.9:
        image = _relight(image, random)
    if random.random() < 0.75:
        image = _retexture(image, random)
    band: Pixels = (image.clip(0, 1) * 255).astype(np.uint8)
    if random.random() < 0.2:
        _annotate(band, random)
    if random.random() < 0.25:
        encoded = cv2.imencode(".jpg", band, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(35, 90))])[1]
        return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_GRAYSCALE))
    return band


def _log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def _warp(canvas: Pixels, thickness: float, normal: bool, random: Generator) -> Pixels:
    stretch = _log_uniform(random, max(0.68, min(50 / thickness, 1.0)), 1.4)
    medium = BAND_HEIGHTS[1]
    if thickness * stretch > medium > thickness * 0.6 and random.random() < 0.7:
        stretch = medium / thickness * random.uniform(0.85, 0.99)  # full-height steps cost twice as much
    stretch = min(stretch, HEIGHT / thickness)
    height = band_height(thickness * stretch)
    if random.random() < 0.04:
        height = int(random.choice([rows for rows in BAND_HEIGHTS if rows >= height]))

    across = ACROSS * random.choice([-1, 1]) / _log_uniform(random, 0.78, 1.25) + random.uniform(-0.14, 0.14)
    if normal and random.random() < 0.15:
        # Most slices of a volume miss the fovea. Folding one flank of a normal scan makes such a slice.
        across = random.choice([-1, 1]) * (random.uniform(0.2, 0.4) + 0.7 * np.abs(ACROSS + random.uniform(-0.4, 0.4)))
    room = min((height - thickness * stretch) / 2, 14) + 3
    bend = np.polyval(random.uniform(-1, 1, 4) * [0.3, 0.7, 0.5, 0.5] * room, ACROSS)
    rows = (np.arange(height)[:, None] - height / 2 + bend) / stretch + HEIGHT / 2
    columns = np.broadcast_to((across + 1) * (WIDTH - 1) / 2, rows.shape)
    grid = np.dstack([columns, rows.clip(0, HEIGHT - 1)]).astype(np.float32)
    return cv2.remap(canvas, grid[..., 0], grid[..., 1], cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def _relight(image: Floats, random: Generator) -> Floats:
    """Display curve, fall-off across and with depth, and the shadows of vessels."""
    image = image ** np.float32(_log_uniform(random, 0.62, 1.6))
    gain = np.exp(np.polyval(random.normal(0, [0.12, 0.1, 0.08]), ACROSS))
    for _ in range(random.poisson(0.5)):
        gain *= 1 - random.uniform(0.2, 0.6) * np.exp(
            -(((ACROSS - random.uniform(-1, 1)) / random.uniform(0.005, 0.04)) ** 2)
        )
    depth = np.exp(np.linspace(-1, 1, len(image))[:, None] * random.normal(0, 0.14))
    return np.asarray(image * gain * depth, np.float32)


def _retexture(image: Pixels, random: Generator) -> Floats:
    """Averaging, resolution, sharpening and speckle: what most tells cameras apart."""
    size = image.shape[::-1]
    kind = random.random()
    if kind < 0.3:
        image = cv2.GaussianBlur(image, (0, 0), random.uniform(0.4, 1.3), sigmaY=random.uniform(0.3, 0.9))
    elif kind < 0.5:
        scale = random.uniform(0.5, 0.9)
        image = cv2.resize(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), size)
    elif kind < 0.65:
        image = image + random.uniform(0.4, 1.5) * (image - cv2.GaussianBlur(image, (0, 0), 1.2))
    if random.random() < 0.65:
        grain = random.uniform(1, 1.8)
        noise = random.standard_normal((int(size[1] / random.uniform(1, grain)), int(size[0] / grain)), np.float32)
        image = image + cv2.resize(noise, size) * (random.uniform(0, 0.07) + random.uniform(0, 0.16) * image)
    floor = random.uniform(-0.08, 0.1)
    return np.asarray(floor + image * (1 - floor), np.float32)


def _annotate(band: Pixels, random: Generator) -> None:
    """Burn in the lettering, icons and caliper lines that exports carry, so that none of them means a disease."""
    x, shade = int(random.integers(WIDTH - 30)), int(random.integers(120, 256))
    y = int(random.choice([random.integers(6, 16), len(band) - random.integers(0, 14)]))
    kind = random.random()
    if kind < 0.5:
        text = "".join(random.choice(list("ODSNTI0123456789 um"), random.integers(1, 12)))
        cv2.putText(band, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, random.uniform(0.25, 0.45), shade)
    elif kind < 0.8:
        cv2.rectangle(band, (x, len(band) - int(random.integers(4, 22))), (x + 44, len(band) + 9), shade)
    else:
        cv2.line(band, (x, 0), (x, len(band)), shade)
