"""The centre's database, on SQLite or PostgreSQL."""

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
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, func, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError

from device.home import Home
from sync.errors import SyncError
from sync.server import tables
from sync.server.safe import Safe

MIGRATION_LOCK = 0x52455452


def now() -> datetime:
    return datetime.now(timezone.utc).replace(tzinfo=None)


def default_folder() -> Path:
    return Home.locate().root / "centre"


def sqlite_url(folder: Path) -> str:
    return URL.create("sqlite", database=str(folder / "centre.db")).render_as_string()


class Centre:
    def __init__(self, url: str, folder: Path | None = None) -> None:
        """Opens the database, and creates or upgrades its tables. `folder` is the safe's, unless SQLite has one."""
        self.engine = _engine(url)
        self._sqlite = self.engine.dialect.name == "sqlite"
        self.safe = Safe(Path(self.engine.url.database or "").parent if self._sqlite else folder or default_folder())
        # SQLite makes a blocked writer sleep and poll, which starves it. A lock queues this process's writers.
        self._turn: AbstractContextManager[Any] = threading.Lock() if self._sqlite else nullcontext()
        try:
            with self.write() as db:
                self._migrate(db)
                if not _secret(db, "root"):
                    made = {"root": os.urandom(32), "public key": self.safe.new_signing_key()}
                    db.execute(tables.secrets.insert(), [{"name": name, "value": made[name]} for name in made])
                self._root = _secret(db, "root")
                self._revoke_again(db)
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
        """Seals, form tokens and the keys for files all derive from one secret."""
        return hmac.new(self._root, "\0".join(map(str, (purpose, *subject))).encode(), "sha256").hexdigest()

    @property
    def public_key(self) -> str:
        """Stations check bundles with it. Its private half is in the safe."""
        with self.read() as db:
            return _secret(db, "public key").hex()

    def replace_signing_key(self) -> None:
        with self.write() as db:
            self._replace_signing_key(db)

    def scrub(self) -> None:
        """SQLite zeroes deleted rows in the database, but they linger in its log until this."""
        if self._sqlite:
            with self._turn, self.read() as db:
                db.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self.engine.dispose()

    def _replace_signing_key(self, db: Connection) -> None:
        self.safe.revoke(_secret(db, "public key").hex())
        db.execute(tables.secrets.update().filter_by(name="public key").values(value=self.safe.new_signing_key()))
        db.execute(tables.releases.delete())
        db.execute(tables.release_chunks.delete())
        record(db, "administrator", "replaced the signing key")

    def _revoke_again(self, db: Connection) -> None:
        """A restored database may be from before a code was used, or a station, password or key was shut out."""
        devices, invites, reviewers = tables.devices, tables.invites, tables.reviewers
        unused = select(invites.c.code_hash).where(invites.c.token_hash.is_(None))
        for code in filter(self.safe.is_revoked, db.scalars(unused).all()):
            db.execute(invites.delete().filter_by(code_hash=code))
        for token in filter(
            self.safe.is_revoked, db.scalars(select(devices.c.token_hash).where(~devices.c.revoked)).all()
        ):
            db.execute(devices.update().filter_by(token_hash=token).values(revoked=True))
        for password in filter(self.safe.is_revoked, db.scalars(select(reviewers.c.password_hash)).all()):
            db.execute(reviewers.delete().filter_by(password_hash=password))
        if self.safe.is_revoked(_secret(db, "public key").hex()):
            self._replace_signing_key(db)

    def _migrate(self, db: Connection) -> None:
        if not self._sqlite:
            db.execute(select(func.pg_advisory_xact_lock(MIGRATION_LOCK)))
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", "sync.server:migrations")
        command.upgrade(config, "head")


def record(db: Connection, actor: str, action: str, subject: str = "") -> None:
    """Add a line to the audit trail."""
    db.execute(tables.audit.insert(), {"at": now(), "actor": actor, "action": action, "subject": subject})


def _secret(db: Connection, name: str) -> bytes:
    return db.scalar(select(tables.secrets.c.value).filter_by(name=name)) or b""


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
