"""The paper's preprocessing: orient the retina, crop to the valid region, resize in proportion, pad to 256x448.

Training and grading both come through `prepare`. Any change to what it returns needs a new `VERSION` and
retrained weights.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from models.arrays import Floats, Pixels
from models.oct import valid_region
from models.oct.valid_region import Box, resize

VERSION = 1
HEIGHT, WIDTH = 256, 448
BAND_HEIGHTS = (96, 128, HEIGHT)
"""The network runs on the shortest of these that holds the retina; the rest of the 256 rows is padding."""

PIXEL_ASPECT = 2.0  # width over depth of a pixel in most exported pictures, and so in most training scans
VITREOUS_MARGIN = 6
CHOROID_MARGIN = 14
STRIP = 8  # columns averaged for one sample of the retina's course


@dataclass(frozen=True)
class Placement:
    """How the flattened scan lies on the frame that it came from."""

    box: Box
    scaled_height: int
    course: Floats
    """For each of the 448 columns, the row of the scaled scan that became row 0."""
    squeeze: float
    """Rows of the scaled scan per flattened row: above 1 only for a retina too deep for 256 rows."""


@dataclass(frozen=True)
class BScan:
    """A flattened, white-on-black B-scan with the retina in its middle rows."""

    canvas: Pixels
    thickness: float
    """Rows that hold the retina and its margins."""
    placement: Placement
    tissue: Pixels
    """Canvas-sized mask of the retina and choroid, one column a strip."""
    signal: float
    """Grey levels between background and bright tissue, before they were normalised."""
    coverage: float
    """Share of the width with retina in it."""
    cut_off: float
    """Share of the width where the retina runs into the top of the scan."""

    @property
    def band(self) -> Pixels:
        return middle_rows(self.canvas, band_height(self.thickness))


def band_height(thickness: float) -> int:
    return next((height for height in BAND_HEIGHTS if thickness <= height), HEIGHT)


def middle_rows(canvas: Pixels, height: int) -> Pixels:
    top = (len(canvas) - height) // 2
    return canvas[top : top + height]


def network_input(band: Pixels) -> Floats:
    """One channel scaled to [0, 1], shaped 1 x 1 x rows x 448."""
    return np.multiply(band, 1 / 255, dtype=np.float32)[None, None]


def prepare(frame: Pixels, spacing: tuple[float, float] | None = None) -> BScan:
    """Preprocess one frame. `spacing` is the distance between its rows and between its columns, in one unit."""
    grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) if frame.ndim == 3 else frame
    box, inverted = valid_region.locate(grey)
    scan = box.cut(grey)
    stretch = PIXEL_ASPECT * spacing[0] / spacing[1] if spacing else 1.0
    height = int(np.clip(round(scan.shape[0] * stretch * WIDTH / scan.shape[1]), 16, 4 * WIDTH))
    scan = resize(scan, WIDTH, height)
    scan, signal = _normalise(cv2.bitwise_not(scan) if inverted else scan)

    strips = cv2.GaussianBlur(_strips(scan), (1, 7), 0)
    tissue = _tissue(strips)
    seen = tissue.max(axis=0) > 0
    surface = tissue.argmax(axis=0)
    floor = _floor(strips, tissue)
    course = _fit_course(floor, seen)

    at_strips = course[STRIP // 2 :: STRIP]
    top, bottom = 0.0, 0.0
    if seen.any():
        top = float((surface - at_strips)[seen].min()) - VITREOUS_MARGIN
        bottom = float(np.quantile((floor - at_strips)[seen], 0.97)) + CHOROID_MARGIN
    squeeze = max((bottom - top) / HEIGHT, 1.0)
    course = course + (top + bottom - HEIGHT * squeeze) / 2
    rows = np.arange(HEIGHT, dtype=np.float32)[:, None] * np.float32(squeeze) + course.astype(np.float32)
    return BScan(
        canvas=_sample(scan, rows),
        thickness=(bottom - top) / squeeze,
        placement=Placement(box, height, course, squeeze),
        tissue=_sample(tissue, rows[:, STRIP // 2 :: STRIP]),
        signal=signal,
        coverage=float(seen.mean()),
        cut_off=float((seen & (surface == 0)).mean()),
    )


def onto_frame(canvas: Floats, placement: Placement, shape: tuple[int, ...], scale: float) -> Floats:
    """Undo the flattening of a 256x448 map, giving one that covers a frame of `shape`, reduced by `scale`."""
    rows = (np.arange(placement.scaled_height)[:, None] - placement.course) / placement.squeeze
    frame = np.zeros([math.ceil(side * scale) for side in shape], np.float32)
    region = placement.box.scaled(scale, scale).cut(frame)
    region[:] = cv2.resize(_sample(canvas, rows.astype(np.float32)), region.shape[::-1])
    return frame


def retina_box(scan: BScan) -> tuple[int, int, int, int]:
    """Left, top, right and bottom of the band in the frame's own pixels."""
    box, course, squeeze = scan.placement.box, scan.placement.course, scan.placement.squeeze
    margin = (HEIGHT - len(scan.band)) / 2
    rows = np.array([course.min() + margin * squeeze, course.max() + (HEIGHT - margin) * squeeze])
    top, bottom = box.top + (rows / scan.placement.scaled_height).clip(0, 1) * (box.bottom - box.top)
    return box.left, round(top), box.right, round(bottom)


