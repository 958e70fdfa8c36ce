"""Files that survive a power cut, and TOML files that people edit."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import tomli
from pydantic import ValidationError

from device.errors import DeviceError
from firmware_bridge import disk


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """An owner-only file that becomes `path` once it is whole and on disk."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".", suffix=".part")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)
    disk.sync(path.parent)


def write(path: Path, content: bytes) -> None:
    try:
        with replacing(path) as file:
            file.write(content)
    except OSError as error:
        raise DeviceError(f"Cannot write {path}: {error.strerror}.") from error


def stamp(path: Path) -> tuple[int, int, int] | None:
    """Changes whenever the file does."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DeviceError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise DeviceError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    except tomli.TOMLDecodeError as error:
        raise DeviceError(f"{path} is not valid TOML: {error}.") from error


def explain(error: ValidationError) -> str:
    """Each mistake on one line, by the name that its author typed."""
    faults = []
    for fault in error.errors():
        name = ".".join(str(part) for part in fault["loc"])
        cause = "there is no such setting" if fault["type"] == "extra_forbidden" else fault["msg"]
        faults.append(f"{name}: {cause}".removeprefix(": ").replace("Value error, ", "").rstrip("."))
    return "; ".join(faults) + "."
