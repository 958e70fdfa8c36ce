"""Streams under a passphrase: scrypt for the key, and Cobblestone (c2sp.org/chunked-encryption) for the data."""

import io
import secrets
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from device.errors import DeviceError

MAGIC = b"Retriage backup 1\n"
_SALT = 16
_BLOCK = 2**20


@contextmanager
def encrypting(file: IO[bytes], passphrase: str) -> Iterator[IO[bytes]]:
    salt = secrets.token_bytes(_SALT)
    file.write(MAGIC + salt)
    cipher = Cobblestone256Encryptor(_key(passphrase, salt), context=MAGIC)

    class Writer(io.RawIOBase):
        def writable(self) -> bool:
            return True

        def write(self, data: Any) -> int:
            file.write(cipher.update(data))
            return len(data)

    with io.BufferedWriter(Writer(), _BLOCK) as plain:
        yield plain
    file.write(cipher.finalize())


@contextmanager
def decrypting(file: IO[bytes], passphrase: str) -> Iterator[IO[bytes]]:
    """Only authenticated bytes are given out. That none is missing from the end is known when the block ends."""
    if file.read(len(MAGIC)) != MAGIC:
        raise DeviceError("That file is not a Retriage backup, or is from a newer release.")
    cipher = Cobblestone256Decryptor(_key(passphrase, file.read(_SALT)), context=MAGIC)

    def blocks() -> Iterator[bytes]:
        while block := file.read(_BLOCK):
            yield cipher.update(block)
        yield cipher.finalize()

    source, rest = filter(None, blocks()), memoryview(b"")

    class Reader(io.RawIOBase):
        def readable(self) -> bool:
            return True

        def readinto(self, buffer: Any) -> int:
            nonlocal rest
            rest = rest or memoryview(next(source, b""))
            count = min(len(buffer), len(rest))
            buffer[:count], rest = rest[:count], rest[count:]
            return count

    try:
        yield (plain := io.BufferedReader(Reader(), _BLOCK))
        plain.read()
    except InvalidTag as error:
        raise DeviceError("The passphrase is wrong, or the backup is damaged.") from error


def _key(passphrase: str, salt: bytes) -> bytes:
    # Another keyboard may compose the same accents differently.
    return Scrypt(salt, length=32, n=2**17, r=8, p=1).derive(unicodedata.normalize("NFKC", passphrase).encode())
