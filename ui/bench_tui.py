"""The screen, timed from outside: `retriage` runs on a pseudo-terminal, with its station and years of history."""

import fcntl
import os
import select
import statistics
import struct
import subprocess
import tempfile
import termios
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from device import triage
from device.clinic import Clinic
from device.home import Home
from device.service import RETRIAGE
from device.settings import Settings
from device.status import Status, status
from firmware_bridge.phantoms import oct as oct_phantoms
from firmware_bridge.simulator.folder import FolderCamera
from firmware_bridge.simulator.shot import Shot
from tools.bench.measure import Measure
from tools.bench.station import fill
from tools.errors import ToolError

COLUMNS, ROWS = 140, 40
_PATIENCE = 600
_BETWEEN_KEYS = 0.15  # seconds: a quick typist
_RIGHT, _LEFT, _DOWN, _UP, _F2, _ESC = "\x1b[C", "\x1b[D", "\x1b[B", "\x1b[A", "\x1bOQ", "\x1b[27u"
_ROUND = (
    *(("typing", "ZQXJ"[length - 1], "ZQXJ"[:length]) for length in range(1, 5)),
    ("typing", "\x15", "or scan it"),
    ("changing list", _RIGHT, "[Today"),
    *(("moving in a list", key, "> ") for key in (_DOWN, _DOWN, _UP)),
    ("changing list", _LEFT, "[Visit"),
    ("opening a form", _F2, "Ask whether"),
    ("closing a form", _ESC, "Right eye"),
)
"""The kind of key, its bytes, and what the screen draws in answer."""


class Terminal:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def time(self, keys: str, answer: str) -> float:
        """Milliseconds from sending `keys` until `answer` is drawn."""
        started, drawn = time.perf_counter(), b""
        os.write(self._descriptor, keys.encode())
        while answer.encode() not in drawn:
            if not (chunk := self._read(_PATIENCE / 10)) or time.perf_counter() - started > _PATIENCE / 10:
                raise ToolError(f"The screen did not draw {answer!r}.")
            drawn += chunk
        return 1000 * (time.perf_counter() - started)

    def rest(self) -> None:
        end = time.monotonic() + _BETWEEN_KEYS
        while (left := end - time.monotonic()) > 0:
            self._read(left)

    def wait(self, done: Callable[[], object]) -> None:
        deadline = time.monotonic() + _PATIENCE
        while not done():
            if time.monotonic() > deadline:
                raise ToolError("The station did not answer. Run `retriage doctor`.")
            self.rest()

    def _read(self, seconds: float) -> bytes:
        chunk = os.read(self._descriptor, 1 << 16) if select.select([self._descriptor], [], [], seconds)[0] else b""
        if b"\x1b[c" in chunk:  # every terminal says what it is; this one has no graphics
            os.write(self._descriptor, b"\x1b[?62c")
        return chunk


def run(quick: bool) -> list[Measure]:
    captures = 20_000 if quick else 200_000
    with tempfile.TemporaryDirectory() as folder:
        clinic, exports = Clinic(Home(Path(folder, "home"))), Path(folder, "exports")
        exports.mkdir()
        camera = {"folder": {"path": exports, "grade_existing": True}}
        Settings().changed(site={"name": "Bench"}, camera=camera).save(clinic.home)
        triage.sign(clinic.home, "Bench")
        fill(clinic, captures)
        for number in range(60):
            clinic.visits.open(f"T{number}", name=f"Today {number}")
        starts = []
        for _ in range(3 if quick else 5):
            with _screen(clinic.home) as terminal:
                starts.append(terminal.time("", "still in the chair"))
        stored = f"{captures:,} captures stored"
        with _screen(clinic.home) as terminal:
            terminal.time("", "still in the chair")
            terminal.time("\x1b[20~", "Image both eyes")
            terminal.wait(lambda: _status(clinic).activity.backend)
            search = statistics.median(_searches(terminal))
            keys = _keys_while_grading(terminal, clinic, exports, rounds=3 if quick else 10)
    return [
        Measure("first frame, with the open visit", statistics.median(starts), "ms", at_most=1000, detail=stored),
        Measure("search, from a scanned id to its row", search, "ms", at_most=100, detail=stored),
        *(
            Measure(
                f"{kind}, while grading", statistics.median(ms), "ms", at_most=50, detail=f"slowest {max(ms):.0f} ms"
            )
            for kind, ms in keys.items()
        ),
    ]


def _searches(terminal: Terminal) -> Iterator[float]:
    terminal.time("\x06", "[Search")
    for number in range(1001, 1008):
        terminal.rest()
        yield terminal.time(f"\x1b[200~h{number:07}\x1b[201~", f"H{number:07}")
        terminal.rest()
        terminal.time("\x15", "Today 59")
    terminal.time(_ESC, "[Visit")


def _keys_while_grading(terminal: Terminal, clinic: Clinic, exports: Path, rounds: int) -> dict[str, list[float]]:
    """Only keys that began and ended with a volume in the station's hands count."""
    scan, volumes = oct_phantoms.draw("normal"), 0
    times: dict[str, list[float]] = defaultdict(list)
    while len(times["closing a form"]) < rounds:
        if not _status(clinic).waiting:
            volumes += 1
            with FolderCamera(exports) as camera:
                camera.send(Shot([np.roll(scan, volumes + shift, axis=1) for shift in range(128)], "R", "T59"))
            terminal.wait(lambda: _status(clinic).activity.progress)
        for kind, key, answer in _ROUND:
            terminal.rest()
            taken = terminal.time(key, answer)
            if _status(clinic).waiting:
                times[kind].append(taken)
    return times


def _status(clinic: Clinic) -> Status:
    return status(clinic, Settings().storage)


@contextmanager
def _screen(home: Home) -> Iterator[Terminal]:
    outer, inner = os.openpty()
    fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", ROWS, COLUMNS, 10 * COLUMNS, 20 * ROWS))
    environment = os.environ | {"RETRIAGE_HOME": str(home.root), "TERM": "xterm-256color", "COLORTERM": "truecolor"}
    environment |= {"COLUMNS": str(COLUMNS), "LINES": str(ROWS)}
    with subprocess.Popen(RETRIAGE, stdin=inner, stdout=inner, stderr=inner, env=environment) as process:
        terminal = Terminal(outer)
        try:
            yield terminal
        finally:
            os.write(outer, b"\x11")  # Ctrl+Q, so that it stops its station
            try:
                terminal.wait(lambda: process.poll() is not None)
            finally:
                process.kill()
                os.close(outer)
                os.close(inner)
