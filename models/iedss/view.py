"""What the networks see: part of a photo at a set scale, in red and green, with the lighting divided out.

An Optos has no blue laser, and each camera has its own tint and vignette. Contrast against the local background
is much the same on all of them.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats, Pixels
from models.reading import Point

PREPROCESSING = 1
FLAT = 128
"""The value of featureless retina, and of everything outside the retina."""
LEVELS = 32
"""Grey levels to one unit of a network's input."""
MASK_SIDE = 256
DARK = 10.0  # grey levels added to the background, so that noise in the dark is not taken for contrast


@dataclass(frozen=True)
class Window:
    """An upright rectangle of the photo, and the size at which it is viewed."""

    left: float
    top: float
    scale: float
    """View pixels to one pixel of the photo."""
    size: tuple[int, int]

    @classmethod
    def around(cls, centre: Point, span: float, side: int) -> "Window":
        return cls(centre[0] - span / 2, centre[1] - span / 2, side / span, (side, side))

    def to_photo(self, x: float, y: float) -> Point:
        return float(self.left + x / self.scale), float(self.top + y / self.scale)

    def to_view(self, point: Point) -> Point:
        return (point[0] - self.left) * self.scale, (point[1] - self.top) * self.scale

    def cut(self, image: Pixels, source: "Window | None" = None) -> Pixels:
        """Resample `image`, which is the photo or else its view through `source`. Beyond its edges is zero."""
        left, top = source.to_view((self.left, self.top)) if source else (self.left, self.top)
        scale = self.scale / source.scale if source else self.scale
        if scale < 0.75:  # interpolation alone would alias, and lose the smallest lesions
            x, y = max(0, int(left)), max(0, int(top))
            part = image[
                y : max(y, int(top + self.size[1] / scale) + 2), x : max(x, int(left + self.size[0] / scale) + 2)
            ]
            if min(part.shape[:2]) * scale >= 2:
                image, left, top = part, left - x, top - y
                while scale < 0.75:  # halving is several times quicker than any other ratio
                    step = 0.5 if scale <= 0.5 else scale
                    image = cv2.resize(image, None, fx=step, fy=step, interpolation=cv2.INTER_AREA)
                    left, top, scale = left * step, top * step, scale / step
        shift = (scale - 1) / 2  # OpenCV counts from the centre of a pixel, and we from its corner
        matrix = np.array([[scale, 0, shift - left * scale], [0, scale, shift - top * scale]])
        return cv2.warpAffine(image, matrix, self.size, flags=cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Photo:
    rgb: Pixels
    mask: Pixels
    """255 where the retina shows, at reduced size."""
    frame: Window
    """Where the mask lies on the photo."""

    @classmethod
    def of(cls, rgb: Pixels) -> "Photo":
        mask = lit_area(thumbnail(rgb))
        return cls(rgb, mask, Window(0, 0, MASK_SIDE / max(rgb.shape[:2]), mask.shape[1::-1]))

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, right and bottom of the retina."""
        x, y, width, height = cv2.boundingRect(self.mask)
        (left, top), (right, bottom) = self.frame.to_photo(x, y), self.frame.to_photo(x + width, y + height)
        rows, columns = self.rgb.shape[:2]
        return max(round(left), 0), max(round(top), 0), min(round(right), columns), min(round(bottom), rows)

    @property
    def span(self) -> float:
        left, top, right, bottom = self.box
        return max(right - left, bottom - top, 1)

    @property
    def centre(self) -> Point:
        left, top, right, bottom = self.box
        return (left + right) / 2, (top + bottom) / 2

    def whole(self, side: int) -> Window:
        return Window.around(self.centre, self.span, side)

    def seen(self, window: Window) -> Pixels:
        """255 where `window` shows retina, short of the soft edge of the field."""
        inner = cv2.erode(self.mask, np.ones((3, 3), np.uint8), borderValue=(0,))
        return cv2.threshold(window.cut(inner, self.frame), 200, 255, cv2.THRESH_BINARY)[1]

    def shows(self, points: Floats) -> NDArray[np.bool_]:
        """Whether there is retina at each row of x and y."""
        x, y = np.floor((points - (self.frame.left, self.frame.top)) * self.frame.scale).astype(int).T
        rows, columns = self.mask.shape
        return np.asarray(np.pad(self.mask, 1)[y.clip(-1, rows) + 1, x.clip(-1, columns) + 1] > 0)

    def part(self, centre: Point, span: float) -> "Photo":
        """The round photo, `span` pixels across, that a narrower camera aimed at `centre` would have taken."""
        window = Window.around(centre, span, MASK_SIDE)
        circle = np.zeros(window.size, np.uint8)
        cv2.circle(circle, (MASK_SIDE // 2,) * 2, MASK_SIDE // 2, (255,), cv2.FILLED)
        return Photo(self.rgb, circle & self.seen(window), window)

    def view(self, window: Window, blur: float, gain: float) -> Pixels:
        return flatten(window.cut(self.rgb), self.seen(window), blur, gain)


def thumbnail(rgb: Pixels) -> Pixels:
    zoom = MASK_SIDE / max(rgb.shape[:2])
    width, height = max(1, round(rgb.shape[1] * zoom)), max(1, round(rgb.shape[0] * zoom))
    sampled = cv2.resize(rgb, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
    return cv2.resize(sampled, (width, height), interpolation=cv2.INTER_AREA)


def lit_area(small: Pixels) -> Pixels:
    """The camera's field: the largest lit patch, without the text and notches around it."""
    red, green, _ = cv2.split(small)
    light = cv2.medianBlur(cv2.max(red, green), 3)
    black, bright = np.percentile(light[::2, ::2], (2, 90))
    floor = black if black < min(25, 0.3 * bright) else 0  # otherwise the retina fills the frame
    lit = cv2.threshold(light, floor + max(4, 0.07 * (bright - floor)), 255, cv2.THRESH_BINARY)[1]
    return largest_patch(cv2.morphologyEx(lit, cv2.MORPH_OPEN, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (9, 9))))


