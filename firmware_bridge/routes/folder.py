"""A camera's export folder, on this computer or on a network share. Its files are only ever read."""

import os
import queue
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from firmware_bridge.errors import BridgeError
from firmware_bridge.formats.files import is_clutter
from firmware_bridge.routes.folder_intake import Intake
from firmware_bridge.routes.folder_ledger import Ledger, Stamp
from firmware_bridge.routes.folder_patrol import ROUND_SECONDS, Patrol
from firmware_bridge.settings import FolderSettings
from firmware_bridge.source import Source
from firmware_bridge.spool import Spool

_BUSY_TICK = 0.05
_Events = queue.SimpleQueue[tuple[float, events.FileSystemEvent]]


class FolderSource(Source):
    route = "folder"

    def __init__(self, settings: FolderSettings, spool: Spool) -> None:
        super().__init__(spool)
        self._settings, self._root = settings, settings.path
        self._created = time.time()
        self._checked = 0.0

    def _serve(self) -> None:
        identity = identify_folder(self._root)
        if self.spool.folder.resolve().is_relative_to(self._root.resolve()):
            raise BridgeError("The export folder holds the station's own data. Choose another folder.")
        with closing(Ledger(self.spool.folder / "folder.db", self._root)) as ledger, self._events() as inbox:
            intake = Intake(
                self._root, self.spool, ledger, self._settings.settle_seconds, self._settings.grade_existing
            )
            patrol, unmounted = self._survey(ledger, intake, identity)
            next_round = 0.0
            while not self._stopping.is_set():
                self._take_events(inbox, intake)
                if time.monotonic() >= next_round:
                    now = time.time()
                    if identify_folder(self._root) != identity:
                        return  # A share was mounted or unmounted here.
                    patrol.round()
                    next_round = time.monotonic() + ROUND_SECONDS
                    if not (intake.pending or unmounted):
                        self._checked = ledger.checked = now
                if intake.pending:
                    intake.work(ROUND_SECONDS)
                    unmounted = False
                self._report_progress(intake, patrol, unmounted)

    def _survey(self, ledger: Ledger, intake: Intake, identity: str) -> tuple[Patrol, bool]:
        """List the whole folder. Also returns whether it looks like the bare mount point of the one watched before."""
        present: dict[str, Stamp] | None = {}

        def found(path: str, stamp: Stamp, earliest: float) -> None:
            if present is not None:
                present[path] = stamp
            elif path not in intake.pending and not ledger.covers(path, stamp):
                intake.notice(path, earliest)

        earliest = max(self._checked, ledger.checked)
        patrol = Patrol(str(self._root), earliest, found)
        patrol.survey()
        files, present = present or {}, None
        replaced = ledger.identity != identity
        old: dict[str, Stamp] = {}
        if ledger.is_new and not self._settings.grade_existing:
            now = time.time()
            old = {path: stamp for path, stamp in files.items() if not self._created < stamp.changed <= now}
            earliest = ledger.checked = self._created
        elif replaced and ledger.is_empty() and not self._settings.grade_existing:  # The share was not mounted then.
            old = {path: stamp for path, stamp in files.items() if stamp.modified < ledger.since}
        unmounted = replaced and not files and not ledger.is_empty()
        if not unmounted:
            ledger.identity = identity
        ledger.record(old.items(), old=True)
        intake.left_alone = len(old)
        for path, stamp in files.items():
            if path not in old:
                found(path, stamp, earliest)
        return patrol, unmounted

    @contextmanager
    def _events(self) -> Iterator[_Events]:
        """What the kernel says about writers on this computer. The patrol finds the rest."""
        inbox: _Events = queue.SimpleQueue()

        class Handler(events.FileSystemEventHandler):
            def dispatch(self, event: events.FileSystemEvent) -> None:
                inbox.put((time.time(), event))

        observer = Observer()
        kinds = [events.FileCreatedEvent, events.FileModifiedEvent, events.FileClosedEvent, events.FileMovedEvent]
        with suppress(OSError):  # Such as more subfolders than the system's limit on watches.
            observer.schedule(Handler(), str(self._root), recursive=True, event_filter=kinds)
            observer.start()
        try:
            yield inbox
        finally:
            observer.stop()

    def _take_events(self, inbox: _Events, intake: Intake) -> None:
        """Wait for one tick, or while idle until something happens."""
        if intake.pending:
            self._stopping.wait(_BUSY_TICK)
        with suppress(queue.Empty):
            when, event = inbox.get(block=not intake.pending, timeout=ROUND_SECONDS)
            while True:
                _apply(event, when, intake)
                when, event = inbox.get_nowait()

    def _report_progress(self, intake: Intake, patrol: Patrol, unmounted: bool) -> None:
        files = [file for path, file in intake.pending.items() if not is_clutter(path.rpartition(os.sep)[2])]
        if trouble := next((file.trouble for file in files if file.trouble), None):
            self._report("down", f"A new file cannot be copied from the export folder: {trouble}.")
        elif unmounted:
            self._report("down", f"{self._root} has been replaced by an empty folder. Is the share mounted?")
        elif files:
            self._report("receiving", f"Waiting for {len(files)} file(s) to be written.")
        else:
            detail = f"Watching {self._root}."
            if intake.left_alone:
                detail += f" {intake.left_alone:,} older file(s) were left alone; `retriage import` grades them."
            if patrol.closed:
                detail += f" {len(patrol.closed)} subfolder(s) cannot be opened."
            self._report("ready", detail)


def _apply(event: events.FileSystemEvent, when: float, intake: Intake) -> None:
    path = os.fsdecode(event.src_path)
    if event.is_directory:
        return
    if event.event_type == events.EVENT_TYPE_MOVED:
        before = intake.pending.pop(path, None)
        file = intake.notice(os.fsdecode(event.dest_path), when)
        file.began, file.writing = (before.began, before.writing or False) if before else (when, False)
    elif event.event_type == events.EVENT_TYPE_CREATED:
        file = intake.notice(path, when)
        if file.writing is None:  # The patrol may have seen it first, and could only guess the time.
            file.began, file.writing = when, False
    elif event.event_type in (events.EVENT_TYPE_MODIFIED, events.EVENT_TYPE_CLOSED):
        file = intake.notice(path, when)
        file.writing, file.next_try = event.event_type == events.EVENT_TYPE_MODIFIED, 0


def identify_folder(path: Path) -> str:
    """Something that changes when another folder, or a share, takes this one's place."""
    try:
        status = path.stat()
        os.scandir(path).close()
    except OSError as error:
        raise BridgeError(f"Cannot open {path}: {error.strerror}. Check the folder, or its network share.") from error
    return f"{status.st_dev}:{status.st_ino}"
