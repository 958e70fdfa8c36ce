"""What release 0.1.0 wrote must open whole, for ever. Never edit its files: add a migration, and a folder beside it.

The patients, keys and tokens in them are made up, and the pictures are drawn.
"""

import io
import json
import shutil
import sqlite3
from contextlib import closing
from datetime import datetime
from pathlib import Path

import pytest
import tomli
from PIL import Image

from device import bundles
from device.cases import encode
from device.clinic import Clinic
from device.erasure import Tombstones
from device.home import Home
from device.outbound.records import RECORD, CaseRevision
from device.settings import Settings
from device.status import Activity, totals
from models.bundle import Bundle
from models.iedss import decision as photos
from models.iedss.cascade import GRAPHS
from models.oct import decision as scans
from models.oct import layercam, preprocess, swin
from sync import station
from sync.link import Link
from sync.server import exports, images, review, reviewers
from sync.server.centre import Centre, sqlite_url
from sync.server.ledger import Ledger
from tests.sync.rig import Server

FROZEN = Path(__file__).with_name("0.1.0")


def load(dump, database):
    with closing(sqlite3.connect(database)) as db:
        db.executescript((FROZEN / dump).read_text(encoding="utf-8"))


def shape(database):
    """Every table's columns and every index's, however the SQL that made them was laid out."""
    queries = (
        """SELECT m.name, c.name, c.type, c."notnull", c.dflt_value, c.pk
        FROM sqlite_master m, pragma_table_info(m.name) c""",
        "SELECT m.name, m.tbl_name, c.seqno, c.name FROM sqlite_master m, pragma_index_info(m.name) c",
    )
    with closing(sqlite3.connect(database)) as db:
        return {row for query in queries for row in db.execute(query)}


def keeps(read, stored):
    """Whether all that was stored is in what was read. A later release may add fields."""
    if isinstance(stored, dict):
        return isinstance(read, dict) and all(name in read and keeps(read[name], stored[name]) for name in stored)
    if isinstance(stored, list):
        return isinstance(read, list) and len(read) == len(stored) and all(map(keeps, read, stored))
    return read == stored


def keeps_json(model, text):
    return keeps(model.model_dump(mode="json"), json.loads(text))


@pytest.fixture
def clinic(home):
    """On the day on which it was frozen."""
    home = Home(home).create()
    load("station.sql", home.database)
    (home.keys / "station.key").write_bytes(bytes(range(32)))
    for path in (home.settings, home.table, home.tombstones):
        shutil.copyfile(FROZEN / path.name, path)
    return Clinic(home, lambda: datetime.fromisoformat("2027-01-04T17:00+03:00"))


@pytest.fixture
def server(tmp_path):
    (folder := tmp_path / "centre").mkdir()
    load("centre.sql", folder / "centre.db")
    with closing(Server(folder, sqlite_url(folder))) as server:
        yield server


def test_old_databases_end_up_with_the_tables_of_new_ones(clinic, server, tmp_path):
    assert shape(clinic.home.database) == shape(Clinic(Home(tmp_path / "new")).home.database)
    Centre(sqlite_url(tmp_path / "new")).close()
    assert shape(server.folder / "centre.db") == shape(tmp_path / "new" / "centre.db")


def test_the_station_reads_every_stored_field(clinic):
    store = clinic.store
    for case, intake, handling in store.rows("SELECT id, intake, handling FROM cases"):
        visit = clinic.cases.get(case)
        assert keeps_json(visit.handling, handling)
        assert intake is None or keeps_json(visit.intake, intake)
    for capture, result in store.rows("SELECT id, result FROM captures"):
        assert keeps(json.loads(encode(clinic.cases.capture(capture).result)), json.loads(result))
    for case, verdict in store.rows('SELECT "case", verdict FROM verdicts'):
        assert keeps_json(clinic.cases.get(case).answer.verdict, verdict)
    for payload in store.column("SELECT payload FROM outbox WHERE payload IS NOT NULL"):
        assert keeps_json(RECORD.validate_json(payload), payload)
    assert keeps(Link.require(store).model_dump(mode="json"), store.state.get("link"))
    assert Activity.model_validate(store.state.get("activity")).cameras[0].condition == "ready"


