"""How long images are kept."""

from textual.app import ComposeResult

from device.errors import DeviceError
from ui.tui.screens.settings.step import Step
from ui.tui.widgets.field import Box, Field
from ui.tui.widgets.text import Text


class StorageStep(Step):
    NAME = "Disk space"

    def body(self) -> ComposeResult:
        storage = self.settings.storage
        yield Text("Older images are deleted, unless still queued or under review. Results are kept.", classes="note")
        yield Field("Keep images, days", Box(storage.keep_images_days, "blank keeps them for ever", id="days"))
        yield Field("Warn below, GB", Box(f"{storage.warn_below_gb:g}", id="warn", required=True))

    def save(self) -> None:
        try:
            days, warn = int(self.typed("days")) if self.typed("days") else None, float(self.typed("warn"))
        except ValueError as error:
            raise DeviceError("Write both as plain numbers, such as 365 and 5.") from error
        self.store(storage={"keep_images_days": days, "warn_below_gb": warn})
