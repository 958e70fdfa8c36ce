"""The cases of one split and one kind of picture, as arrays."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from models.arrays import Floats
from models.codes import NORMAL, OCT_CLASSES, PHOTO_CLASSES
from tools.dataset import SPLITS
from tools.evaluate.cases import Case
from tools.statistics.bootstrap import Bootstrap
from tools.statistics.metrics import Mask

UNSPLIT = "all"
KINDS = {"oct": "OCT", "fundus": "standard photos", "uwf": "ultra-wide photos"}


class Cohort:
    """Matrices have a row for each case and a column for each of `classes`.

    A capture that was not graded stays in: it is called nothing, and has probability 0 for every class.
    """

    def __init__(self, cases: Sequence[Case]) -> None:
        self.cases = cases
        self.modality = cases[0].example.modality
        self.classes = OCT_CLASSES if self.modality == "oct" else (NORMAL, *PHOTO_CLASSES)
        self.everyone = np.ones(len(cases), bool)
        self.graded = self.where(lambda case: case.result.status == "graded")
        self.cleared = self.where(lambda case: case.result.cleared)
        self.diseased = self.where(lambda case: case.example.diseases)
        self.assessed = self._matrix(lambda case, code: case.example.assessed(code)) > 0
        self.complete: Mask = np.asarray(self.assessed.all(axis=1))
        self.normal = self.complete & ~self.diseased
        self.has = self._matrix(lambda case, code: code in case.example.labels) > 0
        self.called = self._matrix(lambda case, code: any(f.code == code for f in case.result.reading.findings)) > 0
        self.scores = self._matrix(lambda case, code: case.result.reading.probabilities.get(code, 0))
        self.modelled: Mask = np.asarray(self.scores.any(axis=0))

        self.assessed[:, 0], self.has[:, 0] = self.normal | self.diseased, self.normal
        self.called[:, 0] = self.graded & ~self.where(lambda case: case.result.reading.findings)
        if not self.modelled[0]:  # the photo model has a sigmoid for each disease and none for health
            self.scores[:, 0] = self.graded * (1 - self.scores.max(axis=1))

    @cached_property
    def bootstrap(self) -> Bootstrap:
        return Bootstrap([case.example.patient for case in self.cases])

    @property
    def present(self) -> list[int]:
        """The columns of the classes that some case has."""
        return [int(column) for column in np.flatnonzero(self.has.any(axis=0))]

    def where(self, test: Callable[[Case], object]) -> Mask:
        return np.array([bool(test(case)) for case in self.cases])

    def _matrix(self, cell: Callable[[Case, str], float]) -> Floats:
        return np.array([[cell(case, code) for code in self.classes] for case in self.cases], float)


def group(cases: Iterable[Case], key: Callable[[Case], str]) -> dict[str, list[Case]]:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(key(case), []).append(case)
    return dict(sorted(groups.items()))


def stated_split(case: Case) -> str:
    """A clinic's own images are reported together, unless the manifest or the user names their split."""
    return case.example.split if case.example.columns.get("split") else UNSPLIT


def cohorts(cases: Sequence[Case]) -> dict[tuple[str, str], Cohort]:
    by_split = group(cases, stated_split)
    return {
        (split, modality): Cohort(members)
        for split in (UNSPLIT, *SPLITS)
        for modality, members in group(by_split.get(split, ()), lambda case: case.example.modality).items()
    }
