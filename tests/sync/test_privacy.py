"""Markers go into every place that can hold identity. None may reach the wire, the centre or a log."""

import io
import re
import subprocess
from contextlib import closing

import cv2
import numpy as np
import pydicom
import pytest
from PIL import Image, PngImagePlugin
from pydicom.datadict import DicomDictionary

from device.outbound.pixels import PAINT
from device.outbound.records import ImageRecord
from device.settings import Settings
from device.status import status, totals
from firmware_bridge.simulator.shot import Shot
from sync import station
from sync.server import access, exports, tables
from sync.server.centre import Centre
from sync.server.images import Stored
from tests.device.outbound.writing import write
from tests.sync.rig import Station, scan, until
from tools.bad_week.patients import BORN, NUMBER, WORD
from tools.bad_week.reconcile import markers_in
from tools.bench.bad_link import BadLink
from tools.bench.sync_rig import ServerProcess, retriage

MARKERS = [WORD, NUMBER, BORN, "1937-06-14", "23:41:07", "234107.654"]
VALUES = dict.fromkeys(("PN", "LO", "SH", "ST", "LT", "UT", "UC", "AE", "CS"), WORD)
VALUES |= {"UI": f"1.2.{NUMBER}", "DA": BORN, "DT": BORN, "TM": "234107.654"}
# What a decoder needs to be true, and what says that an image is not a macular scan.
STRUCTURAL = re.compile("CharacterSet|SOPClass|Laterality|^Modality$|Photometric|Presentation|ImageType|Anatomic|Pixel")


def marked_scan(kind):
    """A name in each margin, in the vitreous and over the retina."""
    frame = np.pad(scan(kind), 40)
    for at in ((10, 8), (300, 392), (330, 120), (70, 205)):
        frame, _ = write(frame, WORD, at, 15)
    return frame


def marked_dicom(frame):
    dataset = Shot([frame], "R", WORD).dataset()
    for tag, (vr, _, _, _, keyword) in DicomDictionary.items():
        if vr in VALUES and 0x0008 <= tag >> 16 < 0x5000 and tag >> 16 != 0x0028 and not STRUCTURAL.search(keyword):
            dataset.add_new(tag, vr, VALUES[vr])
    dataset.BurnedInAnnotation = "NO"
    nested = pydicom.Dataset()
    nested.PatientName = WORD
    for _ in range(3):
        nested, inner = pydicom.Dataset(), nested
        nested.RequestAttributesSequence = [inner]
    dataset.update(nested)
    dataset.private_block(0x0051, WORD, create=True).add_new(1, "LO", WORD)
    dataset.preamble = WORD.encode().ljust(128)
    dataset.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def found_in(data):
    return markers_in(data, MARKERS)


def likeness(picture):
    """The best match of the marker, as it was drawn, anywhere in a picture."""
    drawn, letters = write(np.zeros((30, 140), np.uint8), WORD, (2, 2), 15)
    left, top, width, height = cv2.boundingRect(letters.astype(np.uint8))
    halves = (
        drawn[top : top + height, left : left + width // 2],
        drawn[top : top + height, left + width // 2 : left + width],
    )
    return max(cv2.matchTemplate(picture, half, cv2.TM_CCOEFF_NORMED).max() for half in halves)


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
def test_no_marker_leaves_the_device(home, database, tmp_path):
    site, folder, log = Station(home), tmp_path / "camera", tmp_path / "log"
    folder.mkdir()
    Settings().changed(site={"name": WORD}, camera={"folder": {"path": folder, "grade_existing": True}}).save(site.home)
    clinic = site.clinic
    with (
        log.open("w") as output,
        closing(Centre(database)) as centre,
        closing(ServerProcess(tmp_path / "centre", database, stderr=output)) as server,
        BadLink(server.port) as link,
        retriage(home, "station", stdout=output, stderr=subprocess.STDOUT) as process,
    ):
        try:
            station.enrol(site.home, link.url, access.invite(centre, "Hill clinic"))
            until(
                lambda: any(route.condition == "ready" for route in status(clinic, Settings().storage).activity.cameras)
            )
            typed = {"name": f"{WORD} Jane", "contact": NUMBER, "birth_year": 1937, "consent": True}
            case = clinic.visits.open(WORD, WORD, **typed).id

            first, second = marked_scan("normal"), marked_scan("amd")
            dicom, notes = marked_dicom(first), PngImagePlugin.PngInfo()
            notes.add_text("Author", WORD)
            assert (dicom.count(WORD.encode()) > 1000, likeness(first) > 0.9) == (True, True)
            (folder / f"{WORD}_{BORN}.dcm").write_bytes(dicom)
            (folder / f"{WORD}_cut.dcm").write_bytes(dicom[:-50_000])
            Image.fromarray(second).save(folder / f"{WORD}_{BORN}.png", pnginfo=notes)
            until(lambda: totals(clinic)["captures"] == 3)
            for entry in clinic.worklist.tray():
                clinic.tray.move(entry.id, case, "L", WORD)
            clinic.visits.override(case, "emergency", WORD, f"Because {WORD}", WORD)
            clinic.visits.close(case, WORD)
            until(lambda: not clinic.outbox.queued())
        finally:
            process.terminate()
        with centre.read() as db:
            held = [
                Stored(ImageRecord.model_validate_json(row.body), row.data)
                for row in db.execute(tables.images.select())
            ]
        exported = b"".join((*exports.spreadsheet(centre), *exports.diagnostic_reports(centre)))

    sent = link.overheard()
    assert (case.encode() in sent, b'"age":"80+"' in sent, clinic.outbox.rejected()) == (True, True, [])
    assert not re.search(rb"\b1937\b|\d\d:\d\d", sent.removeprefix(link.up))
    assert found_in(site.home.database.read_bytes() + site.home.database.with_suffix(".db-wal").read_bytes())
    places = {"wire": sent, "exports": exported, "log": log.read_bytes()}
    places |= {path.name: path.read_bytes() for path in (*home.glob("*.log*"), *(tmp_path / "centre").rglob("*.*"))}
    assert {place: found_in(data) for place, data in places.items()} == {place: [] for place in {*places, "centre.db"}}

    pictures = [one.picture(part.frame, part.overlay) for one in held for part in one.record.pictures]
    assert len(pictures) == 4
    for webp in pictures:
        rgb = np.asarray(Image.open(io.BytesIO(webp)))
        assert likeness(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)) < 0.5
        assert 0 < (np.abs(rgb - np.array(PAINT)).max(axis=2) < 8).mean() < 0.3
