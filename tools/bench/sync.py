"""Sync on loopback: bytes and time to drain a queue, a link that keeps failing, and a busy centre on PostgreSQL."""

import os
import re
import secrets
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import httpx
from sqlalchemy import text

from device.clinic import Clinic
from device.home import Home
from sync import station
from sync.envelopes import Application, Batch
from sync.errors import SyncError
from sync.server import access, reviewers
from sync.server.centre import Centre, sqlite_url
from sync.transport import Transport
from tools.bench import sync_rig as rig
from tools.bench.bad_link import BadLink
from tools.bench.measure import Measure
from tools.errors import ToolError

_FILL = (
    """INSERT INTO revisions (site, revision, uid, body)
    SELECT 1 + n % :sites, md5(n::text), md5(n::text), :body FROM generate_series(1, :count) n""",
    """INSERT INTO cases (site, uid, head, patient, day, state, rank, due, consent, basis, wanted, waiting, received,
        captures, ungradable, flagged)
    SELECT 1 + n % :sites, md5(n::text), md5(n::text), md5((n / 3)::text), current_date - n % 1000, 'flagged',
        n / 10 % 3, current_date - n % 997, true, '', 'flagged', n % 10 = 0, now(), 1, 0, 1
    FROM generate_series(1, :count) n""",
    "ANALYZE",
)


def run(quick: bool) -> list[Measure]:
    """The figures for PostgreSQL need RETRIAGE_TEST_POSTGRES, the URL of a server on which to make a database."""
    with tempfile.TemporaryDirectory() as folder:
        measures = [
            *_good_link(Path(folder, "good"), 10_000),
            *_bad_link(Path(folder, "bad"), *((2000, 4) if quick else (10_000, 12))),
        ]
        if rig.POSTGRES in os.environ:
            with rig.scratch_postgres() as database:
                measures += _busy_centre(Path(folder), database, 200, 50_000 if quick else 1_000_000)
    return measures


def _good_link(folder: Path, count: int) -> Iterator[Measure]:
    database, clinic = sqlite_url(folder), Clinic(Home(folder))
    with (
        closing(Centre(database)) as centre,
        closing(rig.ServerProcess(folder, database)) as server,
        BadLink(server.port) as link,
    ):
        station.enrol(clinic.home, link.url, access.invite(centre, "Benchmark"))

        def drain() -> int:
            before = len(link.up) + len(link.down)
            if rig.retriage(folder, "sync", stdout=subprocess.DEVNULL).wait() or clinic.outbox.queued():
                raise ToolError("`retriage sync` did not empty the queue.")
            return len(link.up) + len(link.down) - before

        detail = "HTTP request and answer, before TLS"
        for kind, photo in (("OCT result", False), ("photo's result with every lesion type in every region", True)):
            rig.enqueue(clinic, 100, photo)
            yield Measure(f"one {kind}, of 100 queued", drain() / 100, "bytes", at_most=1024, detail=detail)
            rig.enqueue(clinic, 1, photo)
            yield Measure(f"one {kind}, sent alone", drain(), "bytes", at_most=1024, detail=detail)
        rig.enqueue(clinic, count)
        started = time.perf_counter()
        drain()
        yield Measure(f"drain {count:,} results", time.perf_counter() - started, "s", at_most=20, detail="SQLite")


def _bad_link(folder: Path, count: int, kills: int) -> Iterator[Measure]:
    database, clinic = sqlite_url(folder), Clinic(Home(folder))
    with closing(Centre(database)) as centre:
        with closing(rig.ServerProcess(folder, database)) as server:
            link = BadLink(server.port)
            station.enrol(clinic.home, link.url, access.invite(centre, "Benchmark"))
        with link:
            link.cuts, queued = 0.3, rig.enqueue(clinic, count)
            killed = rig.drain_through_kills(clinic, link, folder, database, kills)
        stored = rig.stored_revisions(centre)
    faults = len(set(queued) ^ set(stored)) + len(stored) - len(set(stored))
    detail = f"{count:,} results; {link.cut} of {link.connections} connections cut; {killed} kills"
    yield Measure("results lost or doubled on a bad link", faults, "results", at_most=0, detail=detail)


def _busy_centre(folder: Path, database: str, devices: int, results: int) -> Iterator[Measure]:
    with (
        closing(Centre(database, folder / "centre")) as centre,
        closing(rig.ServerProcess(folder, database, "--workers", 2)) as server,
    ):
        tokens = [secrets.token_hex(32) for _ in range(devices)]
        for number, token in enumerate(tokens):
            access.enrol(centre, Application(code=access.invite(centre, f"Site {number}"), token=token))
        with centre.write() as db:
            for statement in _FILL:
                db.execute(
                    text(statement), {"sites": devices, "count": results, "body": rig.made_up().model_dump_json()}
                )
        start, rounds, size = threading.Barrier(devices), 5, 10

        def device(token: str) -> int:
            batches = [[rig.made_up().model_dump(mode="json") for _ in range(size)] for _ in range(rounds)]
            failures = 0
            with closing(Transport(server.url, token)) as transport:
                start.wait()
                for records in batches:
                    try:
                        failures += len(transport.exchange(Batch(nonce=token[:16], records=records)).stored) != size
                    except SyncError:
                        failures += 1
            return failures

        with httpx.Client(base_url=server.url, trust_env=False, timeout=120) as browser:
            (csrf,) = re.findall(r'name="csrf" value="(\w+)"', browser.get("/login").text)
            browser.post("/login", data={"csrf": csrf, "name": "Bench", "password": reviewers.add(centre, "Bench")})

            def page(path: str) -> float:
                started = time.perf_counter()
                browser.get(path).raise_for_status()
                return 1000 * (time.perf_counter() - started)

            page("/")
            with ThreadPoolExecutor(devices) as pool:
                started, during = time.perf_counter(), list[float]()
                runs = [pool.submit(device, token) for token in tokens]
                while not during or not all(run.done() for run in runs):
                    during.append(page("/"))
                    time.sleep(0.2)
            detail = f"{devices * rounds:,} batches of {size} in {time.perf_counter() - started:.0f} s; 2 workers"
            failed = sum(run.result() for run in runs)
            yield Measure(f"failed requests, {devices} devices at once", failed, "requests", at_most=0, detail=detail)
            detail = f"PostgreSQL; {results:,} results stored, a tenth of them waiting"
            yield Measure(
                "queue page", statistics.median(page("/") for _ in range(15)), "ms", at_most=200, detail=detail
            )
            yield Measure("queue page, while those devices sync", statistics.median(during), "ms", detail=detail)
            yield Measure("fleet page", statistics.median(page("/fleet") for _ in range(5)), "ms", detail=detail)
