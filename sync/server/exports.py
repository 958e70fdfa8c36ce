"""The centre's records as a spreadsheet, as FHIR, and as labelled images for `train` and `evaluate`."""

import csv
import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from device import files
from device.export import cell
from device.intake import EYES
from device.outbound.records import CaptureResult, Diagnosis
from sync.bookkeeping import in_words
from sync.errors import SyncError
from sync.server import fhir, images, review
from sync.server.centre import Centre, record
from sync.server.review import Case
from sync.server.tables import cases
from sync.server.vocabulary import family, short

COLUMNS = (
    *("site", "case", "patient", "day", "age", "diabetes", "symptoms", "state", "urgency", "due", "outcome"),
    *("capture", "eye", "modality", "status", "findings", "flags", "capture_urgency", "bundle"),
    *("reviewer", "reviewed", "verdict_diagnosis", "verdict_urgency", "verdict_action"),
)
MANIFEST_COLUMNS = ("path", "source", "field", "patient", "eye", "labels", "assessed", "detail")
FIELDS = {"oct": "oct", "fundus": "standard", "uwf": "ultrawide"}
ON_OCT = frozenset({"AMD", "DR", "MH", "ERM", "CSC", "RVO", "RAO", "RD"})


def save(centre: Centre, kind: str, out: Path) -> Path:
    """Returns the file to open."""
    with centre.write() as db:
        record(db, "administrator", "exported", kind)
    try:
        if kind != "manifest":
            with files.replacing(out) as file:
                file.writelines(spreadsheet(centre) if kind == "csv" else diagnostic_reports(centre))
            return out
        if out.exists() and any(out.iterdir()):  # an earlier export may hold images that have been erased since
            raise SyncError(f"{out} is not empty. Name a new folder.")
        (out / "images").mkdir(mode=0o700, parents=True)
        for name, data in training_files(centre):
            (out / name).write_bytes(data)
    except OSError as error:
        raise SyncError(f"Cannot write {out}: {error.strerror}.") from error
    return out / "manifest.csv"


def spreadsheet(centre: Centre) -> Iterator[bytes]:
    """One row a capture, and one for a visit that has none. Excel needs the byte order mark to read UTF-8."""
    yield b"\xef\xbb\xbf" + _csv([COLUMNS])
    for page in _pages(centre):
        rows = (_row(case, result) for case in page for result in case.head.captures or [None])
        yield _csv([row.get(column) for column in COLUMNS] for row in rows)


def diagnostic_reports(centre: Centre) -> Iterator[bytes]:
    """Newline-delimited JSON, as in FHIR's bulk export. Captures that belong to no patient are left out."""
    for page in _pages(centre, cases.c.patient.is_not(None)):
        yield "".join(json.dumps(fhir.diagnostic_report(case)) + "\n" for case in page).encode()


def training_files(centre: Centre) -> Iterator[tuple[str, bytes]]:
    """Each reviewed picture by its path, then `manifest.csv`."""
    rows: list[Iterable[str]] = [MANIFEST_COLUMNS]
    for page in _pages(centre, cases.c.verdict.is_not(None), cases.c.consent):
        for case in page:
            for result in case.head.captures:
                labels = _labels(case, result)
                with centre.read() as db:
                    picture = (
                        images.load(db, case.row.site, case.row.uid, result.capture, result.frame) if labels else None
                    )
                if labels and picture:
                    path, patient = f"images/{case.row.site}-{result.capture}.webp", f"p-{case.row.patient}"
                    field = FIELDS[str(result.modality)]
                    rows.append(
                        [
                            path,
                            cell(case.row.site_name),
                            field,
                            patient,
                            str(result.eye),
                            labels,
                            "all",
                            _detail(labels, result),
                        ]
                    )
                    yield path, picture
    yield "manifest.csv", _csv(rows)


def _labels(case: Case, result: CaptureResult) -> str | None:
    found = case.verdict.eyes.get(result.eye) if case.verdict and result.eye else None
    if not (found and found.gradable and result.modality):
        return None
    if not found.diagnoses:
        return "NORMAL"
    # Glaucoma, say, does not show on a macular B-scan, which is then neither normal nor an example of it.
    return ";".join(short(one) for one in found.diagnoses if result.modality != "oct" or family(one.code) in ON_OCT)


def _detail(labels: str, result: CaptureResult) -> str:
    if result.modality != "oct":
        return ""
    if result.frames > 1 and labels != "NORMAL":
        return "volume-level"
    return "CNV" if "wet AMD" in labels else "DRUSEN" if "dry AMD" in labels else ""


def _row(case: Case, result: CaptureResult | None) -> dict[str, Any]:
    head, verdict = case.head, case.verdict
    row: dict[str, Any] = head.model_dump(include={"age", "diabetes", "state", "urgency", "outcome"})
    row |= {"site": cell(case.row.site_name), "case": cell(head.case), "patient": cell(head.patient or "")}
    row |= {"day": case.row.day, "due": head.due and case.row.due, "symptoms": ";".join(head.symptoms)}
    row["age"] = head.age and head.age.replace("-", " to ")  # or a spreadsheet takes it for a date
    if result:
        row |= result.model_dump(include={"eye", "modality", "status"})
        row |= {"capture": cell(result.capture), "findings": _shorts(result.findings), "flags": ";".join(result.flags)}
        row |= {"capture_urgency": result.urgency, "bundle": cell(result.bundle or "")}
    if verdict:
        row |= {"reviewer": cell(verdict.reviewer), "reviewed": verdict.written.date()}
        row |= {"verdict_urgency": verdict.urgency or "cannot grade", "verdict_action": verdict.action}
        if result and result.eye in EYES and result.eye in verdict.eyes:
            found = verdict.eyes[result.eye]
            row["verdict_diagnosis"] = _shorts(found.diagnoses) or in_words(found)[0]
    return row


def _shorts(diagnoses: Iterable[Diagnosis]) -> str:
    return ";".join(map(short, diagnoses))


def _pages(centre: Centre, *conditions: Any) -> Iterator[list[Case]]:
    """No connection is held while a slow download is read."""
    last = 0
    while True:
        with centre.read() as db:
            query = review.whole_cases().where(cases.c.id > last, *conditions).order_by(cases.c.id).limit(1000)
            page = [Case.of(row) for row in db.execute(query)]
        if not page:
            return
        last = page[-1].row.id
        yield [case for case in page if case.head.captures or case.head.patient]


def _csv(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()
