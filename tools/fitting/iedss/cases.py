"""Labelled features, as the fitting code and a bundle's `val` file hold them."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from models.arrays import Floats
from models.codes import OTHER, PHOTO_CLASSES
from models.iedss.features import Features
from models.iedss.fusion import GRADES, TARGETS
from tools.dataset import Example
from tools.fitting.cases import Case

Rows = NDArray[np.bool_]
FEWEST_OF_EACH = 5


def targets(examples: Sequence[Example]) -> Floats:
    """A row for each example and a column for each of `TARGETS`: 1, 0, or NaN where nobody looked."""
    rows = np.full((len(examples), len(TARGETS)), np.nan, np.float32)
    for row, example in zip(rows, examples, strict=True):
        for column, code in enumerate(PHOTO_CLASSES):
            if example.assessed(code):
                row[column] = code in example.labels
        grade = example.qualifier("DR")
        if grade or row[TARGETS.index("DR")] == 0:
            row[len(PHOTO_CLASSES) :] = np.arange(1, len(GRADES)) <= GRADES.index(grade or GRADES[0])
    return rows


def teaching(examples: Sequence[Example]) -> list[Example]:
    """The labelled photos of each field that has eyes both with and without disease.

    Where every ultra-wide photo shows a tumour, a model would learn that the camera is the disease.
    """
    labelled = [example for example in examples if any(map(example.assessed, PHOTO_CLASSES))]

    def count(field: str, diseased: bool) -> int:
        return sum(e.modality == field and bool(e.diseases) == diseased for e in labelled)

    balanced = {field for field in ("fundus", "uwf") if min(count(field, True), count(field, False)) >= FEWEST_OF_EACH}
    return [example for example in labelled if example.modality in balanced]


@dataclass(frozen=True)
class Labelled:
    """Patients are numbers, so that a bundle holds no id."""

    values: Floats
    targets: Floats
    patients: NDArray[np.integer[Any]]

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "Labelled":
        examples = [case.example for case in cases]
        patients = np.unique([example.patient for example in examples], return_inverse=True)[1]
        return cls(np.stack([case.features for case in cases]), targets(examples), patients)

    def __getitem__(self, rows: Any) -> "Labelled":
        return Labelled(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Labelled") -> "Labelled":
        other = replace(other, patients=other.patients + self.patients.max() + 1)
        return Labelled(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    @property
    def features(self) -> Features:
        return Features(self.values)

    def truth(self, code: str) -> Floats:
        return self.targets[:, TARGETS.index(code)]

    def has(self, code: str) -> Rows:
        return np.asarray(self.truth(code) == 1)

    def flagged(self, feature: str) -> Rows:
        return np.asarray(self.features[feature][:, 0] > 0)

    @property
    def normal(self) -> Rows:
        return np.asarray((self.targets[:, : len(PHOTO_CLASSES)] == 0).all(1))

    @property
    def must_not_clear(self) -> Rows:
        """Eyes with a listed disease, mild DR aside."""
        listed = [self.has(code) for code in PHOTO_CLASSES if code not in (OTHER, "DR")]
        return np.asarray(np.any([*listed, self.has("DR") & (self.truth(GRADES[1]) != 0)], axis=0))

    def patients_in(self, rows: Rows) -> int:
        return len(set(self.patients[rows]))
