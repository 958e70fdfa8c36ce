"""A tick box. Textual's Checkbox always draws its cross, and tells on from off by colour alone."""

from typing import ClassVar

from textual.binding import BindingType
from textual.content import Content
from textual.reactive import reactive
from textual.widget import Widget


class Tick(Widget, can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [("space", "tick", "Tick")]
    value = reactive(False)

    def __init__(self, label: str, *, id: str) -> None:
        super().__init__(id=id)
        self._label = label

    def render(self) -> Content:
        return Content(f"{'>' if self.has_focus else ' '} [{'x' if self.value else ' '}] {self._label}")

    def action_tick(self) -> None:
        self.value = not self.value

    def on_click(self) -> None:
        self.action_tick()
