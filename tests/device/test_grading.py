import json
from dataclasses import replace

import pytest

from device.grading import grade, triage
from device.triage import Table
from firmware_bridge.capture import Capture
from firmware_bridge.phantoms import oct
from models.errors import BundleError
from models.reading import Anatomy, Finding, Flag, Lesion, Reading

TABLE = Table.default()
FLAG = Flag("uncertain", "It may be something else.")


def answering(engine, monkeypatch, answer):
    def read(*_):
        if isinstance(answer, Exception):
            raise answer
        return answer

    monkeypatch.setattr(engine, "read", read)
    return engine


@pytest.mark.parametrize(("kind", "status", "findings"), [("normal", "graded", []), ("hole", "graded", ["MH"])])
def test_the_shipped_models_grade_a_phantom(engine, kind, status, findings):
    result = grade(Capture([oct.draw(kind)], eye="L"), engine, TABLE)
    line = json.loads(json.dumps(result.line("a.png")))
    assert (line["status"], line["modality"], line["eye"], line["findings"]) == (status, "oct", "L", findings)
    assert (result.bundle, result.table, result.backend) == (engine.bundle.hash, TABLE.hash, engine.backend)
    assert "RRD" in line["cannot_rule_out"]


def test_an_ungradable_capture_gets_advice_and_no_urgency(engine):
    result = grade(Capture([oct.draw("dark")]), engine, TABLE)
    assert (result.status, result.urgency, result.cleared) == ("ungradable", None, False)
    assert "retake" in result.message


def test_a_crash_fails_one_capture_but_broken_models_stop_grading(engine, monkeypatch):
    capture = Capture([oct.draw("normal")])
    result = grade(capture, answering(engine, monkeypatch, ZeroDivisionError()), TABLE)
    assert (result.status, result.urgency) == ("unreadable", None)
    with pytest.raises(BundleError):
        grade(capture, answering(engine, monkeypatch, BundleError("Damaged.")), TABLE)


@pytest.mark.parametrize(("labelled", "eye"), [(None, "R"), ("R", "R"), ("L", None)])
def test_an_eye_on_which_file_and_anatomy_disagree_is_left_open(engine, monkeypatch, labelled, eye):
    engine = answering(engine, monkeypatch, Reading("fundus", eye="R"))
    assert grade(Capture([oct.draw("normal")], eye=labelled), engine, TABLE).eye == eye


def test_a_flag_is_never_cleared_and_falls_back_on_its_most_urgent_candidate():
    result = triage(Reading("oct", candidates=(Finding("ERM", 0.3), Finding("AMD", 0.1)), flags=(FLAG,)), TABLE)
    assert (result.urgency, result.review, result.cleared, result.fallback) == ("observation", True, False, "urgent")
    assert result.message.startswith("Not cleared")


def test_coordinates_are_printed_in_the_files_own_pixels():
    reading = Reading("uwf", anatomy=Anatomy((10, 20), 5, (30, 20)), lesions=(Lesion("HE", (1, 2, 3, 4), 0.8, "B2"),))
    line = replace(triage(reading, TABLE), reduction=2).line("a.jpg")
    assert line["anatomy"].items() >= {"disc": [20, 40], "disc_diameter": 10, "fovea": [60, 40]}.items()
    assert line["lesions"] == [{"type": "HE", "box": [2, 4, 6, 8], "score": 0.8, "region": "B2"}]
