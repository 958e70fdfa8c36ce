"""Text that is never read as markup, and is redrawn only when it changes."""

from collections.abc import Iterable

from textual.content import Content
from textual.widgets import Static


class Text(Static):
    def __init__(self, text: str | Content = "", *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(text, markup=False, id=id, classes=classes)
        self.auto_links = False
        self._shown = Content(text) if isinstance(text, str) else text

    def show(self, text: str | Content) -> None:
        content = Content(text) if isinstance(text, str) else text
        if not content.is_same(self._shown):
            self._shown = content
            self.update(content, layout=self.styles.is_auto_height or self.styles.is_auto_width)

    def show_lines(self, lines: Iterable[str | Content]) -> None:
        """With no lines it takes no room."""
        content = Content("\n").join(line for line in lines if line)
        self.show(content)
        self.display = bool(content)
