"""Whether a colour picture is of the retina, and from which kind of camera. No network runs here.

The cascade has the last word on the field, once it has measured the distance from disc to fovea.
"""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from models.arrays import Pixels
from models.iedss.view import lit_area, thumbnail

Field = Literal["fundus", "uwf"]


@dataclass(frozen=True)
class Look:
    lit: float
    """The share of the frame that is lit."""
    roundness: float
    """The share of its enclosing circle that the lit area fills, within the frame."""
    convexity: float
    colour: tuple[float, float, float]
    blue: float
    """Blue as a share of green, where it is strongest."""
    motley: float
    """How far the hue varies."""
    edges: float
    """The share of the lit area that lies on a sharp edge."""

    @classmethod
    def of(cls, rgb: Pixels) -> "Look | None":
        small = thumbnail(rgb)
        mask = lit_area(small)
        inner = cv2.erode(mask, np.ones((9, 9), np.uint8))[::2, ::2] > 0
        if inner.mean() < 0.08 or min(mask.shape) < 64:
            return None
        pixels = small[::2, ::2][inner].astype(np.float32)
        red, green, blue = np.median(pixels, axis=0).tolist()
        hue = (pixels + 5) / (pixels.sum(1, keepdims=True) + 15)
        step = cv2.morphologyEx(cv2.extractChannel(small, 1), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
        return cls(
            lit=float(mask.mean() / 255),
            roundness=roundness(mask),
            convexity=cv2.contourArea(outline(mask)) / cv2.contourArea(cv2.convexHull(outline(mask))),
            colour=(red, green, blue),
            blue=float(np.percentile(pixels[:, 2] / (pixels[:, 1] + 10), 75)),
            motley=float(hue[:, 2].std()),
            edges=float((step[::2, ::2][inner] > 12 + 0.2 * green).mean()),
        )

    @property
    def round(self) -> bool:
        return self.roundness > 0.86 and self.convexity > 0.975 and self.lit < 0.93


def field(rgb: Pixels) -> Field | None:
    look = Look.of(rgb)
    if look is None:
        return None
    red, green, blue = look.colour
    if look.blue < 0.2 and (not look.round or (look.blue < 0.1 and green > 0.75 * red)):  # an Optos has no blue laser
        return "uwf" if look.edges < 0.25 and min(red, green) > 0.15 * max(red, green) else None
    if look.round:  # through a cataract the field can be any colour
        return "fundus" if look.edges < 0.16 and look.motley < 0.12 else None
    tinted = red > 1.15 * blue or (max(look.colour) < 130 and red > 0.9 * green and blue > 1.1 * green)
    return "fundus" if tinted and look.edges < 0.025 and look.motley < 0.08 else None


def roundness(mask: Pixels) -> float:
    (x, y), radius = cv2.minEnclosingCircle(outline(mask))
    circle = cv2.circle(np.zeros_like(mask), (round(x), round(y)), round(radius), (255,), cv2.FILLED)
    _, top, _, height = cv2.boundingRect(mask)  # many cameras cut the top and bottom off the circle
    return cv2.countNonZero(mask) / max(cv2.countNonZero(circle[top : top + height]), 1)


def outline(mask: Pixels) -> Pixels:
    return max(cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0], key=len)
