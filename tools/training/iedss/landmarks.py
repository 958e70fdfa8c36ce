"""Where the disc, the fovea and the retina are in a training photo.

No public ultra-wide set at hand has landmarks, so `ultrawide_landmarks.csv` adds them for the `train` images.
They are model-labelled: a vision-language model read them from contact sheets, and no clinician has checked them.
A fovea that a lesion hides is placed by the arcades, or left out. Rows are matched by the file's content.
"""

import csv
import hashlib
import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from models.arrays import Floats
from models.reading import Point
from tools.dataset import Example


@dataclass(frozen=True)
class Landmarks:
    disc: Point | None
    diameter: float | None
    fovea: Point | None
    retina: Floats | None = None
    """The outline within the lids and lashes; empty when the retina fills the picture."""


def landmarks(example: Example) -> Landmarks:
    disc, fovea = example.point("disc"), example.point("fovea")
    row = None
    if example.modality == "uwf" and not disc:
        row = _model_labelled().get(hashlib.sha256(example.path.read_bytes()).hexdigest()[:12])
    if row is None:
        return Landmarks(disc, math.dist(disc, fovea) / 2.5 if disc and fovea else None, fovea)
    return Landmarks(
        (float(row["disc_x"]), float(row["disc_y"])),
        float(row["disc_diameter"]),
        (float(row["fovea_x"]), float(row["fovea_y"])) if row["fovea_x"] else None,
        np.array(row["retina"].split(), float).reshape(-1, 2),
    )


@cache
def _model_labelled() -> dict[str, dict[str, str]]:
    with Path(__file__).with_name("ultrawide_landmarks.csv").open(newline="", encoding="utf-8") as file:
        return {row["sha256"]: row for row in csv.DictReader(file)}
