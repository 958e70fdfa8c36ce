"""Whether a photo is good enough to grade, and if not, what the technician should do."""

import math

import cv2
import numpy as np

from models.iedss import gate, regions
from models.iedss.localisation import Located
from models.iedss.view import Photo, thumbnail

SMALLEST_SPAN = {"fundus": 220, "uwf": 480}
DARKEST = 14
WASHED_OUT = 0.35
MOST_COVERED = 1 / 3
DETAIL_SIDE = 224  # coarse enough that a photo and its half-size copy agree
USUAL_RETINA = 0.72
"""The share of an ultra-wide picture that is retina with the lids open. The rest is the camera's own frame."""


def exposure_fault(photo: Photo, field: gate.Field) -> str | None:
    """A fault that no disease explains, or that leaves nothing to read."""
    pixels = thumbnail(photo.rgb)[photo.mask > 0][::5, :2]
    if not len(pixels) or np.percentile(pixels.max(axis=1), 90) < DARKEST:
        return "blank"
    if photo.span < SMALLEST_SPAN[field]:
        return "too_small"
    return "overexposed" if (pixels.min(axis=1) > 240).mean() > WASHED_OUT else None


def detail(pole: Photo) -> float:
    """The log contrast of the vessels. Blur, haze and a dim flash all lower it."""
    window = pole.whole(DETAIL_SIDE)
    green = pole.view(window, blur=2.5, gain=6.0)[..., 1].astype(np.float32)
    inner = cv2.erode(pole.seen(window), np.ones((13, 13), np.uint8), borderValue=(0,)) > 0
    if not inner.any():
        return 0.0
    lines = cv2.GaussianBlur(green, (0, 0), 2.0) - cv2.GaussianBlur(green, (0, 0), 0.7)
    return float(np.log1p(np.percentile(np.abs(lines[inner]), 95)))


def framing_fault(photo: Photo, located: Located) -> str | None:
    """The paper's two exclusions, poor field and poor location, and a disc that cannot be found."""
    if covered(photo, located) > MOST_COVERED:
        return "lids" if located.field == "uwf" else "partial"
    anatomy = located.anatomy
    if anatomy is None:
        return "no_disc"
    turn = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    macula = anatomy.fovea + regions.RADII[0] * anatomy.disc_diameter * np.column_stack([np.cos(turn), np.sin(turn)])
    astray = located.field == "uwf" and math.dist(anatomy.fovea, photo.centre) > 0.36 * photo.span
    return "off_centre" if astray or located.retina.shows(macula).mean() < 0.75 else None


def covered(photo: Photo, located: Located) -> float:
    """The share of the camera's field that shows no retina."""
    if not located.retina.mask.any():
        return 1.0
    if located.field == "uwf":
        return 1 - cv2.countNonZero(located.retina.mask) / cv2.countNonZero(photo.mask) / USUAL_RETINA
    # A lid on a standard photo is a shadow, so the field falls short of its circle.
    (x, y), radius = cv2.minEnclosingCircle(gate.outline(photo.mask))
    circle = cv2.circle(np.zeros_like(photo.mask), (round(x), round(y)), round(radius), (255,), cv2.FILLED)
    return 1 - cv2.countNonZero(photo.mask) / cv2.countNonZero(circle)
