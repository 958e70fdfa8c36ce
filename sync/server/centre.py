"""The centre's database and keys, on SQLite or PostgreSQL."""

import hmac
import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from sync.errors import SyncError
from sync.server import tables

MIGRATION_LOCK = 0x52455452


def now() -> datetime:
    return datetime.now(timezone.utc).replace(tzinfo=None)


def sqlite_url(folder: Path) -> str:
    return URL.create("sqlite", database=str(folder / "centre.db")).render_as_string()


class Centre:
    def __init__(self, url: str) -> None:
        """Opens the database, and creates or upgrades its tables."""
        self.engine = _engine(url)
        self._sqlite = self.engine.dialect.name == "sqlite"
        # SQLite makes a blocked writer sleep and poll, which starves it. A lock queues this process's writers.
        self._turn: AbstractContextManager[Any] = threading.Lock() if self._sqlite else nullcontext()
        try:
            with self.write() as db:
                self._migrate(db)
                db.execute(
                    self.insert(tables.secrets).on_conflict_do_nothing(), {"name": "root", "value": os.urandom(32)}
                )
                self._root: bytes = db.execute(select(tables.secrets.c.value)).scalar_one()
        except DBAPIError as error:
            raise SyncError(f"The centre's database cannot be opened: {str(error.orig).splitlines()[0]}") from error
        except CommandError as error:
            raise SyncError("The centre's database is from a newer release. Update Retriage.") from error

    def read(self) -> Connection:
        return self.engine.connect()

    @contextmanager
    def write(self, site: int | None = None) -> Iterator[Connection]:
        """A transaction. Those that name a site run one at a time for that site."""
        with self._turn, self.engine.begin() as db:
            if self._sqlite:
                db.exec_driver_sql("BEGIN IMMEDIATE")
            elif site is not None:
                db.execute(select(tables.sites.c.id).where(tables.sites.c.id == site).with_for_update(key_share=True))
            yield db

    def insert(self, table: Table) -> sqlite.Insert | postgresql.Insert:
        """An INSERT that takes ON CONFLICT."""
        return sqlite.insert(table) if self._sqlite else postgresql.insert(table)

    def mac(self, purpose: str, *subject: object) -> str:
        """Every key and seal is derived from the one secret."""
        return hmac.new(self._root, "\0".join(map(str, (purpose, *subject))).encode(), "sha256").hexdigest()

    @property
    def signing_key(self) -> Ed25519PrivateKey:
        return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(self.mac("bundle")))

    @property
    def public_key(self) -> str:
        return self.signing_key.public_key().public_bytes_raw().hex()

    def close(self) -> None:
        self.engine.dispose()

    def _migrate(self, db: Connection) -> None:
        if not self._sqlite:
            db.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", "sync.server:migrations")
        command.upgrade(config, "head")


def record(db: Connection, actor: str, action: str, subject: str = "") -> None:
    """Add a line to the audit trail."""
    db.execute(tables.audit.insert(), {"at": now(), "actor": actor, "action": action, "subject": subject})


def _engine(text: str) -> Engine:
    try:
        url = make_url(text)
    except (ArgumentError, ValueError) as error:
        raise SyncError("The database URL should look like postgresql://user:password@host/name.") from error
    options: dict[str, Any] = {"hide_parameters": True, "pool_size": 10, "max_overflow": 0, "pool_timeout": 120}
    if url.get_backend_name() in ("postgres", "postgresql"):
        try:
            return create_engine(url.set(drivername="postgresql+psycopg"), pool_pre_ping=True, **options)
        except ImportError as error:
            raise SyncError('PostgreSQL needs an extra: pip install ".[postgres]"') from error
    if url.get_backend_name() != "sqlite" or not url.database:
        raise SyncError("The database URL must start with postgresql:// or name a file after sqlite:///.")
    path = Path(url.database)
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
    engine = create_engine(url, connect_args={"timeout": 60, "isolation_level": None}, **options)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: Any) -> None:
        for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")

    return engine
