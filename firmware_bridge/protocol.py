"""The serial protocol's messages and framing. docs/serial-protocol.md is its specification."""

import struct
import zlib
from dataclasses import astuple, dataclass
from enum import IntEnum
from typing import ClassVar

from cobs import cobs

VERSION = 1
MAX_CHUNK = 4096
MAX_FRAME = 4128
"""A full DATA message with its header and checksum, after COBS."""
UNKNOWN_AGE = 0xFFFFFFFF
HEARTBEAT_SECONDS = 1.0
SILENCE_SECONDS = 5.0


class Reason(IntEnum):
    TOO_LARGE = 1
    WRONG_HASH = 2
    CANNOT_STORE = 3
    NOT_OFFERED = 4


@dataclass(frozen=True)
class Message:
    TYPE: ClassVar[int]
    LAYOUT: ClassVar[str] = ""
    """The fixed fields, for `struct`."""
    REST: ClassVar[int | None] = None
    """The most bytes in a last field of variable length, if there is one."""


@dataclass(frozen=True)
class Heartbeat(Message):
    TYPE = 1


@dataclass(frozen=True)
class Offer(Message):
    TYPE, LAYOUT, REST = 2, "32sIIc", 64
    sha256: bytes
    size: int
    age_ms: int = 0
    eye: bytes = b"?"
    patient_id: bytes = b""

    @property
    def tag(self) -> bytes:
        return self.sha256[:4]


@dataclass(frozen=True)
class Want(Message):
    TYPE, LAYOUT = 3, "4sI"
    tag: bytes
    offset: int


@dataclass(frozen=True)
class Data(Message):
    TYPE, LAYOUT, REST = 4, "4sI", MAX_CHUNK
    tag: bytes
    offset: int
    chunk: bytes


@dataclass(frozen=True)
class Done(Message):
    TYPE, LAYOUT = 5, "4s"
    tag: bytes


@dataclass(frozen=True)
class Refuse(Message):
    TYPE, LAYOUT = 6, "4sB"
    tag: bytes
    reason: int


@dataclass(frozen=True)
class Trigger(Message):
    TYPE, LAYOUT = 7, "I"
    number: int


@dataclass(frozen=True)
class Triggered(Message):
    TYPE, LAYOUT = 8, "I"
    number: int


@dataclass(frozen=True)
class OtherVersion:
    """A sound frame of a version that this code does not speak."""

    version: int


_TYPES = {kind.TYPE: kind for kind in Message.__subclasses__()}


def encode(message: Message) -> bytes:
    fields = list(astuple(message))
    rest = b"" if message.REST is None else fields.pop()
    body = struct.pack(f"<BB{message.LAYOUT}", VERSION, message.TYPE, *fields) + rest
    return b"\0" + bytes(cobs.encode(body + zlib.crc32(body).to_bytes(4, "little"))) + b"\0"


class Parser:
    """Bytes in, messages out. Anything damaged is dropped, and the next zero byte starts afresh."""

    def __init__(self) -> None:
        self.unfinished = b""

    def feed(self, data: bytes) -> list[Message | OtherVersion]:
        *frames, rest = (self.unfinished + data).split(b"\0")
        self.unfinished = rest[: MAX_FRAME + 1]
        return [message for frame in frames if (message := _decode(frame))]


def _decode(frame: bytes) -> Message | OtherVersion | None:
    if not 6 < len(frame) <= MAX_FRAME:
        return None
    try:
        packet = cobs.decode(frame)
    except cobs.DecodeError:
        return None
    body, checksum = packet[:-4], packet[-4:]
    if zlib.crc32(body) != int.from_bytes(checksum, "little"):
        return None
    if body[0] != VERSION:
        return OtherVersion(body[0])
    if (kind := _TYPES.get(body[1])) is None:
        return None
    layout = struct.Struct(f"<2x{kind.LAYOUT}")
    if not 0 <= len(body) - layout.size <= (kind.REST or 0):
        return None
    rest = () if kind.REST is None else (body[layout.size :],)
    return kind(*layout.unpack_from(body), *rest)
