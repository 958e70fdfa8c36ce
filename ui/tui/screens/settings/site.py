"""The clinic, and where it sends patients."""

from textual.app import ComposeResult

from ui.tui.screens.settings.step import Step
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.text import Text

_LABELS = {"name": "Clinic's name", "hospital": "Referral hospital", "emergency_phone": "Emergency phone"}


class SiteStep(Step):
    NAME = "The clinic"

    def body(self) -> ComposeResult:
        yield Text("These go on every letter, and on the screen in an emergency.", classes="note")
        for name, label in _LABELS.items():
            yield Field(label, Box(getattr(self.settings.site, name), id=name, required=True))

    def save(self) -> None:
        self.store(site={name: self.typed(name) for name in _LABELS})
