"""Envelopes in a file, encrypted and authenticated with one device's key, for a site with no link."""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Literal

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from device import files
from sync.errors import SyncError

Direction = Literal["results", "answers"]
MAGIC: dict[Direction, bytes] = {"results": b"RETRIAGE-RESULTS-1\n", "answers": b"RETRIAGE-ANSWERS-1\n"}
BATCH, BLOB, REPLY, END = b"B", b"I", b"R", b"."
MAX_ITEM = 2**25
_HEADER = len(MAGIC["results"]) + 32


def write(path: Path, direction: Direction, device: str, key: str, items: Iterable[tuple[bytes, bytes]]) -> None:
    """`items` are pairs of a one-byte kind and a body."""
    header, cipher = MAGIC[direction] + bytes.fromhex(device) + os.urandom(16), AESGCM(bytes.fromhex(key))
    try:
        with files.replacing(path) as file:
            file.write(header)
            index = -1
            for index, (kind, body) in enumerate(items):
                file.write(_sealed(cipher, header, index, kind + body))
            file.write(_sealed(cipher, header, index + 1, END))
    except OSError as error:
        raise SyncError(f"Cannot write {path}: {error.strerror}.") from error


def device_of(path: Path, direction: Direction) -> str:
    with _open(path) as file:
        header = file.read(_HEADER)
    if len(header) < _HEADER or not header.startswith(MAGIC[direction]):
        maker = "retriage sync --to" if direction == "results" else "retriage server receive"
        raise SyncError(f"{path} is not a file of {direction}, which `{maker}` writes.")
    return header[-32:-16].hex()


def read(path: Path, key: str) -> Iterator[tuple[bytes, bytes]]:
    cipher, index = AESGCM(bytes.fromhex(key)), 0
    with _open(path) as file:
        header = file.read(_HEADER)
        while True:
            try:
                nonce, size = struct.unpack(">12sI", file.read(16))
                item = cipher.decrypt(nonce, file.read(min(size, MAX_ITEM)), header + index.to_bytes(8, "big"))
            except (struct.error, InvalidTag) as error:
                raise SyncError(f"{path} is cut short or damaged. Write or copy it again.") from error
            if item == END:
                return
            yield item[:1], item[1:]
            index += 1


def _sealed(cipher: AESGCM, header: bytes, index: int, item: bytes) -> bytes:
    nonce = os.urandom(12)
    sealed = cipher.encrypt(nonce, item, header + index.to_bytes(8, "big"))
    return struct.pack(">12sI", nonce, len(sealed)) + sealed


def _open(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except OSError as error:
        raise SyncError(f"Cannot read {path}: {error.strerror}.") from error
