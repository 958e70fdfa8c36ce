"""Gives a capture to the right patient and eye."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import BindingType

from device import wording
from device.intake import Eye, patient_key
from device.visit import Stored, Visit
from ui.tui.desk import FAILURES, Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.menu import Menu

_LISTED = 20
_Move = Callable[[Eye | None], str]


def label(capture: Stored) -> str:
    result = capture.result
    return f"{capture.received_at:%H:%M} {wording.kind_of(result)}, {wording.eye_of(capture)}: {wording.gist(result)}"


class Move(Form):
    KEYS = (("↑↓", "Patient"), ("F5", "Right eye"), ("F6", "Left eye"), ("Enter", "Keep its eye"), ("Esc", "Cancel"))
    BINDINGS: ClassVar[list[BindingType]] = [("f5", "move('R')", "Right eye"), ("f6", "move('L')", "Left eye")]

    def __init__(self, desk: Desk, capture: Stored) -> None:
        super().__init__(desk, f"Whose is it? {label(capture)}")
        self._capture = capture
        self._menu = Menu()
        self._menu.can_focus = False
        self._moves: list[_Move] = []
        self.listed: str | None = None
        """The text that the list answers."""

    def body(self) -> ComposeResult:
        claimed = self._capture.claimed_id if self._capture.unassigned else None
        yield Field("Find patient", Box(claimed, "id or name", id="query"))
        yield self._menu

    def on_mount(self) -> None:
        self._find()

    def on_input_changed(self) -> None:
        self._find()

    def press(self, key: str) -> None:
        {"up": self._menu.action_cursor_up, "down": self._menu.action_cursor_down}.get(key, self.action_move)()

    def action_move(self, eye: Eye | None = None) -> None:
        if self._menu.highlighted is None or self.listed != self.typed("query"):
            self.say("Choose a line with ↑ and ↓ first.", fault=True)
        else:
            self.attempt(partial(self._moves[self._menu.highlighted], eye), self.saved)

    @work(exclusive=True, group="find")
    async def _find(self) -> None:
        if (query := self.typed("query")) != self.listed:
            with suppress(*FAILURES):  # the main screen reports a store that cannot be read
                options, own = await asyncio.to_thread(self._options, query)
                self._moves, self.listed = list(options.values()), query
                self._menu.show(list(options))
                self._menu.highlighted = 0 if own else None

    def _options(self, query: str) -> tuple[dict[str, _Move], bool]:
        """And whether the first is certain enough to start under the cursor."""
        clinic, capture = self.desk.clinic, self._capture
        visits = clinic.worklist.search(query, _LISTED)
        exact = [visit for visit in visits if visit.intake and visit.intake.key == patient_key(query)]
        options: dict[str, _Move] = {}
        if not query and not capture.unassigned:
            own = clinic.cases.get(capture.case)
            options[f"Stays with {_line(own)}"] = partial(self._give_to, own)
            options["Not known: put it in the tray"] = self._take_back
            visits = [visit for visit in visits if visit.id != own.id]
        elif not query and capture.offered_to:
            options["Not known: leave it in the tray"] = self._take_back
        options |= {_line(visit): partial(self._give_to, visit) for visit in visits}
        same_day = bool(exact) and exact[0].day == capture.received_at.date()
        if query and not same_day and clinic.visits.current() is None:
            options[f"Open a new visit for {query}"] = partial(self._open, query)
        if capture.unassigned:
            options["Nobody's, such as a test shot: dismiss it"] = self._dismiss
        return options, same_day or not (query or capture.unassigned)

    def _give_to(self, visit: Visit, eye: Eye | None) -> str:
        clinic = self.desk.clinic
        clinic.tray.move(self._capture.id, visit.id, eye, self.desk.signature)
        return f"{_line(visit)} is now: {clinic.cases.get(visit.id).assessment.headline}"

    def _open(self, patient_id: str, eye: Eye | None) -> str:
        return self._give_to(self.desk.clinic.visits.open(patient_id, self.desk.signature), eye)

    def _take_back(self, eye: Eye | None) -> str:
        self.desk.clinic.tray.move(self._capture.id, None, eye, self.desk.signature)
        return "The capture is in the tray."

    def _dismiss(self, _: Eye | None) -> str:
        self.desk.clinic.tray.dismiss(self._capture.id, self.desk.signature)
        return "The capture was dismissed."


def _line(visit: Visit) -> str:
    return f"{wording.who(visit.intake) if visit.intake else ''}, {wording.day(visit.day)} {visit.opened_at:%H:%M}"
