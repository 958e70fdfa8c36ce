"""Hands keys over one at a time, each once the last has had its effect.

Textual sends a key to whatever has the focus as it arrives, but acts on Enter, Space or an arrow only once that has
bubbled up. A scanner or a slow link delivers keys in bursts, so text would land in the box before, and a tick on the
symptom after.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from textual import events
from textual.app import App
from textual.command import CommandPalette
from textual.message_pump import MessagePump

PATIENCE_SECONDS = 10  # a widget that never answers must not take the keyboard with it


class Keyboard:
    def __init__(self, app: App[Any], deliver: Callable[[events.Event], Awaitable[None]]) -> None:
        self._app, self._deliver = app, deliver
        self._waiting: asyncio.Queue[events.Event] = asyncio.Queue()
        self.unanswered = 0

    def put(self, event: events.Event) -> None:
        self.unanswered += 1
        self._waiting.put_nowait(event)

    async def run(self) -> None:
        while True:
            event = await self._waiting.get()
            if isinstance(event, events.Key) and event.key == "enter":
                while any(isinstance(worker.node, CommandPalette) for worker in self._app.workers):
                    await asyncio.sleep(0.01)  # its top line is still that of an earlier search
            self._app.call_later(self._deliver, event)
            await _caught_up(self._app)
            await self._bubble()  # the key
            await self._bubble()  # what its binding posted, on the screen that it may have opened
            self.unanswered -= 1

    async def _bubble(self) -> None:
        for screen in self._app.screen_stack[-1:]:  # none is left once the app is closing
            for node in (screen.focused or screen).ancestors_with_self:
                await _caught_up(node)


async def _caught_up(pump: MessagePump) -> None:
    reached = asyncio.Event()
    if pump.call_later(reached.set):
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(reached.wait(), PATIENCE_SECONDS)
