"""The station: search in a large store, time from file to stored result, and memory."""

import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from device.cases import encode
from device.clinic import Clinic
from device.grading import triage
from device.home import Home
from device.intake import Intake
from device.service import RETRIAGE
from device.settings import Settings
from device.status import status, totals
from firmware_bridge.phantoms import fundus, oct
from firmware_bridge.simulator.folder import FolderCamera
from firmware_bridge.simulator.shot import Shot
from models.reading import Finding, Reading
from tools.bench.measure import Measure
from tools.errors import ToolError

_VISITS_A_DAY = 60


def run(quick: bool) -> list[Measure]:
    with tempfile.TemporaryDirectory() as folder:
        return [
            *_search(Home(Path(folder, "history")), 20_000 if quick else 200_000),
            *_station(Home(Path(folder, "station")), Path(folder, "exports"), 60 if quick else 2000),
        ]


def fill(clinic: Clinic, captures: int) -> None:
    """Years of closed visits with two captures each, up to yesterday. Rows are written directly, for speed."""
    normal = Reading("oct", probabilities={"NORMAL": 0.98, "AMD": 0.02}, cannot_rule_out=("RAO", "RRD"))
    diseased = Reading("oct", findings=(Finding("AMD", 0.97, "wet"),), probabilities={"NORMAL": 0.03, "AMD": 0.97})
    results = [encode(triage(reading, clinic.table())) for reading in (normal, diseased)]
    visits, rows, now = [], [], clinic.cases.now()
    for number in range(captures // 2):
        opened = now - timedelta(days=1 + (captures // 2 - number) / _VISITS_A_DAY)
        intake = Intake(patient_id=f"H{number:07}", name=f"Patient {number * 7919 % 100_003}")
        case, at, referred = f"{number:032x}", opened.timestamp(), number % 10 == 0
        handling, outcome = (json.dumps({"outcome": "attended"}), "attended") if referred else ("{}", None)
        facts = (intake.key, intake.model_dump_json(), f"{intake.key}\n{intake.name.lower()}", handling, outcome)
        visits.append(
            (case, opened.isoformat(), opened.date().isoformat(), at, at + 60, *facts, referred, 7 * referred)
        )
        rows += [(f"{side}{number:031x}", case, at, eye, results[referred]) for side, eye in ("aR", "bL")]
    with clinic.store.transaction():
        connection = clinic.store.db.conn
        columns = "id, opened_at, day, since, until, patient, intake, search, handling, outcome, follow_up, priority"
        connection.executemany(f"INSERT INTO cases ({columns}) VALUES ({', '.join('?' * 12)})", visits)
        columns = 'id, "case", received, eye, result, status'
        connection.executemany(f"INSERT INTO captures ({columns}) VALUES (?, ?, ?, ?, ?, 'graded')", rows)
        clinic.cases.touch()


def _search(home: Home, captures: int) -> Iterator[Measure]:
    clinic = Clinic(home)
    fill(clinic, captures)
    lists, detail = clinic.worklist, f"{captures:,} captures stored"
    queries = ("h0000123", "patient 77", "h", "nobody of this name")
    slowest = max(_median_ms(partial(lists.search, query)) for query in queries)
    yield Measure("search, slowest kind of query", slowest, "ms", at_most=100, detail=detail)
    slowest = max(_median_ms(query) for query in (lists.today, lists.reviews, lists.referrals, lists.counts))
    yield Measure("slowest worklist", slowest, "ms", detail=detail)


def _station(home: Home, exports: Path, captures: int) -> Iterator[Measure]:
    exports.mkdir()
    settings = Settings().changed(camera={"folder": {"path": exports, "grade_existing": True}})
    settings.save(home)
    clinic, scan = Clinic(home), oct.draw("normal")

    def stored(count: int) -> None:
        _wait(lambda: totals(clinic)["captures"] >= count)

    def drop(number: int) -> None:
        marked = scan.copy()
        marked[-1, :4] = np.frombuffer(number.to_bytes(4, "little"), np.uint8)  # so that none is a repeat
        cv2.imwrite(str(exports / f"{number}.png"), marked)

    with _running(home) as pid:
        _wait(lambda: status(clinic, settings.storage).activity.backend is not None)
        times = []
        for number in range(9):
            drop(number)
            times.append(_median_ms(partial(stored, number + 1), runs=1))
        yield Measure("B-scan, finished file to stored result", statistics.median(times), "ms", detail="export folder")

        with FolderCamera(exports) as camera:
            camera.send(Shot([np.roll(scan, shift, axis=1) for shift in range(128)], "R"))
        yield Measure("128-slice volume, file to stored result", _median_ms(partial(stored, 10), runs=1), "ms")

        with FolderCamera(exports) as camera:
            camera.send(Shot([cv2.resize(fundus.draw("dr"), (4000, 4000))], "R"))
        stored(11)  # so that the peak includes the largest photo

        settled = 0.0
        for number in range(11, captures):
            drop(number)
            if number % 10 == 9:
                stored(number + 1)
            if number == 49:
                settled = _memory_mb(pid, "VmRSS")
        growth = _memory_mb(pid, "VmRSS") - settled
        yield Measure("station's peak memory", _memory_mb(pid, "VmHWM"), "MB", at_most=1000, detail="all models loaded")
        yield Measure("station's growth", growth, "MB", at_most=20, detail=f"from capture 50 to {captures:,}")


@contextmanager
def _running(home: Home) -> Iterator[int]:
    environment = os.environ | {"RETRIAGE_HOME": str(home.root)}
    with subprocess.Popen([*RETRIAGE, "station"], env=environment, stderr=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.terminate()


def _memory_mb(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def _median_ms(call: Callable[[], object], runs: int = 7) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


def _wait(done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 600
    while not done():
        if time.monotonic() > deadline:
            raise ToolError("The station did not answer. Run `retriage doctor`.")
        time.sleep(0.01)
