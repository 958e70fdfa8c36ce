"""Visits to a spreadsheet."""

from datetime import date, timedelta
from pathlib import Path

from textual.app import ComposeResult

from device import export
from device.errors import DeviceError
from ui.tui.desk import Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.pick import Pick
from ui.tui.widgets.text import Text


class Export(Form):
    KEYS = (("←→", "Days"), *Form.KEYS)
    WAIT = "Writing…"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "Export visits to a spreadsheet")
        self._today = today = desk.clinic.cases.now().date()
        firsts = {today: "today", today - timedelta(6): "7 days", today - timedelta(29): "30 days", date.min: "all"}
        self._first = Pick(firsts, today)

    def body(self) -> ComposeResult:
        yield Text("The file holds patients' names. Keep it safe.", classes="note")
        yield Field("Visits of", self._first)
        yield Field("File", Box(Path(self.desk.folder or "~") / f"visits-{self._today}.csv", id="file", required=True))

    def save(self) -> str:
        path = self.path("file")
        if path.exists():
            raise DeviceError(f"{path} exists already. Give the file another name.")
        return f"Visits written to {path}: {export.write(self.desk.clinic.worklist.between(self._first.value), path)}"
