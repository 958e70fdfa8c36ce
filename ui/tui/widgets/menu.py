"""Lines to choose from. None is chosen at first, so that a scanner's Enter chooses nothing."""

from collections.abc import Sequence

from textual.content import Content
from textual.widgets import OptionList


class Menu(OptionList):
    def __init__(self, labels: Sequence[str] = ()) -> None:
        self._labels: Sequence[str] = ()
        super().__init__(compact=True)
        self.show(labels)

    def show(self, labels: Sequence[str]) -> None:
        self._labels = ()
        self.set_options([Content(f"  {label}") for label in labels])
        self.highlighted, self._labels = None, labels

    def watch_highlighted(self, highlighted: int | None) -> None:
        super().watch_highlighted(highlighted)
        for index, label in enumerate(self._labels):
            prompt = Content(f"{'>' if index == highlighted else ' '} {label}")
            if prompt != self.get_option_at_index(index).prompt:
                self.replace_option_prompt_at_index(index, prompt)
