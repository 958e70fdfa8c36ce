import csv
import io
import json
import zipfile
from dataclasses import replace

import pytest

from device.outbound.records import EyeVerdict
from firmware_bridge.phantoms import fundus
from models.reading import Reading
from sync.errors import SyncError
from sync.server import exports
from tests.sync.rig import FLAGGED, HOLE, NORMAL, Station
from tools.dataset import load, read_manifest

SITE = '=Hill, "upper" Ñandú'


@pytest.fixture
def cases(home, server):
    site = Station(home).enrol(server, SITE)
    scans, glaucoma = site.visit("a", birth_year=1950), site.visit("b")
    photo = fundus.draw("dr")
    reading = replace(FLAGGED, modality="fundus", retina=(0, 0, photo.shape[1], photo.shape[0]))
    photos = site.visit("c", reading, reading, frames=[photo])
    waiting = site.visit("d", HOLE, Reading("oct", "blurred"), consent=False)
    site.capture(None, "R", NORMAL)
    site.sync()
    server.answer(scans)
    server.answer(glaucoma, EyeVerdict(diagnoses=[{"code": "SG"}]), EyeVerdict(gradable=False))
    severe = EyeVerdict(diagnoses=[{"code": "DR", "qualifier": "severe"}, {"code": "ERM"}])
    server.answer(photos, severe, EyeVerdict(diagnoses=[{"code": "AMD", "qualifier": "dry"}]))
    return scans, waiting


def download(browser, kind):
    return browser.post("/export", data={"csrf": browser.csrf(), "format": kind}).content


def test_the_spreadsheet_has_a_row_a_capture_and_keeps_text_as_text(cases, server, browser):
    rows = list(csv.DictReader(io.StringIO(download(browser, "csv").decode("utf-8-sig"))))
    assert (len(rows), {row["site"] for row in rows}) == (9, {f"'{SITE}"})
    found = {row["eye"]: (row["flags"], row["verdict_diagnosis"]) for row in rows if cases[0] in row["case"]}
    assert found == {"R": ("uncertain", "wet AMD"), "L": ("", "normal")}
    assert ("Reviewer", "exported", "csv") in [line[2:] for line in server.rows("audit")]


def test_fhir_reports_are_valid(cases, browser):
    r4 = pytest.importorskip("fhirclient.models.diagnosticreport")
    r4b = pytest.importorskip("fhir.resources.R4B.diagnosticreport")  # which also checks the format of each value
    reports = {report["id"]: report for report in map(json.loads, download(browser, "fhir").splitlines())}
    assert len(reports) == 4
    for report in reports.values():
        r4b.DiagnosticReport.model_validate(report)
        parsed = r4.DiagnosticReport(report, strict=True)
        observation = pytest.importorskip("fhirclient.models.observation").Observation
        assert all(result.resolved(observation).status for result in parsed.result)
    reviewed, waiting = (reports[case] for case in cases)
    assert (reviewed["status"], reviewed["conclusionCode"][0]["coding"][0]["code"]) == ("final", "AMD")
    flagged, normal = reviewed["contained"][:2]
    assert ("NORMAL" in json.dumps(flagged), "NORMAL" in json.dumps(normal)) == (False, True)
    assert (waiting["status"], "dataAbsentReason" in waiting["contained"][1]) == ("preliminary", True)


def test_reviewed_images_make_a_manifest_that_training_reads(cases, server, browser, tmp_path):
    examples = read_manifest(exports.save(server.centre, "manifest", tmp_path / "out"))
    labelled = {(one.modality, one.labels, one.qualifier(one.labels[0])) for one in examples}
    assert labelled == {
        ("oct", ("AMD",), "wet"),
        ("oct", ("NORMAL",), None),
        ("fundus", ("DR", "EMM"), "severe"),
        ("fundus", ("OTHER",), None),
    }
    assert len({one.patient for one in examples}) == 2
    assert all(load(one).frames[0].any() for one in examples)
    assert len(zipfile.ZipFile(io.BytesIO(download(browser, "manifest"))).namelist()) == len(examples) + 1
    with pytest.raises(SyncError, match="not empty"):
        exports.save(server.centre, "manifest", tmp_path / "out")
