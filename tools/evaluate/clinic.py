"""What the clinic feels: silent misses, workload and urgency (clinical rule 1)."""

from collections import Counter
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from device.triage import Table
from device.urgency import LEVELS, Urgency, highest, rank
from models.codes import OTHER
from models.reading import Finding, Modality
from tools.dataset import Example
from tools.evaluate.cases import Case
from tools.evaluate.classification import UNGRADABLE
from tools.evaluate.cohort import Cohort
from tools.statistics.intervals import Estimate

THRESHOLDS = (0.001, 0.003, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)
OUTCOMES = ("cleared", "review", *LEVELS[1:], UNGRADABLE)


def clinic(cohort: Cohort, table: Table) -> dict[str, Any]:
    deserved = [
        _deserved(case, table) if known else None
        for case, known in zip(cohort.cases, cohort.assessed[:, 0], strict=True)
    ]
    pairs = Counter(zip(deserved, map(outcome, cohort.cases), strict=True))
    return {
        "clinic": _shares(cohort, np.array([rank(level) for level in deserved])),
        "urgency": {
            level: {name: pairs[level, name] for name in OUTCOMES if pairs[level, name]}
            for level in LEVELS
            if level in deserved
        },
        "sweep": _sweep(cohort),
    }


def outcome(case: Case) -> str:
    if case.result.urgency == "observation":
        return "cleared" if case.result.cleared else "review"
    return case.result.urgency or UNGRADABLE


def _shares(cohort: Cohort, deserved: NDArray[np.int_]) -> dict[str, Estimate | None]:
    share, where, cleared = cohort.bootstrap.share, cohort.where, cohort.cleared
    given = np.array([rank(case.result.urgency) for case in cohort.cases])
    flagged = where(lambda case: case.result.review)
    urgent, emergency = given >= rank("urgent"), given == rank("emergency")
    silently_lower = cohort.graded & (given < deserved) & ~flagged
    wet, dry = (np.array([c.example.qualifier("AMD") == form for c in cohort.cases]) for form in ("wet", "dry"))
    noticed = where(lambda case: case.result.reading.findings or _flags(case) - {"unvalidated"})
    negative = ~cohort.diseased & ~cohort.complete & cohort.assessed.any(axis=1)
    return {
        "diseased_cleared": share(cleared, cohort.diseased),
        "listed_cleared": share(cleared, where(lambda case: _listed(case.example)) & (cohort.modality != "oct")),
        "unlisted_cleared": share(cleared, where(lambda case: case.example.diseases == (OTHER,))),
        "diseased_noticed": share(noticed, cohort.diseased),
        "normal_cleared": share(cleared, cohort.normal),
        "negative_cleared": share(cleared, negative),
        "normal_referred": share(given > rank("observation"), cohort.normal),
        "normal_emergency": share(emergency, cohort.normal),
        "wet_urgent": share(urgent, wet),
        "dry_lower": share(cohort.graded & ~urgent, dry),
        "under_referred": share(silently_lower, cohort.diseased),
        "emergency_missed": share(silently_lower, deserved == rank("emergency")),
        "urgent": share(urgent, cohort.everyone),
        "flagged": share(flagged, cohort.everyone),
        "workload": share(~cleared, cohort.everyone),
        "ungradable": share(~cohort.graded, cohort.everyone),
    }


def _sweep(cohort: Cohort) -> list[dict[str, Any]]:
    """Were `uncertain` raised from this probability of disease upward, with every other rule as it is."""
    share = cohort.bootstrap.share
    quiet = cohort.where(lambda case: case.result.urgency == "observation" and _flags(case) <= {"uncertain"})
    points = []
    for threshold in THRESHOLDS:
        cleared = quiet & (1 - cohort.scores[:, 0] < threshold)
        points.append(
            {
                "threshold": threshold,
                "diseased_cleared": share(cleared, cohort.diseased),
                "normal_cleared": share(cleared, cohort.normal),
                "workload": share(~cleared, cohort.everyone),
            }
        )
    return points


def _flags(case: Case) -> set[str]:
    return {flag.name for flag in case.result.reading.flags}


def _listed(example: Example) -> bool:
    return any(code != OTHER and example.qualifier(code) != "mild" for code in example.diseases)


def _deserved(case: Case, table: Table) -> Urgency:
    example = case.example
    findings = (Finding(code, 1, example.qualifier(code)) for code in example.diseases)
    return highest(table.urgency(cast(Modality, example.modality), finding) for finding in findings)
