"""Train the first ResNeXt-50 on every class at once."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from models.arrays import Pixels
from models.iedss import preliminary_screen
from models.iedss.cascade import Stages
from models.iedss.disc_classifier import CLASSES as DISC_CLASSES
from models.iedss.fusion import TARGETS
from models.iedss.view import Photo
from tools.dataset import Example
from tools.fitting.iedss.cases import targets, teaching
from tools.training import loop
from tools.training.iedss.cache import Arrays, prepared, read_rgb
from tools.training.iedss.resnext import Labelled, ResNeXt, cropped, fine_tune

STEPS = 1300
BATCH = 12
CROP = 352


def train(network: ResNeXt, seen: Labelled, val: Labelled, schedule: loop.Schedule, run: Path) -> ResNeXt:
    def varied(index: int, random: np.random.Generator) -> Pixels:
        return cropped(seen.views[index], CROP, random)

    return fine_tune(network, seen, val, varied, BATCH, schedule, run / "preliminary_screen.pt")


def labelled(examples: Sequence[Example], split: str, stages: Stages, run: Path) -> Labelled:
    """An ultra-wide photo gives two views: its posterior pole and its whole retina."""

    def prepare(example: Example) -> Arrays:
        photo = Photo.of(read_rgb(example))
        if example.modality != "uwf":
            return {"view": preliminary_screen.view(photo)}
        located = stages.locate(photo, "uwf")
        return {"view": preliminary_screen.view(located.pole), "whole": preliminary_screen.view(located.retina)}

    subjects = [code for code in TARGETS if code not in DISC_CLASSES]  # glaucoma sets are the disc classifier's
    chosen = [e for e in teaching([e for e in examples if e.split == split]) if any(map(e.assessed, subjects))]
    pairs = [
        (e, view)
        for e, item in zip(chosen, prepared(chosen, prepare, run / "views"), strict=True)
        for view in item.values()
    ]
    return Labelled([view for _, view in pairs], targets([example for example, _ in pairs]), TARGETS)
