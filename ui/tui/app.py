"""Opens the store, sets the station up on its first run, keeps it running, and raises the alarm."""

import asyncio
import gc
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from rich.traceback import Traceback
from textual import events, work
from textual.app import App, SystemCommand
from textual.screen import Screen

from device.cases import local_time
from device.clinic import Clinic
from device.home import Home
from ui.tui.commands import COMMANDS
from ui.tui.desk import FAILURES, Desk, View
from ui.tui.keyboard import Keyboard
from ui.tui.screens.alarm import Alarm
from ui.tui.screens.backup import Backup
from ui.tui.screens.export import Export
from ui.tui.screens.help import Help
from ui.tui.screens.main import MainScreen
from ui.tui.screens.operator import Operator
from ui.tui.screens.settings.camera import CameraStep
from ui.tui.screens.settings.enrol import EnrolStep
from ui.tui.screens.settings.site import SiteStep
from ui.tui.screens.settings.step import Step
from ui.tui.screens.settings.storage import StorageStep
from ui.tui.screens.settings.table import TableStep
from ui.tui.screens.station import StationState

FIRST_RUN: tuple[type[Step], ...] = (SiteStep, TableStep, CameraStep, EnrolStep)
RESTART_SECONDS = 10


class RetriageApp(App[None]):
    TITLE = "Retriage"
    CSS_PATH = "app.tcss"
    ALLOW_SELECT = False

    def __init__(
        self,
        home: Path,
        start_station: Callable[[], None] | None = None,
        hint: str = "",
        now: Callable[[], datetime] = local_time,
    ) -> None:
        super().__init__()
        self.animation_level = "none"  # it costs most on the slowest links
        self.desk = Desk(Clinic(Home(home), now))
        self.desk.clinic.visits.doubt_open_visit(now().timestamp())
        self._first, self._hint = MainScreen.Loaded(self.desk.board(View()), self.desk.health()), hint
        self.keyboard = Keyboard(self, super().on_event)
        self._start_station = start_station
        self._next_start = 0.0
        self._alarm: Alarm | None = None
        self._acknowledged: object = None
        self._announced: set[str] = set()
        self._setting_up = not self._first.health.settings.is_set_up

    def get_default_screen(self) -> Screen[None]:
        self.main = MainScreen(self.desk, self._first, self._hint)
        return self.main

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self.keyboard.put(event)
        else:
            await super().on_event(event)

    def on_mount(self) -> None:
        self.run_worker(self.keyboard.run(), group="keyboard")
        if not self.is_headless:
            gc.freeze()  # a full collection would walk every imported module, and hold up a key for 100 ms
        if self._setting_up:
            self._set_up()

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        for command in COMMANDS if screen is self.main else ():
            if self.main.check_action(command.action, ()):
                title = f"{command.title} ({command.key_name})" if command.key else command.title
                yield SystemCommand(title, "", partial(self.run_action, command.action, self.main))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "command_palette" or self.screen is self.main

    @work
    async def _set_up(self) -> None:
        place = 0
        while 0 <= place < len(FIRST_RUN):
            step = FIRST_RUN[place](self.desk, await asyncio.to_thread(self.desk.settings), (place + 1, len(FIRST_RUN)))
            place += 1 if await self.push_screen_wait(step) else -1
        if place < 0:
            self.exit()
        self._setting_up = False

    def on_main_screen_loaded(self, loaded: MainScreen.Loaded) -> None:
        status, alarm = loaded.health.status, loaded.board.alarm
        # A board that was read before the acknowledgement still holds the same alarm.
        if alarm and self._alarm is None and alarm is not self._acknowledged:
            self._alarm, self._acknowledged = Alarm(self.desk, alarm, loaded.health.settings.site), alarm
            self.push_screen(self._alarm, self._alarm_closed)
        if not (status.running or self._setting_up) and time.monotonic() > self._next_start:
            self._next_start = time.monotonic() + RESTART_SECONDS
            if self._start_station:
                self._in_background(self._start_station)
        for notice in set(status.activity.notices) - self._announced:
            self._announced.add(notice)
            self.notify(notice, severity="warning", timeout=15, markup=False)

    def _fatal_error(self) -> None:
        """Textual's own report prints local variables, which hold patients' names."""
        self.panic(Traceback(show_locals=False))

    def _alarm_closed(self, _: object) -> None:
        self._alarm = None
        self.main.reload()

    @work(thread=True)
    def _in_background(self, job: Callable[[], object]) -> None:
        try:
            if (report := job()) is not None:
                self.notify(str(report), markup=False)
        except FAILURES as error:
            self.notify(str(error), severity="error", timeout=15, markup=False)

    def _edit(self, step: type[Step]) -> None:
        self.main.ask(step(self.desk, self.main.health.settings))

    def action_site(self) -> None:
        self._edit(SiteStep)

    def action_table(self) -> None:
        self._edit(TableStep)

    def action_camera(self) -> None:
        self._edit(CameraStep)

    def action_enrol(self) -> None:
        self._edit(EnrolStep)

    def action_storage(self) -> None:
        self._edit(StorageStep)

    def action_help(self) -> None:
        self.main.ask(Help())

    def action_station(self) -> None:
        self.main.ask(StationState(self.main.health))

    def action_operator(self) -> None:
        self.main.ask(Operator(self.desk))

    def action_export(self) -> None:
        self.main.ask(Export(self.desk))

    def action_backup(self) -> None:
        self.main.ask(Backup(self.desk))

    def action_fire(self) -> None:
        def fire() -> None:
            from firmware_bridge import trigger

            trigger.fire(self.desk.clinic.home.spool)

        self._in_background(fire)

    def action_sync(self) -> None:
        def sync() -> object:
            from sync.station import sync_once

            return sync_once(self.desk.clinic.home)

        self.notify("Syncing…", timeout=2)
        self._in_background(sync)
