"""Patches for the lesion detector, from photos with masks and from photos with nothing to find."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from models.arrays import Floats, Pixels
from models.codes import NORMAL
from models.iedss import clahe
from models.iedss.cafpn import SPAN, STRIDE, TYPES
from models.iedss.localisation import POLE_SPAN
from models.iedss.view import FLAT, Photo, Window
from tools.dataset import Example
from tools.training.iedss.augment import placement, recolour, warp
from tools.training.iedss.cache import Arrays, prepared, read_rgb
from tools.training.iedss.landmarks import landmarks

SIDE = 112
BATCH = {"outlined": 12, "partly": 2, "rough": 2, "healthy": 5, "wide": 2}
ROUGH_SOURCES = ("diaretdb1",)
"""Sets whose masks are loops around lesions, not outlines of them."""
MOST_HEALTHY = 500
POOR_SPAN = 512


def annotated(example: Example) -> list[int]:
    """The types that `lesion_mask` is valid for. Type `i` is its bit `i`."""
    names = example.columns.get("lesions_annotated", "").split(";") if example.mask("lesion_mask") else []
    return [index for index, name in enumerate(TYPES) if name in names]


class Patches:
    def __init__(self, examples: Sequence[Example], split: str, run: Path) -> None:
        chosen: dict[str, list[Example]] = {kind: [] for kind in BATCH}
        for example in examples:
            if example.split == split and (kind := _kind(example)) and (split == "train" or kind == "outlined"):
                chosen[kind].append(example)
        chosen["healthy"] = chosen["healthy"][:: len(chosen["healthy"]) // MOST_HEALTHY + 1]
        self.pools = {
            kind: prepared(members, _prepare, run / "lesions") if members else [] for kind, members in chosen.items()
        }
        self.pools = {kind: [item for item in pool if item] for kind, pool in self.pools.items()}
        self.types = sorted(
            {int(kind) for pool in self.pools.values() for item in pool for kind in item["lesions"][:, 0]}
        )

    @staticmethod
    def truth(item: Arrays, kind: int) -> Pixels | None:
        return item.get(f"mask.{kind}")

    def draw(self, random: np.random.Generator) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
        """One batch: each patch's input, masks, where they are known, and boxes."""
        for kind, count in BATCH.items():
            for index in random.integers(len(self.pools[kind]), size=count) if self.pools[kind] else ():
                yield self._patch(self.pools[kind][index], kind, random)

    def _patch(self, item: Arrays, kind: str, random: np.random.Generator) -> tuple[Floats, Floats, Floats, Floats]:
        view = item["poor"] if "poor" in item and random.random() < 0.4 else item["view"]
        scale = random.uniform(0.5, 0.8) if random.random() < 0.15 else random.uniform(0.85, 1.2)
        matrix = placement(_centre(item, random), SIDE, scale, 180, random)
        half = SIDE // STRIDE
        truth, known = np.zeros((2, len(self.types), half, half), np.float32)
        for row, lesion in enumerate(self.types):
            mask = self.truth(item, lesion)
            if mask is not None:
                truth[row] = cv2.resize(warp(mask, matrix, SIDE, 0), (half, half), interpolation=cv2.INTER_AREA) / 255
            known[row] = mask is not None or kind in ("healthy", "wide")
        if kind == "rough":
            known *= truth.max(0) == 0
        else:  # a microaneurysm is smaller than a pixel of the map
            truth = np.minimum(1.4 * truth, 1)
        return recolour(warp(view, matrix, SIDE), random, 0.8), truth, known, _boxes(truth * known)


def _kind(example: Example) -> str | None:
    if annotated(example):
        return "rough" if example.source in ROUGH_SOURCES else "outlined" if len(annotated(example)) > 1 else "partly"
    if example.modality == "uwf":
        # Nearly every pixel is background even in a diseased eye, and there is no other lesson in an Optos's grain.
        return "wide" if "DR" not in example.labels and landmarks(example).fovea else None
    return "healthy" if NORMAL in example.labels or (example.assessed("DR") and not example.labels) else None


def _centre(item: Arrays, random: np.random.Generator) -> tuple[float, float]:
    """Near a lesion of a random type or a false alarm, or else on a vessel, the disc or a reflection."""
    lesions, view = item["lesions"], item["view"]
    if len(lesions) and random.random() < 0.75:
        alike = lesions[lesions[:, 0] == random.choice(np.unique(lesions[:, 0]))]
        x, y = alike[random.choice(len(alike), p=np.sqrt(alike[:, 3]) / np.sqrt(alike[:, 3]).sum()), 1:3]
    elif len(alarms := item.get("alarms", lesions[:0])) and random.random() < 0.85:
        x, y, _ = alarms[random.choice(len(alarms), p=alarms[:, 2] ** 3 / (alarms[:, 2] ** 3).sum())]
    else:
        points = random.integers(0, view.shape[:2], (random.choice([3, 12, 80]), 2))
        y, x = points[np.abs(view[points[:, 0], points[:, 1]].astype(int) - FLAT).sum(1).argmax()]
    return x + random.uniform(-0.3, 0.3) * SIDE, y + random.uniform(-0.3, 0.3) * SIDE


def _boxes(masks: Floats) -> Floats:
    """At each pixel of a lesion, the distances to the left, top, right and bottom of its box. Elsewhere 0."""
    sides = np.zeros((4, *masks.shape[1:]), np.float32)
    for mask in masks[masks.max((1, 2)) > 0.5]:
        _, patches, boxes, _ = cv2.connectedComponentsWithStats((mask > 0.5).astype(np.uint8))
        y, x = np.nonzero(patches)
        left, top, width, height = boxes[patches[y, x], :4].T
        sides[:, y, x] = x + 0.5 - left, y + 0.5 - top, left + width - x - 0.5, top + height - y - 0.5
    return sides


def _prepare(example: Example) -> Arrays:
    photo, marks = Photo.of(read_rgb(example)), landmarks(example)
    window = photo.whole(SPAN)
    if example.modality == "uwf":
        if not (marks.disc and marks.fovea) or math.dist(marks.disc, marks.fovea) < SPAN / POLE_SPAN / 3:
            return {}
        window = Window.around(marks.fovea, 2 * POLE_SPAN * math.dist(marks.disc, marks.fovea), 2 * SPAN)
    item = {"view": clahe.view(photo, window)}
    lesions = [np.zeros((0, 4))]
    if file := example.mask("lesion_mask"):
        bits = np.asarray(Image.open(file))
        for kind in annotated(example):
            item[f"mask.{kind}"] = mask = window.cut((bits >> kind & 1).astype(np.uint8) * 255)
            count, _, boxes, centres = cv2.connectedComponentsWithStats((mask > 100).astype(np.uint8))
            lesions.append(np.column_stack([np.full(count, kind), centres, boxes[:, 4]])[1:])
        if example.modality != "uwf" and photo.span > POOR_SPAN:
            item["poor"] = _as_a_poor_export(photo, window)
    return item | {"lesions": np.concatenate(lesions)}


def _as_a_poor_export(photo: Photo, window: Window) -> Pixels:
    """Most healthy photos are small and compressed. Lesions must be seen that way too, or it would mean health."""
    zoom = POOR_SPAN / photo.span
    small = cv2.resize(photo.rgb[..., ::-1], None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    decoded = cv2.imdecode(cv2.imencode(".webp", small, [cv2.IMWRITE_WEBP_QUALITY, 88])[1], cv2.IMREAD_COLOR_RGB)
    assert decoded is not None
    return clahe.view(
        Photo.of(decoded), Window(window.left * zoom, window.top * zoom, window.scale / zoom, window.size)
    )
