"""Overlays of the results most worth a look: confident errors first."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from device.pictures import overlay
from tools.evaluate.cases import Case
from tools.evaluate.clinic import outcome
from tools.evaluate.cohort import Cohort

ERRORS = 12
UNGRADABLE = 3
SIDE = 560


@dataclass(frozen=True)
class Picture:
    jpeg: bytes
    verdict: str
    caption: str
    file: str


def choose(cohort: Cohort) -> list[tuple[int, str]]:
    """Silent misses, then other errors by confidence, a few ungradable captures, and one right call of each class."""
    wrong = (cohort.has != cohort.called) & cohort.assessed & cohort.graded[:, None]
    confidence = (wrong * np.abs(cohort.has - cohort.scores)).max(axis=1)
    missed = cohort.diseased & cohort.cleared
    errors = [row for row in np.lexsort((-confidence, ~missed)) if wrong[row].any() or missed[row]]
    chosen = {row: "Silent miss" if missed[row] else "Error" for row in errors[:ERRORS]}
    ungradable = cohort.where(lambda case: case.result.status == "ungradable")
    chosen |= dict.fromkeys(np.flatnonzero(ungradable)[:UNGRADABLE], "Ungradable")
    for k in cohort.present:
        right = cohort.has[:, k] & cohort.called[:, k] & ~wrong.any(axis=1)
        if right.any():
            chosen.setdefault(np.argmax(right * (1 + cohort.scores[:, k])), "Right")
    return [(int(row), verdict) for row, verdict in chosen.items()]


def gallery(cohort: Cohort) -> list[Picture]:
    return [_picture(cohort.cases[row], verdict) for row, verdict in choose(cohort)]


def _picture(case: Case, verdict: str) -> Picture:
    reading = case.result.reading
    image = Image.fromarray(overlay(case.capture().frames[reading.frame], reading))
    image.thumbnail((SIDE, SIDE))
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=80)

    calls = ", ".join(f"{finding.code} {finding.probability:.0%}" for finding in reading.findings) or "nothing"
    flags = "".join(f", {name}" for name in dict.fromkeys(flag.name for flag in reading.flags))
    said = case.result.message if reading.retake else f"Found {calls}: {outcome(case)}{flags}."
    caption = f"Labelled {', '.join(case.example.labels) or 'with no disease'}. {said}"
    return Picture(buffer.getvalue(), verdict, caption, case.example.columns.get("path", case.example.path.name))
