"""What the main screen's keys do to the visit in sight."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, get_args

from textual import work
from textual.screen import Screen

from device import wording
from device.intake import Eye
from device.visit import Outcome, Stored, Visit
from ui.tui.commands import FOR_A_VISIT
from ui.tui.desk import FAILURES, Desk, View
from ui.tui.screens.choice import Choice
from ui.tui.screens.details import Details
from ui.tui.screens.erase import Erase
from ui.tui.screens.letter import Letter
from ui.tui.screens.move import Move, label
from ui.tui.screens.pictures import Pictures
from ui.tui.screens.reader import Reader
from ui.tui.screens.urgency import ChangeUrgency
from ui.tui.widgets.visit_view import to_confirm

T = TypeVar("T")

_ACTIONS = {command.action for command in FOR_A_VISIT}
_OUTCOMES: dict[Outcome, str] = {
    "told": "Told: the patient knows where to go, and by when",
    "attended": "Attended: the patient has been seen",
    "lost": "Lost: the patient did not go, or cannot be reached",
}


class VisitActions(Screen[None]):
    def __init__(self, desk: Desk) -> None:
        super().__init__()
        self.desk = desk
        self._clinic = desk.clinic
        self._answered: Stored | None = None
        self._in_turn = asyncio.Lock()
        self._details = Details(desk)
        self._to_question: Visit | None = None

    def on_mount(self) -> None:
        self.app.install_screen(self._details, "details")

    @property
    def subject(self) -> Visit | None:
        """The visit on show, or under a list's cursor."""
        raise NotImplementedError

    @property
    def in_full(self) -> bool:
        """Whether all of the subject is on show, with its question."""
        raise NotImplementedError

    def go_to(self, view: View) -> None:
        raise NotImplementedError

    def reload(self) -> None:
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action not in _ACTIONS:
            return True
        if (visit := self.subject) is None:
            return False
        match action:
            case "pictures" | "move":
                return bool(visit.captures or visit.offered)
            case "right_eye" | "left_eye":
                return self.in_full and to_confirm(visit) is not None
            case "still_here":
                return self.in_full and visit.needs_confirming
            case "outcome":
                return visit.follow_up and not visit.needs_confirming
            case "finish":
                return visit.is_open
            case "revisit":
                return bool(visit.intake) and not visit.is_open
        return action == "history" or visit.intake is not None

    @work(group="writes")
    async def perform(self, job: Callable[[], T], then: Callable[[T], object] | None = None) -> None:
        """Off the screen's thread, and in the order that the keys were pressed."""
        async with self._in_turn:
            try:
                result = await asyncio.to_thread(job)
            except FAILURES as error:
                self._answered = None
                self.notify(str(error), severity="error", timeout=15, markup=False)
            else:
                if then:
                    then(result)
            self.reload()

    def ask(self, dialog: Screen[Any], then: Callable[[Any], object] | None = None) -> None:
        def closed(answer: object) -> None:
            if then and answer:
                then(answer)
            self.reload()

        self.app.push_screen(dialog, closed)

    def open_visit(self, patient_id: str) -> None:
        def open_it() -> tuple[Visit, Visit | None]:
            previous = self._clinic.visits.current()
            visit = self._clinic.visits.open(patient_id, self.desk.signature)
            return visit, previous and self._clinic.cases.find(previous.id)

        self.perform(open_it, lambda visits: self._opened(*visits))

    def _opened(self, visit: Visit, previous: Visit | None) -> None:
        self.go_to(View())
        if previous and previous.intake and not previous.is_open:
            assessment = previous.assessment
            if assessment.todo or (assessment.referred and not (previous.handling.letter or previous.handling.outcome)):
                message = f"{wording.who(previous.intake)} was left {assessment.headline}. {assessment.action}"
                self.notify(message, severity="warning", timeout=10, markup=False)
        self._to_question = visit
        self.on_screen_resume()

    def on_screen_resume(self) -> None:
        """The symptoms are asked even if an emergency came up just as the visit opened."""
        if (visit := self._to_question) and visit.intake and self.app.screen is self:
            self._to_question = None
            self.ask(self._details.fill(visit.id, visit.intake))

    def mark_seen(self, visit: Visit) -> None:
        self.perform(partial(self._clinic.visits.mark_verdict_seen, visit))

    def action_details(self) -> None:
        if (visit := self.subject) and visit.intake:
            self.ask(self._details.fill(visit.id, visit.intake))

    def action_pictures(self) -> None:
        if visit := self.subject:
            self.ask(Pictures(self.desk, visit))

    def action_letter(self) -> None:
        if visit := self.subject:
            self.ask(Letter(self.desk, visit))

    def action_right_eye(self) -> None:
        self._confirm("R")

    def action_left_eye(self) -> None:
        self._confirm("L")

    def _confirm(self, eye: Eye) -> None:
        # A second key before the screen has moved on is meant for the next capture, which nobody has seen yet.
        if (visit := self.subject) and (capture := to_confirm(visit)) and capture is not self._answered:
            self._answered = capture
            self.perform(partial(self._clinic.tray.move, capture.id, visit.id, eye, self.desk.signature))

    def action_move(self) -> None:
        if not (visit := self.subject):
            return
        captures = visit.offered[:1] or visit.captures
        if len(captures) == 1:
            self._move(captures[0])
        else:
            self.ask(Choice("Which capture?", [(label(one), one) for one in reversed(captures)]), self._move)

    def _move(self, capture: Stored) -> None:
        self.ask(Move(self.desk, capture))

    def action_urgency(self) -> None:
        if visit := self.subject:
            self.ask(ChangeUrgency(self.desk, visit))

    def action_still_here(self) -> None:
        if visit := self.subject:
            self.perform(partial(self._clinic.visits.confirm, visit.id, self.desk.signature))

    def action_outcome(self) -> None:
        if (visit := self.subject) and visit.intake:
            record = partial(self._clinic.visits.set_outcome, visit.id, operator=self.desk.signature)
            options = [(_OUTCOMES[outcome], outcome) for outcome in get_args(Outcome)]
            heading = f"{'Recall' if visit.recall else 'Referral'} of {wording.who(visit.intake)}"
            self.ask(Choice(heading, options), lambda outcome: self.perform(partial(record, outcome)))

    def action_finish(self) -> None:
        if visit := self.subject:
            self.go_to(View(chosen=visit.id))  # finishing can change the answer, so it stays in sight
            self.perform(partial(self._clinic.visits.close, visit.id, self.desk.signature))

    def action_revisit(self) -> None:
        if (visit := self.subject) and visit.intake:
            self.open_visit(visit.intake.patient_id)

    def action_history(self) -> None:
        def lines(case: str) -> list[str]:
            return [
                f"{wording.day(event.at)} {event.at:%H:%M}  {event.text} ({event.operator or 'the station'})"
                for event in self._clinic.cases.history(case)
            ]

        if visit := self.subject:
            self.perform(partial(lines, visit.id), lambda found: self.ask(Reader("Who changed what", found)))

    def action_erase(self) -> None:
        if (visit := self.subject) and visit.intake:
            self.ask(Erase(self.desk, visit.intake))
