"""What was found in one eye, and how far to trust it."""

from collections.abc import Iterator, Sequence

from textual.app import ComposeResult
from textual.containers import VerticalGroup
from textual.content import Content

from device import wording
from device.assessment import RETAKES
from device.store.images import Images
from device.visit import EyeState, Stored
from ui.tui.widgets.picture import Picture
from ui.tui.widgets.text import Text

_LOOKS: dict[wording.Kind, str] = {
    "finding": "bold",
    "clear": "bold $text-success",
    "failure": "bold $text-warning",
    "detail": "",
    "flag": "$text-warning",
}


class EyePanel(VerticalGroup):
    def __init__(self, images: Images, *, id: str) -> None:
        super().__init__(id=id)
        self._picture = Picture(images, cropped=True)
        self._words = Text(classes="words")

    def compose(self) -> ComposeResult:
        yield self._words
        yield self._picture

    def show(self, title: str, captures: Sequence[Stored], state: EyeState | None, with_picture: bool) -> None:
        ordered = wording.by_importance(captures)
        if self.border_title != title:
            self.border_title = title
        self._words.show_lines(_lines(ordered, state))
        pictured = next((capture for capture in ordered if capture.has_image), None) if with_picture else None
        self._picture.display = pictured is not None
        self._picture.show(pictured)


def _lines(captures: Sequence[Stored], state: EyeState | None) -> Iterator[Content]:
    if state and state.state == "missing":
        yield Content.styled("MISSING: not imaged", "bold $text-warning")
    elif state and state.state == "retake":
        yield Content.styled(f"RETAKE: {state.failures} of {RETAKES} tries failed", "bold $text-warning")
    elif state and state.state == "ungradable":
        yield Content.styled(f"UNGRADABLE. Tries: {state.failures}", "bold $text-warning")
    for capture in captures:
        if capture.result.status == "graded" or state is None:
            yield Content.styled(f"{wording.kind_of(capture.result)}, {capture.received_at:%H:%M}", "$foreground-muted")
            for kind, text in wording.describe(capture.result):
                yield Content.styled(text, _LOOKS[kind])
