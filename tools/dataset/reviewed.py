"""A station's own captures, labelled by the specialists' verdicts."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from device.clinic import Clinic
from device.errors import DeviceError
from device.visit import Stored
from firmware_bridge.capture import Capture
from firmware_bridge.errors import UnreadableError
from models.codes import NORMAL
from tools.dataset.example import Example
from tools.dataset.labels import for_modality, parse


def reviewed(clinic: Clinic, since: datetime | None = None) -> Iterator[tuple[Example, Stored]]:
    """Each graded capture of an eye that has a standing verdict. An example's `path` is its capture's id."""
    answered = 'id IN (SELECT "case" FROM verdicts) AND since >= ? ORDER BY since'
    for visit in clinic.cases.where(answered, since.timestamp() if since else 0):
        if not (visit.intake and visit.answer and visit.answer.standing == "whole" and visit.answer.verdict.urgency):
            continue
        for eye, words in visit.answer.verdict.diagnoses.items():
            try:
                labels = parse(";".join(words) or NORMAL)
            except ValueError:  # "cannot grade"
                continue
            graded = [one for one in visit.captures if one.eye == eye and one.result.status == "graded"]
            # A verdict is the eye's. Retinopathy that a photo shows need not be in the same eye's OCT scan.
            if labels[0][0] != NORMAL and len({one.result.reading.modality == "oct" for one in graded}) > 1:
                continue
            for stored in graded:
                modality = str(stored.result.reading.modality)
                example = Example(
                    path=Path(stored.id),
                    modality=modality,
                    split="",
                    labels=for_modality(labels, modality),
                    patient=visit.intake.key,
                    source="reviewed",
                    device="",
                    detail=",".join(wording for _, wording in labels if wording),
                    columns={"field": modality},
                )
                yield example, stored


def load_stored(clinic: Clinic, stored: Stored) -> Capture:
    """Of a volume, the slice that decided it."""
    result = stored.result
    try:
        frame = clinic.store.images.frame(stored.id, result.reading.frame)
    except DeviceError as error:
        raise UnreadableError(str(error)) from error
    return Capture([frame], eye=stored.eye, modality=result.reading.modality, spacing=result.spacing)
