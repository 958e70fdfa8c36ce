"""Made-up patients and their camera files. Each picture carries its own number, and each file planted identifiers."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from device.intake import EYES, Eye
from firmware_bridge import formats
from firmware_bridge.errors import BridgeError
from firmware_bridge.phantoms import fundus, oct
from firmware_bridge.simulator.shot import Shot
from models.arrays import Pixels
from tools.errors import ToolError

WORD, NUMBER, BORN = "ZEBRAQUOLL", "7319046285", "19370614"
MARKERS = (WORD, NUMBER, BORN)
ROUTES = ("folder", "dicom", "serial")
BITS, CELLS, INK = 20, 64, 80
"""The number is a row of dim cells in the bottom left corner, each a 64th of the picture."""


@dataclass(frozen=True)
class Patient:
    number: int
    route: str
    labelled: bool
    """Whether the camera's files give the id and the eye."""
    consent: bool
    waits: bool
    """Whether the technician waits for the results before calling the next patient."""

    @property
    def id(self) -> str:
        return f"{WORD}-{self.number}"

    def exposure(self, eye: Eye) -> int:
        return 2 * self.number + (eye == "L")


def draw_patients(count: int, chance: random.Random) -> list[Patient]:
    routes = [route for _ in range(0, count, len(ROUTES)) for route in chance.sample(ROUTES, len(ROUTES))]
    return [
        Patient(number, route, route == "dicom" or chance.random() < 0.5, chance.random() < 0.5, chance.random() < 0.7)
        for number, route in enumerate(routes[:count])
    ]


def whose(exposure: int, patients: Sequence[Patient]) -> tuple[Patient, Eye]:
    return patients[exposure // 2], [*EYES][exposure % 2]


def export(patient: Patient, eye: Eye, sources: Sequence[Path], folder: Path) -> Path:
    """The file that the camera makes of this eye: DICOM, or else a PNG with no id."""
    frames = [_numbered(frame, patient.exposure(eye)) for frame in _frames(patient, eye, sources)]
    path = folder / f"{patient.id}_{BORN}_{patient.exposure(eye)}.{'dcm' if patient.labelled else 'png'}"
    if patient.labelled:
        dataset = Shot(frames, eye, patient.id).dataset()
        dataset.PatientName, dataset.PatientBirthDate, dataset.AccessionNumber = WORD, BORN, NUMBER
        dataset.StudyInstanceUID = f"1.2.{NUMBER}.{patient.number}"
        dataset.save_as(path, enforce_file_format=True)
    else:
        notes = PngImagePlugin.PngInfo()
        notes.add_text("Author", WORD)
        Image.fromarray(frames[len(frames) // 2]).save(path, pnginfo=notes, compress_level=1)
    return path


def exposure_in(frame: Pixels) -> int:
    """Read from the pixels, so that it owes nothing to the ids under test."""
    return sum(1 << bit for bit in range(BITS) if np.median(_cell(frame, bit)) > INK / 2)


def _frames(patient: Patient, eye: Eye, sources: Sequence[Path]) -> Sequence[Pixels]:
    exposure = patient.exposure(eye)
    if not sources:
        if patient.number % 10 == 1:
            return [fundus.draw(fundus.KINDS[exposure % len(fundus.KINDS)], exposure, eye)]
        return [oct.draw(oct.KINDS[exposure % len(oct.KINDS)], exposure)]
    source = sources[exposure % len(sources)]
    try:
        return formats.read(source)[0].frames
    except BridgeError as error:
        raise ToolError(f"{source} cannot be replayed. {error}") from error


def _numbered(frame: Pixels, exposure: int) -> Pixels:
    frame = frame.copy()
    for bit in range(BITS):
        _cell(frame, bit)[...] = INK * (exposure >> bit & 1)
    return frame


def _cell(frame: Pixels, bit: int) -> Pixels:
    rows, columns = frame.shape[:2]
    return frame[rows * (CELLS - 1) // CELLS :, columns * bit // CELLS : columns * (bit + 1) // CELLS]
