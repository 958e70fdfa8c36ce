"""An encrypted backup."""

from pathlib import Path

from textual.app import ComposeResult

from device.errors import DeviceError
from ui.tui.desk import Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.text import Text


class Backup(Form):
    WAIT = "Backing up…"

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk, "Back up the station")

    def body(self) -> ComposeResult:
        path = Path(self.desk.folder or "~") / f"retriage-{self.desk.clinic.cases.now():%Y-%m-%d}.backup"
        yield Text("Put it on another disk. Without the passphrase, nobody can restore it.", classes="note")
        yield Field("File", Box(path, id="file", required=True))
        yield Field("Passphrase", Box(id="first", required=True, password=True))
        yield Field("Again", Box(id="second", required=True, password=True))

    def save(self) -> str:
        from device.backup import back_up

        passphrase, path = self.boxes["first"].value, self.path("file")
        if passphrase != self.boxes["second"].value:
            raise DeviceError("The two passphrases differ.")
        back_up(self.desk.clinic.store, path, passphrase)
        return f"Backed up to {path}."
