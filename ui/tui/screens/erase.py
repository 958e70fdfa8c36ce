"""Erases one patient for good."""

from textual.app import ComposeResult

from device import wording
from device.erasure import erase_patient
from device.errors import DeviceError
from device.intake import Intake, patient_key
from ui.tui.desk import Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.text import Text


class Erase(Form):
    KEYS = (("Enter", "Erase"), ("↑↓", "Move"), ("Esc", "Cancel"))

    def __init__(self, desk: Desk, intake: Intake) -> None:
        super().__init__(desk, f"Erase {wording.who(intake)}")
        self._intake = intake

    def body(self) -> ComposeResult:
        warning = "Every visit, picture and letter of this patient goes, here and at the centre. It cannot be undone."
        yield Text(warning, classes="note")
        yield Field("Your name", Box(self.desk.operator, id="operator", required=True))
        yield Field("Type the id again", Box(id="again", required=True))

    def save(self) -> str:
        if patient_key(self.typed("again")) != self._intake.key:
            raise DeviceError("That is not this patient's id.")
        self.desk.operator = self.typed("operator")
        erase_patient(self.desk.clinic.cases, self._intake.patient_id, self.desk.operator)
        return "The patient was erased."
