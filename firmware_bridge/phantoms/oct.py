"""A macular B-scan drawn layer by layer."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

KINDS = ("normal", "amd", "oedema", "hole", "dark", "faint")
ROWS, COLUMNS = 340, 512
EXPOSURE = {"dark": 0.04, "faint": 0.22}  # too poor to grade, and marginal

# From the vitreous inwards: thickness in pixels, reflectivity, and how far the layer thins into the fovea.
LAYERS = {
    "nerve fibre": (3.5, 0.80, 1.0),
    "ganglion": (7.0, 0.40, 1.0),
    "inner plexiform": (6.0, 0.53, 1.0),
    "inner nuclear": (6.0, 0.27, 1.0),
    "outer plexiform": (4.5, 0.50, 0.75),
    "outer nuclear": (12.0, 0.18, -0.45),
    "limiting membrane": (1.2, 0.42, 0.0),
    "myoid": (3.0, 0.20, 0.0),
    "ellipsoid": (2.4, 0.88, 0.0),
    "outer segment": (2.4, 0.40, -0.6),
    "pigment epithelium": (6.0, 0.92, 0.0),
}


def draw(kind: str, seed: int = 0) -> NDArray[Any]:
    """An 8-bit grey B-scan of one of `KINDS`. Each seed gives another eye."""
    if kind not in KINDS:
        raise ValueError(f"a phantom is one of {', '.join(KINDS)}")
    random = np.random.default_rng([KINDS.index(kind), seed])
    depth, x = np.arange(ROWS)[:, None], np.arange(COLUMNS) - COLUMNS / 2 - random.uniform(-12, 12)
    bruch = 190 + random.uniform(-12, 12) + random.uniform(-0.03, 0.03) * x - random.uniform(1, 3) * 1e-4 * x**2

    image = _choroid(depth - bruch, random)
    edge = bruch - (_drusen(x, random) if kind == "amd" else 0)
    image += 0.4 * _between(depth, edge, bruch)
    edges = {}
    for name, thickness in reversed(_thicknesses(kind, x, random).items()):
        image += LAYERS[name][1] * _between(depth, edge - thickness, edge)
        edges[name] = edge = edge - thickness
    if kind in ("oedema", "hole"):
        image *= 1 - 0.9 * _fluid(kind, x, edges, random)
    for place in random.choice([-1, 1], 4) * random.uniform(90, 240, 4):  # shadows of vessels
        image *= 1 - 0.4 * _bump(x - place, 2) * (depth > edges["inner nuclear"])

    image = cv2.GaussianBlur(image, (0, 0), 0.7) * (1 + 0.09 * _texture(random, 0.6))
    image = 0.06 + 0.85 * image + 0.018 * _texture(random, 0.5)
    return np.asarray((image * EXPOSURE.get(kind, 1)).clip(0, 1) * 255, np.uint8)


def _thicknesses(kind: str, x: NDArray[Any], random: np.random.Generator) -> dict[str, NDArray[Any]]:
    pit, rim = _bump(x, random.uniform(36, 42)), 0.75 + 0.4 * _bump(np.abs(x) - 85, 110)
    layers = {
        name: thickness * (1 - thinning * pit) * (rim if thinning > 0 else 1)
        for name, (thickness, _, thinning) in LAYERS.items()
    }
    layers["nerve fibre"] += 9 * (np.maximum(x * random.choice([-1, 1]), 0) / 256) ** 1.5  # towards the disc
    if kind in ("oedema", "hole"):
        swelling = _bump(x, 105 if kind == "oedema" else 75)
        layers["outer nuclear"] += 30 * swelling
        layers["inner nuclear"] += 12 * swelling
    return layers


def _drusen(x: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    places = np.array([-95, -50, -5, 45, 90]) + random.uniform(-8, 8, 5)
    return np.asarray(sum(random.uniform(8, 16) * _bump(x - place, random.uniform(9, 15)) for place in places))


def _fluid(kind: str, x: NDArray[Any], edges: dict[str, NDArray[Any]], random: np.random.Generator) -> NDArray[Any]:
    """Mask of the cysts, and of the gap of a hole."""
    mask = np.zeros((ROWS, COLUMNS), np.float32)
    for place in (-78, -54, -27, 2, 30, 56, 80):
        column = int(np.abs(x - place - random.uniform(-3, 3)).argmin())
        top, bottom = edges["inner nuclear"][column], edges["limiting membrane"][column]
        size = 1 - abs(place) / (125 if kind == "oedema" else 90)
        cv2.ellipse(mask, ((column, (top + bottom) / 2), (27 * size, 0.9 * (bottom - top) * size), 0), 1, -1)
    if kind == "hole":
        height = edges["pigment epithelium"] - np.arange(ROWS)[:, None]
        mask[(height > 0) & (np.abs(x) < 17 + 0.016 * (height - 34) ** 2)] = 1.1
    return mask


def _choroid(below: NDArray[Any], random: np.random.Generator) -> NDArray[Any]:
    vessels = 1 + 0.25 * _texture(random, 2.5) * (below / 10).clip(0, 1)
    return np.asarray(below.clip(0, 1) * 0.5 * np.exp(-np.abs(below) / 36) * vessels)


def _between(depth: NDArray[Any], top: NDArray[Any], bottom: NDArray[Any]) -> NDArray[Any]:
    return np.asarray((depth - top).clip(0, 1) - (depth - bottom).clip(0, 1))


def _bump(x: NDArray[Any], width: float) -> NDArray[Any]:
    return np.asarray(np.exp(-((x / width) ** 2)))


def _texture(random: np.random.Generator, grain: float) -> NDArray[Any]:
    noise = cv2.GaussianBlur(random.standard_normal((ROWS, COLUMNS)), (0, 0), grain)
    return np.asarray(noise / noise.std())
