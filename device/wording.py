"""A visit's facts in plain words, the same on the screen, in the letter and in the spreadsheet."""

from collections.abc import Iterable, Iterator
from datetime import date
from typing import Literal

from device.intake import EYES, Eye, Intake
from device.result import Result
from device.urgency import Urgency, rank
from device.visit import Answer, Stored, Visit
from models.codes import NORMAL, full_name
from models.reading import Finding

Kind = Literal["finding", "clear", "failure", "detail", "flag"]

MODALITIES = {"oct": "OCT scan", "fundus": "Photo", "uwf": "Ultra-wide photo", None: "Capture"}
WHEN: dict[Urgency, str] = {
    "emergency": "today",
    "urgent": "within a week",
    "soon": "within 4 weeks",
    "routine": "within 3 months",
    "observation": "in a year",
}
_STANDING = {"whole": "", "partial": " (before the latest capture)", "void": " (VOID: the visit was corrected since)"}


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def printable(text: str) -> str:
    """For text that nobody here typed, which may hold a terminal's control codes."""
    return "".join(character if character.isprintable() else "?" for character in text)


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(probability: float) -> str:
    """Never 0% or 100%, which no model can know."""
    return "over 99%" if probability > 0.99 else "under 1%" if probability < 0.01 else f"{probability:.0%}"


def kind_of(result: Result) -> str:
    return f"OCT volume, {result.frames} slices" if result.frames > 1 else MODALITIES[result.reading.modality]


def eye_of(capture: Stored) -> str:
    return f"{EYES[capture.eye]} eye" if capture.eye else "eye not known"


def who(intake: Intake) -> str:
    return f"{intake.patient_id} ({intake.name})" if intake.name else intake.patient_id


def names(findings: Iterable[Finding]) -> str:
    return ", ".join(dict.fromkeys(full_name(finding.code, finding.qualifier) for finding in findings))


def gist(result: Result) -> str:
    if result.status != "graded":
        return result.status
    found = names(result.reading.findings) or "nothing found"
    return f"{found}, flagged" if result.review else found


def describe(result: Result) -> Iterator[tuple[Kind, str]]:
    reading = result.reading
    if result.status != "graded":
        yield "failure", f"{result.status.capitalize()}. {result.message}"
        return
    for finding in reading.findings:
        yield "finding", sentence_case(_weighed(finding))
    if not reading.findings:
        normal = f" (normal: {percent(reading.probabilities[NORMAL])})" if NORMAL in reading.probabilities else ""
        yield (
            ("clear", f"Nothing found{normal}") if result.cleared else ("finding", f"No finding, but flagged{normal}")
        )
    if reading.summary:
        yield "detail", sentence_case(reading.summary)
    if reading.candidates:
        yield "detail", f"Could also be: {', '.join(map(_weighed, reading.candidates))}"
    for flag in reading.flags:
        yield "flag", f"Flag ({flag.name.replace('_', ' ')}). {flag.reason}"


def by_importance(captures: Iterable[Stored]) -> list[Stored]:
    """Most urgent first, then flagged, then newest."""
    return sorted(captures, key=lambda one: (rank(one.result.urgency), one.result.review))[::-1]


def measurements(intake: Intake) -> Iterator[tuple[str, str]]:
    if intake.acuity:
        yield "Acuity", ", ".join(f"{EYES[eye]} {acuity}" for eye, acuity in intake.acuity.items())
    if intake.pressure:
        yield "Pressure", ", ".join(f"{EYES[eye]} {mmhg:g}" for eye, mmhg in intake.pressure.items()) + " mmHg"


def diabetes(intake: Intake) -> str:
    return {True: "yes", False: "no", None: "not known"}[intake.diabetes]


def verdict(answer: Answer) -> str:
    given = answer.verdict
    eyes = (
        f"{EYES[eye]} eye: {', '.join(map(full_name, codes)) or 'normal'}" for eye, codes in given.diagnoses.items()
    )
    said = "; ".join(filter(None, (given.urgency or "cannot grade", *eyes, given.action)))
    return f"{given.reviewer}, {day(given.at)}{_STANDING[answer.standing]}: {said}."


def limits(visit: Visit) -> str:
    """Clinical rule 4."""
    eyes_of: dict[str, set[Eye | None]] = {}
    for code in visit.assessment.cannot_rule_out:
        eyes = {capture.eye for capture in visit.captures if code in capture.result.reading.cannot_rule_out}
        eyes_of.setdefault(full_name(code), set()).update(eyes)
    diseases: dict[str, list[str]] = {}
    for name, eyes in eyes_of.items():
        sides = [side for eye, side in EYES.items() if eye in eyes]
        where = "" if None in eyes else " (both eyes)" if len(sides) > 1 else f" ({sides[0]} eye)"
        diseases.setdefault(where, []).append(name)
    unknown = "; ".join(", ".join(names) + where for where, names in diseases.items())
    return " ".join(filter(None, (unknown and f"Cannot rule out: {unknown}.", *visit.assessment.limits)))


def models_used(visit: Visit) -> str:
    results = [capture.result for capture in visit.captures]
    return ", ".join(dict.fromkeys(f"{one.bundle_version} ({one.bundle[:8]})" for one in results if one.bundle))


def _weighed(finding: Finding) -> str:
    return f"{full_name(finding.code, finding.qualifier)} ({percent(finding.probability)})"
