"""Takes a file in as a camera's would be, whether or not a station is running."""

from pathlib import Path
from typing import Literal

from device.clinic import Clinic
from device.errors import StoreError
from device.grading import unreadable
from device.reception import Delivery
from device.result import Result
from device.screening import grade_file
from firmware_bridge import disk
from firmware_bridge.decoder import Decoder
from firmware_bridge.errors import UnreadableError
from firmware_bridge.spool import Spool, copy_export
from models.engine import Engine

Fate = Literal["visit", "tray", "repeat", "no"]


def import_file(
    path: Path, received: float, clinic: Clinic, spool: Spool, decoder: Decoder, engine: Engine
) -> list[tuple[Result, Fate]]:
    """It can belong only to a visit that was in the chair before `clinic` was opened."""
    # A private copy, so that what is hashed is what is graded, and is byte for byte what a camera route would spool.
    with spool.draft(path.name) as file:
        try:
            copy_export(path, file)
        except (OSError, UnreadableError) as error:
            reason = f"Cannot copy the file in: {error.strerror}." if isinstance(error, OSError) else str(error)
            return [(unreadable(reason), "no")]
        copy = Path(file.name)
        graded = grade_file(copy, decoder, engine, clinic.table())
        delivery = Delivery(disk.sha256(copy), clinic.opened, received, copy)
        try:
            stored = clinic.reception.record(delivery, graded)
        except OSError as error:
            raise StoreError(f"Cannot store captures: {error.strerror}.") from error
    fates: dict[str, Fate] = {capture.id: "tray" if capture.unassigned else "visit" for capture in stored}
    return [(result, fates.get(clinic.reception.name(delivery, one), "repeat")) for one, result in graded]
