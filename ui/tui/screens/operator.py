"""Names who is working, for the audit trail."""

from textual.app import ComposeResult

from ui.tui.desk import Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.field import Box, Field


class Operator(Form):
    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "Who is working?")

    def body(self) -> ComposeResult:
        yield Field("Your name", Box(self.desk.operator, id="operator", required=True))

    def save(self) -> str:
        self.desk.operator = self.typed("operator")
        return f"Changes are now recorded as {self.desk.operator}'s."
