"""Real processes, databases and made-up results, for the sync benchmark and its tests."""

import os
import random
import secrets
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from typing import Any

from sqlalchemy import create_engine, make_url, select

from device.clinic import Clinic
from device.keys import random_id
from device.outbound.records import CaptureResult, CaseRevision
from device.service import RETRIAGE
from models.codes import OCT_CLASSES, PHOTO_CLASSES
from models.iedss.regions import REGIONS
from sync.server import tables
from sync.server.centre import Centre
from tools.bench.bad_link import BadLink
from tools.errors import ToolError

POSTGRES = "RETRIAGE_TEST_POSTGRES"


def retriage(
    home: Path, *arguments: object, environment: Mapping[str, str] = {}, **options: Any
) -> "subprocess.Popen[str]":
    command = [*RETRIAGE, *map(str, arguments)]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RETRIAGE_")}
    return subprocess.Popen(command, env={**inherited, **environment, "RETRIAGE_HOME": str(home)}, text=True, **options)


class ServerProcess:
    """`retriage server run` on a free port."""

    def __init__(self, home: Path, database: str, *arguments: object, **options: Any) -> None:
        run = ("server", "run", "--port", 0, "--database", database, *arguments)
        self.process = retriage(home, *run, **{"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, **options})
        assert self.process.stdout
        if not (words := self.process.stdout.readline().split()):
            raise ToolError("The centre did not start. Try `retriage server run`.")
        self.url: str = words[-1]
        self.port = int(self.url.rpartition(":")[2])

    def close(self) -> None:
        self.process.terminate()
        self.process.communicate()


def administer(statement: str) -> None:
    url = make_url(os.environ[POSTGRES]).set(drivername="postgresql+psycopg")
    engine = create_engine(url, isolation_level="AUTOCOMMIT")
    with engine.connect() as db:
        db.exec_driver_sql(statement)
    engine.dispose()


@contextmanager
def scratch_postgres() -> Iterator[str]:
    """The URL of a new database, which is dropped afterwards."""
    name = f"retriage_{secrets.token_hex(6)}"
    administer(f"CREATE DATABASE {name}")
    try:
        yield make_url(os.environ[POSTGRES]).set(database=name).render_as_string(hide_password=False)
    finally:
        administer(f"DROP DATABASE {name} WITH (FORCE)")


def made_up(photo: bool = False) -> CaseRevision:
    """A flagged visit with one result. Its ids and numbers are random, so it compresses no better than a real one."""
    lesions = {region: {kind: random.randint(1, 40) for kind in ("MA", "IRH", "HE", "CWS")} for region in REGIONS}
    result = CaptureResult.model_validate(
        {
            "capture": random_id(),
            "status": "graded",
            "modality": "uwf" if photo else "oct",
            "eye": "R",
            "urgency": "soon",
            "findings": [{"code": "DR"}],
            "candidates": [{"code": "AMD", "qualifier": "wet"}],
            "flags": ["uncertain"],
            "cannot_rule_out": PHOTO_CLASSES[5:] if photo else OCT_CLASSES[-3:],
            "probabilities": {code: round(random.random(), 3) for code in (PHOTO_CLASSES if photo else OCT_CLASSES)},
            "atlas": lesions if photo else {},
            "bundle": "5d41402abc4b2a76",
            "table": "b9719d911017c592",
        }
    )
    visit = {"revision": random_id(), "parent": random_id(), "case": random_id(), "patient": random_id()}
    facts = {"age": "60-69", "diabetes": True, "eyes": {"R": {"acuity": 0.5, "pressure": 16}}, "consent": True}
    triage = {"state": "flagged", "urgency": "soon", "fallback": "urgent", "day": date.today(), "due": date.today()}
    return CaseRevision.model_validate({**visit, **facts, **triage, "captures": [result]})


def enqueue(clinic: Clinic, count: int, photo: bool = False) -> list[str]:
    cases = [made_up(photo) for _ in range(count)]
    with clinic.store.transaction():
        for case in cases:
            clinic.outbox.add_revision(case.revision, case.case, None, random.randrange(10), (), case.model_dump_json())
    return [case.revision for case in cases]


def stored_revisions(centre: Centre) -> list[str]:
    with centre.read() as db:
        return list(db.scalars(select(tables.revisions.c.revision)))


def drain_through_kills(clinic: Clinic, link: BadLink, folder: Path, database: str, kills: int) -> int:
    """Run `retriage sync` until the queue is empty, killing each end in turn while it shrinks. Returns the kills."""
    killed, step, deadline = 0, clinic.outbox.queued() // (3 * kills), time.monotonic() + 900
    server = client = None
    try:
        while queued := clinic.outbox.queued():
            if time.monotonic() > deadline:
                raise ToolError("The queue did not drain.")
            if server is None or server.process.poll() is not None:
                server = ServerProcess(folder, database)
                link.target = server.port
            if client is None or client.poll() is not None:
                client = retriage(clinic.home.root, "sync", stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            while client.poll() is None and (killed >= kills or clinic.outbox.queued() > queued - step):
                time.sleep(0.01)
            if client.poll() is None:
                time.sleep(random.uniform(0, 0.03))
                victim = server.process if killed % 2 else client
                victim.kill()
                victim.communicate()
                killed += 1
    finally:
        for process in filter(None, (client, server.process if server else None)):
            process.kill()
            process.wait()
    return killed
