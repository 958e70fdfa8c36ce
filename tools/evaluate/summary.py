"""Every figure of an evaluation, as `report.json` holds it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from device.triage import Table
from tools.evaluate import calibration
from tools.evaluate.anatomy import anatomy
from tools.evaluate.cases import Case
from tools.evaluate.classification import classification
from tools.evaluate.clinic import clinic
from tools.evaluate.cohort import Cohort, group
from tools.statistics.metrics import calibration_error

UNSTATED = "not stated"


def calibration_methods(cases: Sequence[Case]) -> dict[str, dict[str, calibration.Method]]:
    """For each kind of picture, fitted on `val` alone."""
    val = group((case for case in cases if case.example.split == "val"), lambda case: case.example.modality)
    return {modality: calibration.fit_methods(Cohort(members)) for modality, members in val.items()}


def summarise(cohort: Cohort, table: Table, methods: Mapping[str, calibration.Method]) -> dict[str, Any]:
    compared = calibration.compare(cohort, methods)
    return {
        **figures(cohort, table),
        "calibration": {name: calibration_error(cohort.bootstrap, *events) for name, events in compared.items()},
        "by_source": _by(cohort, "source", table),
        "by_camera": _by(cohort, "device", table),
    }


def figures(cohort: Cohort, table: Table) -> dict[str, Any]:
    found = {
        "images": len(cohort.cases),
        "patients": cohort.bootstrap.patients(cohort.everyone),
        **clinic(cohort, table),
        **classification(cohort),
        **anatomy(cohort),
    }
    found["overall"]["ece"] = calibration.ece(cohort)
    return found


def as_json(report: object) -> str:
    return json.dumps(report, default=asdict, indent=1, allow_nan=False)


def _by(cohort: Cohort, column: str, table: Table) -> dict[str, Any]:
    groups = group(cohort.cases, lambda case: getattr(case.example, column) or UNSTATED)
    return {name: figures(Cohort(members), table) for name, members in groups.items()} if len(groups) > 1 else {}
