"""An emergency stays on the screen until someone acknowledges it."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from device import wording
from device.settings import Site
from device.visit import Visit
from ui.tui.desk import Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.banner import Banner
from ui.tui.widgets.text import Text


class Alarm(Form):
    KEYS = (("F9", "I have read this, and will act on it now"),)
    BINDINGS: ClassVar[list[BindingType]] = [("f9", "acknowledge", "Acknowledge")]

    def __init__(self, desk: Desk, visit: Visit, site: Site) -> None:
        whose = wording.who(visit.intake) if visit.intake else "a capture with no patient yet"
        super().__init__(
            desk, f"{'Emergency' if visit.assessment.urgency == 'emergency' else 'Possible emergency'}: {whose}"
        )
        self.visit, self._site = visit, site

    def body(self) -> ComposeResult:
        yield Banner()
        visit = self.visit
        contact = f" Contact: {visit.intake.contact}" if visit.intake and visit.intake.contact else ""
        yield Text(f"Screened {wording.day(visit.day)} at {visit.opened_at:%H:%M}.{contact}")

    def on_mount(self) -> None:
        self.query_one(Banner).show_visit(self.visit, self._site)
        self.app.bell()

    def save(self) -> None:
        if self.desk.clinic.cases.find(self.visit.id):  # else it was erased meanwhile
            self.desk.clinic.visits.acknowledge(self.visit, self.desk.signature)

    def action_acknowledge(self) -> None:
        self.submit()

    def press(self, key: str) -> None:
        """Enter and Esc are pressed out of habit, so neither will do."""
        self.action_cancel()

    def action_cancel(self) -> None:
        self.say("Press F9 to go on.")
