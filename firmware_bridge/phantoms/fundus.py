"""Drawn colour photos of the retina, for demos and tests. They say nothing about accuracy."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

KINDS = ("normal", "dr")
SIDE = 1024
DISC_RADIUS = 70

Plane = NDArray[Any]
Point = NDArray[np.float64]


def draw(kind: str, seed: int = 0, eye: str = "R") -> NDArray[np.uint8]:
    """A 45-degree RGB photo of a `normal` eye, or of one with diabetic retinopathy (`dr`)."""
    if kind not in KINDS:
        raise ValueError(f"There is no {kind!r} photo phantom. Choose from {', '.join(KINDS)}.")
    random = np.random.default_rng(seed)
    fovea = SIDE * np.array([0.46, 0.51]) + random.uniform(-10, 10, 2)
    disc = fovea + np.array([5 * DISC_RADIUS, random.uniform(-45, -20)])
    radius = _distance(np.full(2, SIDE / 2)) / (SIDE / 2)

    image = np.array([196, 104, 52], np.float32) * (1 - 0.3 * radius**2 + 0.1 * _glow(disc, 190))[..., None]
    image *= (1 + 0.008 * _texture(random, 5) + 0.012 * _texture(random, 40))[..., None]
    _tint(image, 0.6 * _glow(fovea, 75) + 0.4 * _glow(fovea, 28), (0.76, 0.6, 0.62))
    _paint(image, np.clip((DISC_RADIUS - _distance(disc, 1.07)) / 12 + 0.5, 0, 1), (244, 160, 92))
    _paint(image, 0.9 * _glow(disc - (8, 0), 20), (255, 218, 160))
    _tint(image, _vessels(disc, fovea, random, 11, 0), (0.78, 0.56, 0.66))
    _tint(image, _vessels(disc, fovea, random, 8, 0.22), (0.92, 0.72, 0.76))
    if kind == "dr":
        _retinopathy(image, disc, fovea, random)

    image *= np.clip((0.985 - radius) * 200, 0, 1)[..., None]
    photo: NDArray[np.uint8] = image.clip(0, 255).astype(np.uint8)
    return photo if eye == "R" else np.ascontiguousarray(photo[:, ::-1])


def draw_ultrawide(kind: str, seed: int = 0, eye: str = "R", side: int = 2000) -> NDArray[np.uint8]:
    """The same eye in red and green laser light, with a plain periphery around it. An Optos exports 4000 pixels."""
    random, canvas, pole = np.random.default_rng(seed), 2 * SIDE, SIDE // 2
    centre = cv2.resize(draw(kind, seed), (pole, pole), interpolation=cv2.INTER_AREA)
    outer = (
        np.array([158, 84, 0], np.float32) * (1 + 0.012 * _texture(random, 3) + 0.02 * _texture(random, 16))[..., None]
    )
    for splay in (0, 0.22, -0.3):
        root = np.array([0.54, 0.5]) * SIDE
        _tint(outer, _vessels(root, root - (87, 0), random, 4.5, splay), (0.93, 0.8, 1))
    image = cv2.resize(outer.astype(np.uint8), (canvas, canvas))
    blend = np.clip((0.48 * SIDE - _distance(np.full(2, SIDE / 2))[::2, ::2]) / 70, 0, 1)[..., None]
    middle = image[(canvas - pole) // 2 : (canvas + pole) // 2, (canvas - pole) // 2 : (canvas + pole) // 2]
    middle[:] = middle * (1 - blend) + centre * blend

    field = cv2.ellipse(np.zeros((canvas, canvas), np.uint8), (SIDE, SIDE), (800, 690), 0, 0, 360, (255,), cv2.FILLED)
    for lid in (SIDE - 1020, SIDE + 1020):
        cv2.circle(field, (SIDE, lid), 480, (0,), cv2.FILLED)
    image = cv2.transform(cv2.bitwise_and(image, image, mask=field), np.diag([0.6, 0.9, 0]))
    return np.asarray(cv2.resize(image if eye == "R" else cv2.flip(image, 1), (side, side)), np.uint8)


def _vessels(disc: Point, fovea: Point, random: np.random.Generator, calibre: float, splay: float) -> Plane:
    """A tree in each quadrant. The temporal ones arch around the macula, and none enters the fovea."""
    strokes: list[tuple[float, Point, Point]] = []

    def grow(point: Point, heading: float, width: float, bend: float, steps: int) -> None:
        wander = 0.0
        for step in range(steps):
            wander = 0.75 * wander + random.normal(0, 0.05)
            heading += wander + bend * np.exp(-step / 22)
            end = point + 9 * np.array([np.cos(heading), np.sin(heading)])
            # A vessel tapers away; a blunt end looks like a haemorrhage.
            width = min(width, 0.4 * (steps - step), (float(np.linalg.norm(end - fovea)) - 50) / 17)
            if width < 0.3:
                return
            strokes.append((width, point, end))
            point, width, heading = end, width * 0.994, heading - 0.6 * wander
            if step > 6 and step % 9 == 0 and width > 2:
                turn = (1 if step % 18 else -1) * random.uniform(0.6, 1.1)
                grow(point, heading + turn, width * random.uniform(0.45, 0.65), -0.02 * turn, int(5 * width))
                width *= 0.93

    for side in (-1, 1):
        root = disc + np.array([12 - 30 * splay, side * 4])
        grow(root, side * (1.55 + splay), calibre, side * (0.072 - 0.045 * splay), 95)
        grow(root, side * (1.05 - 2 * splay), 0.7 * calibre, -side * 0.015, 45)
        grow(root, side * (2.55 + splay), 3.0, side * 0.03, 34)
    canvas = np.zeros((SIDE, SIDE), np.uint8)
    for width, *ends in sorted(strokes, key=lambda stroke: stroke[0]):
        start, end = np.rint(16 * np.array(ends)).astype(int).tolist()
        cv2.line(canvas, start, end, (255 * min(1, width / 7),), max(1, round(width)), cv2.LINE_AA, shift=4)
    return cv2.GaussianBlur(canvas.astype(np.float32) / 255, (0, 0), 1.5)


def _retinopathy(image: Plane, disc: Point, fovea: Point, random: np.random.Generator) -> None:
    def spots(count: int, size: tuple[float, float], around: Point, spread: float, blur: float) -> Plane:
        canvas = np.zeros((SIDE, SIDE), np.float32)
        for centre in random.normal(around, spread, (count, 2)):
            if min(np.linalg.norm(centre - disc), np.linalg.norm(centre - fovea)) > 1.6 * DISC_RADIUS:
                radius = random.uniform(*size)
                for x, y in random.normal(centre, 0.4 * radius, (3, 2)):
                    cv2.circle(canvas, (round(x), round(y)), round(radius * random.uniform(0.6, 1)), (1,), cv2.FILLED)
        return cv2.GaussianBlur(canvas, (0, 0), blur)

    _tint(image, spots(45, (2, 3.5), fovea, 190, 1.1), (0.86, 0.62, 0.7))
    _tint(image, spots(18, (5, 11), fovea, 210, 2.2), (0.8, 0.55, 0.62))
    for offset in ((-170, -70), (-120, 140)):
        _paint(image, 0.8 * spots(28, (1.5, 4.5), fovea + offset, 32, 1), (232, 184, 76))


def _distance(centre: Point, tall: float = 1.0) -> Plane:
    steps = np.arange(SIDE, dtype=np.float32)
    return np.asarray(np.hypot(steps - float(centre[0]), (steps[:, None] - float(centre[1])) / tall))


def _glow(centre: Point, spread: float) -> Plane:
    return np.asarray(np.exp(-0.5 * np.minimum(_distance(centre) / spread, 8) ** 2))


def _texture(random: np.random.Generator, grain: int) -> Plane:
    return cv2.resize(random.standard_normal((SIDE // grain,) * 2, np.float32), (SIDE, SIDE), interpolation=2)


def _tint(image: Plane, strength: Plane, passes: tuple[float, float, float]) -> None:
    image *= 1 - strength[..., None] * (1 - np.array(passes, np.float32))


def _paint(image: Plane, strength: Plane, colour: tuple[int, int, int]) -> None:
    image += strength[..., None] * (np.array(colour, np.float32) - image)
