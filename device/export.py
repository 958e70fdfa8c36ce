"""Visits as a spreadsheet, one row each."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from device import files, wording
from device.errors import DeviceError
from device.intake import EYES, SYMPTOMS, Intake
from device.visit import Visit

_PER_EYE = ("result", "flags", "acuity", "pressure")
COLUMNS = (
    *("date", "time", "patient_id", "name", "contact", "birth_year", "diabetes", "symptoms", "consent"),
    *("urgency", "action", "reasons"),
    *(f"{side}_{column}" for side in EYES.values() for column in _PER_EYE),
    *("review", "review_due", "verdict", "outcome", "limits", "model", "visit"),
)

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r]")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_NUMBER_OR_DATE = re.compile(rf"(?=.*\d)(?:[\d\s.,:/%$€£()+-]|{_MONTH}|e|[ap]m)+|true|false", re.IGNORECASE)
_SAFE_NUMBER = re.compile(r"[1-9]\d{0,10}", re.ASCII)


def cell(text: str) -> str:
    """Typed text that a spreadsheet leaves as it is: not a formula, nor 007 as 7, nor 6/12 as the 6th of December."""
    if _SAFE_NUMBER.fullmatch(text):
        return text
    return f"'{text}" if _FORMULA.match(text) or _NUMBER_OR_DATE.fullmatch(text) else text


def write(visits: Iterable[Visit], path: Path) -> int:
    """Returns the number of rows. Excel needs the byte order mark to read names as UTF-8."""
    rows = 0
    try:
        with files.replacing(path) as file:
            text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")
            sheet = csv.DictWriter(text, COLUMNS)
            sheet.writeheader()
            for visit in visits:
                if visit.intake:
                    sheet.writerow(_row(visit, visit.intake))
                    rows += 1
            text.detach()
    except OSError as error:
        raise DeviceError(f"Cannot write {path}: {error.strerror}.") from error
    return rows


def _row(visit: Visit, intake: Intake) -> dict[str, object]:
    assessment = visit.assessment
    row: dict[str, object] = {
        "date": visit.day.isoformat(),
        "time": f"{visit.opened_at:%H:%M}",
        "patient_id": cell(intake.patient_id),
        "name": cell(intake.name),
        "contact": cell(intake.contact),
        "birth_year": intake.birth_year,
        "diabetes": wording.diabetes(intake),
        "symptoms": "; ".join(SYMPTOMS[symptom] for symptom in intake.symptoms),
        "consent": "yes" if intake.consent else "no",
        "urgency": assessment.urgency or "not cleared",
        "action": assessment.action,
        "reasons": "; ".join(assessment.reasons),
        "review": assessment.review,
        "review_due": assessment.review_due,
        "verdict": visit.answer and cell(wording.verdict(visit.answer)),
        "outcome": visit.handling.outcome,
        "limits": wording.limits(visit),
        "model": cell(wording.models_used(visit)),
        "visit": cell(visit.id),
    }
    for eye, side in EYES.items():
        results = [capture.result for capture in visit.captures if capture.eye == eye]
        outcomes = (f"{wording.kind_of(result)}: {wording.gist(result)}" for result in results)
        flags = (flag.name for result in results for flag in result.reading.flags)
        row[f"{side}_result"] = "; ".join(dict.fromkeys(outcomes)) or "not imaged"
        row[f"{side}_flags"] = "; ".join(dict.fromkeys(flags))
        row[f"{side}_acuity"] = cell(intake.acuity.get(eye, ""))
        row[f"{side}_pressure"] = f"{intake.pressure[eye]:g}" if eye in intake.pressure else None
    return row
