"""Train the second ResNeXt-50 on the discs that the U-Net finds."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from models.iedss import disc_classifier
from models.iedss.cascade import Stages
from models.iedss.disc_classifier import CLASSES
from models.iedss.fusion import TARGETS
from models.iedss.view import Photo
from tools.dataset import Example
from tools.fitting.iedss.cases import targets, teaching
from tools.training import loop
from tools.training.iedss.cache import Arrays, prepared, read_rgb
from tools.training.iedss.resnext import Labelled, ResNeXt, fine_tune

STEPS = 450
BATCH = 24
CROP = 128


def train(network: ResNeXt, seen: Labelled, val: Labelled, schedule: loop.Schedule, run: Path) -> ResNeXt:
    return fine_tune(network, seen, val, CROP, BATCH, schedule, run / "disc_classifier.pt")


def labelled(examples: Sequence[Example], split: str, stages: Stages, run: Path) -> Labelled:
    def prepare(example: Example) -> Arrays:
        located = stages.locate(Photo.of(read_rgb(example)), "uwf" if example.modality == "uwf" else "fundus")
        return {"view": disc_classifier.view(located.retina, located.disc)} if located.disc else {}

    chosen = [e for e in teaching([e for e in examples if e.split == split]) if any(map(e.assessed, CLASSES))]
    items = prepared(chosen, prepare, run / "discs")
    truth = targets(chosen)[np.ix_([bool(item) for item in items], [TARGETS.index(code) for code in CLASSES])]
    return Labelled([item["view"] for item in items if item], truth, CLASSES)
