"""Run the channel-attention feature pyramid network over multi-scale patches, and read lesions from its heads."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from models.arrays import Floats, Pixels
from models.codes import LESION_NAMES
from models.iedss import clahe
from models.iedss.localisation import Located
from models.iedss.view import Photo, Window, network_input
from models.linear import sigmoid
from models.runtimes.backend import Graph

GRAPH = "iedss/cafpn.onnx"
TYPES = tuple(LESION_NAMES)
SPAN = 768
"""Pixels across a 45-degree field."""
STRIDE = 2
CORE = 384
MARGIN = 16
PATCH = CORE + 2 * MARGIN
FINE_PATCHES = 4
"""Along each side of the middle of an ultra-wide photo. Further out its projection magnifies, so half scale serves."""
MOST_COARSE_PATCHES = 7
OUTLINE = 0.3
"""The probability at a lesion's edge."""
MOST_LESIONS = 400  # of one type


@dataclass(frozen=True)
class Detection:
    type: str
    box: tuple[float, float, float, float]
    score: float
    area: float
    """In square pixels of the photo."""

    @property
    def centre(self) -> tuple[float, float]:
        return (self.box[0] + self.box[2]) / 2, (self.box[1] + self.box[3]) / 2


@dataclass(frozen=True)
class Heads:
    """The class and box heads' outputs, stitched together."""

    classes: Floats
    sides: Floats
    window: Window

    def detections(self, types: Sequence[str]) -> list[Detection]:
        found = []
        for name, logits in zip(types, self.classes, strict=True):
            inside = logits > math.log(OUTLINE / (1 - OUTLINE))
            count, patches = cv2.connectedComponents(inside.view(np.uint8))
            y, x = np.nonzero(inside)
            member, chance = patches[y, x] - 1, sigmoid(logits[y, x])
            reach = np.expm1(self.sides[:, y, x].clip(0.4, 5)) * [[-1], [-1], [1], [1]]
            # Every pixel of a lesion proposes a box; their weighted mean stands in for non-maximum suppression.
            boxes = np.array([np.bincount(member, chance * side) for side in reach + np.array([x, y, x, y]) + 0.5])
            boxes, areas = boxes / np.bincount(member, chance), np.bincount(member) / self.window.scale**2
            scores = np.zeros(count - 1)
            np.maximum.at(scores, member, chance)
            for index in np.argsort(-scores, kind="stable")[:MOST_LESIONS]:
                box = (*self.window.to_photo(*boxes[:2, index]), *self.window.to_photo(*boxes[2:, index]))
                found.append(Detection(name, box, float(scores[index]), float(areas[index])))
        return found


def detect(located: Located, graph: Graph, types: Sequence[str]) -> list[Detection]:
    """Lesions of `types` over the whole visible retina, outside the disc."""
    if not (types and located.disc and located.fovea):
        return []
    photo = located.retina
    if located.field == "fundus":
        found = scan(photo, photo.whole(SPAN), graph, types).detections(types)
    else:
        scale, side = SPAN / located.pole_span, FINE_PATCHES * CORE
        middle = Window.around(located.fovea, side / scale, side)
        found = scan(photo, middle, graph, types).detections(types)
        outer = scan(photo, _covering(photo, scale / 2), graph, types).detections(types)
        found += [d for d in outer if not all(0 <= along < side for along in middle.to_view(d.centre))]
    return [d for d in found if math.dist(d.centre, located.disc.centre) > 0.55 * located.disc.diameter]


def scan(photo: Photo, window: Window, graph: Graph, types: Sequence[str]) -> Heads:
    """`window` is a whole number of patches each way. Patches with no retina are skipped."""
    seen = photo.seen(window)
    size = window.size[0] + 2 * MARGIN, window.size[1] + 2 * MARGIN
    padded = Window(*window.to_photo(-MARGIN, -MARGIN), window.scale, size)
    view = clahe.view(photo, padded)
    rows, (width, height) = [TYPES.index(name) for name in types], (side // STRIDE for side in window.size)
    classes, sides = np.full((len(rows), height, width), -20, np.float32), np.zeros((4, height, width), np.float32)
    inner = slice(MARGIN // STRIDE, -MARGIN // STRIDE)
    for top in range(0, window.size[1], CORE):
        for left in range(0, window.size[0], CORE):
            if seen[top : top + CORE : 8, left : left + CORE : 8].any():
                outputs = graph({"view": network_input(view[top : top + PATCH, left : left + PATCH])})
                place = np.s_[:, top // STRIDE : (top + CORE) // STRIDE, left // STRIDE : (left + CORE) // STRIDE]
                classes[place], sides[place] = (
                    outputs["classes"][0, rows, inner, inner],
                    outputs["boxes"][0, :, inner, inner],
                )
    np.copyto(classes, -20, where=_away_from_edge(seen[::STRIDE, ::STRIDE]) == 0)
    return Heads(classes, sides, Window(window.left, window.top, window.scale / STRIDE, (width, height)))


def _away_from_edge(seen: Pixels) -> Pixels:
    return cv2.erode(np.ascontiguousarray(seen), np.ones((3, 3), np.uint8))


def _covering(photo: Photo, scale: float) -> Window:
    left, top, right, bottom = photo.box
    scale = min(scale, MOST_COARSE_PATCHES * CORE / photo.span)
    width, height = (CORE * max(1, math.ceil(side * scale / CORE - 1e-6)) for side in (right - left, bottom - top))
    return Window(left, top, scale, (width, height))
