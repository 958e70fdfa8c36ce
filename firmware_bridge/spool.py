"""Files that have arrived and are not yet graded. A sender is acknowledged only once its file is in here."""

import shutil
import sqlite3
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, Literal

from firmware_bridge import disk, uptime
from firmware_bridge.capture import Capture
from firmware_bridge.errors import BridgeError
from firmware_bridge.formats.heyex_export import companions, pack
from firmware_bridge.formats.signatures import telling_extension
from firmware_bridge.limits import check_bytes

Route = Literal["folder", "dicom", "serial", "import"]

MAX_CRASHES = 4
"""Power cuts count too, and they come in runs."""
ABANDONED_AFTER = 24 * 3600
"""Seconds after which a transfer that was never finished is deleted."""

_SCHEMA = """
CREATE TABLE IF NOT EXISTS waiting (
    digest TEXT UNIQUE NOT NULL, route TEXT NOT NULL, name TEXT NOT NULL, began TEXT NOT NULL,
    eye TEXT, patient_id TEXT, crashes INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE IF NOT EXISTS seen (digest TEXT PRIMARY KEY) WITHOUT ROWID;
"""
_KNOWN = "SELECT 1 FROM waiting WHERE digest = :digest UNION SELECT 1 FROM seen WHERE digest = :digest"


@dataclass(frozen=True)
class Origin:
    route: Route
    name: str
    """The file's name or the sender's, for the technician. It may name the patient."""
    began: float
    """The earliest that the transfer can have begun, by `uptime`."""
    eye: Literal["R", "L"] | None = None
    patient_id: str | None = None


@dataclass(frozen=True)
class Arrival:
    digest: str
    """SHA-256 of the file."""
    path: Path
    origin: Origin
    crashes: int = 0
    """How often it was taken before, and neither finished nor put back."""

    @property
    def hopeless(self) -> bool:
        """It keeps taking the station down: record it as unreadable without opening it."""
        return self.crashes >= MAX_CRASHES

    def label(self, capture: Capture) -> Capture:
        """Add what the sender said beside the file. Where they disagree, the technician is to be asked."""
        eyes = {capture.eye, self.origin.eye} - {None}
        patients = {text.casefold(): text for text in (capture.patient_id, self.origin.patient_id) if text}
        patient = " or ".join(patients.values()) or None  # Two ids match no visit.
        return replace(capture, eye=eyes.pop() if len(eyes) == 1 else None, patient_id=patient)


