"""The letter to the hospital: one A4 page that still reads after a black-and-white photocopy."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from PIL.Image import Image

from device import wording
from device.intake import EYES, SYMPTOMS, Eye, Intake
from device.letters.page import Page
from device.settings import Site
from device.triage import Signature
from device.urgency import DISCLAIMER
from device.visit import Stored, Visit

_GUTTER = 6  # mm
_PICTURE_HEIGHT = 66  # mm


@dataclass(frozen=True)
class Referral:
    visit: Visit
    intake: Intake
    site: Site
    signed: Signature | None
    pictures: Mapping[str, Image]
    """By capture."""

    @property
    def title(self) -> str:
        return "Referral letter" if self.visit.assessment.referred else "Screening report"

    def write(self, page: Page) -> None:
        page.say(f"Retinal screening: {self.title.lower()}", 17, bold=True)
        page.rule()
        self._parties(page)
        page.gap()
        self._answer(page)
        page.gap()
        page.columns(_GUTTER, *(partial(self._eye, page, eye) for eye in EYES))
        for capture in distinct(self.visit, None):
            self._capture(page, capture, page.epw)
        page.rule()
        self._small_print(page)

    def _parties(self, page: Page) -> None:
        intake, site = self.intake, self.site
        patient = [
            ("Name", intake.name),
            ("Patient id", intake.patient_id),
            ("Born", str(intake.birth_year or "")),
            ("Contact", intake.contact),
            ("Diabetes", wording.diabetes(intake)),
            *wording.measurements(intake),
        ]
        clinic = [
            ("To", site.hospital),
            ("From", site.name),
            ("Screened", f"{wording.day(self.visit.day)}, {self.visit.opened_at:%H:%M}"),
            ("Emergency", site.emergency_phone),
            ("Symptoms", "; ".join(SYMPTOMS[symptom] for symptom in intake.symptoms) or "none recorded"),
        ]
        page.columns(_GUTTER, partial(page.fields, patient), partial(page.fields, clinic))

    def _answer(self, page: Page) -> None:
        assessment = self.visit.assessment
        with page.box():
            page.say(assessment.headline, 16, bold=True)
            page.say(assessment.action, 11.5, bold=True)
            for reason in assessment.reasons:
                page.say(f"• {reason}")
            if self.visit.answer and self.visit.answer.standing != "void":
                page.say(f"Specialist's verdict, by {wording.verdict(self.visit.answer)}")
            elif self.visit.captures:
                page.say("No specialist has reviewed these images.")
            if assessment.todo:
                page.say("The visit was not complete when this was printed.", bold=True)

    def _eye(self, page: Page, eye: Eye, width: float) -> None:
        page.say(f"{EYES[eye].capitalize()} eye", 12, bold=True, width=width)
        state = self.visit.assessment.eyes[eye]
        if state.state == "missing":
            page.say("Not imaged.", bold=True, width=width)
        elif state.failures:
            page.say(f"Could not be graded. Attempts: {state.failures}.", bold=True, width=width)
        for capture in distinct(self.visit, eye):
            self._capture(page, capture, width)

    def _capture(self, page: Page, capture: Stored, width: float) -> None:
        result = capture.result
        shown = f" (slice {result.reading.frame + 1} shown)" if result.frames > 1 else ""
        page.gap(1.5)
        page.say(wording.kind_of(result) + shown + ("" if capture.eye else ", eye not known"), 8.5, width=width)
        if picture := self.pictures.get(capture.id):
            page.picture(picture, width, _PICTURE_HEIGHT)
        if result.status == "graded":
            for kind, text in wording.describe(result):
                headline = kind in ("finding", "clear")
                page.say(text, 9.5 if headline else 8.5, bold=headline, width=width)

    def _small_print(self, page: Page) -> None:
        visit, signed = self.visit, self.signed
        if limits := wording.limits(visit):
            page.say(limits, 8.5)
        page.gap()
        table = f"signed off by {signed.by} on {wording.day(signed.on)}" if signed else "not signed off by a clinician"
        page.say(f"{DISCLAIMER} Findings, colours and marks on the pictures are a model's.", 8, bold=True)
        page.say(f"Model: {wording.models_used(visit) or 'none used'}. Referral table {table}.", 8)
        page.say(f"Visit {visit.id[:8]}, revision {(visit.revision or 'none')[:8]}.", 8)
        page.gap(6)
        page.say("Referred by (name and signature): " + "_" * 50, 9)


def distinct(visit: Visit, eye: Eye | None) -> list[Stored]:
    """The most urgent capture of each kind and finding, and a failure only where nothing was graded."""
    captures = wording.by_importance(capture for capture in visit.captures if capture.eye == eye)
    chosen: dict[object, Stored] = {}
    for capture in [capture for capture in captures if capture.result.status == "graded"] or captures[:1]:
        reading = capture.result.reading
        chosen.setdefault((reading.modality, wording.gist(capture.result), wording.names(reading.candidates)), capture)
    return list(chosen.values())


def pictured(visit: Visit) -> list[Stored]:
    """There is room for one scan and one photo of each eye."""
    chosen: dict[object, Stored] = {}
    for eye in EYES:
        for capture in distinct(visit, eye):
            # A capture that is not a retina may be anything, such as another patient's report.
            if capture.has_image and (modality := capture.result.reading.modality):
                chosen.setdefault((eye, modality == "oct"), capture)
    return list(chosen.values())
