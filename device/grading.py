"""The one way from a capture to a result. Touches no settings and no store."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from device.intake import Eye
from device.result import Result
from device.triage import Table
from device.urgency import ACTIONS, highest
from device.wording import names
from firmware_bridge.capture import Capture
from models.engine import Engine
from models.errors import ModelError
from models.reading import ADVICE, Reading

CRASHED = "Grading failed on this capture. Retake it; if it fails again, refer the patient as ungradable."

log = logging.getLogger(__name__)


def grade(capture: Capture, engine: Engine, table: Table, progress: Callable[[int, int], None] | None = None) -> Result:
    """A capture that trips the models fails alone. Broken models raise, since they would fail every capture."""
    started = time.perf_counter()
    try:
        result = triage(engine.read(capture.frames, capture.spacing, capture.modality, progress), table)
    except ModelError:
        raise
    except Exception:
        log.exception("Grading failed")
        result = unreadable(CRASHED)
    return replace(
        result,
        eye=_agreed(capture.eye, result.eye),
        frames=len(capture.frames),
        reduction=capture.reduction,
        spacing=capture.spacing,
        backend=engine.backend,
        bundle=engine.bundle.hash,
        bundle_version=engine.bundle.manifest.version,
        ms=round(1000 * (time.perf_counter() - started)),
    )


def triage(reading: Reading, table: Table) -> Result:
    if reading.retake:
        return Result("ungradable", ADVICE[reading.retake], reading, table=table.hash)
    urgency = highest(table.urgency(reading.modality, finding) for finding in reading.findings)
    candidates = (table.urgency(reading.modality, candidate) for candidate in reading.candidates)
    fallback = highest((urgency, *candidates), at_least="soon") if reading.flags else None
    found = names(reading.findings)
    if found:
        message = f"{ACTIONS[urgency]}: {found}."
    elif reading.flags:
        message = "Not cleared: a specialist must review this eye."
    else:
        message = f"{ACTIONS[urgency]}: nothing found."
    obscured = (reading.quality or 0) < 0 or (bool(reading.atlas) and reading.anatomy is None)
    return Result("graded", message, reading, urgency, fallback, reading.eye, table=table.hash, obscured=obscured)


def unreadable(reason: str) -> Result:
    return Result("unreadable", reason)


def _agreed(labelled: Eye | None, seen: Eye | None) -> Eye | None:
    return None if labelled and seen and labelled != seen else labelled or seen