def largest_patch(mask: Pixels) -> Pixels:
    """The largest connected part, with its holes filled: a dark macula or haemorrhage is still retina."""
    outlines, _ = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    patch = np.zeros_like(mask)
    if outlines:
        cv2.drawContours(patch, [max(outlines, key=cv2.contourArea)], -1, (255,), cv2.FILLED)
    return patch


def flatten(rgb: Pixels, seen: Pixels, blur: float, gain: float) -> Pixels:
    """Red and green as contrast against a background blurred over `blur` pixels, softly limited to 8 bits."""
    size = rgb.shape[1::-1]
    step = max(1.0, blur / 4)
    small = (max(1, round(size[0] / step)), max(1, round(size[1] / step)))

    def smooth(plane: Pixels) -> Floats:
        sampled = cv2.resize(plane, (2 * small[0], 2 * small[1])).astype(np.float32)
        reduced = cv2.resize(sampled, small, interpolation=cv2.INTER_AREA)
        return np.asarray(cv2.GaussianBlur(reduced, (0, 0), blur / step))

    cover = smooth(seen) / 255 + 1e-4
    planes = []
    for channel in (0, 1):
        plane = cv2.bitwise_and(cv2.extractChannel(rgb, channel), seen)
        background = smooth(plane) / cover
        contrast = cv2.subtract(plane, cv2.resize(background, size), dtype=cv2.CV_32F)
        # gain * c / (1 + gain * |c|), where c is the difference as a share of the background
        limit = cv2.add(np.abs(contrast), cv2.resize((background + DARK) / gain, size))
        signed: Pixels = cv2.divide(contrast, limit, scale=127, dtype=cv2.CV_8S).view(np.uint8)
        planes.append((signed & seen) ^ FLAT)
    return np.asarray(cv2.merge(planes))


def network_input(view: Pixels) -> Floats:
    """One view as a batch of one, channels first."""
    planes = np.array(cv2.split(view), np.float32)[None]
    planes -= FLAT
    planes /= LEVELS
    return planes
