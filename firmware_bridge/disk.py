"""Files and databases that outlast a power cut."""

import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from firmware_bridge.errors import BridgeError

_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"


def sync(path: Path) -> None:
    """Flush a file's content, or a folder's list of names."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def open_database(path: Path, schema: str, **options: Any) -> sqlite3.Connection:
    """Owner-only, and each commit is on disk when it returns."""
    with suppress(FileExistsError):  # Opening and closing a live database would drop this process's locks on it.
        path.touch(mode=0o600, exist_ok=False)
    db: sqlite3.Connection = sqlite3.connect(path, timeout=60, **options)
    db.executescript(_PRAGMAS + schema)
    sync(path.parent)
    return db


@contextmanager
def explained(database: Path, after_deleting: str) -> Iterator[None]:
    """A full or failing disk becomes `OSError`, and a damaged database says how to do without it."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(0, str(error)) from error
    except sqlite3.DatabaseError as error:
        if type(error) is not sqlite3.DatabaseError:
            raise
        raise BridgeError(f"{database} is damaged. Stop the station and delete it. {after_deleting}") from error
