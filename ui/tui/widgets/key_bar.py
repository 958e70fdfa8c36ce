"""The keys that work now. One line of text, since Textual's Footer remounts a widget for each key."""

from collections.abc import Iterable

from textual.content import Content
from textual.style import Style

from ui.tui.widgets.text import Text

Key = tuple[str, str]
"""Its name, and what it does."""


class KeyBar(Text):
    def __init__(self, keys: Iterable[Key] = (), *, id: str | None = None) -> None:
        super().__init__(_line(keys), id=id)

    def show_keys(self, keys: Iterable[Key]) -> None:
        self.show(_line(keys))


def _line(keys: Iterable[Key]) -> Content:
    return Content("  ").join(_key(*key) for key in keys)


def _key(name: str, label: str) -> Content:
    key = {"Esc": "escape", "?": "question_mark"}.get(name, name.lower().replace("^", "ctrl+"))
    text = Content.assemble((name, "bold $text-accent"), f" {label}")
    return text.stylize(Style.from_meta({"@click": f"app.simulate_key({key!r})"})) if key.isascii() else text
