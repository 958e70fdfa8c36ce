from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from device.clinic import Clinic
from device.grading import triage
from device.home import Home
from device.keys import random_id
from device.reception import Delivery
from device.visit import Verdict
from firmware_bridge import uptime
from firmware_bridge.capture import Capture
from models.bundle import Bundle


class Site:
    """A station's records, filled with visits of one eye."""

    def __init__(self, home):
        self.home, self.ago = Home(home), timedelta()
        self.clinic = Clinic(self.home, lambda: datetime.now().astimezone() - self.ago)
        self.bundle = Bundle.open()

    def visit(self, *readings, days_ago=0, verdict=None, frames=(), patient=None, **details):
        """`verdict` is the specialist's words for the eye."""
        self.ago, patient, clinic = timedelta(days_ago), patient or random_id(), self.clinic
        with clinic.store.transaction():
            case = clinic.visits.open(patient, **details).id
            for reading in readings:
                result = replace(triage(reading, clinic.table()), eye="R", bundle=self.bundle.hash)
                now = clinic.cases.now().timestamp()
                capture = Capture(frames, eye="R", patient_id=patient)
                clinic.reception.record(Delivery(random_id(), uptime.now(), now), [(capture, result)])
            clinic.visits.close(case)
            if verdict:
                judged = {"case": case, "revision": clinic.cases.get(case).revision, "diagnoses": {"R": verdict}}
                clinic.visits.receive_verdict(
                    Verdict(id=random_id(), reviewer="Reviewer", at=clinic.cases.now(), urgency="soon", **judged)
                )
        self.ago = timedelta()
        return case


@pytest.fixture
def site(home):
    return Site(home)
