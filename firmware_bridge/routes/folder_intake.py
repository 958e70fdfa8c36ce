"""Files that have been noticed in an export folder, until each is finished and in the spool."""

import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firmware_bridge.errors import UnreadableError
from firmware_bridge.formats.completeness import ends_in_zeros, is_complete
from firmware_bridge.formats.files import is_clutter
from firmware_bridge.formats.heyex_export import companions, looks_like_part
from firmware_bridge.formats.signatures import HEYEX_XML, OVERSIZE_NOTE, identify
from firmware_bridge.limits import MAX_BYTES
from firmware_bridge.routes.folder_ledger import Ledger, Stamp
from firmware_bridge.settings import FolderSettings
from firmware_bridge.spool import Origin, Spool, copy_export

QUIET_SECONDS = 0.1
"""After a writer on this computer has closed the file."""
LARGE_BYTES = 8 * 1024**2
"""A closed file above this size is copied during its quiet time. No picture of a Heidelberg export is so large."""
PATIENCE_SECONDS = 30.0
"""A file that stays unfinished for this long is passed on, to be reported as unreadable."""
RETRY_SECONDS = 1.0
FLOOD = 100
"""More files than this at once, all older than the watch, are an archive that someone moved in."""
DAY = 86400


@dataclass(slots=True)
class Pending:
    began: float
    stamp: Stamp | None = None
    changed: float = 0.0
    """When `stamp` last changed, by the monotonic clock."""
    next_try: float = 0.0
    writing: bool | None = None
    """None when its writer cannot be seen, as on a share."""
    closed_size: int | None = None
    trouble: str = ""
    parts: Sequence[Path] = ()


class Intake:
    def __init__(self, settings: FolderSettings, spool: Spool, ledger: Ledger) -> None:
        self._settings, self._spool, self._ledger = settings, spool, ledger
        self.pending: dict[str, Pending] = {}
        self.left_alone = 0
        self.flooded = False
        """The latest files were taken for an archive. They may be a backlog from a camera whose date is wrong."""
        self._indexes: dict[Path, str] = {}
        """For each picture of a Heidelberg export, the XML file that lists it."""
        self._flood_until = 0.0

    def notice(self, path: str, earliest: float) -> Pending:
        return self.pending.setdefault(path, Pending(earliest))

    def work(self, seconds: float) -> None:
        """Deliver what is ready, oldest first, for about so long."""
        started = time.monotonic()
        self._restamp()
        self._leave_floods()
        unread = self._read_indexes()
        deadline = time.monotonic() + max(seconds, 5 * (time.monotonic() - started))  # A backlog is dear to restamp.
        for name, file in sorted(self.pending.items(), key=lambda item: item[1].stamp.modified if item[1].stamp else 0):
            if time.monotonic() > deadline:
                break
            if name not in self.pending or file.stamp is None or time.monotonic() < file.next_try:
                continue
            try:
                if self._try(Path(name), file, file.stamp, unread):
                    self._ledger.record([(name, file.stamp)])
                    del self.pending[name]
            except OSError as error:
                file.trouble, file.next_try = str(error.strerror), time.monotonic() + RETRY_SECONDS

    def _restamp(self) -> None:
        for name, file in list(self.pending.items()):
            try:
                status = Path(name).stat()
            except (FileNotFoundError, NotADirectoryError):
                del self.pending[name]
                continue
            except OSError as error:
                file.stamp, file.trouble = None, str(error.strerror)
                continue
            if (stamp := Stamp.of(status)) != file.stamp:
                file.stamp, file.changed = stamp, time.monotonic()
                file.next_try, file.trouble, file.parts = 0, "", ()
                if not stat.S_ISREG(status.st_mode) or self._ledger.covers(name, stamp):
                    del self.pending[name]

    def _read_indexes(self) -> list[Path]:
        """Note the pictures of Heidelberg XML exports. Returns the XML files that are too unfinished to list theirs."""
        unread = []
        for name, file in self.pending.items():
            if name.lower().endswith(".xml") and not file.parts:
                file.parts = companions(path := Path(name))
                self._indexes |= dict.fromkeys(file.parts, name)
                with suppress(OSError):
                    unread += [path] if not file.parts and identify(path) is HEYEX_XML else []
        return unread

    def _leave_floods(self) -> None:
        if self._settings.grade_existing:
            return
        limit = self._ledger.since - DAY
        antiques = [
            (name, file.stamp) for name, file in self.pending.items() if file.stamp and file.stamp.modified < limit
        ]
        if len(antiques) > (0 if time.monotonic() < self._flood_until else FLOOD):
            self._flood_until = time.monotonic() + 5
            self._ledger.record(antiques, old=True)
            self.left_alone += len(antiques)
            self.flooded = True
            for name, _ in antiques:
                del self.pending[name]

    def _try(self, path: Path, file: Pending, stamp: Stamp, unread: list[Path]) -> bool:
        """Whether the file has now been dealt with."""
        quiet = time.monotonic() - file.changed
        settling = self._settings.settle_seconds if file.writing is None else QUIET_SECONDS
        if quiet < settling and not (file.closed_size == stamp.size > LARGE_BYTES):
            return False
        if path in self._indexes:
            self._prolong(self._indexes[path], file)
            return True
        relative = path.relative_to(self._settings.path)
        if any(map(is_clutter, relative.parts)):  # Kept for a while, for the time at which it began, until renamed.
            return quiet > PATIENCE_SECONDS
        if quiet < PATIENCE_SECONDS and not self._is_finished(path, file, quiet, unread):
            file.next_try = time.monotonic() + min(quiet, RETRY_SECONDS)
            return False
        # Stamped before they are packed, so that a picture which grows meanwhile is noticed again.
        parts = [(str(part), Stamp.of(part.stat())) for part in file.parts if part.is_file()]
        with self._spool.draft() as draft:
            try:
                copy_export(path, draft)
            except UnreadableError:
                draft.write(OVERSIZE_NOTE + repr(stamp).encode())
                draft.flush()
            time.sleep(max(file.changed + settling - time.monotonic(), 0))
            if Stamp.of(path.stat()) != stamp:
                return False
            self._spool.adopt(Path(draft.name), Origin("folder", str(relative), file.began))
        self.flooded = False
        if parts:
            self._ledger.record(parts)
        for name, _ in parts:
            self.pending.pop(name, None)
        return True

    def _prolong(self, index: str, part: Pending) -> None:
        """An export is unfinished for as long as its pictures keep coming, even if it was given up on."""
        with suppress(FileNotFoundError):
            export = self.pending.setdefault(index, Pending(part.began, Stamp.of(Path(index).stat())))
            export.changed = max(export.changed, part.changed)

    def _is_finished(self, path: Path, file: Pending, quiet: float, unread: list[Path]) -> bool:
        if file.writing:
            return False
        if looks_like_part(path.name) or any(index.parent == path.parent for index in unread):
            return False  # It may turn out to be listed in an XML file.
        if path.stat().st_size > MAX_BYTES:
            return True
        return is_complete(path) and not (
            file.writing is None and quiet < 5 * self._settings.settle_seconds and ends_in_zeros(path)
        )
