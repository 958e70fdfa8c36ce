"""From a visit's results, signs and verdict to what to do with the patient (clinical rules 2 to 6)."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta

from device import wording
from device.intake import EYES, Eye, Intake
from device.result import Result
from device.triage import Table
from device.urgency import ACTIONS, Urgency, highest, rank
from device.visit import CANNOT_GRADE, Assessment, EyeState, Review, Stored, Visit
from models.codes import full_name
from models.reading import OBSCURED, Modality

RETAKES = 3

LIMITS: dict[Modality, str] = {
    "oct": "A macular OCT does not show the optic disc or the outer retina, and alone does not clear a diabetic.",
    "fundus": "A standard photo does not show the outer retina, and can miss macular oedema.",
    "uwf": "An ultra-wide photo can miss macular oedema and small changes at the macula.",
}


@dataclass(frozen=True)
class Cause:
    urgency: Urgency
    reason: str
    source: str = ""
    """Tells apart two captures that show the same thing."""


def assess(visit: Visit, table: Table, today: date) -> Assessment:
    results = [capture.result for capture in visit.captures]
    eyes = {eye: _eye_state(visit, eye) for eye in EYES} if visit.intake else {}
    fallback = highest(levels) if (levels := [result.fallback for result in results if result.fallback]) else None
    review, due = _review(visit, table, fallback, today)

    causes = [*_from_images(visit), *_from_review(visit, review, fallback)]
    if visit.intake:
        causes += [Cause(*sign) for sign in table.signs(visit.intake)]
        causes += _from_gaps(visit, visit.intake, eyes, table)
        causes += _from_haze(visit, visit.intake, table)
    grounds = _fingerprint(*visit.evidence, *(f"{cause.urgency} {cause.reason}" for cause in causes))
    causes, overridden = _after_override(visit, causes, grounds)
    causes.sort(key=lambda cause: -rank(cause.urgency))

    todo = tuple(_todo(visit, eyes))
    level = highest(cause.urgency for cause in causes)
    complete = bool(eyes) and not todo and all(state.state == "graded" for state in eyes.values())
    settled = fallback is None or review == "answered"
    urgency = level if rank(level) > 0 or (complete and settled) else None
    headline, action = _words(visit, urgency, todo, fallback if review == "waiting" else None, due)
    graded = [result.reading for result in results if result.status == "graded"]
    return Assessment(
        urgency=urgency,
        headline=headline,
        action=action,
        reasons=tuple(dict.fromkeys(cause.reason for cause in causes)),
        todo=todo,
        eyes=eyes,
        review=review,
        review_due=due,
        fallback=fallback,
        cannot_rule_out=tuple(dict.fromkeys(code for reading in graded for code in reading.cannot_rule_out)),
        limits=tuple(dict.fromkeys(LIMITS[reading.modality] for reading in graded if reading.modality)),
        overridden=overridden,
        emergencies=frozenset(
            [_fingerprint(cause.reason, cause.source) for cause in causes if cause.urgency == "emergency"]
            + ["possible"] * (review == "waiting" and fallback == "emergency" != urgency)
        ),
        grounds=grounds,
    )


def _failures(captures: Sequence[Stored], eye: Eye) -> list[Result]:
    """Failed attempts at this eye that no graded image has made good."""
    results = [capture.result for capture in captures if capture.eye == eye]

    def made_good(index: int, failure: Result) -> bool:
        if failure.reading.retake == "no_model":
            stand_ins = results
        elif failure.reading.modality is None:  # nobody knows what it was, so only a later image is its retake
            stand_ins = results[index:]
        else:
            stand_ins = [result for result in results if _is_photo(result) == _is_photo(failure)]
        return any(result.status == "graded" for result in stand_ins)

    return [one for index, one in enumerate(results) if one.status != "graded" and not made_good(index, one)]


def _is_photo(result: Result) -> bool:
    return result.reading.modality != "oct"


def _eye_state(visit: Visit, eye: Eye) -> EyeState:
    failures = _failures(visit.captures, eye)
    if failures:
        given_up = len(failures) >= RETAKES or not visit.is_open
        return EyeState("ungradable" if given_up else "retake", len(failures), failures[-1].message)
    return EyeState("graded" if any(capture.eye == eye for capture in visit.captures) else "missing")


def _review(visit: Visit, table: Table, fallback: Urgency | None, today: date) -> tuple[Review | None, date | None]:
    if visit.answer and visit.answer.standing == "whole":
        return "answered", None
    if not (fallback and visit.intake and visit.intake.consent):
        return None, None
    due = visit.day + timedelta(days=getattr(table.review_days, fallback))
    # A clock that has fallen behind the visit cannot show that there is still time.
    return "waiting" if visit.day <= today <= due else "overdue", due


def _from_images(visit: Visit) -> Iterator[Cause]:
    """The models' findings, unless a specialist has judged all of the same images."""
    answer = visit.answer
    if answer and answer.standing != "void" and answer.verdict.urgency:
        verdict = answer.verdict
        if rank(answer.verdict.urgency) > 0:
            yield Cause(answer.verdict.urgency, f"The verdict of {verdict.reviewer}", verdict.id)
        if answer.standing == "whole":
            return
    for capture in visit.captures:
        result = capture.result
        if result.urgency and result.reading.findings:
            found = wording.sentence_case(wording.names(result.reading.findings))
            where = f" in the {EYES[capture.eye]} eye" if capture.eye else ""
            yield Cause(result.urgency, f"{found}{where}", capture.id)


