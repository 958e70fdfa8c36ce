"""Pick one line."""

from collections.abc import Sequence
from typing import TypeVar

from textual.app import ComposeResult
from textual.widgets import OptionList

from ui.tui.screens.dialog import Dialog
from ui.tui.widgets.menu import Menu

T = TypeVar("T")


class Choice(Dialog[T]):
    KEYS = (("↑↓", "Move"), ("Enter", "Choose"), ("Esc", "Cancel"))

    def __init__(self, heading: str, options: Sequence[tuple[str, T]]) -> None:
        super().__init__(heading)
        self._options = options

    def body(self) -> ComposeResult:
        yield Menu([label for label, _ in self._options])

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.leave(self._options[event.option_index][1])
