"""The wire schema, version 1. The same envelopes travel over HTTPS and in a file."""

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

DICTIONARY = (
    b'{"kind":"image","pictures":[{"frame":0,"overlay":false,"size":"sha256":"{"kind":"erasure","cases":["'
    b'"mail":[{"kind":"verdict","judged":"basis":"written":"reviewer":"gradable":true,"diagnoses":[],"action":"refer",'
    b'"seal":"offer":{"version":"issued":"sha256":"size":'
    b'"site":"","time":"20T00:00:00","stored":["],"lacking":["],"receipt":"","replaces":["],"more":false}'
    b'"unassigned""incomplete""cleared""referred""observation""routine""emergency""ungradable""unreadable""retake":"'
    b'"symptoms":["sudden_loss","curtain","flashes_floaters","painful_red_eye","distortion"],"outcome":"told"'
    b'"qualifier":"dry""mild""moderate""severe""proliferative""fundus""oct""L"'
    b'"probabilities":{"NORMAL":0.,"AMD":0.,"DR":0.,"MH":0.,"ERM":0.,"CSC":0.,"RVO":0.,"RAO":0.,"RRD":0.'
    b'"cannot_rule_out":["RVO","RAO","RRD"],"flags":["under_represented","unfamiliar","unvalidated","low_quality"]'
    b'{"nonce":"","receipts":[""],"cursor":"","health":{"backlog":0,"set_aside":0,"bundle":"","today":"20"},'
    b'"records":[{"kind":"case","revision":"","parent":"","case":"","day":"20","patient":"","age":"60-69",'
    b'"diabetes":true,"eyes":{"R":{"acuity":0.5,"pressure":16.0},"L":{"acuity":null,"pressure":null}},"consent":true,'
    b'"captures":[{"capture":"","status":"graded","modality":"uwf","eye":"R","urgency":"soon",'
    b'"findings":[{"code":"DR"}],"candidates":[{"code":"AMD","qualifier":"wet"}],'
    b'"probabilities":{"VH":0.,"RMO":0.,"RD":0.,"DR":0.,"AMD":0.,"CRVO":0.,"BRVO":0.,"CSCR":0.,"MH":0.,"EMM":0.,'
    b'"RT":0.,"MHE":0.,"ODE":0.,"OA":0.,"SG":0.,"OTHER":0.},"flags":["uncertain"],"cannot_rule_out":["VH","RMO","RD",'
    b'"DR","AMD","CRVO","BRVO","CSCR","MH","EMM","RT","MHE","ODE","OA","SG","OTHER"],'
    b'"atlas":{"B1":{"MA":1,"IRH":1,"HE":1,"CWS":1},"B2":{"MA":},"B3":{},"B4":null,"disc":{}},'
    b'"frames":1,"frame":0,"bundle":"","table":""}],"state":"flagged","urgency":"soon","fallback":"urgent","due":"20"}]}'
)
"""zlib's preset dictionary, which spares a lone result its field names. Part of version 1: no byte may change."""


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
    unerased: list[Id] = []
    """Other visits of the patients just erased. Only the device can tell a later one from one that it has lost."""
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
    return deflate(envelope.model_dump_json(exclude=empty).encode())


def deflate(text: bytes) -> bytes:
    stream = zlib.compressobj(zdict=DICTIONARY)
    return stream.compress(text) + stream.flush()


def unpack(body: bytes) -> bytes:
    """Raises ValueError for what is not one whole zlib stream of at most `MAX_UNPACKED` bytes."""
    stream = zlib.decompressobj(zdict=DICTIONARY)
    try:
        text = stream.decompress(body, MAX_UNPACKED)
    except zlib.error as error:
        raise ValueError("not an envelope") from error
    if not stream.eof:
        raise ValueError("cut short, or too large")
    return text


def sha256(data: bytes | str) -> str:
    return hashlib.sha256(data.encode() if isinstance(data, str) else data).hexdigest()
