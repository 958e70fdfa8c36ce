"""Works the desk as the screen would, and trusts the station: whatever it offers is confirmed."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from device.intake import EYES, Eye, patient_key
from device.status import totals
from device.visit import Stored
from firmware_bridge.errors import BridgeError
from tools.bad_week.patients import NUMBER, WORD, Patient, export, exposure_in, whose
from tools.bad_week.rig import Rig

PATIENCE = 300
SEATING = 0.4
"""Longer than the station takes between looks at a share, or no file there could be shown to be this visit's."""


class StalledError(Exception):
    """What never happened."""


def wait(done: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not done():
        if time.monotonic() > deadline:
            raise StalledError(f"Waited {PATIENCE} s in vain for {what}.")
        time.sleep(0.1)


class Technician:
    def __init__(self, rig: Rig, patients: Sequence[Patient], sources: Sequence[Path], folder: Path) -> None:
        self.acknowledged: list[int] = []
        """The exposures that a camera believes delivered."""
        self.by_hand: Counter[str] = Counter()
        self._cameras, self._clinic = rig.cameras, rig.clinic
        self._patients, self._sources, self._folder = patients, sources, folder
        self._visits: dict[str, str] = {}

    def see(self, patient: Patient, seated: Callable[[int], None]) -> None:
        files = {eye: export(patient, eye, self._sources, self._folder) for eye in EYES}
        details = {"name": f"{WORD} Jane", "contact": NUMBER, "birth_year": 1937, "consent": patient.consent}
        case = self._visits[patient_key(patient.id)] = self._clinic.visits.open(patient.id, WORD, **details).id
        time.sleep(SEATING)
        seated(patient.number)
        for eye, file in files.items():
            self._send(patient.route, file)
            self.acknowledged.append(patient.exposure(eye))
            file.unlink()
        if patient.waits:
            self.wait_for_results()
        self._clinic.visits.confirm(case, WORD)
        self._confirm_offers()
        self._clinic.visits.close(case, WORD)

    def wait_for_results(self) -> None:
        wait(lambda: totals(self._clinic)["captures"] >= len(self.acknowledged), "a result for each capture")

    def sort_tray(self) -> None:
        """By the id that the camera gave, or else by knowing the picture."""
        self._confirm_offers()
        for capture in self._clinic.cases.captures_where("""id = "case" AND kept = 'frames'"""):
            patient = capture.claimed_id or self._recognise(capture)[0].id
            self._clinic.tray.move(capture.id, self._visits.get(patient_key(patient)), self._eye(capture), WORD)
            self.by_hand["sorted from the tray"] += 1

    def _send(self, route: str, file: Path) -> None:
        def delivered() -> bool:
            try:
                self._cameras[route].send(file)
            except BridgeError:
                time.sleep(0.2)
                return False
            return True

        wait(delivered, f"the {route} route to take a file")

    def _confirm_offers(self) -> None:
        for capture in self._clinic.cases.captures_where("offered_to IS NOT NULL AND kept = 'frames'"):
            self._clinic.tray.move(capture.id, capture.offered_to, self._eye(capture), WORD)
            self.by_hand["confirmed with one key"] += 1
        for capture in self._clinic.cases.captures_where("""eye IS NULL AND id != "case" AND kept = 'frames'"""):
            self._clinic.tray.move(capture.id, capture.case, self._eye(capture), WORD)

    def _eye(self, capture: Stored) -> Eye | None:
        """A label that the station lost stays lost. Only a photo that shows the other eye may overrule one."""
        patient, eye = self._recognise(capture)
        return None if patient.labelled and capture.result.reading.eye in (None, eye) else eye

    def _recognise(self, capture: Stored) -> tuple[Patient, Eye]:
        return whose(exposure_in(self._clinic.store.images.frame(capture.id)), self._patients)
