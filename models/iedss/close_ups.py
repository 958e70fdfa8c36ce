"""Beyond the paper: the second ResNeXt-50 also looks closely at the macula, and at what the detector suspects.

A dot haemorrhage is a few pixels of a whole photo, and a thousand photos cannot teach a network to find it there.
"""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from models.arrays import Pixels
from models.iedss import disc_classifier
from models.iedss.cafpn import Detection
from models.iedss.disc_classifier import SIDE
from models.iedss.localisation import Located
from models.iedss.view import FLAT, Window

NAMES = ("disc", "macula", "suspects")
MACULA_SPAN = 0.37
"""As a share of a 45-degree field."""
TILE = 32
"""The network's stride, so that each cell of its last map is one suspect."""
TILE_SPAN = 0.055


def views(located: Located, found: Sequence[Detection]) -> dict[str, Pixels]:
    """Each of `NAMES`, or none if there is no disc to set the scale."""
    if not (located.disc and located.fovea):
        return {}
    photo, field = located.retina, located.pole_span
    macula = Window.around(located.fovea, MACULA_SPAN * field, SIDE)
    windows = [Window.around(d.centre, TILE_SPAN * field, TILE) for d in _suspects(found, TILE_SPAN * field / 3)]
    return {
        "disc": disc_classifier.view(photo, located.disc),
        "macula": photo.view(macula, blur=SIDE / 6, gain=6.0),
        "suspects": mosaic([photo.view(window, blur=TILE / 2, gain=7.0) for window in windows], SIDE),
    }


def mosaic(tiles: Sequence[Pixels], side: int) -> Pixels:
    """Tiles in reading order, then featureless retina."""
    across = side // TILE
    grid = np.full((across**2, TILE, TILE, 2), FLAT, np.uint8)
    grid[: len(tiles)] = np.reshape(tiles, (-1, TILE, TILE, 2))
    return grid.reshape(across, across, TILE, TILE, 2).swapaxes(1, 2).reshape(side, side, 2)


def _suspects(found: Sequence[Detection], apart: float) -> list[Detection]:
    """The surest of each type in turn, so that drusen cannot crowd out blood. Close neighbours share a tile."""
    counts: Counter[str] = Counter()
    turns = {}
    for detection in sorted(found, key=lambda d: -d.score):
        counts[detection.type] += 1
        turns[detection] = counts[detection.type]
    kept: list[Detection] = []
    for detection in sorted(turns, key=turns.__getitem__):
        if len(kept) < (SIDE // TILE) ** 2 and all(math.dist(detection.centre, d.centre) > apart for d in kept):
            kept.append(detection)
    return kept