def _from_haze(visit: Visit, intake: Intake, table: Table) -> Iterator[Cause]:
    """A model that calls the haze a cataract has not ruled out blood. A specialist who grades that eye has."""
    verdict = visit.answer.verdict if visit.answer and visit.answer.standing == "whole" else None
    for eye in EYES:
        judged = verdict and verdict.urgency and CANNOT_GRADE not in verdict.diagnoses.get(eye, ())
        if not judged and (photos := _photos(visit, eye)) and all(photo.obscured for photo in photos):
            yield _obscured(eye, intake, table)


def _photos(visit: Visit, eye: Eye) -> list[Result]:
    results = (capture.result for capture in visit.captures if capture.eye == eye)
    return [result for result in results if result.status == "graded" and _is_photo(result)]


def _obscured(eye: Eye, intake: Intake, table: Table) -> Cause:
    at_risk = intake.diabetes or table.reduced_vision(intake)
    reason = f"The {EYES[eye]} retina is obscured, which may be a vitreous haemorrhage"
    return Cause("urgent" if at_risk else "soon", reason)


def _from_review(visit: Visit, review: Review | None, fallback: Urgency | None) -> Iterator[Cause]:
    worst = [one.result.reading for one in visit.captures if fallback and one.result.fallback == fallback]
    possible = ", ".join(dict.fromkeys(full_name(one.code) for reading in worst for one in reading.candidates))
    flagged = f"Possible {possible}" if possible else "Flagged"
    if visit.answer and visit.answer.standing != "void" and visit.answer.verdict.urgency is None:
        yield Cause(fallback or "soon", "The specialist could not grade the images")
    elif fallback and review == "overdue":
        yield Cause(fallback, f"{flagged}, and no specialist answered in time")
    elif fallback and review is None and visit.intake:
        yield Cause(fallback, f"{flagged}, and without consent to share images no specialist can review it")


def _from_gaps(visit: Visit, intake: Intake, eyes: dict[Eye, EyeState], table: Table) -> Iterator[Cause]:
    for eye, state in eyes.items():
        if state.state != "ungradable":
            continue
        if any(result.reading.retake in OBSCURED for result in _failures(visit.captures, eye)):
            yield _obscured(eye, intake, table)
        else:
            yield Cause("soon", f"The {EYES[eye]} eye is ungradable")
    if not visit.is_open and _unphotographed(visit, eyes):
        yield Cause("routine", "Diabetes, which an OCT scan alone does not clear")


def _unphotographed(visit: Visit, eyes: dict[Eye, EyeState]) -> list[Eye]:
    """A diabetic's eyes that were graded on OCT alone."""
    if not (visit.intake and visit.intake.diabetes):
        return []
    return [eye for eye, state in eyes.items() if state.state == "graded" and not _photos(visit, eye)]


def _after_override(visit: Visit, causes: list[Cause], grounds: str) -> tuple[list[Cause], bool]:
    override = visit.handling.override
    if override is None or override.lowers not in (None, grounds):
        return causes, False
    who = override.clinician or override.operator
    reason = f"{'Lowered' if override.lowers else 'Raised'} by {who}: {override.reason}".removesuffix(": ")
    if override.lowers:
        causes = [Cause(min(cause.urgency, override.urgency, key=rank), cause.reason) for cause in causes]
    return [Cause(override.urgency, reason), *causes], True


def _todo(visit: Visit, eyes: dict[Eye, EyeState]) -> Iterator[str]:
    if visit.intake is None:
        yield from (capture.result.message for capture in visit.captures if capture.result.status != "graded")
        return
    if visit.needs_confirming:
        yield "Confirm that this patient is still in the chair."
    if visit.offered:
        yield "Confirm the patient and eye of the new capture."
    if any(capture.eye is None for capture in visit.captures):
        yield "Say which eye the capture shows."
    if visit.pending:
        yield "Wait for the capture that is being graded."
    for eye, state in eyes.items():
        if state.state == "retake":
            yield f"Retake the {EYES[eye]} eye (try {state.failures + 1} of {RETAKES}). {state.advice}"
    if missing := [eye for eye, state in eyes.items() if state.state == "missing"]:
        yield f"Image {_which(missing)}." if visit.is_open else f"Recall the patient to image {_which(missing)}."
    if unphotographed := _unphotographed(visit, eyes) if visit.is_open else []:
        yield f"Photograph {_which(unphotographed)}: an OCT scan alone does not clear a diabetic."


def _which(eyes: Sequence[Eye]) -> str:
    return "both eyes" if len(eyes) > 1 else f"the {EYES[eyes[0]]} eye"


def _words(
    visit: Visit, urgency: Urgency | None, todo: Sequence[str], possible: Urgency | None, due: date | None
) -> tuple[str, str]:
    """The banner's headline and action."""
    headline = {None: "NOT CLEARED", "observation": "NO REFERRAL"}.get(urgency) or str(urgency).upper()
    steps = [f"{ACTIONS[urgency]}."] if urgency else list(todo[:1])
    if visit.intake is None:
        return headline, " ".join(["Find whose capture this is.", *steps])
    if possible == "emergency" != urgency:
        steps.insert(0, "An emergency is not ruled out: phone the hospital for advice today.")
    elif possible and due and rank(possible) > rank(urgency):
        steps.append(f"If no specialist answers by {wording.day(due)}, refer as {possible}.")
    if not steps:
        steps.append("The flagged images have not been reviewed. Ask a clinician what to do.")
    if possible and urgency not in (None, "emergency"):
        headline += ", NOT CLEARED"
    return headline, " ".join(steps)


def _fingerprint(*facts: str) -> str:
    return hashlib.sha256("\n".join(sorted(facts)).encode()).hexdigest()[:16]
