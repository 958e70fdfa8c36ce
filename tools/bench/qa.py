"""Field QA: the bootstrap, and the analysis that `evaluate` does around it."""

import timeit
from pathlib import Path

import numpy as np
from scipy.special import softmax

from device.grading import triage
from device.triage import Table
from models.codes import NORMAL, OCT_CLASSES
from models.reading import Finding, Reading
from tools.bench.measure import Measure
from tools.dataset import Example
from tools.evaluate.cases import Case
from tools.evaluate.classification import classification
from tools.evaluate.cohort import Cohort
from tools.evaluate.summary import figures

PREDICTIONS = 10_000


def run(quick: bool) -> list[Measure]:
    table, repeat = Table.default(), 1 if quick else 3
    cases = _predictions(table)
    bootstrap = min(timeit.repeat(lambda: classification(Cohort(cases)), number=1, repeat=repeat))
    everything = min(timeit.repeat(lambda: figures(Cohort(cases), table), number=1, repeat=repeat))
    detail = "2,000 samples of 10,000 patients; every metric of nine classes, and their averages"
    return [
        Measure("Bootstrap of 10,000 predictions", bootstrap, "s", at_most=2, detail=detail),
        Measure("Every figure of a 10,000-image split", everything, "s"),
    ]


def _predictions(table: Table) -> list[Case]:
    """Balanced classes and a patient for each image, which is the most work."""
    random = np.random.default_rng(0)
    cases = []
    for number, truth in enumerate(random.integers(len(OCT_CLASSES), size=PREDICTIONS)):
        scores = softmax(random.normal(size=len(OCT_CLASSES)) + 3 * (np.arange(len(OCT_CLASSES)) == truth))
        call = OCT_CLASSES[scores.argmax()]
        findings = (Finding(call, scores.max()),) if call != NORMAL else ()
        reading = Reading("oct", findings=findings, probabilities=dict(zip(OCT_CLASSES, scores, strict=True)))
        example = Example(Path(), "oct", "test", (OCT_CLASSES[truth],), str(number), "", "", "", {})
        cases.append(Case(example, triage(reading, table)))
    return cases
