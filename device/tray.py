"""Moves captures between the unassigned tray and visits, and corrects their eye."""

from device.cases import Cases
from device.errors import DeviceError
from device.intake import EYES, Eye
from device.visit import Stored, Visit


class Tray:
    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self._store = cases.store

    def confirm(self, capture: str, eye: Eye, operator: str = "") -> None:
        """Attach a capture to the visit that it was offered to or, if it has a visit, set its eye."""
        with self._store.transaction():
            stored = self._cases.capture(capture)
            if stored.unassigned and not stored.offered_to:
                raise DeviceError("Choose the patient whose capture this is.")
            self.move(capture, stored.offered_to or stored.case, eye, operator)

    def move(self, capture: str, to: str | None, eye: Eye | None = None, operator: str = "") -> None:
        """To a visit, or with None to the tray. Both cases are triaged again. With no `eye`, it keeps its own."""
        with self._store.transaction():
            stored = self._cases.capture(capture)
            source, eye = self._cases.get(stored.case), eye or stored.eye
            if to is None:
                self._cases.create(capture)
            elif self._cases.get(to).intake is None:
                raise DeviceError("Choose a patient's visit.")
            target = self._cases.get(to or capture)
            self._store.execute(
                'UPDATE captures SET "case" = ?, eye = ?, doubt = ?, offered_to = NULL WHERE id = ?',
                [target.id, eye, None if to else "taken_back", capture],
            )
            name = f"capture {capture[:8]}" + (f" ({EYES[eye]} eye)" if eye else "")
            if source.id != target.id:
                self._cases.audit(source.id, operator, f"Moved away {name}")
                self._cases.audit(target.id, operator, f"Attached {name}")
                self._cases.handle(target, dismissed=False)
            else:
                self._cases.audit(target.id, operator, f"Corrected {name}")
            if source.id != target.id or stored.eye not in (None, eye):
                self.void_letters(source.id)
                self.void_letters(target.id)
            for case in dict.fromkeys(filter(None, (source.id, stored.offered_to, target.id))):
                self._cases.revise(case)

    def dismiss(self, capture: str, operator: str = "") -> None:
        """Take a capture that belongs to nobody off the list. It stays stored."""
        with self._store.transaction():
            stored = self._cases.capture(capture)
            if not stored.unassigned:
                raise DeviceError("Only a capture in the tray can be dismissed.")
            with self._cases.changing(capture) as case:
                if case.alarm:
                    raise DeviceError("Acknowledge this emergency first.")
                self._store.execute("UPDATE captures SET offered_to = NULL WHERE id = ?", [capture])
                self._cases.handle(case, dismissed=True)
                self._cases.audit(capture, operator, "Dismissed from the tray")
            if stored.offered_to:
                self._cases.revise(stored.offered_to)

    def void_letters(self, case: str) -> None:
        for letter in self._store.home.letters.glob(f"{case}-*"):
            letter.unlink(missing_ok=True)


def likely_eye(capture: Stored, visit: Visit) -> Eye:
    """What to propose to the technician: the capture's own eye, or the one that the visit needs next."""
    modality = capture.result.reading.modality
    done = {one.eye for one in visit.captures if one.result.urgency and one.result.reading.modality == modality}
    retakes = [eye for eye, state in visit.assessment.eyes.items() if state.state == "retake"]
    return capture.eye or capture.result.eye or next(iter(retakes), "L" if done == {"R"} else "R")
