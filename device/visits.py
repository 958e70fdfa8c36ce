"""What people do to a visit. Each act is one audited transaction."""

from datetime import timedelta
from typing import Any

from device.cases import Cases
from device.errors import DeviceError
from device.intake import Intake
from device.keys import random_id
from device.tray import Tray
from device.urgency import Urgency, rank
from device.visit import Outcome, Override, Verdict, Visit
from firmware_bridge import uptime

FORGOTTEN = timedelta(hours=12)
"""A visit that is open for longer was left open by mistake."""
LASTING = {"name", "contact", "birth_year", "diabetes"}


class Visits:
    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self._store = cases.store

    def current(self) -> Visit | None:
        return next(iter(self._cases.where("until IS NULL")), None)

    def prefill(self, patient_id: str) -> Intake:
        """Today's intake for this patient or, from an earlier visit, only what does not change between visits."""
        new = Intake.of(patient_id=patient_id)
        last = self._latest(new.key)
        if last is None or last.intake is None:
            return new
        if last.day == self._cases.now().date():
            return last.intake
        # Having no diabetes last year says nothing about this year.
        return new.changed(**last.intake.model_dump(include=LASTING) | {"diabetes": last.intake.diabetes or None})

    def open(self, patient_id: str, operator: str = "", **details: Any) -> Visit:
        """Close the open visit, and open this patient's. A patient who was here earlier today resumes that visit."""
        with self._store.transaction():
            intake = self.prefill(patient_id).changed(**details)
            last, current = self._latest(intake.key), self.current()
            resumed = last if last and last.day == self._cases.now().date() else None
            case = resumed.id if resumed else random_id()
            if current and current.id == case:
                self.confirm(case, operator)
            else:
                if current:
                    self.close(current.id, operator)
                if resumed:
                    self._cases.set(case, since=self._cases.now().timestamp(), until=None)
                else:
                    self._cases.create(case, intake)
                self._cases.seat()
                self._cases.audit(case, operator, "Opened the visit")
            return self.update(case, operator, **intake.model_dump())

    def update(self, case: str, operator: str = "", **details: Any) -> Visit:
        """Change fields of the `Intake`. A new `patient_id` is a correction: it voids the verdict and the letter."""
        with self._cases.changing(case) as visit:
            old = _intake(visit)
            new = old.changed(**details)
            if new.key != old.key:
                if visit.is_open and visit.resumed:
                    raise DeviceError(
                        f"This is {old.patient_id}'s visit from earlier today. If someone else is in the chair, open "
                        "their id and move their captures. If the id was wrong all along, finish the visit first."
                    )
                new = self._without_borrowed(case, old, new)
            if new.birth_year and new.birth_year > max(visit.day.year, self._cases.now().year):
                raise DeviceError("birth_year: it is in the future.")
            self._cases.set_intake(case, new)
            if changed := [name.replace("_", " ") for name, value in new if value != getattr(old, name)]:
                self._cases.audit(case, operator, f"Changed {', '.join(changed)}")
            if new.key != old.key:
                Tray(self._cases).void_letters(case)
        return self._cases.get(case)

    def close(self, case: str, operator: str = "") -> None:
        with self._cases.changing(case) as visit:
            if visit.is_open:
                self._cases.set(case, until=self._cases.now().timestamp(), needs_confirming=False)
                self._cases.audit(case, operator, "Closed the visit")

    def doubt_open_visit(self, started: float) -> None:
        """After a restart, someone else may be in the chair. A power cut may have set the clock back too."""
        with self._store.transaction():
            now = self._cases.now().timestamp()
            rebooted = self._cases.seated() == uptime.UNKNOWN
            for visit in self._cases.where(
                "until IS NULL AND (? OR since NOT BETWEEN ? AND ?)", rebooted, started, now
            ):
                self._cases.set(visit.id, needs_confirming=True)
                self._cases.revise(visit.id)

    def confirm(self, case: str, operator: str = "") -> None:
        """The same patient is still in the chair after a restart."""
        with self._cases.changing(case) as visit:
            if visit.needs_confirming:
                self._cases.set(case, needs_confirming=False)
                self._cases.audit(case, operator, "Confirmed the visit after a restart")
            for capture in visit.offered:
                if capture.doubt == "restarted":
                    Tray(self._cases).move(capture.id, case, capture.eye, operator)

    def acknowledge(self, seen: Visit, operator: str = "") -> None:
        """Covers the emergencies in `seen`, and none that arrived after it was shown."""
        with self._cases.changing(seen.id) as visit:
            self._cases.handle(visit, acknowledged=visit.handling.acknowledged | seen.assessment.emergencies)
            self._cases.audit(visit.id, operator, "Acknowledged the emergency")

    def override(self, case: str, urgency: Urgency, operator: str, reason: str = "", clinician: str = "") -> None:
        operator, reason, clinician = operator.strip(), reason.strip(), clinician.strip()
        with self._store.transaction():
            visit = self._cases.get(case)
            _intake(visit)
            self._cases.handle(visit, override=None)
            computed = self._cases.get(case).assessment
            standing = max(computed.urgency, visit.assessment.urgency, key=rank)
            if not operator:
                raise DeviceError("Give your name to change an urgency.")
            if urgency == "observation" and rank(standing) <= 0:
                raise DeviceError("This patient is not referred, so there is nothing to lower.")
            if rank(urgency) < rank(standing) and not reason:
                raise DeviceError("Give a reason for lowering the urgency.")
            if standing == "emergency" != urgency and not clinician:
                raise DeviceError("An emergency is lowered only in a clinician's name.")
            lowers = computed.grounds if rank(urgency) < rank(computed.urgency) else None
            override = Override(urgency=urgency, operator=operator, reason=reason, clinician=clinician, lowers=lowers)
            self._cases.handle(visit, override=override)
            notes = "; ".join(filter(None, (reason, clinician and f"in the name of {clinician}")))
            self._cases.audit(case, operator, f"Set the urgency to {urgency}: {notes}".removesuffix(": "))
            self._cases.revise(case)

    def set_outcome(self, case: str, outcome: Outcome | None, operator: str = "") -> None:
        with self._cases.changing(case) as visit:
            self._cases.handle(visit, outcome=outcome, outcome_for=visit.assessment.urgency)
            self._cases.audit(case, operator, f"Recorded the referral's outcome: {outcome or 'unknown'}")

    def record_letter(self, printed: Visit, operator: str = "") -> None:
        with self._cases.changing(printed.id) as visit:
            self._cases.handle(visit, letter=printed.letter_basis)
            self._cases.audit(visit.id, operator, "Made a letter")

    def receive_verdict(self, verdict: Verdict) -> bool:
        """False for a repeat, or for a case that is not here."""
        with self._store.transaction():
            row = [verdict.id, verdict.case, verdict.at.timestamp(), verdict.model_dump_json()]
            known = self._store.value("SELECT 1 FROM cases WHERE id = ?", [verdict.case])
            if not (known and self._store.execute("INSERT OR IGNORE INTO verdicts VALUES (?, ?, ?, ?)", row)):
                return False
            self._cases.audit(verdict.case, verdict.reviewer, f"Gave a verdict: {verdict.urgency or 'cannot grade'}")
            self._cases.revise(verdict.case)
            return True

    def mark_verdict_seen(self, seen: Visit) -> None:
        if seen.answer:
            with self._cases.changing(seen.id) as visit:
                self._cases.handle(visit, verdict_seen=seen.answer.verdict.id)

    def pass_time(self) -> None:
        """Refer those whose review is overdue, and close a visit that was left open."""
        now = self._cases.now()
        today = now.date().isoformat()
        for visit in self._cases.where("until IS NULL AND since < ?", (now - FORGOTTEN).timestamp()):
            self.close(visit.id)
        for visit in self._cases.where("until IS NULL AND since > ?", now.timestamp()):
            self._follow_clock_back(visit.id)
        late = "review = 'waiting' AND (review_due < :today OR day > :today)"
        early = "review = 'overdue' AND review_due >= :today AND day <= :today"
        for case in self._store.column(f"SELECT id FROM cases WHERE {late} OR {early}", {"today": today}):
            with self._store.transaction():
                self._cases.revise(case)

    def _follow_clock_back(self, case: str) -> None:
        """Otherwise a visit that is left open would not be closed until the clock had caught up."""
        with self._store.transaction():
            sql = "UPDATE cases SET since = min(since, ?) WHERE id = ? AND until IS NULL"
            self._store.execute(sql, [self._cases.now().timestamp(), case])

    def _without_borrowed(self, case: str, old: Intake, new: Intake) -> Intake:
        """A mistyped id fills in another patient's details. They must not follow the correction."""
        others = self._cases.where("patient = ? AND id != ? ORDER BY since DESC LIMIT 1", old.key, case)
        own = self.prefill(new.patient_id)
        borrowed = [name for name in LASTING for other in others if getattr(other.intake, name) == getattr(new, name)]
        return new.changed(**{name: getattr(own, name) for name in borrowed})

    def _latest(self, patient: str) -> Visit | None:
        return next(iter(self._cases.where("patient = ? ORDER BY since DESC LIMIT 1", patient)), None)


def _intake(visit: Visit) -> Intake:
    if visit.intake is None:
        raise DeviceError("Assign this capture to a patient first.")
    return visit.intake
