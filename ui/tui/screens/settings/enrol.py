"""Joins a centre, if the clinic has one."""

from textual.app import ComposeResult

from ui.tui.screens.settings.step import Step
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.text import Text


class EnrolStep(Step):
    NAME = "The eye centre (optional)"
    WAIT = "Asking the centre…"

    def body(self) -> ComposeResult:
        note = "A centre's specialists review flagged visits. With no centre yet, leave it all blank and press Enter."
        yield Text(note, classes="note")
        yield Field("Centre's address", Box("", "https://…", id="url"))
        yield Field("One-time code", Box("", "from the centre", id="code"))
        yield Field("Certificate file", Box("", "only if the centre gave you a ca.pem", id="ca"))

    def press(self, key: str) -> None:
        for name in ("url", "code"):
            self.boxes[name].required = any(map(self.typed, self.boxes))
        super().press(key)

    def save(self) -> str | None:
        if not self.typed("url"):
            return None
        from sync.station import enrol

        ca = self.path("ca") if self.typed("ca") else None
        return f"Enrolled as {enrol(self.desk.clinic.home, self.typed('url'), self.typed('code'), ca)}."
