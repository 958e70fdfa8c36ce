"""Wires the parts together. Each function imports only what it needs, since `screen` must start quickly."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from device.home import Home

if TYPE_CHECKING:
    from device.settings import Settings
    from device.triage import Table
    from firmware_bridge.decoder import Decoder
    from models.engine import Engine

LOG_LIMIT = 2**20


def load_engine(home: Home, backend: str | None = None, parallel: bool = False) -> "Engine":
    """The active bundle, on `backend` or else the one that the settings name."""
    from device import bundles
    from models.engine import Engine

    if backend is None and home.settings.exists():
        from device.settings import Settings

        backend = Settings.load(home).grading.backend
    return Engine(bundles.active(home), backend, home.cache, parallel)


@dataclass(frozen=True)
class Batch:
    decoder: "Decoder"
    engine: "Engine"
    table: "Table"
    threads: int


@contextmanager
def batch(home: Home, files: int, backend: str | None = None) -> Iterator[Batch]:
    """What it takes to grade this many files: a core each when there are several, all cores for one."""
    from firmware_bridge.decoder import Decoder

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    threads = min(cores, 8) if files >= 2 * min(cores, 8) else 1
    with Decoder(children=threads) as decoder:  # first, so that they load while the models do
        from device.triage import Table

        table = Table.load(home)
        engine = load_engine(home, backend, parallel=threads > 1)
        table.check(engine.bundle.parts)
        yield Batch(decoder, engine, table, threads)


@dataclass(frozen=True)
class InstalledModels:
    home: Home

    def version(self, settings: "Settings") -> object:
        from device import bundles

        # The station reads the notices only when this changes.
        return bundles.active_hash(self.home), settings.grading.backend, self.notices()

    def load(self, settings: "Settings") -> "Engine":
        return load_engine(self.home, settings.grading.backend)

    def notices(self) -> Sequence[str]:
        from device import bundles

        return bundles.notices(self.home)


def run_station(home: Home) -> None:
    """With sync beside it, until a signal stops it."""
    started, stop = time.time(), threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: stop.set())

    from device.clinic import Clinic
    from device.station import Station
    from sync import worker

    Station(Clinic(home), InstalledModels(home), [partial(worker.run, home)]).run(stop, started)


class ChildStation:
    """The station that the screen starts when none is running, and stops when it closes."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._process: subprocess.Popen[bytes] | None = None
        self._lock = threading.Lock()
        self._closed = False

    def start(self) -> None:
        from device.lock import is_running
        from device.service import NICENESS, RETRIAGE

        with self._lock:
            if self._closed or (self._process and self._process.poll() is None) or is_running(self._home.create()):
                return
            log = self._home.log
            if log.exists() and log.stat().st_size > LOG_LIMIT:
                log.replace(log.with_suffix(".log.1"))
            log.touch(mode=0o600)
            with log.open("ab") as output:
                self._process = subprocess.Popen(
                    [*RETRIAGE, "station"],
                    cwd=self._home.root,  # so that nothing in the user's folder shadows a package
                    env=os.environ | {"RETRIAGE_HOME": str(self._home.root)},
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            os.setpriority(os.PRIO_PROCESS, self._process.pid, os.getpriority(os.PRIO_PROCESS, 0) + NICENESS)

    @property
    def failed(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def __enter__(self) -> "ChildStation":
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._closed = True
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(30)
            except subprocess.TimeoutExpired:
                self._process.kill()  # loses nothing: the file in hand is still in the spool
                self._process.wait()
