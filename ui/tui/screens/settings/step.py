"""A form that is also a step of the first run."""

from typing import ClassVar

from device.settings import Settings
from ui.tui.desk import Desk
from ui.tui.screens.form import Form
from ui.tui.widgets.key_bar import KeyBar


class Step(Form):
    NAME: ClassVar[str]

    def __init__(self, desk: Desk, settings: Settings, place: tuple[int, int] | None = None) -> None:
        super().__init__(desk, "Setting up, {} of {}: {}".format(*place, self.NAME) if place else self.NAME)
        self.settings, self._place = settings, place

    def on_mount(self) -> None:
        if self._place:
            escape = "Quit" if self._place[0] == 1 else "Back"
            self.query_one(KeyBar).show_keys([*self.KEYS[:-1], ("Esc", escape)])

    def store(self, **sections: object) -> None:
        self.desk.settings().changed(**sections).save(self.desk.clinic.home)
