"""A visit as a FHIR R4 DiagnosticReport, with an Observation for each capture and for each reviewed eye."""

from collections.abc import Iterable
from typing import Any

from device.intake import EYES, Eye
from device.outbound.records import ACTIONS, CaptureResult, Diagnosis
from device.urgency import DISCLAIMER
from sync.server.review import Case
from sync.server.vocabulary import name

Json = dict[str, Any]
SYSTEM = "urn:retriage"
BODY_SITES = {"R": "18944008", "L": "8966001"}  # SNOMED CT: right and left eye structure
TITLES = {"oct": "OCT", "fundus": "Fundus photo", "uwf": "Ultra-wide photo", None: "Capture"}
"""Another system can tell the kinds apart by these alone, so they do not follow the screen's wording."""
NORMAL = Diagnosis(code="NORMAL")


def diagnostic_report(case: Case) -> Json:
    head, verdict = case.head, case.verdict
    observations = [_of_capture(result) for result in head.captures]
    report: Json = {
        "resourceType": "DiagnosticReport",
        "id": head.case,
        "identifier": [{"system": f"{SYSTEM}:case", "value": head.case}],
        "status": "final" if verdict else "partial" if head.state == "incomplete" else "preliminary",
        "code": {"text": "Retinal screening"},
        "subject": {"type": "Patient", "identifier": {"system": f"{SYSTEM}:pseudonym", "value": head.patient}},
        "effectiveDateTime": case.row.day.isoformat(),
        "performer": [{"display": case.row.site_name}],
        "conclusion": f"Not reviewed: {head.state}, urgency {head.worst or 'not set'}. {DISCLAIMER}",
    }
    if verdict:
        for eye, found in verdict.eyes.items():
            diagnoses = (found.diagnoses or [NORMAL]) if found.gradable else []
            observations.append(_observation(f"review-{eye}", "final", "Specialist's diagnosis", eye, diagnoses))
        report["issued"] = verdict.written.isoformat(timespec="seconds") + "Z"
        report["resultsInterpreter"] = [{"display": verdict.reviewer}]
        report["conclusion"] = f"{(verdict.urgency or 'cannot grade').capitalize()}. {ACTIONS[verdict.action]}."
        if found_anywhere := dict.fromkeys(one for found in verdict.eyes.values() for one in found.diagnoses):
            report["conclusionCode"] = [_concept(diagnosis) for diagnosis in found_anywhere]
    if observations:
        report |= {"contained": observations, "result": [{"reference": f"#{one['id']}"} for one in observations]}
    return report


def _of_capture(result: CaptureResult) -> Json:
    doubtful = result.status == "graded" and result.flags and not result.findings
    diagnoses = (result.findings or [NORMAL]) if result.status == "graded" and not doubtful else []
    title = f"Automated grading: {TITLES[result.modality]}"
    observation = _observation(result.capture, "preliminary", title, result.eye, diagnoses)
    if doubtful:  # a system that reads only the codes must not take it for a normal eye
        observation["dataAbsentReason"] = {"text": "Flagged, and not cleared"}
    notes = {"Flagged": result.flags, "Cannot rule out": result.cannot_rule_out}
    if texts := [{"text": f"{heading}: {', '.join(items)}"} for heading, items in notes.items() if items]:
        observation["note"] = texts
    return observation


def _observation(key: str, status: str, title: str, eye: Eye | None, diagnoses: Iterable[Diagnosis]) -> Json:
    observation: Json = {"resourceType": "Observation", "id": key, "status": status, "code": {"text": title}}
    if eye:
        coding = {"system": "http://snomed.info/sct", "code": BODY_SITES[eye]}
        observation["bodySite"] = {"coding": [coding], "text": f"{EYES[eye]} eye"}
    if components := [{"code": {"text": "Finding"}, "valueCodeableConcept": _concept(one)} for one in diagnoses]:
        return observation | {"component": components}
    return observation | {"dataAbsentReason": {"text": "Could not be graded"}}


def _concept(diagnosis: Diagnosis) -> Json:
    return {"coding": [{"system": f"{SYSTEM}:diagnosis", "code": diagnosis.code}], "text": name(diagnosis)}
