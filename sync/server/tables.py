"""The centre's tables. Everything that a request needs is here, so that any worker can answer any request."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Date,
    DateTime,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()
Serial = BigInteger().with_variant(Integer, "sqlite")


def _id() -> Column[int]:
    return Column("id", Serial, primary_key=True)


def _site(primary_key: bool = False) -> Column[int]:
    return Column("site", Serial, ForeignKey("sites.id"), nullable=False, primary_key=primary_key, autoincrement=False)


def _key(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(name: str, kind: Any = Text, unique: bool = False) -> Column[Any]:
    return Column(name, kind, nullable=False, unique=unique)


secrets = Table("secrets", metadata, _key("name"), _required("value", LargeBinary))

sites = Table("sites", metadata, _id(), _required("name"), _required("folded", unique=True))

invites = Table(
    "invites", metadata, _key("code_hash"), _site(), _required("expires", DateTime), Column("token_hash", Text)
)

devices = Table(
    "devices",
    metadata,
    _key("id"),
    _site(),
    _required("token_hash", unique=True),
    _required("revoked", Boolean),
    _required("last_contact", DateTime),
    Column("backlog", Integer),
    Column("set_aside", Integer),
    Column("bundle", Text),
    Column("clock_days", Integer),
)

receipts = Table("receipts", metadata, _key("device"), _key("receipt"))

revisions = Table(
    "revisions",
    metadata,
    _id(),
    _site(),
    _required("revision"),
    Column("parent", Text),
    _required("uid"),
    _required("body"),
    Index("revisions_once", "site", "revision", unique=True),
    Index("revisions_of_case", "site", "uid"),
)

# The newest revision of each case, in the columns that the pages sort and count by.
cases = Table(
    "cases",
    metadata,
    _id(),
    _site(),
    _required("uid"),
    _required("head"),
    Column("patient", Text),
    _required("day", Date),
    _required("state"),
    _required("rank", Integer),
    _required("due", Date),
    _required("consent", Boolean),
    _required("basis"),
    Column("wanted", Text),  # why a specialist should look: "flagged" or "spot check"
    Column("verdict", Text),  # the one in force
    _required("waiting", Boolean),
    _required("received", DateTime),
    _required("captures", Integer),
    _required("ungradable", Integer),
    _required("flagged", Integer),
    Index("cases_once", "site", "uid", unique=True),
    Index("cases_queue", "waiting", "rank", "due", "id"),
    Index("cases_of_patient", "site", "patient"),
    Index("cases_recent", "day", "site", "captures", "ungradable", "flagged"),
    Index("cases_by_rank", "rank", "received"),
)

verdicts = Table(
    "verdicts",
    metadata,
    _site(primary_key=True),
    _key("revision"),
    _required("uid"),
    _required("basis"),
    _required("written", DateTime),
    _required("body"),
    Index("verdicts_of_case", "site", "uid"),
)

# What waits for a site's devices. A cursor is random, since ids repeat after a restore.
mail = Table(
    "mail",
    metadata,
    _id(),
    _site(),
    _required("cursor", unique=True),
    Column("uid", Text),
    Column("body", Text),
    Index("mail_of_site", "site", "id"),
)

erased = Table("erased", metadata, _site(primary_key=True), _key("uid"))

chunks = Table(
    "chunks",
    metadata,
    _site(primary_key=True),
    _key("capture"),
    _key("start", Integer),
    _required("sha256"),
    _required("data", LargeBinary),
)

# By case as well, because consent is a visit's: a restored device may file the same capture twice.
images = Table(
    "images",
    metadata,
    _site(primary_key=True),
    _key("uid"),
    _key("capture"),
    _required("body"),
    _required("data", LargeBinary),
    Index("images_of_capture", "site", "capture"),
)

releases = Table(
    "releases",
    metadata,
    _key("issued", BigInteger),
    _required("version"),
    _required("bundle"),
    _required("sha256"),
    _required("size", BigInteger),
)

release_chunks = Table("release_chunks", metadata, _key("start", BigInteger), _required("data", LargeBinary))

reviewers = Table("reviewers", metadata, _key("folded"), _required("name"), _required("password_hash"))

sessions = Table(
    "sessions",
    metadata,
    _key("token_hash"),
    Column("reviewer", Text, ForeignKey("reviewers.folded", ondelete="CASCADE"), nullable=False),
    _required("expires", DateTime),
)

attempts = Table(
    "attempts", metadata, _id(), _required("subject"), _required("at", DateTime), Index("attempts_by", "subject")
)

audit = Table(
    "audit", metadata, _id(), _required("at", DateTime), _required("actor"), _required("action"), _required("subject")
)

alerts = Table("alerts", metadata, _key("subject"), _required("at", DateTime), _required("delivered", Boolean))
