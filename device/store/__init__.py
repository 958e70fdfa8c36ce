"""The station's SQLite database and image files: all that the station and its screen share."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar

from filelock import FileLock
from sqlite_utils import Database

from device.errors import DamagedError, DeviceError, StoreError
from device.home import Home
from device.keys import Keys
from device.store.images import Images
from device.store.schema import migrations

Parameters = Sequence[Any] | dict[str, Any]
T = TypeVar("T")


class Store:
    """Safe to share between threads: each gets its own connection."""

    def __init__(self, home: Home) -> None:
        self.home = home.create()
        self.images = Images(home.images)
        self.state = State(self)
        self._local = threading.local()
        with FileLock(home.root / "open.lock", mode=0o600), self._explained():
            if home.restoring.exists():
                raise StoreError("A restore did not finish. Run `retriage restore` again.")
            # The key is made after the database, so a key alone means that the records were lost.
            if not (home.database.exists() and home.database.stat().st_size):
                if any(home.keys.glob("*.key")):
                    raise StoreError(f"The database {home.database} is missing. Run `retriage restore` on a backup.")
                home.database.touch(mode=0o600)
            self.db.enable_wal()
            known = {migration.name for migration in migrations.pending(Database(memory=True, execute_plugins=False))}
            if any(migration.name not in known for migration in migrations.applied(self.db)):
                raise DeviceError(f"{home.database} was written by a newer release. Upgrade Retriage.")
            migrations.apply(self.db)
            self.keys = Keys.load(home, create=not self.value("SELECT 1 FROM cases LIMIT 1"))

    @property
    def db(self) -> Database:
        if not hasattr(self._local, "db"):
            connection = sqlite3.connect(self.home.database, timeout=60)
            for pragma in ("synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
                connection.execute(f"PRAGMA {pragma}")
            self._local.db = Database(connection, execute_plugins=False)
        db: Database = self._local.db
        return db

    def close(self) -> None:
        """Close this thread's connection."""
        if hasattr(self._local, "db"):
            self._local.db.close()
            del self._local.db

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        """Nests. A writer takes the lock at once, since SQLite does not wait when a reader turns into a writer."""
        with self._explained():
            if self.db.conn.in_transaction:
                with self.db.atomic() if write else nullcontext():
                    yield
                return
            self.db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield
                self.db.commit()
            finally:
                self.db.rollback()

    def execute(self, sql: str, parameters: Parameters = ()) -> int:
        """Returns the number of rows changed."""
        with self._explained():
            return self.db.execute(sql, parameters).rowcount

    def rows(self, sql: str, parameters: Parameters = ()) -> list[sqlite3.Row]:
        with self._explained():
            cursor = self.db.conn.cursor()
            cursor.row_factory = sqlite3.Row
            return cursor.execute(sql, parameters).fetchall()

    def column(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        return [row[0] for row in self.rows(sql, parameters)]

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """None when there is no row."""
        return next(iter(self.column(sql, parameters)), None)

    def parsed(self, parse: Callable[[str], T], text: str) -> T:
        """SQLite keeps no checksums, so a garbled value shows only when it is read."""
        try:
            return parse(text)
        except ValueError as error:
            raise self._damaged() from error

    def verify(self) -> None:
        """Reads every page."""
        if self.value("PRAGMA quick_check(1)") != "ok":
            raise self._damaged()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise StoreError(f"Cannot use {self.home.database}: {error}. Check the disk and its free space.") from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise self._damaged() from error

    def _damaged(self) -> DamagedError:
        way_back = "Run `retriage restore` on a backup. With none, move its folder aside and start afresh."
        return DamagedError(f"{self.home.database} is damaged. {way_back}")


class State:
    """Small durable JSON values, by name."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def get(self, name: str, default: Any = None) -> Any:
        text = self._store.value("SELECT value FROM state WHERE name = ?", [name])
        return default if text is None else self._store.parsed(json.loads, text)

    def set(self, name: str, value: Any) -> None:
        self._store.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", [name, json.dumps(value)])
