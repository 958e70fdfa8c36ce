"""A labelled line of a form."""

from textual.containers import HorizontalGroup
from textual.widget import Widget
from textual.widgets import Input

from ui.tui.widgets.text import Text


class Box(Input):
    def __init__(
        self, value: object = None, hint: str = "", *, id: str, required: bool = False, password: bool = False
    ) -> None:
        super().__init__("" if value is None else str(value), hint, id=id, password=password, compact=True)
        self.required = required
        self.cursor_blink = False


class Field(HorizontalGroup):
    def __init__(self, label: str, *controls: Widget, classes: str | None = None) -> None:
        super().__init__(Text(label, classes="label"), *controls, classes=classes)
