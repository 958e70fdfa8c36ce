"""The frame that every dialog shares."""

from typing import ClassVar, TypeVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen

from ui.tui.widgets.key_bar import Key, KeyBar
from ui.tui.widgets.text import Text

T = TypeVar("T")


class Dialog(ModalScreen[T | None]):
    BINDINGS: ClassVar[list[BindingType]] = [("escape", "cancel", "Cancel")]
    KEYS: ClassVar[tuple[Key, ...]] = (("Esc", "Close"),)

    def __init__(self, heading: str) -> None:
        super().__init__()
        self.heading, self.message = Text(heading, id="heading"), Text(id="message")
        self._leaving: tuple[T | None] | None = None

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(id="dialog"):
            yield self.heading
            with VerticalScroll(id="body", can_focus=False):
                yield from self.body()
            with Vertical(id="foot"):
                yield self.message
                yield KeyBar(self.KEYS)

    def say(self, message: str, fault: bool = False) -> None:
        self.message.show(Content.styled(f"! {message}", "bold $text-error") if fault else message)

    def reopen(self, heading: str) -> None:
        """Readies an installed dialog to be shown again."""
        self._leaving = None
        self.heading.show(heading)
        self.say("")

    def leave(self, result: T | None = None) -> None:
        """Textual dismisses only the top screen, and an emergency can come up over any dialog: wait for that."""
        if self._leaving is None:
            self._leaving = (result,)
            self.on_screen_resume()

    def on_screen_resume(self) -> None:
        if self._leaving and self.app.screen is self:
            self.dismiss(*self._leaving)

    def action_cancel(self) -> None:
        self.leave()