class Spool:
    """Any thread or process may add. One consumer takes. A full or failing disk raises `OSError`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.incoming, self._files = folder, folder / "incoming", folder / "waiting"
        self._database = folder / "spool.db"
        self._lock, self._added = threading.Lock(), threading.Event()
        self._taken: set[str] = set()
        try:
            for place in (folder, self.incoming, self._files):
                place.mkdir(mode=0o700, parents=True, exist_ok=True)
            disk.sync(folder.parent)
            with self._explained():
                self._db = disk.open_database(self._database, _SCHEMA, check_same_thread=False, isolation_level=None)
            self._sweep()
        except OSError as error:
            raise BridgeError(f"Cannot keep captures in {folder}: {error.strerror}.") from error

    def add(self, path: Path, origin: Origin) -> bool:
        """Copy a file in. False if the same content has come before; `UnreadableError` if it is too large."""
        with self.draft() as draft:
            copy_export(path, draft)
            return self.adopt(Path(draft.name), origin)

    @contextmanager
    def draft(self, name: str = "") -> Iterator[IO[bytes]]:
        """A file to fill, flush and `adopt`. It is deleted otherwise. `name` is that of the original."""
        with tempfile.NamedTemporaryFile(dir=self.incoming, suffix=telling_extension(name), delete=False) as file:
            try:
                yield file
            finally:
                Path(file.name).unlink(missing_ok=True)

    def adopt(self, path: Path, origin: Origin) -> bool:
        """Move a finished file in from `incoming`. It survives a power cut once this returns."""
        digest = disk.sha256(path)
        path.chmod(0o600)
        disk.sync(path)
        with self._transaction() as db:
            if db.execute(_KNOWN, {"digest": digest}).fetchone():
                path.unlink()
                return False
            path.replace(self._path(digest, origin.name))
            disk.sync(self._files)
            name = origin.name.encode(errors="replace").decode()  # File names need not be Unicode.
            row = (digest, origin.route, name, uptime.dumps(origin.began), origin.eye, origin.patient_id)
            db.execute("INSERT INTO waiting VALUES (?, ?, ?, ?, ?, ?, 0)", row)
        self._added.set()
        return True

    def knows(self, digest: str) -> bool:
        with self._transaction() as db:
            return db.execute(_KNOWN, {"digest": digest}).fetchone() is not None

    def take(self, timeout: float = 0) -> Arrival | None:
        """The oldest file. It counts as having crashed the station until `finish` or `put_back` is called."""
        self._added.clear()
        return self._next() or (self._next() if self._added.wait(timeout) else None)

    def finish(self, arrival: Arrival, remember: bool = True) -> None:
        """Call once the result is stored. Without `remember`, the same content is let in again."""
        with self._transaction() as db:
            db.execute("DELETE FROM waiting WHERE digest = ?", (arrival.digest,))
            if remember:
                db.execute("INSERT OR IGNORE INTO seen VALUES (?)", (arrival.digest,))
            self._taken.discard(arrival.digest)
        with self._transaction() as db:  # The file outlives its row, unless it has come again meanwhile.
            if not db.execute("SELECT 1 FROM waiting WHERE digest = ?", (arrival.digest,)).fetchone():
                arrival.path.unlink(missing_ok=True)
        with self._lock, suppress(sqlite3.OperationalError):
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The log still holds the file's name.
        self._drop_abandoned()

    def put_back(self, arrival: Arrival) -> None:
        """Grading stopped through no fault of the file, such as a shutdown or a full disk."""
        self._taken.discard(arrival.digest)
        with self._transaction() as db:
            db.execute("UPDATE waiting SET crashes = ? WHERE digest = ?", (arrival.crashes, arrival.digest))

    def forget(self) -> None:
        """Let in again all that has been finished, as after a restore, when its result may be gone."""
        with self._transaction() as db:
            db.execute("DELETE FROM seen")

    def waiting(self) -> list[Arrival]:
        """Oldest first, with any that is being graded."""
        with self._explained(), self._lock:
            return [self._arrival(*row) for row in self._db.execute("SELECT * FROM waiting ORDER BY rowid")]

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _next(self) -> Arrival | None:
        with self._transaction() as db:
            rows = db.execute("SELECT * FROM waiting ORDER BY rowid LIMIT ?", (len(self._taken) + 1,)).fetchall()
            arrival = next((self._arrival(*row) for row in rows if row[0] not in self._taken), None)
            if arrival is None:
                return None
            db.execute("UPDATE waiting SET crashes = crashes + 1 WHERE digest = ?", (arrival.digest,))
        self._taken.add(arrival.digest)
        return arrival

    def _arrival(self, digest: str, route: Route, name: str, began: str, *columns: Any) -> Arrival:
        origin = Origin(route, name, uptime.loads(began), *columns[:-1])
        return Arrival(digest, self._path(digest, origin.name), origin, columns[-1])

    def _path(self, digest: str, name: str) -> Path:
        return self._files / (digest + telling_extension(name))

    def _sweep(self) -> None:
        """Delete what a crash left: files that were never acknowledged, or were already graded."""
        with self._transaction() as db:
            if not db.execute("PRAGMA user_version").fetchone()[0]:  # A new list: the files may be an old one's.
                rows = [(path.stem, f"Recovered{path.suffix}") for path in self._files.iterdir()]
                db.executemany("INSERT OR IGNORE INTO waiting VALUES (?, 'import', ?, '', NULL, NULL, 0)", rows)
                db.execute("PRAGMA user_version = 1")
            waiting = {digest for (digest,) in db.execute("SELECT digest FROM waiting")}
            for path in self._files.iterdir():
                if path.stem not in waiting:
                    path.unlink()
        self._drop_abandoned()

    def _drop_abandoned(self) -> None:
        for path in self.incoming.iterdir():
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime > ABANDONED_AFTER:
                    path.unlink()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._explained(), self._lock, self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield self._db

    def _explained(self) -> AbstractContextManager[None]:
        return disk.explained(self._database, "The files that it listed then go to the tray.")


def copy_export(path: Path, out: IO[bytes]) -> None:
    """A Heidelberg XML file is packed with its pictures. Any other is copied as it is."""
    check_bytes(path.stat().st_size)
    if pictures := companions(path):
        pack(path, pictures, out)
    else:
        with path.open("rb") as source:
            shutil.copyfileobj(source, out, 1 << 20)
    out.flush()
