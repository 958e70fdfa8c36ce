import itertools
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone

import numpy as np
import pytest

from device.clinic import Clinic
from device.grading import triage
from device.home import Home
from device.keys import random_id
from device.reception import Delivery
from device.visit import Verdict
from firmware_bridge import uptime
from firmware_bridge.capture import Capture
from models.reading import Finding, Flag, Reading


@dataclass
class Clock:
    time: datetime = datetime(2026, 3, 2, 9, tzinfo=timezone(timedelta(hours=3)))

    def __call__(self):
        self.time += timedelta(milliseconds=1)
        return self.time

    def advance(self, **span):
        self.time += timedelta(**span)


class Desk:
    """A clinic's records, fed with readings made by hand."""

    def __init__(self, home):
        self.clock = Clock()
        self.clinic = Clinic(Home(home), self.clock)
        self._files = itertools.count()

    def send(
        self,
        eye="R",
        patient="p1",
        found=None,
        maybe=None,
        retake=None,
        modality="oct",
        began=None,
        digest=None,
        **seen,
    ):
        """`found` and `maybe` are like "AMD.wet". Any `maybe` raises a flag. The rest are fields of the reading."""

        def findings(text):
            code, _, qualifier = (text or "").partition(".")
            return (Finding(code, 0.9, qualifier or None),) if code else ()

        flags = (Flag("uncertain", "It may be something else."),) if maybe is not None else ()
        reading = Reading(modality, retake, findings(found), findings(maybe), flags=flags, cannot_rule_out=("RRD",))
        result = replace(triage(replace(reading, **seen), self.clinic.table()), eye=eye, frames=1)
        now = self.clock().timestamp()
        capture = Capture([np.full((8, 8), 90, np.uint8)], eye=eye, patient_id=patient)
        delivery = Delivery(digest or f"file {next(self._files)}", uptime.now() if began is None else began, now)
        return next(iter(self.clinic.reception.record(delivery, [(capture, result)])), None)

    def visit(self, patient="p1", right=None, left=None, **details):
        """An open visit with one capture of each eye. `right` and `left` are arguments of `send`."""
        case = self.clinic.visits.open(patient, **details).id
        self.send("R", patient, **right or {})
        self.send("L", patient, **left or {})
        return self[case]

    def answer(self, visit, urgency, **diagnoses):
        verdict = Verdict(
            id=random_id(),
            case=visit.id,
            revision=visit.revision,
            reviewer="Reviewer",
            at=self.clock(),
            urgency=urgency,
            diagnoses=diagnoses,
        )
        assert self.clinic.visits.receive_verdict(verdict)
        return self[visit]

    def deliver_all(self):
        self.clinic.outbox.acknowledge([entry.id for entry in self.clinic.outbox.pending()], "receipt")

    def __getitem__(self, visit):
        return self.clinic.cases.get(getattr(visit, "id", visit))


@pytest.fixture
def desk(home):
    return Desk(home)
