"""Reads what the main screen shows. Everything here blocks, so it runs in workers."""

import getpass
from dataclasses import dataclass, replace
from datetime import date, tzinfo
from typing import Literal, get_args

from device.clinic import Clinic
from device.errors import DeviceError
from device.settings import Settings
from device.status import Status, status
from device.visit import Visit
from device.worklist import Counts
from firmware_bridge.errors import BridgeError
from models.errors import ModelError
from sync.errors import SyncError
from sync.link import Link

Tab = Literal["visit", "today", "reviews", "referrals", "tray", "search"]
TABS: tuple[Tab, ...] = get_args(Tab)

FAILURES = (BridgeError, DeviceError, ModelError, SyncError, OSError)
"""Shown to the technician in one line. None of them may close the screen."""


@dataclass(frozen=True)
class View:
    tab: Tab = "visit"
    chosen: str | None = None
    """A case picked from a list. With none, the Visit tab shows the open visit."""
    query: str = ""


@dataclass(frozen=True)
class Board:
    view: View
    today: date
    counts: Counts
    """Its tray leaves out what is on offer to the open visit."""
    current: Visit | None
    shown: Visit | None
    rows: list[Visit]
    alarm: Visit | None
    stray: Visit | None
    """The latest capture in the tray, unless it is on offer to the open visit."""


@dataclass(frozen=True)
class Health:
    status: Status
    link: Link | None
    settings: Settings
    signed: bool
    table_problem: str | None
    zone: tzinfo | None


class Desk:
    def __init__(self, clinic: Clinic) -> None:
        self.clinic = clinic
        self.operator = ""
        """Not kept over a restart, so that nothing is recorded in the name of yesterday's technician."""
        self.folder = ""
        """Where letters were last copied to."""
        self._version: object = None
        self._boards: dict[Tab, Board] = {}

    @property
    def signature(self) -> str:
        """Who the audit trail credits with an act that asks for no name."""
        return self.operator or f"login {getpass.getuser()}"

    def settings(self) -> Settings:
        return Settings.load(self.clinic.home)

    def health(self) -> Health:
        clinic, settings = self.clinic, self.settings()
        signed = clinic.table().signed is not None
        state, link = status(clinic, settings.storage), Link.load(clinic.store)
        return Health(state, link, settings, signed, clinic.table.problem, clinic.cases.now().tzinfo)

    def board(self, view: View) -> Board:
        """The same object for as long as nothing has changed."""
        cases = self.clinic.cases
        with self.clinic.store.transaction(write=False):
            today = cases.now().date()
            if (version := (cases.changes(), today, self.clinic.table().hash)) != self._version:
                self._version, self._boards = version, {}
            if view.tab not in self._boards or self._boards[view.tab].view != view:
                self._boards[view.tab] = self._read(view, today)
        return self._boards[view.tab]

    def _read(self, view: View, today: date) -> Board:
        worklist, current = self.clinic.worklist, self.clinic.visits.current()
        chosen = self.clinic.cases.find(view.chosen) if view.chosen else None
        if chosen and not (chosen.intake or chosen.captures):  # it has left the tray
            chosen = None
        counts = worklist.counts()
        offered = {capture.id for capture in current.offered} if current else set()
        latest = self.clinic.cases.where("in_tray ORDER BY since DESC LIMIT ?", len(offered) + 1)
        stray = next((case for case in latest if case.id not in offered), None)
        return Board(
            view=view,
            today=today,
            counts=replace(counts, tray=counts.tray - len(offered)),
            current=current,
            shown=chosen or current or (stray if stray and stray.day == today else None),
            rows=self._rows(view),
            alarm=next(iter(worklist.alarms(1)), None),
            stray=stray,
        )

    def _rows(self, view: View) -> list[Visit]:
        worklist = self.clinic.worklist
        match view.tab:
            case "visit":
                return []
            case "today":
                return worklist.today()
            case "reviews":
                return worklist.reviews()
            case "referrals":
                return worklist.referrals()
            case "tray":
                return worklist.tray()
            case "search":
                return worklist.search(view.query)
