"""Which files of an export folder have been dealt with. Paths are kept as hashes, since they name patients."""

import hashlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from firmware_bridge import disk

_SCHEMA = """
CREATE TABLE IF NOT EXISTS folders (path BLOB PRIMARY KEY, since REAL, identity TEXT);
CREATE TABLE IF NOT EXISTS files (
    path BLOB PRIMARY KEY, folder BLOB, name BLOB, old INTEGER, size INTEGER, modified REAL, changed REAL, inode REAL
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS old_files ON files (size, modified) WHERE old;
"""
_SAME_OLD_FILE = """
SELECT modified - :modified FROM files
WHERE old AND size = :size AND modified BETWEEN :modified - 7200 AND :modified + 7200
AND (inode = :inode OR name = :name)
"""


class Stamp(NamedTuple):
    size: int
    modified: float
    changed: float
    inode: float
    """A float, because some shares use all 64 bits and SQLite's integers are signed."""

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        return cls(status.st_size, status.st_mtime, status.st_ctime, float(status.st_ino))


class Ledger:
    """Nothing is forgotten when a file goes, so a share may drop out and return."""

    def __init__(self, database: Path, root: Path) -> None:
        self._db = disk.open_database(database, _SCHEMA)
        self._root = _key(str(root))
        row = self._db.execute("SELECT since, identity FROM folders WHERE path = ?", (self._root,)).fetchone()
        self.is_new = row is None
        self.since: float = row[0] if row else time.time()
        """When the folder was first watched."""
        self.identity: str | None = row[1] if row else None

    def is_empty(self) -> bool:
        return self._db.execute("SELECT 1 FROM files WHERE folder = ?", (self._root,)).fetchone() is None

    def covers(self, path: str, stamp: Stamp) -> bool:
        """Whether this file was delivered as it now is, or is an old one, perhaps renamed, copied or restamped."""
        row = self._db.execute(
            "SELECT old, size, modified, changed FROM files WHERE path = ?", (_key(path),)
        ).fetchone()
        if row and not row[0]:
            return bool(row[1:] == stamp[:3])
        if row and row[1:3] == stamp[:2]:
            return True
        values = {**stamp._asdict(), "name": _key(path.rpartition(os.sep)[2])}
        # Shares and FAT disks move every time by whole half hours when the clocks change.
        return any(shift % 1800 == 0 for (shift,) in self._db.execute(_SAME_OLD_FILE, values))

    def record(self, files: Iterable[tuple[str, Stamp]], old: bool = False) -> None:
        rows = ((_key(path), self._root, _key(path.rpartition(os.sep)[2]), old, *stamp) for path, stamp in files)
        with self._db:
            self._db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
            folder = self._root, self.since, self.identity
            self._db.execute("INSERT OR REPLACE INTO folders VALUES (?, ?, ?)", folder)

    def close(self) -> None:
        self._db.close()


def _key(path: str) -> bytes:
    return hashlib.blake2b(os.fsencode(path), digest_size=12).digest()
