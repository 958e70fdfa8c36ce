"""The networks' own figures, which a `Reading` is too coarse to show: outlines and pixels, not circles and boxes."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import get_args

import cv2
import numpy as np
from PIL import Image
from sklearn.metrics import average_precision_score

from models.iedss import cafpn
from models.iedss.cascade import Stages
from models.iedss.localisation import FoveaMethod, Located
from models.iedss.view import Photo, Window
from tools.dataset import Example
from tools.training.iedss.cache import read_rgb
from tools.training.iedss.lesion_patches import ROUGH_SOURCES, annotated


def disc_dice(examples: Sequence[Example], stages: Stages) -> list[float]:
    """One for each photo with a mask, at the photo's own size. A disc that is not found scores 0."""
    scores = []
    for example in examples:
        if file := example.mask("disc_mask"):
            true = np.asarray(Image.open(file).convert("L")) > 64
            found = np.zeros(true.shape, np.uint8)
            if disc := _located(example, stages).disc:
                cv2.fillPoly(found, [np.floor(disc.outline).astype(np.int32)], (1,))
            scores.append(float(2 * (true & (found > 0)).sum() / max(true.sum() + found.sum(), 1)))
    return scores


def foveae_found(examples: Sequence[Example], stages: Stages) -> dict[FoveaMethod, list[bool]]:
    """By each method, whether each labelled fovea is found to within half a disc diameter."""
    found: dict[FoveaMethod, list[bool]] = {method: [] for method in get_args(FoveaMethod)}
    for example in examples:
        for method, hits in found.items():
            if true := example.point("fovea"):
                anatomy = _located(example, replace(stages, fovea=method)).anatomy
                hits.append(anatomy is not None and math.dist(anatomy.fovea, true) <= anatomy.disc_diameter / 2)
    return found


def lesion_aupr(examples: Sequence[Example], stages: Stages) -> dict[str, float]:
    """Average precision over the pixels of all photos with outlined lesions, as IDRiD's challenge scores it."""
    pairs: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {}
    for example in examples:
        file = example.mask("lesion_mask")
        if file and example.modality == "fundus" and example.source not in ROUGH_SOURCES:
            types = [name for name in stages.lesion_types if cafpn.TYPES.index(name) in annotated(example)]
            photo, bits = Photo.of(read_rgb(example)), np.asarray(Image.open(file))
            heads = cafpn.scan(photo, photo.whole(cafpn.SPAN), stages.graph(cafpn.GRAPH), types)
            frame = Window(0, 0, 1, (bits.shape[1], bits.shape[0]))
            for name, logits in zip(types, heads.classes, strict=True):
                # Pixels this unlikely add nothing to the curve unless they are lesions, and sorting them takes minutes.
                score, true = frame.cut(logits + 20, heads.window), (bits >> cafpn.TYPES.index(name) & 1) > 0
                likely = score > 15
                pairs.setdefault(name, []).append((true[likely | true], (score * likely)[likely | true]))
    return {name: _average_precision(parts) for name, parts in pairs.items() if any(true.any() for true, _ in parts)}


def _average_precision(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> float:
    """Lesion pixels with no score count as never found."""
    true, score = (np.concatenate(column) for column in zip(*parts, strict=True))
    scored = score > 0
    if not true[scored].any():
        return 0.0
    return float(average_precision_score(true[scored], score[scored]) * true[scored].sum() / true.sum())


def _located(example: Example, stages: Stages) -> Located:
    return stages.locate(Photo.of(read_rgb(example)), "uwf" if example.modality == "uwf" else "fundus")
