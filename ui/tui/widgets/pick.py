"""One of a few values, on one line."""

from collections.abc import Mapping
from typing import ClassVar, Generic, TypeVar

from textual.binding import BindingType
from textual.content import Content
from textual.message import Message
from textual.style import Style
from textual.widget import Widget

T = TypeVar("T")


class Pick(Widget, Generic[T], can_focus=True):
    BINDINGS: ClassVar[list[BindingType]] = [("left", "step(-1)", "Previous"), ("right,space", "step(1)", "Next")]

    class Changed(Message):
        pass

    def __init__(self, labels: Mapping[T, str], value: T) -> None:
        super().__init__()
        self.auto_links = False
        self._labels, self.value = labels, value

    def render(self) -> Content:
        return Content("  ").join(
            Content.styled(f"({'•' if value == self.value else ' '}) {label}", "bold" * (value == self.value)).stylize(
                Style.from_meta({"@click": f"choose({index})"})
            )
            for index, (value, label) in enumerate(self._labels.items())
        )

    def action_step(self, by: int) -> None:
        self.action_choose((list(self._labels).index(self.value) + by) % len(self._labels))

    def action_choose(self, index: int) -> None:
        self.value = list(self._labels)[index]
        self.refresh()
        self.post_message(self.Changed())
