"""A dialog that saves in a worker, and stays open with the reason if it cannot."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path
from typing import ClassVar, TypeVar

from textual import events, work

from ui.tui.desk import FAILURES, Desk
from ui.tui.screens.dialog import Dialog
from ui.tui.widgets.field import Box
from ui.tui.widgets.key_bar import Key

T = TypeVar("T")


class Form(Dialog[bool]):
    """Dismissed with True once saved."""

    KEYS: ClassVar[tuple[Key, ...]] = (("Enter", "Save"), ("↑↓", "Move"), ("Esc", "Cancel"))
    WAIT: ClassVar[str] = ""

    def __init__(self, desk: Desk, heading: str) -> None:
        super().__init__(heading)
        self.desk = desk
        self.busy = False
        self.boxes: dict[str, Box] = {}

    def save(self) -> str | None:
        """Runs in a thread. May return a line to announce."""
        raise NotImplementedError

    def typed(self, name: str) -> str:
        return self.boxes[name].value.strip()

    def path(self, name: str) -> Path:
        return Path(os.path.expanduser(self.typed(name))).absolute()  # noqa: PTH111 (pathlib raises for "~typo")

    def on_mount(self) -> None:
        self.boxes.update({str(box.id): box for box in self.query(Box)})

    def on_key(self, event: events.Key) -> None:
        if event.key in ("up", "down", "enter"):  # before the scrolling body, or a box, takes them
            event.stop()
            self.press(event.key)

    def press(self, key: str) -> None:
        if key == "up":
            self.focus_previous()
        elif key == "down":
            self.focus_next()
        elif empty := [box for box in self.boxes.values() if box.required and box.focusable and not box.value.strip()]:
            self.say("Fill this in first." if empty[0].has_focus else "", fault=empty[0].has_focus)
            empty[0].focus()
        else:
            self.submit()

    def action_cancel(self) -> None:
        if not self.busy:  # or nobody would learn how it ended
            self.leave()

    def submit(self) -> None:
        self.attempt(self.save, self.saved, self.WAIT)

    def saved(self, announcement: str | None) -> None:
        if announcement:
            self.app.notify(announcement, markup=False)
        self.leave(True)

    def attempt(self, job: Callable[[], T], then: Callable[[T], None], wait: str = "") -> None:
        if not self.busy:
            self.busy = True
            self.say(wait)
            self._attempt(job, then)

    @work
    async def _attempt(self, job: Callable[[], T], then: Callable[[T], None]) -> None:
        try:
            result = await asyncio.to_thread(job)
        except FAILURES as error:
            self.say(str(error), fault=True)
        else:
            then(result)
        finally:
            self.busy = False
