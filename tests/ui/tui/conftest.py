import asyncio
import inspect
import shutil
import time
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest
from syrupy.extensions.single_file import SingleFileSnapshotExtension, WriteMode
from textual import events
from textual.keys import _character_to_key

from device.lock import exclusive
from tests.clinic_day import Day
from ui.tui.app import RetriageApp
from ui.tui.widgets.picture import Picture

PATIENCE = 60


class Terminal:
    """What the technician has: keys, and the characters on the screen with no colour."""

    def __init__(self, app, pilot):
        self.app, self._pilot = app, pilot

    @property
    def text(self):
        return "".join(f"{strip.text.rstrip()}\n" for strip in self.app.screen._compositor.render_strips())

    async def press(self, *keys):
        for key in keys:
            await self.burst(key)

    async def burst(self, *keys):
        """With no pause between them, as a slow link delivers them."""
        for key in keys:
            self.app.post_message(events.Key(key, " " if key == "space" else None))
        await self._drain()

    async def type(self, text, *then):
        """All at once, as a scanner does."""
        for character in text:
            self.app.post_message(events.Key(_character_to_key(character), character))
        await self.press(*then)

    async def until(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline, self.text
            await asyncio.sleep(0.03)
        await self._drain()

    async def sees(self, *phrases):
        await self.until(lambda: self.shows(*phrases))

    def shows(self, *phrases):
        text = self.text
        return all(phrase in text for phrase in phrases)

    async def back(self):
        """Wait until the main screen is on top, and shows what the store holds."""
        main = self.app.main
        version = self.app.desk.clinic.cases.changes
        await self.until(
            lambda: (
                self.app.screen is main
                and not any(worker.group == "writes" for worker in self.app.workers)
                and main.board is self.app.desk._boards.get(main.view.tab)
                and main.board.view == main.view
                and self.app.desk._version[0] == version()
            )
        )

    async def open_visit(self, patient):
        await self.type(patient, "enter")
        await self.sees("Ask whether the patient has")
        await self.press("enter")
        await self.back()

    async def command(self, words):
        await self.press("ctrl+p")
        await self.sees("Search for commands")
        palette = self.app.screen
        await self.type(words, "enter")
        await self.until(lambda: self.app.screen is not palette)

    async def still(self):
        await self.until(lambda: not any(picture.loading_frame for picture in self.app.screen.query(Picture)))
        before = None
        while before != self.text:  # a layout can take several frames to settle
            before = self.text
            for _ in range(3):
                await self._pilot.pause(0.02)
        return before

    async def _drain(self):
        while (self.app.message_queue_size or self.app.keyboard.unanswered) and self.app.return_code is None:
            await asyncio.sleep(0.001)
        await self._pilot._wait_for_screen(PATIENCE)


class TextSnapshot(SingleFileSnapshotExtension):
    file_extension = "txt"
    _write_mode = WriteMode.TEXT


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    if not inspect.iscoroutinefunction(test := pyfuncitem.obj):
        return None
    asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
    return True


@pytest.fixture
def snapshot(snapshot):
    return snapshot.use_extension(TextSnapshot)


@pytest.fixture
def day(home):
    return Day(home).set_up()


@pytest.fixture
def running(day):
    """A station that holds the lock and has reported, and grades nothing."""
    cameras = [{"route": "folder", "condition": "ready", "detail": "Watching /exports."}]
    day.clinic.store.state.set("activity", {"backend": "openvino:CPU", "bundle": "1.0", "cameras": cameras})
    with exclusive(day.clinic.home):
        yield


@pytest.fixture
def terminal(day, monkeypatch):
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=120 * 10**9))

    @asynccontextmanager
    async def start(size=(80, 24), notifications=False, **options):
        app = RetriageApp(day.clinic.home.root, now=day.clock, **options)
        async with app.run_test(size=size, notifications=notifications) as pilot:
            yield Terminal(app, pilot)

    return start