def test_the_station_still_means_the_same(clinic):
    visits = {visit.intake.patient_id: visit for visit in clinic.worklist.today()}
    assert {patient: visit.assessment.urgency for patient, visit in visits.items()} == {
        "CLEAR-1": "observation",
        "PHOTO-2": "emergency",
        "REVIEW-3": "urgent",
        "OPEN-5": None,
    }
    photo = visits["PHOTO-2"]
    assert (photo.intake.name, photo.handling.outcome, photo.alarm, photo.letter_void) == (
        "Test Ñame",
        "told",
        False,
        False,
    )
    assert (visits["REVIEW-3"].answer.standing, visits["OPEN-5"].pending) == ("whole", 1)
    assert clinic.cases.history(photo.id)[-1].operator == "Technician"
    assert totals(clinic) == {"captures": 8, "graded": 6, "ungradable": 1, "unreadable": 1}
    assert (len(clinic.worklist.tray()), len(Tombstones(clinic.home).all())) == (1, 3)
    assert clinic.table().signed.by == "The clinician"


def test_the_centre_reads_every_case(clinic, server):
    with server.centre.read() as db:
        cases = {row.uid: review.Case.of(row) for row in db.execute(review.whole_cases())}
        (answered,) = (case for case in cases.values() if case.verdict)
        assert Ledger(server.centre, db, answered.row.site).is_genuine(answered.verdict)
        for capture in answered.head.captures:
            Image.open(io.BytesIO(images.load(db, answered.row.site, answered.row.uid, capture.capture, 0))).load()
    assert len(cases) == 3
    for uid, case in cases.items():  # pseudonyms and the basis of verdicts are derived as they were
        assert case.head.patient == clinic.store.keys.pseudonym(clinic.cases.get(uid).intake.key)
        assert case.head.basis == case.row.basis
    assert all(keeps_json(CaseRevision.model_validate_json(row.body), row.body) for row in server.rows("revisions"))
    assert b"".join(exports.spreadsheet(server.centre)).count(b"\n") == 1 + 6
    assert reviewers.log_in(server.centre, "Reviewer", "frozen-password", "127.0.0.1")


def test_the_two_carry_on_syncing_where_they_stopped(clinic, server):
    Link.change(clinic.store, url=server.url)
    report = station.sync_once(clinic.home)
    assert (report.sent, report.images, report.verdicts, report.set_aside, report.notes) == (2, 0, 0, 0, [])
    assert server.count("cases") == 5


def test_every_setting_is_read(clinic):
    assert keeps(Settings.load(clinic.home).model_dump(mode="json"), tomli.loads(clinic.home.settings.read_text()))


def test_the_bundles_manifest_is_read():
    bundle = Bundle.open(FROZEN)
    assert keeps_json(bundle.manifest, (FROZEN / "manifest.json").read_text(encoding="utf-8"))
    for name, model in (("oct", scans), ("iedss", photos)):
        decision = bundle.parts[name].decision
        assert keeps(model.Thresholds.model_validate(decision).model_dump(mode="json"), decision)


def test_an_adapted_station_can_go_on_with_its_copy_of_the_bundle():
    bundle = Bundle.open(FROZEN)
    assert bundles.RELEASED[bundle.hash] == FROZEN.name
    versions = {name: part.preprocessing for name, part in bundle.parts.items()}
    assert versions == {"oct": preprocess.VERSION, "iedss": photos.PREPROCESSING}
    bands = [model.graph_name(height) for model in (swin, layercam) for height in preprocess.BAND_HEIGHTS]
    assert {*GRAPHS, *bands} <= bundle.files.keys()
