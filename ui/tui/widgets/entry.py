"""The box that takes all typing on the main screen, so that an id can be scanned at any moment."""

from dataclasses import dataclass

from textual import events
from textual.message import Message
from textual.widgets import Input

_WHEN_EMPTY = ("left", "right", "question_mark")


class Entry(Input):
    @dataclass
    class Entered(Message):
        text: str

    @dataclass
    class Passed(Message):
        """A key that means something else while the box is empty."""

        key: str

    def __init__(self) -> None:
        super().__init__(compact=True, select_on_focus=False)
        self.cursor_blink = False

    def on_key(self, event: events.Key) -> None:
        # Not bindings: those are looked up out of step with a scanner's burst of characters.
        if event.key == "enter":
            self.post_message(self.Entered(self.value))
        elif event.key in _WHEN_EMPTY and not self.value:
            self.post_message(self.Passed(event.key))
        else:
            return
        event.stop()
        event.prevent_default()
