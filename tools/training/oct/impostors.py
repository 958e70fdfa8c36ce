"""Grey pictures that are not upright B-scans, from which the gate learns what to refuse."""

import string
from collections.abc import Iterator, Sequence
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator
from sklearn.datasets import load_sample_images

from firmware_bridge.phantoms import fundus
from models.arrays import Pixels


def impostors(scans: Sequence[Pixels], count: int, random: Generator) -> Iterator[Pixels]:
    makers = (_document, _screenshot, _noise, _ordinary_photo, _ordinary_photo, _stripes, _en_face)
    for index in range(count):
        kind = index % (len(makers) + 3)
        size = int(random.integers(250, 640)), int(random.integers(400, 760))
        if kind < len(makers):
            yield makers[kind](size, random)
        else:
            yield np.ascontiguousarray(
                np.rot90(scans[int(random.integers(len(scans)))], int(random.choice([1, 2, 2, 2, 2, 3])))
            )


def _write(page: Pixels, top: int, bottom: int, ink: int, random: Generator) -> None:
    scale = random.uniform(0.25, 0.9)
    for y in range(top, bottom, int(scale * random.uniform(30, 60))):
        words = "".join(random.choice(list(string.ascii_letters + " " * 10), int(random.integers(15, 110))))
        cv2.putText(page, words, (int(random.integers(5, 30)), y), cv2.FONT_HERSHEY_SIMPLEX, scale, ink)


def _document(size: tuple[int, int], random: Generator) -> Pixels:
    page = np.full(size, random.integers(200, 256), np.uint8)
    top = int(random.integers(10, size[0] // 2))
    _write(page, top, int(random.integers(top + 30, size[0])), int(random.integers(70)), random)
    return page


def _screenshot(size: tuple[int, int], random: Generator) -> Pixels:
    screen = np.full(size, random.choice([0, 25, 128, 240]), np.uint8)
    for _ in range(random.integers(2, 14)):
        (top, bottom), (left, right) = (np.sort(random.integers(-100, side + 100, 2)).clip(0) for side in size)
        screen[top:bottom, left:right] = random.integers(256)
    _write(screen, int(random.integers(size[0] // 2)), int(random.integers(size[0])), int(random.integers(256)), random)
    return screen


def _noise(size: tuple[int, int], random: Generator) -> Pixels:
    noise = cv2.GaussianBlur(random.standard_normal(size, np.float32), (0, 0), float(np.exp(random.uniform(-1.5, 3))))
    return np.asarray((random.uniform(20, 160) + noise / noise.std() * random.uniform(15, 80)).clip(0, 255), np.uint8)


def _stripes(size: tuple[int, int], random: Generator) -> Pixels:
    """Horizons, gradients and bright bars: layered, but not as a retina is."""
    y, x = np.mgrid[: size[0], : size[1]]
    course = y + random.uniform(-0.2, 0.2) * x + random.uniform(0, 12) * np.sin(x / random.uniform(20, 150))
    knots = np.sort(random.uniform(0, size[0], random.integers(3, 9)))
    shades = np.interp(course, knots, 255 * random.random(len(knots)) ** 2)
    return np.asarray((shades + random.normal(0, random.uniform(0, 20), size)).clip(0, 255), np.uint8)


@cache
def _photos() -> list[Pixels]:
    return list(load_sample_images().images)


@cache
def _drawn_fundi() -> list[Pixels]:
    return [fundus.draw("normal", seed) for seed in range(3)]


def _crop(pictures: list[Pixels], smallest: float, size: tuple[int, int], random: Generator) -> Pixels:
    picture = pictures[random.integers(len(pictures))][:, :: random.choice([-1, 1]), random.integers(2)]
    rows, columns = (int(side * random.uniform(smallest, 1)) for side in picture.shape)
    top, left = random.integers(picture.shape[0] - rows + 1), random.integers(picture.shape[1] - columns + 1)
    return cv2.resize(np.ascontiguousarray(picture[top : top + rows, left : left + columns]), size[::-1])


def _ordinary_photo(size: tuple[int, int], random: Generator) -> Pixels:
    return _crop(_photos(), 0.25, size, random)


def _en_face(size: tuple[int, int], random: Generator) -> Pixels:
    """Infrared localisers and red-free photos."""
    return _crop(_drawn_fundi(), 0.5, size, random)
