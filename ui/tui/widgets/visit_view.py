"""One visit: whose it is, the answer, the question to settle now, then each eye."""

from collections.abc import Iterator

from textual.app import ComposeResult
from textual.containers import HorizontalGroup, Vertical, VerticalScroll
from textual.content import Content

from device import wording
from device.intake import EYES, Intake
from device.settings import Site
from device.store.images import Images
from device.urgency import DISCLAIMER
from device.visit import DOUBTS, Stored, Visit
from ui.tui.desk import Board, Health
from ui.tui.widgets.banner import REASONS, Banner
from ui.tui.widgets.eye_panel import EyePanel
from ui.tui.widgets.text import Text

ROOM_FOR_PICTURES = 34  # rows


def to_confirm(visit: Visit) -> Stored | None:
    """The capture that F5 and F6 answer for."""
    if visit.intake is None or visit.needs_confirming:
        return None
    return next(iter([*visit.offered, *(capture for capture in visit.captures if capture.eye is None)]), None)


class VisitView(Vertical):
    def __init__(self, images: Images) -> None:
        super().__init__(id="visit")
        self._panels = {eye: EyePanel(images, id=side) for eye, side in EYES.items()}
        self._shown: str | None = None

    def compose(self) -> ComposeResult:
        yield Text(id="patient")
        yield Banner()
        yield Text(id="question")
        with VerticalScroll(can_focus=False):
            yield Text(id="notes")
            yield HorizontalGroup(*self._panels.values(), id="eyes")
            yield Text(id="limits")
        yield Text("↓ More below", id="more")

    def on_mount(self) -> None:
        def moved() -> None:
            self.call_after_refresh(self._point_down)

        for attribute in ("scroll_y", "virtual_size"):
            self.watch(self.query_one(VerticalScroll), attribute, moved)

    def _point_down(self) -> None:
        """A scrollbar is easy to miss, and what is out of sight may be a flag."""
        scroll = self.query_one(VerticalScroll)
        self.query_one("#more").display = scroll.scroll_y < scroll.max_scroll_y

    def show(self, board: Board, health: Health) -> None:
        visit, site = board.shown, health.settings.site
        self.set_class(visit is None, "idle")
        self.query_one(Banner).display = self.query_one("#eyes").display = visit is not None
        self.query_one("#patient", Text).show_lines(_heading(visit, board) if visit else _welcome(site))
        self.query_one("#question", Text).show_lines(_question(visit) if visit else ())
        self.query_one("#notes", Text).show_lines(_notes(visit, health.link is not None) if visit else ())
        self.query_one("#limits", Text).show_lines([wording.limits(visit) if visit else "", DISCLAIMER])
        if visit is None:
            return
        if visit.id != self._shown:
            self._shown = visit.id
            self.query_one(VerticalScroll).scroll_home(animate=False)
        self.query_one(Banner).show_visit(visit, site)
        self.call_after_refresh(self._point_down)  # a taller banner leaves less room
        self._show_eyes(visit)

    def move(self, rows: int) -> None:
        self.query_one(VerticalScroll).scroll_relative(y=3 * rows, animate=False)

    def _show_eyes(self, visit: Visit) -> None:
        roomy = self.app.size.height >= ROOM_FOR_PICTURES
        self.set_class(roomy, "roomy")
        self._panels["L"].display = visit.intake is not None
        if visit.intake is None:
            self._panels["R"].show(wording.eye_of(visit.captures[0]).capitalize(), visit.captures, None, roomy)
            return
        for eye, panel in self._panels.items():
            captures = [capture for capture in visit.captures if capture.eye == eye]
            panel.show(f"{EYES[eye].capitalize()} eye", captures, visit.assessment.eyes[eye], roomy)


def _welcome(site: Site) -> list[str | Content]:
    return [Content.styled(site.name, "bold"), "No visit is open. Type or scan the patient's id, then press Enter."]


def _heading(visit: Visit, board: Board) -> Iterator[str | Content]:
    when = f"{'today' if visit.day == board.today else wording.day(visit.day)} {visit.opened_at:%H:%M}"
    if (intake := visit.intake) is None:
        yield Content.styled(f"Unassigned capture, {when}", "bold")
    else:
        state = f"open since {when}" if visit.is_open else f"FINISHED, {when}"
        yield Content.assemble((wording.who(intake), "bold"), (f"  {state}", "$foreground-muted"))
        yield Content.styled(" · ".join(_facts(intake)), "$foreground-muted")
    if not visit.is_open and board.current and board.current.intake:
        yield Content.styled(f"The open visit is {wording.who(board.current.intake)}: press Esc.", "$text-warning")


def _facts(intake: Intake) -> Iterator[str]:
    if intake.birth_year:
        yield f"Born {intake.birth_year}"
    yield f"Diabetes: {wording.diabetes(intake)}"
    yield from (f"{name} {value}" for name, value in wording.measurements(intake))
    yield "Images may be shared" if intake.consent else "No consent to share images"
    if intake.contact:
        yield intake.contact


def _question(visit: Visit) -> Iterator[str | Content]:
    if visit.intake is None:
        stray = visit.captures[0]
        claimed = f" The camera says {stray.claimed_id}." if stray.claimed_id else ""
        yield f"{DOUBTS[stray.doubt] if stray.doubt else ''}{claimed}"
        yield Content.styled("F7 Choose its patient", "bold")
    elif visit.needs_confirming:
        yield f"Retriage restarted. Is {wording.who(visit.intake)} still in the chair?"
        yield Content.styled("F9 Yes    F12 No, finish the visit", "bold")
    elif capture := to_confirm(visit):
        labelled = capture.eye or capture.result.eye
        seems = f", seems to be the {EYES[labelled]} eye" if labelled else ""
        more = f" ({len(visit.offered) - 1} more to come)" if len(visit.offered) > 1 else ""
        result = capture.result
        yield f"{wording.kind_of(result)} at {capture.received_at:%H:%M}{seems}: {wording.gist(result)}."
        yield f"Is this {wording.who(visit.intake)}?{more}" if capture.unassigned else "Which eye is it?"
        yield Content.styled("F5 Right eye    F6 Left eye    F7 Another patient's    F3 Look", "bold")


def _notes(visit: Visit, enrolled: bool) -> Iterator[str | Content]:
    assessment = visit.assessment
    if visit.letter_void:
        yield Content.styled("The letter made earlier is VOID. Destroy it, and make a new one with F4.", "bold")
    yield from (f"Also: {reason}" for reason in assessment.reasons[REASONS:])
    yield from (f"To do: {step}" for step in assessment.todo if step not in assessment.action)
    if visit.answer:
        yield f"Specialist: {wording.verdict(visit.answer)}"
    if assessment.review_due:
        hopeless = "" if enrolled else " No centre is set up."
        yield f"Specialist's review: {assessment.review}, due {wording.day(assessment.review_due)}.{hopeless}"
    if visit.handling.outcome:
        yield f"{'Recall' if visit.recall else 'Referral'}'s outcome: {visit.handling.outcome}."
