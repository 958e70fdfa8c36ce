"""A clinic at a fixed hour, whose readings are made by hand, so that nothing depends on the date or the models."""

from dataclasses import replace
from functools import cache

import numpy as np

from device import triage
from device.grading import triage as triage_reading
from device.reception import Delivery
from device.settings import Settings
from firmware_bridge import uptime
from firmware_bridge.capture import Capture
from models.iedss.regions import REGIONS
from models.reading import Anatomy, Finding, Flag, Lesion, Reading
from tests.device.conftest import Desk

SITE = {"name": "Hill Clinic", "hospital": "District Eye Hospital", "emergency_phone": "555 0100"}

NORMAL = Reading("oct", probabilities={"NORMAL": 0.98}, cannot_rule_out=("RAO", "RRD"))
WET_AMD = replace(NORMAL, findings=(Finding("AMD", 0.93, "wet"),), heat=np.eye(8, dtype=np.float32))
OCCLUSION = replace(NORMAL, findings=(Finding("RAO", 0.88),))
DOUBTFUL = replace(
    NORMAL,
    findings=(Finding("ERM", 0.61),),
    candidates=(Finding("MH", 0.3),),
    flags=(
        Flag("uncertain", "More than one answer fits this scan."),
        Flag("under_represented", "Learned from only 20 patients; right in 6 to 9 of 10 such calls."),
    ),
)
VOLUME = replace(WET_AMD, frame=3, frame_scores=(0.02, None, 0.6, 0.93, 0.2))
BLURRED = Reading("oct", retake="blurred")
PHOTO = Reading(
    "fundus",
    findings=(Finding("DR", 0.86, "moderate"),),
    cannot_rule_out=("RD", "RT", "VH"),
    summary="14 haemorrhages and 2 hard exudates",
    anatomy=Anatomy((150, 100), 26, (90, 104)),
    lesions=(Lesion("IRH", (60, 50, 70, 58), 0.8, "B2"),),
    atlas={**{region: {} for region in REGIONS}, "B2": {"IRH": 14}, "A1": {"HE": 2}, "D6": None},
)


@cache
def frame(colour):
    ramp = np.add.outer(np.arange(200), np.arange(200 if colour else 400) // 8).astype(np.uint8)
    return np.dstack([ramp, ramp // 2, ramp // 4]) if colour else ramp


class Day(Desk):
    def set_up(self, **site):
        camera = {"folder": {"path": "/exports"}}
        Settings().changed(site=SITE | site, camera=camera, storage={"warn_below_gb": 0}).save(self.clinic.home)
        triage.sign(self.clinic.home, "The clinician", self.clock().date())
        return self

    def capture(self, reading=NORMAL, eye=None, patient=None):
        frames = [frame(reading.modality == "fundus")] * (len(reading.frame_scores) or 1)
        result = triage_reading(reading, self.clinic.table())
        result = replace(result, eye=eye, frames=len(frames), bundle="ab12" * 16, bundle_version="1.0")
        now = self.clock().timestamp()
        graded = [(Capture(frames, eye=eye, patient_id=patient), result)]
        return self.clinic.reception.record(Delivery(f"file {next(self._files)}", uptime.now(), now), graded)[0]

    def screened(self, patient, right=NORMAL, left=NORMAL, **details):
        """A finished visit, five minutes long."""
        case = self.clinic.visits.open(patient, **details).id
        for eye, reading in (("R", right), ("L", left)):
            if reading:
                self.capture(reading, eye, patient)
        self.clinic.visits.close(case)
        self.clock.advance(minutes=5)
        return self[case]

    def of(self, patient):
        return self.clinic.worklist.of_patient(patient)[0]
