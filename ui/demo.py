"""A throwaway station with a simulated camera and technician, and a real centre on this machine."""

import itertools
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from device import triage
from device.clinic import Clinic
from device.errors import DeviceError
from device.home import Home
from device.intake import EYES, Eye
from device.settings import Settings
from device.status import status
from device.tray import likely_eye
from device.urgency import DISCLAIMER
from device.visit import Visit
from firmware_bridge.errors import BridgeError
from firmware_bridge.formats.files import find
from firmware_bridge.phantoms import fundus, oct
from firmware_bridge.simulator.dicom import DicomCamera, free_port
from firmware_bridge.simulator.shot import Shot
from firmware_bridge.spool import Spool
from sync.station import enrol
from ui.compose import ChildStation

if TYPE_CHECKING:
    from sync.server.local import LocalCentre

OPERATOR = "Demo technician"
PATIENCE = 600
PACE = 3
"""Seconds between patients on the screen."""


@dataclass(frozen=True)
class Patient:
    name: str
    pictures: Sequence[tuple[Eye, str] | Path]
    """Files, or phantoms by eye and kind."""
    details: dict[str, Any] = field(default_factory=dict)


PHANTOMS = (
    Patient("Healthy scans", [("R", "normal"), ("L", "normal")]),
    Patient("Macular degeneration", [("R", "amd"), ("L", "normal")]),
    Patient("A faint scan", [("R", "normal"), ("L", "faint")]),
    Patient("A blink and a retake", [("R", "dark"), ("R", "normal"), ("L", "hole")]),
    Patient("Diabetic, with photos", [("R", "photo dr"), ("L", "photo normal")], {"diabetes": True}),
)


class _StoppedError(Exception):
    pass


def run(folder: Path | None, with_screen: bool) -> None:
    patients = _paired(folder) if folder else PHANTOMS
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))  # so that the station and its folder go too
    print("Starting a throwaway station. The first run compiles the models.", flush=True)
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="retriage-demo-")))
        home, port = Home(root / "station"), free_port()
        site = {"name": "Demo clinic", "hospital": "Demo eye hospital", "emergency_phone": "555 0100"}
        Settings().changed(site=site, camera={"dicom": {"port": port}}, storage={"warn_below_gb": 0}).save(home)
        triage.sign(home, "Demo clinician")
        child = stack.enter_context(ChildStation(home))
        child.start()
        centre = _open_centre(root / "centre", home, stack)
        spool = stack.enter_context(closing(Spool(home.spool)))
        demo = Demo(Clinic(home), child, DicomCamera("127.0.0.1", port), spool, centre)
        if with_screen:
            demo.on_screen(patients)
        else:
            demo.in_print(patients)


