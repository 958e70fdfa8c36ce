from itertools import count
from pathlib import Path

import pytest

from device.grading import triage
from device.triage import Table
from models.reading import Finding, Flag, Reading
from tools.dataset import Example
from tools.evaluate.cases import Case
from tools.evaluate.cohort import Cohort
from tools.evaluate.summary import figures


@pytest.fixture
def case():
    """A labelled capture with a hand-built reading. Labels and calls are written like `AMD.wet;ERM`."""
    numbers, table = count(), Table.default()

    def case(labels, calls="", flag=None, modality="oct", detail="", split="test", columns=None, source="", **reading):
        number = next(numbers)
        columns = {"split": split, "path": f"{number}.png", **(columns or {})}
        example = Example(
            Path(columns["path"]),
            modality,
            split,
            tuple(filter(None, labels.split(";"))),
            f"p{number}",
            source,
            "",
            detail,
            columns,
        )
        found = [call.partition(".") for call in calls.split(";") if call]
        if "retake" not in reading:
            reading = {
                "findings": tuple(Finding(code, 0.9, qualifier or None) for code, _, qualifier in found),
                "flags": (Flag(flag, ""),) if flag else (),
                "probabilities": {code: 0.9 for code, _, _ in found}
                or {"NORMAL" if modality == "oct" else "DR": 0.96 if modality == "oct" else 0.04},
                **reading,
            }
        return Case(example, triage(Reading(modality, **reading), table))

    return case


@pytest.fixture
def measure():
    return lambda *cases: figures(Cohort(cases), Table.default())
