"""Firing the camera through a bridge board. The station holds the port, so other processes ask through a file."""

import secrets
import time
from contextlib import suppress
from pathlib import Path

from firmware_bridge.errors import BridgeError
from firmware_bridge.protocol import Trigger

SECONDS = 3.0
"""A request lapses after this, so that no flash fires late, at the next patient."""


def fire(spool_folder: Path) -> None:
    """Returns once the board confirms."""
    request, deadline = spool_folder / "trigger", time.monotonic() + SECONDS
    try:
        request.write_text(f"{secrets.randbits(32)}\n")
    except OSError as error:
        raise BridgeError(f"Cannot ask the station to fire the camera: {error.strerror}.") from error
    while request.exists():
        if time.monotonic() > deadline:
            request.unlink(missing_ok=True)
            raise BridgeError("No bridge board confirmed the trigger. Check that the station runs and sees the board.")
        time.sleep(0.02)


def requested(spool_folder: Path) -> Trigger | None:
    request = spool_folder / "trigger"
    with suppress(OSError, ValueError):
        if abs(time.time() - request.stat().st_mtime) < SECONDS:
            return Trigger(int(request.read_text()))
    return None


def confirm(spool_folder: Path, number: int) -> None:
    if requested(spool_folder) == Trigger(number):
        (spool_folder / "trigger").unlink(missing_ok=True)