def _sample(image: Pixels, rows: Floats) -> Pixels:
    """Slide each column up or down, padding with black."""
    columns = np.tile(np.arange(image.shape[1], dtype=np.float32), (len(rows), 1))
    return cv2.remap(image, columns, np.ascontiguousarray(rows), cv2.INTER_LINEAR)


def _strips(scan: Pixels) -> Pixels:
    return cv2.resize(scan, (WIDTH // STRIP, len(scan)), interpolation=cv2.INTER_AREA)


def _normalise(scan: Pixels) -> tuple[Pixels, float]:
    """Put the background at black and the brightest layers near white, whatever the bit depth and window were."""
    fill = valid_region.wedges(scan)
    scan = cv2.subtract(scan, fill)
    strips, usable = _strips(scan), _strips(fill) == 0
    # Levels come from each strip's own extremes, so they do not move with the amount of empty space.
    bright = float(np.quantile(strips.max(axis=0), 0.75))
    dark = float(np.quantile(strips[usable], 0.1)) if usable.any() else bright
    signal = max(bright - dark, 0.0)
    levels = (np.arange(256) - dark) * 220 / max(signal, 1.0)
    return cv2.LUT(scan, levels.clip(0, 255).round().astype(np.uint8)), signal


def _tissue(strips: Pixels) -> Pixels:
    """Mask of the large bright bodies. Icons, text and floaters are too small to count."""
    level = float(np.clip(0.6 * cv2.threshold(strips, 0, 1, cv2.THRESH_OTSU)[0], 45, 75))
    bright = cv2.morphologyEx((strips > level).astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 1), np.uint8))
    count, labels, stats, _ = cv2.connectedComponentsWithStats(bright)
    if count == 1:
        return bright
    areas = stats[:, cv2.CC_STAT_AREA]
    keep = areas >= 0.08 * areas[1:].max()
    keep[0] = False
    return np.asarray(keep[labels], np.uint8)


def _floor(strips: Pixels, tissue: Pixels) -> Pixels:
    """For each strip, the row of the pigment epithelium's far side: most of the bright mass lies above it."""
    mass = np.cumsum((strips.astype(np.float32) * tissue) ** 4, axis=0)
    return np.asarray((mass >= 0.88 * mass[-1]).argmax(axis=0))


def _fit_course(floor: Pixels, seen: Pixels) -> Floats:
    """A robust cubic through the floor: enough for tilt and the curve of the globe, too stiff to erase a lesion."""
    basis = np.vander(np.linspace(-1, 1, WIDTH), 4)
    samples = basis[STRIP // 2 :: STRIP]
    stiffness = np.diag([0.15, 0.02, 0.01, 1e-6])
    weights = seen.astype(float)
    for _ in range(6):
        weighted = samples.T * weights
        coefficients = np.linalg.solve(weighted @ samples + stiffness, weighted @ floor)
        weights = seen / (1 + ((floor - samples @ coefficients) / 6) ** 2)
    return np.asarray(basis @ coefficients)
