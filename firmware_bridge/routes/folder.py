"""A camera's export folder, on this computer or on a network share. Its files are only ever read."""

import os
import queue
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from firmware_bridge import disk, uptime
from firmware_bridge.errors import BridgeError
from firmware_bridge.formats.files import is_clutter
from firmware_bridge.routes.folder_intake import Intake, Pending
from firmware_bridge.routes.folder_ledger import Ledger, Stamp
from firmware_bridge.routes.folder_patrol import ROUND_SECONDS, Patrol, Sighting
from firmware_bridge.settings import FolderSettings
from firmware_bridge.source import Source
from firmware_bridge.spool import Spool

_BUSY_TICK = 0.03
_MOST_YIELDS = 10
_News = queue.SimpleQueue[tuple[float, events.FileSystemEvent] | list[Sighting] | Exception]


class FolderSource(Source):
    route = "folder"

    def __init__(self, settings: FolderSettings, spool: Spool) -> None:
        super().__init__(spool)
        self._settings, self._root = settings, settings.path
        self._created = time.time()

    def _serve(self) -> None:
        identity = identify_folder(self._root)
        if self.spool.folder.resolve().is_relative_to(self._root.resolve()):
            raise BridgeError("The export folder holds the station's own data. Choose another folder.")
        news: _News = queue.SimpleQueue()
        local_writes = threading.Event()
        with ExitStack() as stack:
            database = self.spool.folder / "folder.db"
            stack.enter_context(disk.explained(database, "Then run `retriage import` on the exports since."))
            ledger = stack.enter_context(closing(Ledger(database, self._root)))
            intake = Intake(self._settings, self.spool, ledger)
            stack.enter_context(_kernel_events(self._root, news, local_writes))
            patrol = Patrol(str(self._root), self.spool.folder)
            unmounted = self._take_stock(patrol.survey(), ledger, intake, identity)
            stack.enter_context(_patrolling(patrol, news, local_writes))
            while not self._stopping.is_set():
                self._report_progress(intake, patrol, unmounted)
                self._take_news(news, intake)
                if identify_folder(self._root) != identity:
                    return  # A share was mounted or unmounted here.
                if intake.pending:
                    intake.work(ROUND_SECONDS)
                    unmounted = False

    def _take_stock(self, files: list[Sighting], ledger: Ledger, intake: Intake, identity: str) -> bool:
        """Tell history from news. Returns whether this looks like the bare mount point of the folder watched before."""
        replaced, now = ledger.identity != identity, time.time()
        old: dict[str, Stamp] = {}
        if ledger.is_new and not self._settings.grade_existing:
            old = {path: stamp for path, stamp, _ in files if not self._created < stamp.changed <= now}
        elif replaced and ledger.is_empty() and not self._settings.grade_existing:  # The share was not mounted then.
            old = {path: stamp for path, stamp, _ in files if stamp.modified < ledger.since}
        unmounted = replaced and not files and not ledger.is_empty()
        if files or ledger.is_new:  # A bare mount point must not pass for the share.
            ledger.identity = identity
        ledger.record(old.items(), old=True)
        intake.left_alone = len(old)
        for path, stamp, earliest in files:
            if path not in old and not ledger.covers(path, stamp):
                intake.notice(path, earliest)
        return unmounted

    def _take_news(self, news: _News, intake: Intake) -> None:
        """Wait for one tick, or while idle until there is news."""
        if intake.pending:
            self._stopping.wait(_BUSY_TICK)
        with suppress(queue.Empty):
            item = news.get(block=not intake.pending, timeout=2 * ROUND_SECONDS)
            while True:
                if isinstance(item, Exception):
                    raise item
                if isinstance(item, list):
                    for path, _, earliest in item:
                        intake.notice(path, earliest)
                else:
                    _apply(*item, intake)
                item = news.get_nowait()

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
            if closed := len(patrol.closed):
                detail += f" {closed} subfolder(s) cannot be opened."
            self._report("warning" if closed or intake.flooded else "ready", detail)


@contextmanager
def _kernel_events(root: Path, news: _News, local_writes: threading.Event) -> Iterator[None]:
    """What writers on this computer do. The patrol finds the rest."""

    class Handler(events.FileSystemEventHandler):
        def dispatch(self, event: events.FileSystemEvent) -> None:
            news.put((uptime.now(), event))
            local_writes.set()

    observer = Observer()
    kinds = [events.FileCreatedEvent, events.FileModifiedEvent, events.FileClosedEvent, events.FileMovedEvent]
    with suppress(OSError):  # Such as more subfolders than the system's limit on watches.
        observer.schedule(Handler(), str(root), recursive=True, event_filter=kinds)
        observer.start()
    try:
        yield
    finally:
        observer.stop()


@contextmanager
def _patrolling(patrol: Patrol, news: _News, local_writes: threading.Event) -> Iterator[None]:
    """No finished file should wait while a vast folder is listed. So this has a thread, and yields to local writes."""
    done = threading.Event()

    def run() -> None:
        try:
            while not done.wait(ROUND_SECONDS):
                for _ in range(_MOST_YIELDS):
                    if local_writes.is_set():
                        local_writes.clear()
                        done.wait(0.5)
                news.put(patrol.round())
        except Exception as error:
            news.put(error)

    threading.Thread(target=run, name="camera-patrol", daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _apply(when: float, event: events.FileSystemEvent, intake: Intake) -> None:
    path = os.fsdecode(event.src_path)
    if event.is_directory:
        return
    if event.event_type == events.EVENT_TYPE_MOVED:
        file = intake.pending[os.fsdecode(event.dest_path)] = intake.pending.pop(path, Pending(when))
        file.stamp, file.writing = None, bool(file.writing)
        return
    file = intake.notice(path, when)
    if event.event_type == events.EVENT_TYPE_CREATED:
        if file.writing is None:  # The patrol may have seen it first, and could only guess the time.
            file.began, file.writing = when, False
    elif event.event_type == events.EVENT_TYPE_CLOSED:
        file.writing, file.next_try, file.closed_size = False, 0, _size(path)
    elif event.event_type == events.EVENT_TYPE_MODIFIED:
        # Before watchdog 7, which needs Python 3.11, setting a closed file's time is reported as a write.
        file.writing = file.writing or file.closed_size is None or file.closed_size != _size(path)


def _size(path: str) -> int:
    """-1 for a file that has gone."""
    try:
        return Path(path).stat().st_size
    except OSError:
        return -1


def identify_folder(path: Path) -> str:
    """Something that changes when another folder, or a share, takes this one's place."""
    try:
        status = path.stat()
        os.scandir(path).close()
    except OSError as error:
        raise BridgeError(f"Cannot open {path}: {error.strerror}. Check the folder, or its network share.") from error
    return f"{status.st_dev}:{status.st_ino}"
