import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from models.reading import Finding, Reading
from tools.dataset import load, read_manifest
from tools.drift.signals import rate, spread, tail
from tools.drift.survey import survey
from ui.cli import app


@pytest.fixture
def usual(site):
    """Readings like the bundle's own `val`."""
    random, reference = np.random.default_rng(0), site.bundle.parts["oct"].reference

    def usual(**changes):
        drawn = {
            name: float(np.interp(random.uniform(0, 10), range(11), deciles)) for name, deciles in reference.items()
        }
        findings = (Finding("DR", 0.9),) * (random.random() < 0.2)
        return replace(Reading("oct", findings=findings, **drawn), **changes)

    return usual


def changed(site):
    signals = survey(site.clinic, site.bundle, 14)["oct"]
    assert sum(signal.state != "too_few" for signal in signals) > 1
    return {signal.name for signal in signals if signal.state == "changed"}


@pytest.mark.parametrize(
    ("change", "alarms"),
    [
        ({}, set()),
        ({"quality": 0.01}, {"Quality", "Quality in the bundle's worst tenth"}),
        ({"unfamiliarity": 3.0}, {"Unfamiliarity", "Unfamiliarity in the bundle's worst tenth"}),
        ({"findings": (Finding("MH", 0.9),)}, {"MH found", "Nothing found"}),
    ],
)
def test_notices_a_change_of_the_last_days_and_nothing_else(site, usual, change, alarms):
    for days_ago in [30] * 30 + [10] * 30:
        site.visit(usual(), days_ago=days_ago)
    for _ in range(20):
        site.visit(usual(**change))
    assert changed(site) == alarms


@pytest.mark.parametrize(
    ("change", "alarms"),
    [
        (lambda frame: frame, set()),
        (lambda frame: cv2.GaussianBlur(frame, (0, 0), 2), {"Sharpness"}),
        (lambda frame: frame // 2, {"Brightness"}),
        (lambda frame: frame[:48], {"Height in pixels"}),
    ],
    ids=["same", "blurred", "dimmer", "cropped"],
)
def test_notices_in_the_stored_pictures_what_the_model_overlooks(site, usual, change, alarms):
    random = np.random.default_rng(0)
    for days_ago in [30] * 20 + [0] * 20:
        frame = cv2.add(
            random.integers(60, size=(64, 512), dtype=np.uint8), np.tile(np.uint8([0, 150]).repeat(256), (64, 1))
        )
        site.visit(usual(), days_ago=days_ago, frames=[frame if days_ago else change(frame)])
    assert alarms <= changed(site) <= (alarms and {*alarms, "Sharpness", "Grain"})


def test_a_retake_does_not_hide_a_picture_too_poor_to_recognise(site, usual):
    for _ in range(20):
        site.visit(usual(), days_ago=30)
    for _ in range(20):
        site.visit(Reading(None, "blank"), usual())
    assert "Ungradable" in changed(site)


def test_notices_that_reviewers_no_longer_agree(site, usual):
    for days_ago, verdict in [(30, "diabetic retinopathy")] * 20 + [(1, "normal")] * 20:
        site.visit(usual(findings=(Finding("DR", 0.9),)), days_ago=days_ago, verdict=(verdict,))
    assert changed(site) == {"Reviewer agrees"}


def test_one_patients_many_captures_raise_no_alarm(site, usual):
    for days_ago in [30] * 20 + [1] * 20:
        site.visit(usual(), days_ago=days_ago)
    site.visit(*[usual(quality=0.01)] * 25)
    assert changed(site) == set()


def test_the_command_says_when_it_cannot_tell_and_what_to_do_when_it_can(site, usual):
    site.visit(usual())
    assert "too few visits" in CliRunner().invoke(app, ["drift"]).stdout
    for _ in range(20):
        site.visit(usual(quality=0.01))
    assert "Clean the lens" in CliRunner().invoke(app, ["drift"]).stdout
    assert json.loads(CliRunner().invoke(app, ["drift", "--json"]).stdout)["drifted"]


def test_chance_alone_seldom_raises_an_alarm():
    random, states = np.random.default_rng(0), []
    for _ in range(100):
        past, recent = random.random(200), random.random(40)
        states += [
            spread("", list(recent), list(past), "either", "").state,
            rate("", list(recent < 0.2), list(past < 0.2), "either", "").state,
            tail("", list(recent < 0.1), "").state,
        ]
    assert states.count("steady") >= 299


def test_a_small_change_is_not_an_alarm_however_certain():
    signal = rate("", [True, False, False, False] * 1000, [True] * 800 + [False] * 3200, "higher", "")
    assert (signal.state, signal.p < 1e-6) == ("steady", True)


def test_real_scans_through_a_blurred_lens_and_from_another_camera(site, engine, data):
    val = [example for example in read_manifest(data / "oct" / "manifest.csv") if example.split == "val"]
    np.random.default_rng(0).shuffle(val)
    own, other = (
        [load(one).frames[0] for one in [one for one in val if one.device == device][:size]]
        for device, size in (("Spectralis", 70), ("Cirrus", 20))
    )

    def alarms(frames, days_ago=0):
        for frame in frames:
            site.visit(engine.read([frame]), days_ago=days_ago, frames=[frame])
        return days_ago or changed(site)

    alarms(own[:30], days_ago=30)
    assert alarms(own[30:50]) == set()
    assert "Height in pixels" in alarms(other)
    assert "Sharpness" in alarms(cv2.GaussianBlur(frame, (0, 0), 2) for frame in own[50:])
