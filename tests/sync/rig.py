"""A station and a centre, joined by a real socket."""

import re
import secrets
import shutil
import time
from contextlib import closing
from dataclasses import replace
from functools import cache

import httpx
from sqlalchemy import func, make_url, select

from device.clinic import Clinic
from device.grading import triage
from device.home import Home
from device.outbound.records import Diagnosis, EyeVerdict
from device.reception import Delivery
from firmware_bridge import uptime
from firmware_bridge.capture import Capture
from firmware_bridge.phantoms import oct as phantoms
from models.reading import Finding, Flag, Reading
from sync import station
from sync.envelopes import Application, Batch
from sync.server import access, review, tables
from sync.server.local import LocalCentre
from sync.transport import Transport
from tools.bench.sync_rig import administer

NORMAL = Reading(
    "oct", probabilities={"NORMAL": 0.99, "AMD": 0.01}, cannot_rule_out=("RRD",), retina=(0, 100, 512, 250)
)
FLAGGED = replace(
    NORMAL,
    probabilities={"NORMAL": 0.6, "AMD": 0.4},
    candidates=(Finding("AMD", 0.4, "wet"),),
    flags=(Flag("uncertain", "It may be AMD."),),
)
HOLE = replace(NORMAL, findings=(Finding("MH", 0.98),), probabilities={"NORMAL": 0.02, "MH": 0.98})
WET = EyeVerdict(diagnoses=(Diagnosis(code="AMD", qualifier="wet"),))
scan = cache(phantoms.draw)


def until(condition):
    deadline = time.monotonic() + 400
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


class Station:
    def __init__(self, root):
        self.home = Home(root)
        self.clinic = Clinic(self.home)

    def enrol(self, server, site="Hill clinic", url=None):
        station.enrol(self.home, url or server.url, server.invite(site))
        return self

    def sync(self):
        return station.sync_once(self.home)

    def capture(self, patient, eye, reading, frames=None):
        frames = [scan("normal")] if frames is None else frames
        moment = self.clinic.cases.now().timestamp()
        result = replace(triage(reading, self.clinic.table()), frames=len(frames), eye=eye)
        graded = [(Capture(frames, eye=eye, patient_id=patient), result)]
        return self.clinic.reception.record(Delivery(secrets.token_hex(32), uptime.now(), moment), graded)[0]

    def visit(self, patient="p1", right=FLAGGED, left=NORMAL, consent=True, frames=None, **details):
        case = self.clinic.visits.open(patient, consent=consent, **details).id
        for eye, reading in (("R", right), ("L", left)):
            self.capture(patient, eye, reading, frames)
        self.clinic.visits.close(case)
        return case

    def get(self, case):
        return self.clinic.cases.get(case)

    @property
    def revisions(self):
        return sorted(self.clinic.store.column("SELECT id FROM outbox WHERE kind = 'case'"))


class Server:
    """A centre that can be backed up and restored, and comes back on the same port."""

    def __init__(self, folder, database):
        self.folder, self.database, self.port = folder, database, 0
        self._url = make_url(database)
        self._start()

    def _start(self):
        self._local = LocalCentre(self.folder, self.database, self.port).__enter__()
        self.port = self._local.port

    def __getattr__(self, name):
        return getattr(self._local, name)

    def close(self):
        self._local.__exit__()

    def back_up(self):
        self._copy(self._url.database, f"{self._url.database}_copy")

    def restore(self):
        self._copy(f"{self._url.database}_copy", self._url.database)

    def _copy(self, source, target):
        self.close()
        if self._url.get_backend_name() == "sqlite":
            shutil.copyfile(source, target)
        else:
            administer(f"DROP DATABASE IF EXISTS {target} WITH (FORCE)")
            administer(f"CREATE DATABASE {target} TEMPLATE {source}")
        self._start()

    def rows(self, table):
        with self.centre.read() as db:
            return db.execute(select(getattr(tables, table))).all()

    def count(self, table):
        with self.centre.read() as db:
            return db.scalar(select(func.count()).select_from(getattr(tables, table)))

    def change(self, table, **values):
        with self.centre.write() as db:
            db.execute(getattr(tables, table).update().values(**values))

    def case(self, uid, site=1):
        with self.centre.read() as db:
            return review.find(db, site, uid)

    def queue(self):
        """The flagged visits. Spot checks are drawn at random."""
        with self.centre.read() as db:
            return [case.row.uid for case in review.queue(db)[0] if case.row.wanted == "flagged"]

    def answer(self, uid, right=WET, left=None, urgency="urgent", action="refer", reviewer="Reviewer"):
        eyes = {"R": right, "L": left or EyeVerdict()}
        return review.give_verdict(self.centre, 1, uid, self.case(uid).head.basis, reviewer, eyes, urgency, action)

    def token(self, site="Hill clinic"):
        token = secrets.token_hex(32)
        access.enrol(self.centre, Application(code=self.invite(site), token=token))
        return token

    def send(self, token, *records, **fields):
        raw = [record if isinstance(record, dict) else record.model_dump(mode="json") for record in records]
        with closing(Transport(self.url, token)) as transport:
            return transport.exchange(Batch(nonce="0" * 16, records=raw, **fields))


class Browser(httpx.Client):
    def __init__(self, server):
        super().__init__(base_url=server.url, trust_env=False, verify=False, timeout=120)

    def csrf(self, path="/upload"):
        return re.search(r'name="csrf" value="(\w+)"', self.get(path).text)[1]

    def log_in(self, name, password, **more):
        return self.post("/login", data={"csrf": self.csrf("/login"), "name": name, "password": password, **more})
