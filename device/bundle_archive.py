"""A bundle as one signed file, the same over the link and on a USB stick."""

import hashlib
import shutil
import zipfile
import zlib
from pathlib import Path
from typing import IO

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from models.bundle import MANIFEST, Bundle
from models.errors import BundleError
from models.manifest import Manifest
from models.reliability import Frozen

SIGNATURE = "signature.json"
MAX_BYTES = 2**30
_MAX_MANIFEST = 2**23


class Signature(Frozen):
    issued: int
    """Grows with each bundle that a centre publishes, so that an old one cannot be passed off as an update."""
    ed25519: str


def write(bundle: Bundle, key: Ed25519PrivateKey, issued: int, file: IO[bytes]) -> None:
    signature = Signature(issued=issued, ed25519=key.sign(_statement(bundle.hash, issued)).hex())
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        archive.writestr(SIGNATURE, signature.model_dump_json())
        archive.write(bundle.folder / MANIFEST, MANIFEST)
        for name in bundle.files:
            archive.write(bundle.path(name), name)


def extract(path: Path, public_key: str, folder: Path) -> int:
    """Unpack only what a manifest with a good signature names. Returns when it was issued."""
    try:
        with zipfile.ZipFile(path) as archive:
            text, signature = _small(archive, MANIFEST), Signature.model_validate_json(_small(archive, SIGNATURE))
            statement = _statement(hashlib.sha256(text).hexdigest(), signature.issued)
            key = Ed25519PublicKey.from_public_bytes(bytes.fromhex(public_key))
            key.verify(bytes.fromhex(signature.ed25519), statement)
            names = Manifest.model_validate_json(text).files
            if sum(archive.getinfo(name).file_size for name in names) > MAX_BYTES:
                raise BundleError("The bundle unpacks to more than 1 GB.")
            for name in (MANIFEST, *names):
                with archive.open(name) as source, member(folder, name).open("wb") as target:
                    shutil.copyfileobj(source, target)
    except InvalidSignature as error:
        raise BundleError("The bundle was not signed by this station's centre, or was changed since.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError) as error:
        raise BundleError("That is not a whole bundle for this release. Copy or publish it again.") from error
    return signature.issued


def member(folder: Path, name: str) -> Path:
    """Where the file `name` goes."""
    path = folder / name
    if not path.resolve().is_relative_to(folder.resolve()):
        raise BundleError("The bundle names a file outside its own folder.")
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def _small(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as file:
        return file.read(_MAX_MANIFEST)


def _statement(manifest_hash: str, issued: int) -> bytes:
    return f"retriage bundle\n{issued}\n{manifest_hash}".encode()
