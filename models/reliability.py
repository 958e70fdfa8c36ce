"""What a bundle has shown about each class, and the flags that follow from it (clinical rules 3 and 4)."""

from collections.abc import Iterable, Mapping

from pydantic import BaseModel, ConfigDict

from models.codes import NORMAL, OTHER, full_name
from models.reading import Finding, Flag

ENOUGH_PATIENTS = 50
POOR_PRECISION = 0.6  # lower end of the 95% interval
POOR_CALIBRATION = 0.1
SHOWN_SENSITIVITY = 0.7  # lower end of the 95% interval


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Proportion(Frozen):
    """A count out of a total, with its exact 95% interval."""

    count: int
    total: int
    low: float
    high: float


class Evidence(Frozen):
    """One class's record, counted on `val` through the quantised model."""

    training_images: int
    training_patients: int
    precision: Proportion
    """Of the calls of this class, those that were right."""
    sensitivity: Proportion
    """Of the patients with this disease, those who were not cleared."""
    calibration_error: float


def under_represented(findings: Iterable[Finding], evidence: Mapping[str, Evidence]) -> list[Flag]:
    flags = []
    for finding in findings:
        record = evidence.get(finding.code)
        doubts = _doubts(record) if record else []
        if doubts:
            flags.append(Flag("under_represented", f"{full_name(finding.code).capitalize()}: {'; '.join(doubts)}."))
    return flags


def cannot_rule_out(evidence: Mapping[str, Evidence]) -> tuple[str, ...]:
    return tuple(
        code
        for code, record in evidence.items()
        if code not in (NORMAL, OTHER) and record.sensitivity.low < SHOWN_SENSITIVITY
    )


def _doubts(record: Evidence) -> list[str]:
    few = record.training_patients < ENOUGH_PATIENTS
    doubts = [f"learned from only {record.training_patients} patients"] if few else []
    if few or record.precision.low < POOR_PRECISION:
        low, high = round(10 * record.precision.low), round(10 * record.precision.high)
        doubts.append(f"right in {low} to {high} of 10 such calls")
    if record.calibration_error > POOR_CALIBRATION:
        doubts.append("its probability is not reliable")
    return doubts
