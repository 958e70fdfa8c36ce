"""A named operator raises or lowers an urgency."""

from textual.app import ComposeResult

from device import wording
from device.errors import DeviceError
from device.urgency import ACTIONS, LEVELS, Urgency
from device.visit import Visit
from ui.tui.desk import Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.pick import Pick
from ui.tui.widgets.text import Text


class ChangeUrgency(Form):
    KEYS = (("←→", "Urgency"), *Form.KEYS)

    def __init__(self, desk: Desk, visit: Visit) -> None:
        super().__init__(desk, f"Urgency of {wording.who(visit.intake) if visit.intake else ''}")
        self._visit = visit
        now = visit.assessment.urgency
        levels: dict[Urgency | None, str] = {level: level for level in LEVELS if now or level != "observation"}
        self._level = Pick(levels if now else {None: "not cleared"} | levels, now)

    def body(self) -> ComposeResult:
        yield Text(f"Now: {self._visit.assessment.headline}", classes="section")
        yield self._level
        yield Text(self._meaning(), id="meaning", classes="note")
        yield Field("Your name", Box(self.desk.operator, id="operator", required=True))
        yield Field("Reason", Box("", "needed to lower it", id="reason"))
        yield Field("Clinician", Box("", "who decided, to lower an emergency", id="clinician"))

    def on_pick_changed(self) -> None:
        self.query_one("#meaning", Text).show(self._meaning())

    def _meaning(self) -> str:
        return ACTIONS[self._level.value] if self._level.value else "Not referred, and not cleared"

    def save(self) -> None:
        if self._level.value is None or self._level.value == self._visit.assessment.urgency:
            raise DeviceError("That is the urgency already. Choose another with ← and →.")
        names = self.typed("operator"), self.typed("reason"), self.typed("clinician")
        self.desk.clinic.visits.override(self._visit.id, self._level.value, *names)
        self.desk.operator = self.typed("operator")
