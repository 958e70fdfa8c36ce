"""Train the second ResNeXt-50 on the close-ups: the disc, the macula, and the detector's suspects."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from models.arrays import Pixels
from models.iedss import close_ups
from models.iedss.cascade import Stages
from models.iedss.close_ups import TILE
from models.iedss.fusion import TARGETS
from models.iedss.view import Photo
from tools.dataset import Example
from tools.fitting.iedss.cases import targets, teaching
from tools.fitting.iedss.fusion import SUBJECTS
from tools.training import loop
from tools.training.iedss.cache import Arrays, prepared, read_rgb
from tools.training.iedss.resnext import Labelled, ResNeXt, cropped, fine_tune

STEPS = 2000
BATCH = 24
CROP = 128
QUESTIONS = [(name, code) for name in close_ups.NAMES for code in SUBJECTS[name]]
"""Each close-up has outputs of its own."""


def train(network: ResNeXt, seen: Labelled, val: Labelled, schedule: loop.Schedule, run: Path) -> ResNeXt:
    tiled = np.isfinite(seen.targets) @ np.array([name == "suspects" for name, _ in QUESTIONS])

    def varied(index: int, random: np.random.Generator) -> Pixels:
        return _shuffled(seen.views[index], random) if tiled[index] else cropped(seen.views[index], CROP, random)

    return fine_tune(network, seen, val, varied, BATCH, schedule, run / "disc_classifier.pt")


def labelled(examples: Sequence[Example], split: str, stages: Stages, run: Path) -> Labelled:
    def prepare(example: Example) -> Arrays:
        located = stages.locate(Photo.of(read_rgb(example)), "uwf" if example.modality == "uwf" else "fundus")
        return dict(close_ups.views(located, stages.detect(located)))

    chosen = teaching([e for e in examples if e.split == split])
    answers = targets(chosen)[:, [TARGETS.index(code) for _, code in QUESTIONS]]
    views, rows = [], []
    for item, known in zip(prepared(chosen, prepare, run / "close_ups"), answers, strict=True):
        for name, view in item.items():
            row = np.where([asked == name for asked, _ in QUESTIONS], known, np.nan)
            if not np.isnan(row).all():
                views.append(view)
                rows.append(row)
    return Labelled(views, np.array(rows, np.float32).reshape(-1, len(QUESTIONS)), [".".join(q) for q in QUESTIONS])


def _shuffled(mosaic: Pixels, random: np.random.Generator) -> Pixels:
    """Mostly the surest suspects, each turned and placed at random."""
    across = len(mosaic) // TILE
    tiles = mosaic.reshape(across, TILE, across, TILE, 2).swapaxes(1, 2).reshape(-1, TILE, TILE, 2)
    kept = np.argsort(np.arange(len(tiles)) + random.normal(0, 3, len(tiles)))[: (CROP // TILE) ** 2]
    turned = [np.rot90(tiles[i], int(random.integers(4)))[:: random.choice([-1, 1])] for i in random.permutation(kept)]
    return close_ups.mosaic(turned, CROP)
