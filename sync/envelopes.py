"""The wire schema, version 1. The same envelopes travel over HTTPS and in a file."""

import gzip
import hashlib
import zlib
from datetime import date
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NaiveDatetime

from device.outbound.records import Count, Digest, Id, SealedVerdict, ShortDigest, Tombstone

MAX_RECORDS = 500
MAX_PACKED = 4 * 2**20
MAX_UNPACKED = 32 * 2**20
CHUNK = 2**16
"""Bytes of a picture in one request: what a cut connection can cost."""
MAX_CHUNK = 2**20


class Envelope(BaseModel):
    """Unknown fields are ignored, so that either end can be updated first."""

    model_config = ConfigDict(frozen=True)


class Application(Envelope):
    code: str = Field(max_length=64)
    token: Digest
    """Chosen by the device, so that it can ask again when the answer is lost."""


class Welcome(Envelope):
    site: str
    device: Id
    public_key: Digest
    """Ed25519, for bundles."""
    parcel_key: Digest


class Health(Envelope):
    backlog: Count = 0
    set_aside: Count = 0
    bundle: ShortDigest | None = None
    today: date | None = None


class Batch(Envelope):
    nonce: ShortDigest
    receipts: list[ShortDigest] = Field([], max_length=10_000)
    """The device's latest receipts: one, unless answers have also come by file."""
    cursor: ShortDigest | None = None
    health: Health = Health()
    records: list[dict[str, Any]] = Field([], max_length=MAX_RECORDS)
    """Checked one by one, so that a bad record fails alone."""


class Offer(Envelope):
    """The bundle that the centre last published."""

    version: str
    issued: int
    sha256: Digest
    size: int


class Reply(Envelope):
    nonce: ShortDigest
    """The batch's own, which a captive portal or a cache cannot produce."""
    site: str
    time: NaiveDatetime
    stored: list[Id] = []
    rejected: dict[Id, str] = {}
    lacking: list[Id] = []
    """Captures of these cases whose pictures the centre does not hold, though it may have acknowledged them."""
    receipt: ShortDigest | None = None
    """Covers `stored` and the verdicts in `mail`."""
    replaces: list[ShortDigest] = []
    """The batch's receipts, for which the new one now stands."""
    known: list[ShortDigest] | None = None
    """Every receipt that the centre holds, when the batch named one that it does not: it has been restored."""
    mail: list[Annotated[SealedVerdict | Tombstone, Field(discriminator="kind")]] = []
    cursor: ShortDigest | None = None
    more: bool = False
    offer: Offer | None = None


class Progress(Envelope):
    held: int = Field(ge=0)
    """Bytes of a blob that the centre has."""


def pack(envelope: BaseModel) -> bytes:
    empty = {name for name, value in envelope if value in (None, [], {})}
    return gzip.compress(envelope.model_dump_json(exclude=empty).encode(), 6, mtime=0)


def unpack(body: bytes) -> bytes:
    """Raises ValueError for what is not one whole gzip stream of at most `MAX_UNPACKED` bytes."""
    stream = zlib.decompressobj(wbits=31)
    try:
        text = stream.decompress(body, MAX_UNPACKED)
    except zlib.error as error:
        raise ValueError("not gzip") from error
    if not stream.eof:
        raise ValueError("cut short, or too large")
    return text


def sha256(data: bytes | str) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()
