"""Photos with landmarks or masks: the disc, the fovea and the lesions, as `screen` reports them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from models.arrays import Floats, Pixels
from models.codes import LESION_NAMES
from tools.errors import ToolError
from tools.evaluate.cases import Case
from tools.evaluate.cohort import Cohort
from tools.statistics.intervals import Estimate
from tools.statistics.metrics import Mask, average, average_precision

LESION_BITS = {lesion: 1 << place for place, lesion in enumerate(LESION_NAMES)}
OVERLAP = 0.25  # intersection over union; a microaneurysm is a few pixels wide, so the usual 0.5 would be chance
DISC_TO_FOVEA = 2.5  # disc diameters


def anatomy(cohort: Cohort) -> dict[str, Any]:
    if cohort.modality == "oct":
        return {"anatomy": {}, "lesions": {}}
    # NaN marks a photo without that label. One that has it but was not graded scores 0.
    dice, disc, fovea = np.array([_landmarks(case) for case in cohort.cases], float).T
    bootstrap = cohort.bootstrap
    return {
        "anatomy": {
            "disc_dice": bootstrap.mean(dice, np.isfinite(dice)),
            "disc_found": bootstrap.share(disc == 1, np.isfinite(disc)),
            "fovea_found": bootstrap.share(fovea == 1, np.isfinite(fovea)),
        },
        "lesions": _lesion_precision(cohort),
    }


def _landmarks(case: Case) -> tuple[float | None, float | None, float | None]:
    example, found = case.example, case.result.line("")["anatomy"]
    disc, fovea, path = example.point("disc"), example.point("fovea"), example.mask("disc_mask")
    if not found:
        return (0 if path else None, 0 if disc else None, 0 if fovea else None)
    dice, diameter = None, found["disc_diameter"]
    if path and (mask := _read_mask(path) > 0).any():
        rows, columns = np.ogrid[: mask.shape[0], : mask.shape[1]]
        circle = np.hypot(columns - found["disc"][0], rows - found["disc"][1]) <= diameter / 2
        dice, diameter = 2 * (mask & circle).sum() / (mask.sum() + circle.sum()), 2 * np.sqrt(mask.sum() / np.pi)
    elif disc and fovea:  # the model's own diameter is the last resort, since a large one would flatter it
        diameter = math.dist(disc, fovea) / DISC_TO_FOVEA
    return (
        dice,
        math.dist(disc, found["disc"]) <= diameter / 2 if disc else None,
        math.dist(fovea, found["fovea"]) <= diameter / 2 if fovea else None,
    )


def _lesion_precision(cohort: Cohort) -> dict[str, Estimate | None]:
    truths = {lesion: np.zeros(len(cohort.cases)) for lesion in LESION_BITS}
    detections: dict[str, list[tuple[int, float, bool]]] = {lesion: [] for lesion in LESION_BITS}
    for row, case in enumerate(cohort.cases):
        if not (path := case.example.mask("lesion_mask")):
            continue
        mask, reported = _read_mask(path).astype(np.uint16), case.result.line("")["lesions"]
        for lesion in filter(None, case.example.columns["lesions_annotated"].split(";")):
            boxes = _boxes(mask & LESION_BITS[lesion])
            ranked = sorted((one for one in reported if one["type"] == lesion), key=lambda one: -one["score"])
            hits = match([one["box"] for one in ranked], boxes)
            truths[lesion][row] = len(boxes)
            detections[lesion] += [(row, one["score"], hit) for one, hit in zip(ranked, hits, strict=True)]

    metrics = {}
    for lesion, counts in truths.items():
        if counts.any():
            rows, scores, hit = np.array(detections[lesion], float).reshape(-1, 3).T
            metrics[lesion] = average_precision(cohort.bootstrap, rows, scores, hit > 0, counts)
    total = np.sum(list(truths.values()), axis=0)
    mean = average(list(metrics.values()), int(total.sum()), cohort.bootstrap.patients(total > 0))
    return {lesion: metric.estimate for lesion, metric in metrics.items()} | ({"mean": mean} if mean else {})


def match(ranked: Sequence[Sequence[float]], truths: Floats) -> Mask:
    """Each box, best first, claims the unclaimed lesion that it overlaps most."""
    hits, free = np.zeros(len(ranked), bool), np.ones(len(truths), bool)
    areas = np.prod(truths[:, 2:] - truths[:, :2], axis=1)
    for place, box in enumerate(np.array(ranked) if len(truths) else ()):
        shared = np.prod((np.minimum(truths[:, 2:], box[2:]) - np.maximum(truths[:, :2], box[:2])).clip(0), axis=1)
        overlap = free * shared / (areas + np.prod(box[2:] - box[:2]) - shared)
        if overlap.max() >= OVERLAP:
            hits[place], free[overlap.argmax()] = True, False
    return hits


def _boxes(mask: Pixels) -> Floats:
    patches = np.asarray(cv2.connectedComponentsWithStats((mask > 0).astype(np.uint8))[2][1:], float)
    return np.hstack([patches[:, :2], patches[:, :2] + patches[:, 2:4]])


def _read_mask(path: Path) -> Pixels:
    mask = cv2.imread(str(path), cv2.IMREAD_ANYDEPTH)
    if mask is None:
        raise ToolError(f"The mask {path} cannot be read. Save it as a grey PNG.")
    return mask
