"""What the patient takes home: where to go and by when, with no medical words."""

from datetime import date

from device import wording
from device.intake import SYMPTOMS, Intake
from device.letters.page import Page
from device.settings import Site
from device.urgency import DISCLAIMER, Urgency, rank
from device.visit import Visit


def write(page: Page, visit: Visit, intake: Intake, site: Site) -> None:
    page.say("Your eye check", 20, bold=True)
    page.rule()
    about = [("Name", intake.name), ("Number", intake.patient_id), ("Date", wording.day(visit.day)), ("At", site.name)]
    page.fields(about, page.epw, 12)
    page.gap(4)
    first, *rest = advice(visit)
    with page.box():
        page.say(first, 18, bold=True)
        for sentence in rest:
            page.gap(1.5)
            page.say(sentence, 12.5)
    page.gap(4)
    page.fields([("Hospital", site.hospital), ("Phone", site.emergency_phone)], page.epw, 12)
    page.gap(4)
    page.say("Do not wait. Phone the same day if you notice:", 12, bold=True)
    for symptom in SYMPTOMS.values():
        page.say(f"• {symptom}", 12)
    page.gap(4)
    page.say(f"A computer helped to read your pictures. It cannot find every eye disease. {DISCLAIMER}", 9)


def advice(visit: Visit) -> list[str]:
    """The instruction, then what explains it."""
    assessment = visit.assessment
    urgency, possible = assessment.urgency, assessment.fallback if assessment.review == "waiting" else None
    if urgency is None:
        lines = ["Your eye check is not finished."]
        lines += ["Come back to the clinic to finish it."] if assessment.todo or not possible else []
    elif assessment.cleared:
        lines = [f"Come back {wording.WHEN[urgency]}.", "This check found nothing that needs a hospital visit."]
    else:
        lines = [f"See an eye doctor at the hospital {wording.WHEN[urgency]}.", "Take your letter with you."]
        lines += ["Go even if your sight seems fine."]
    if possible == "emergency" != urgency:
        return ["Phone the hospital today.", "A problem that cannot wait has not been ruled out.", *lines]
    if possible and assessment.review_due and rank(possible) > rank(urgency):
        lines.append(_if_unanswered(assessment.review_due, possible))
    return lines


def _if_unanswered(due: date, level: Urgency) -> str:
    return (
        f"Your pictures are waiting for an eye doctor. If you have not heard from us by {wording.day(due)}, "
        f"see an eye doctor at the hospital {wording.WHEN[level]} of that day."
    )
