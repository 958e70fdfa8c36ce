"""Builds the records field by field. Sentences stay behind: the centre writes its own from the codes."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from device.intake import EYES, Eye, Intake, decimal_acuity
from device.keys import Keys
from device.outbound.records import CODE, AgeBand, CaptureResult, CaseRevision, Diagnosis, Examination, State, Tombstone
from device.result import Result
from device.visit import Visit
from models.codes import OTHER, QUALIFIERS
from models.reading import Finding

_T = TypeVar("_T")
_AGE_BANDS: dict[int, AgeBand] = {18: "0-17", 40: "18-39", 50: "40-49", 60: "50-59", 70: "60-69", 80: "70-79"}
_is_code = re.compile(CODE).fullmatch


def case_record(visit: Visit, keys: Keys, revision: str, parent: str | None) -> CaseRevision:
    intake, assessment = visit.intake, visit.assessment
    return CaseRevision(
        revision=revision,
        parent=parent,
        case=visit.id,
        day=visit.day,
        patient=keys.pseudonym(intake.key) if intake else None,
        age=_age_band(visit.day.year - intake.birth_year) if intake and intake.birth_year else None,
        diabetes=intake.diabetes if intake else None,
        symptoms=intake.symptoms if intake else (),
        eyes=_examinations(intake) if intake else {},
        consent=bool(intake and intake.consent),
        captures=tuple(
            capture_result(stored.id, stored.result, stored.eye if intake else stored.eye or stored.result.eye)
            for stored in visit.captures
        ),
        state=_state(visit),
        urgency=assessment.urgency,
        fallback=assessment.fallback,
        due=assessment.review_due,
        outcome=visit.handling.outcome,
    )


def erasure_record(
    revision: str, cases: Iterable[str], captures: Iterable[str], patient: str | None = None
) -> Tombstone:
    return Tombstone(revision=revision, cases=tuple(cases), captures=tuple(captures), patient=patient)


def capture_result(capture: str, result: Result, eye: Eye | None) -> CaptureResult:
    reading = result.reading
    shares = {code: float(share) for code, share in _coded(reading.probabilities).items() if math.isfinite(share)}
    return CaptureResult(
        capture=capture,
        status=result.status,
        modality=reading.modality,
        eye=eye,
        urgency=result.urgency,
        retake=reading.retake,
        findings=tuple(map(_diagnosis, reading.findings)),
        candidates=tuple(map(_diagnosis, reading.candidates)),
        probabilities={code: round(share, 3) for code, share in shares.items()},
        flags=tuple(dict.fromkeys(flag.name for flag in reading.flags)),
        cannot_rule_out=tuple(filter(_is_code, reading.cannot_rule_out)),
        atlas={
            region: None if counts is None else {kind: int(count) for kind, count in _coded(counts).items() if count}
            for region, counts in reading.atlas.items()
            if region == "disc" or _is_code(region)
        },
        frames=result.frames,
        frame=reading.frame,
        bundle=_short(result.bundle),
        table=_short(result.table),
    )


def _state(visit: Visit) -> State:
    assessment = visit.assessment
    if visit.intake is None:
        return "unassigned"
    if assessment.review in ("waiting", "overdue"):
        return "flagged"
    return "cleared" if assessment.cleared else "referred" if assessment.referred else "incomplete"


def _age_band(age: int) -> AgeBand | None:
    """None when a wrong clock puts the visit before the birth."""
    return None if age < 0 else next((band for limit, band in _AGE_BANDS.items() if age < limit), "80+")


def _examinations(intake: Intake) -> dict[Eye, Examination]:
    return {
        eye: Examination(
            acuity=round(decimal_acuity(intake.acuity[eye]), 3) if eye in intake.acuity else None,
            pressure=round(intake.pressure[eye], 1) if eye in intake.pressure else None,
        )
        for eye in EYES
        if eye in intake.acuity or eye in intake.pressure
    }


def _diagnosis(finding: Finding) -> Diagnosis:
    known = finding.qualifier in QUALIFIERS.get(finding.code, ())
    code = finding.code if _is_code(finding.code) else OTHER
    return Diagnosis.model_validate({"code": code, "qualifier": finding.qualifier if known else None})


def _coded(values: Mapping[str, _T]) -> dict[str, _T]:
    return {code: value for code, value in values.items() if _is_code(code)}


def _short(digest: str | None) -> str | None:
    return digest[:16] if digest and re.match("[0-9a-f]{16}", digest) else None