class Demo:
    def __init__(
        self, clinic: Clinic, child: ChildStation, camera: DicomCamera, spool: Spool, centre: "LocalCentre | None"
    ) -> None:
        self._clinic, self._child, self._camera, self._spool, self._centre = clinic, child, camera, spool, centre
        self._stop = threading.Event()
        self._seeds = itertools.count()

    def in_print(self, patients: Sequence[Patient]) -> None:
        self._wait(self._ready)
        for number, patient in enumerate(patients, 1):
            print(f"\nDEMO-{number}  {patient.name}", flush=True)
            for line in self._see(f"DEMO-{number}", patient):
                print(f"  {line}", flush=True)
        if self._centre:
            self._wait(lambda: not self._clinic.outbox.queued())
            answered = self._centre.answer_flagged()
            print(f"\nThe centre has every result, de-identified. A simulated specialist answers {answered} flagged.")
            self._wait(lambda: self._clinic.worklist.counts().new_verdicts >= answered)
            for visit in self._clinic.worklist.reviews(len(patients)):
                if visit.intake and visit.new_verdict:
                    print(f"  Verdict returned for {visit.intake.patient_id}. {_banner(visit)}")
        print(f"\n{DISCLAIMER}")

    def on_screen(self, patients: Sequence[Patient]) -> None:
        from ui.tui.app import RetriageApp

        hint = "Demo: open a visit and the simulated camera scans it."
        if self._centre:
            hint += f" Centre: {self._centre.url} demo / {self._centre.add_reviewer('demo')}"
        thread = threading.Thread(target=self._play, args=(patients,), daemon=True)
        thread.start()
        try:
            RetriageApp(self._clinic.home.root, self._child.start, hint).run()
        finally:
            self._stop.set()
            thread.join(10)

    def _play(self, patients: Sequence[Patient]) -> None:
        """The script gives way to any visit that the user opens, and its flags are answered once."""
        script = list(enumerate(patients, 1))
        scanned: set[str] = set()
        answered = False
        with suppress(_StoppedError):
            self._wait(self._ready)
            while not self._stop.wait(0.5):
                with suppress(DeviceError, BridgeError):  # the user may have closed, moved or erased what it held
                    visit = self._clinic.visits.current()
                    if visit and visit.intake and not visit.captures and visit.id not in scanned:
                        scanned.add(visit.id)
                        for picture in PHANTOMS[len(scanned) % 3].pictures:
                            self._camera.send(self._shot(picture, visit.intake.patient_id))
                    elif script and not visit:
                        number, patient = script.pop(0)
                        for _ in self._see(f"DEMO-{number}", patient):
                            self._stop.wait(PACE / 2)
                    elif self._centre and not (script or answered or self._clinic.outbox.queued()):
                        answered = True
                        self._centre.answer_flagged()

    def _see(self, patient_id: str, patient: Patient) -> Iterator[str]:
        """One visit, as a technician would take it, with a line for each step."""
        clinic = self._clinic
        case = clinic.visits.open(patient_id, OPERATOR, name=patient.name, consent=True, **patient.details).id
        for picture in patient.pictures:
            last = clinic.store.value("SELECT coalesce(max(rowid), 0) FROM captures")
            try:
                self._camera.send(self._shot(picture, patient_id))
            except BridgeError as error:
                yield f"Not sent. {error}"
            self._wait(lambda: not self._spool.waiting())
            for capture in clinic.cases.captures_where("rowid > ?", last):
                eye = likely_eye(capture, clinic.cases.get(case))
                if capture.offered_to or not (capture.eye or capture.unassigned):
                    clinic.tray.confirm(capture.id, eye, OPERATOR)
                reading = capture.result.reading
                notes = filter(None, (reading.summary, *(f"Flag: {flag.reason}" for flag in reading.flags)))
                yield "\n    ".join([f"{EYES[eye].capitalize()} eye. {capture.result.message}", *notes])
        yield _banner(clinic.cases.get(case))
        clinic.visits.close(case, OPERATOR)

    def _shot(self, picture: tuple[Eye, str] | Path, patient_id: str) -> Shot | Path:
        if isinstance(picture, Path):
            return picture
        (eye, kind), seed = picture, next(self._seeds)
        if kind.startswith("photo "):
            return Shot([fundus.draw(kind.removeprefix("photo "), seed, eye)], eye, patient_id)
        return Shot([oct.draw(kind, seed)], eye, patient_id)

    def _ready(self) -> bool:
        activity = status(self._clinic, Settings().storage).activity
        return bool(activity.backend) and [camera.condition for camera in activity.cameras] == ["ready"]

    def _wait(self, done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not done():
            if self._stop.wait(0.1):
                raise _StoppedError
            if self._child.failed or time.monotonic() > deadline:
                last_words = self._clinic.home.log.read_text(errors="replace").splitlines()[-1:]
                raise DeviceError(" ".join(["The demo's station stopped answering.", *last_words]))


def _banner(visit: Visit) -> str:
    return f"{visit.assessment.headline}. {visit.assessment.action}"


def _paired(folder: Path) -> list[Patient]:
    """Two files at a time stand for one patient's eyes."""
    files = list(find([folder]))
    if not files:
        raise DeviceError("There are no files there.")
    pairs = [files[start : start + 2] for start in range(0, len(files), 2)]
    return [Patient(ascii([path.name for path in pair])[1:-1].replace("'", "")[:200], pair) for pair in pairs]


def _open_centre(folder: Path, home: Home, stack: ExitStack) -> "LocalCentre | None":
    if not all(map(find_spec, ("fastapi", "sqlalchemy"))):
        print("No centre, and so no verdicts: that takes `pip install '.[server]'` in the project's folder.")
        return None
    from sync.server.local import LocalCentre

    centre = stack.enter_context(LocalCentre(folder))
    enrol(home, centre.url, centre.invite("Demo clinic"))
    return centre
