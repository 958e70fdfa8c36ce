"""Makes the letter and the slip, then gets them onto paper or a memory stick."""

import shutil
import subprocess
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from device import wording
from device.errors import DeviceError
from device.visit import Visit
from ui.tui.desk import Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.text import Text

if TYPE_CHECKING:
    from device.letters.papers import Papers

_PRINT_SECONDS = 30


class Letter(Form):
    KEYS = (("F4", "Print both"), ("Enter", "Copy to the folder"), ("Esc", "Close"))
    BINDINGS: ClassVar[list[BindingType]] = [("f4", "print", "Print")]

    def __init__(self, desk: Desk, visit: Visit) -> None:
        super().__init__(desk, f"Letter and slip for {wording.who(visit.intake) if visit.intake else ''}")
        self._visit = visit
        self.papers: Papers | None = None

    def body(self) -> ComposeResult:
        yield Text(id="made", classes="note")
        yield Field("Copy to folder", Box(self.desk.folder, "such as a memory stick", id="folder", required=True))

    def on_mount(self) -> None:
        self.attempt(self._make, self._made, "Making the letter…")

    def save(self) -> str:
        letter, _ = self._current().copy_to(self.path("folder"))
        self.desk.folder = self.typed("folder")
        return f"The letter and slip are in {letter.parent}."

    def action_print(self) -> None:
        self.attempt(self._send, self.saved, "Sending to the printer…")

    def _make(self) -> "Papers":
        from device.letters.papers import make

        return make(self.desk.clinic, self._visit.id, self.desk.signature)

    def _made(self, papers: "Papers") -> None:
        self.papers = papers
        todo = [f"The visit is not complete. {step}" for step in self._visit.assessment.todo[:1]]
        lines = [f"They are ready, in {papers.letter.parent}", papers.letter.name, papers.slip.name, *todo]
        self.query_one("#made", Text).show_lines(lines)
        self.say(papers.warning or "", fault=bool(papers.warning))

    def _current(self) -> "Papers":
        """Made again if the visit has changed while this dialog was open."""
        if (
            self.papers is None
            or not self.papers.letter.exists()
            or self.desk.clinic.cases.get(self._visit.id).letter_void
        ):
            self.papers = self._make()
        return self.papers

    def _send(self) -> str:
        if not shutil.which("lp"):
            raise DeviceError("No printer is set up on this computer. Copy the files to a folder instead.")
        papers = self._current()
        try:
            subprocess.run(["lp", papers.letter, papers.slip], check=True, capture_output=True, timeout=_PRINT_SECONDS)
        except subprocess.SubprocessError as error:
            raise DeviceError("The printer did not take them. Check that it is on, and is the default.") from error
        return "The letter and slip were sent to the printer."
