"""The paper's 21 regions (figure 1b): five circles about the fovea, cut by two lines.

One line joins the disc and the fovea; the other crosses it squarely at the disc. B and D lie on the fovea's side
of the disc, A and C on the nasal side; A and B are superior. The two inner circles never reach the nasal side.
"""

import math
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats
from models.reading import Anatomy, Point

RADII = (1.0, 2.0, 3.5, 5.5, 7.5)
"""In disc diameters."""
DISC = "disc"
QUADRANTS = {"B": "superotemporal", "D": "inferotemporal", "A": "superonasal", "C": "inferonasal"}
REGIONS = (*(f"{q}{ring}" for q in QUADRANTS for ring in range(1, 7 if q in "BD" else 5)), DISC)
MACULA = ("B1", "D1")


def eye(anatomy: Anatomy) -> Literal["R", "L"]:
    """The disc is nasal to the fovea, so a photo of a right eye has it on the right."""
    return "R" if anatomy.disc[0] > anatomy.fovea[0] else "L"


def indices(points: Floats, anatomy: Anatomy) -> NDArray[np.intp]:
    """The index in `REGIONS` of each row of x and y."""
    nasal, up = _axes(anatomy)
    from_disc = points - anatomy.disc
    ring = np.searchsorted(RADII, np.linalg.norm(points - anatomy.fovea, axis=-1) / anatomy.disc_diameter)
    inferior = from_disc @ up < 0
    index = np.where(from_disc @ nasal > 0, 12 + 4 * inferior + np.maximum(ring - 2, 0), 6 * inferior + ring)
    return np.where(np.linalg.norm(from_disc, axis=-1) <= anatomy.disc_diameter / 2, REGIONS.index(DISC), index)


def region_of(point: Point, anatomy: Anatomy) -> str:
    return REGIONS[int(indices(np.array([point], float), anatomy)[0])]


def place(region: str) -> str:
    """A region's name in the clinic's words."""
    return "on the disc" if region == DISC else "macular" if region in MACULA else QUADRANTS[region[0]]


def outlines(anatomy: Anatomy) -> list[Floats]:
    """Open polylines of x and y that draw every border: the five circles, the two lines, then the disc."""
    turn = np.linspace(0, 2 * np.pi, 181)
    circle = np.column_stack([np.cos(turn), np.sin(turn)]) * anatomy.disc_diameter
    nasal, up = _axes(anatomy)
    reach = np.array([[-1.0], [1.0]]) * (RADII[-1] + 2) * anatomy.disc_diameter
    lines = [anatomy.fovea + reach * nasal, anatomy.disc + reach * up]
    return [*(anatomy.fovea + radius * circle for radius in RADII), *lines, anatomy.disc + circle / 2]


def label_points(anatomy: Anatomy) -> dict[str, Point]:
    """A point well inside each region but the disc, for its name. It may lie outside the photo."""
    nasal, up = _axes(anatomy)
    edges = (0, *RADII, RADII[-1] + 2)
    to_disc = math.dist(anatomy.disc, anatomy.fovea) / anatomy.disc_diameter
    points = {}
    for name in REGIONS[:-1]:
        temporal = name[0] in "BD"
        ring = int(name[1]) - 1 if temporal else int(name[1]) + 1
        radius = (max(edges[ring], 0 if temporal else to_disc + 0.4) + edges[ring + 1]) / 2
        angle = math.radians(135 if temporal else 18)
        direction = math.cos(angle) * nasal + math.sin(angle) * (up if name[0] in "AB" else -up)
        x, y = anatomy.fovea + radius * anatomy.disc_diameter * direction
        points[name] = float(x), float(y)
    return points


def _axes(anatomy: Anatomy) -> tuple[Floats, Floats]:
    """Unit vectors towards the nose and the brow, which follow a tilted head."""
    nasal = np.subtract(anatomy.disc, anatomy.fovea) / math.dist(anatomy.disc, anatomy.fovea)
    return nasal, np.array([nasal[1], -nasal[0]]) * (1 if eye(anatomy) == "R" else -1)
