"""Something to read."""

from collections.abc import Iterable

from textual.app import ComposeResult
from textual.content import Content

from ui.tui.screens.dialog import Dialog
from ui.tui.widgets.text import Text


class Reader(Dialog[None]):
    KEYS = (("↑↓", "Scroll"), ("Esc", "Close"))

    def __init__(self, heading: str, lines: Iterable[str | Content]) -> None:
        super().__init__(heading)
        self._text = Content("\n").join(lines)

    def body(self) -> ComposeResult:
        yield Text(self._text)

    def on_mount(self) -> None:
        body = self.query_one("#body")
        body.can_focus = True
        body.focus()
