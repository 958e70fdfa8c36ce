import sqlite3

import pytest

from device.errors import DeviceError
from device.grading import unreadable
from device.reception import Delivery
from device.screening import UNREAD
from device.tray import likely_eye
from firmware_bridge import uptime
from firmware_bridge.capture import Capture


def test_ids_match_whatever_their_case_or_spaces(desk):
    visit = desk.clinic.visits.open(" ab-12 ")
    assert desk.send(patient="AB-12 ").case == visit.id


def test_a_capture_in_doubt_goes_to_the_tray(desk):
    assert desk.send().doubt == "no_visit"
    before = uptime.now()
    visit = desk.clinic.visits.open("p1")
    assert desk.send(began=before).doubt == "began_earlier"
    assert desk.send(patient="p2").doubt == "other_patient"
    assert (desk[visit].captures, desk[visit].offered) == ((), ())
    assert len(desk.clinic.worklist.tray()) == desk.clinic.outbox.queued() == 3


def test_the_tray_puts_an_emergency_first_and_sounds_the_alarm(desk):
    emergency = desk.send(found="RD", modality="fundus")
    desk.send()
    assert [case.id for case in desk.clinic.worklist.alarms()] == [emergency.id]
    assert desk.clinic.worklist.tray()[0].id == desk.clinic.outbox.pending()[0].case == emergency.id
    with pytest.raises(DeviceError, match="Acknowledge"):
        desk.clinic.tray.dismiss(emergency.id)


def test_a_capture_with_no_id_waits_for_one_key(desk):
    visit = desk.visit(consent=True)
    capture = desk.send(None, patient=None, found="MH")
    assert (desk[visit].offered, desk[visit].assessment.urgency) == ((capture,), None)
    assert capture.id not in [entry.id for entry in desk.clinic.outbox.pending(["image"])]
    desk.clinic.tray.confirm(capture.id, "L")
    assert (desk[visit].assessment.urgency, desk.clinic.worklist.tray()) == ("soon", [])
    assert capture.id in [entry.id for entry in desk.clinic.outbox.pending(["image"])]


@pytest.mark.parametrize(
    "refuse", [lambda tray, capture: tray.move(capture, None), lambda tray, one: tray.dismiss(one)]
)
def test_refusing_an_offer_frees_the_visit(desk, refuse):
    visit = desk.visit()
    refuse(desk.clinic.tray, desk.send(patient=None).id)
    assert desk[visit].assessment.cleared


def test_the_eye_proposed_is_the_one_needed_next(desk):
    visit = desk.clinic.visits.open("p1")
    capture = desk.send(None, patient=None)
    assert likely_eye(capture, desk[visit]) == "R"
    desk.send("R")
    assert likely_eye(capture, desk[visit]) == "L"


def test_a_file_graded_after_the_next_patient_sat_down_stays_with_its_own(desk):
    first = desk.clinic.visits.open("p1")
    delivery = desk.clinic.reception.note("late", uptime.now())
    second = desk.clinic.visits.open("p2")
    (stored,) = desk.clinic.reception.record(delivery, [(UNREAD, unreadable("Truncated."))])
    assert (stored.offered_to, desk[second].offered) == (first.id, ())


def test_after_a_restart_nothing_attaches_until_the_visit_is_confirmed(desk):
    visit = desk.clinic.visits.open("p1")
    desk.clinic.visits.doubt_open_visit(desk.clock().timestamp())
    named, nameless = desk.send("R"), desk.send("L", patient=None)
    assert (desk[visit].needs_confirming, desk[visit].captures) == (True, ())
    desk.clinic.visits.confirm(visit.id)
    assert [one.id for one in desk[visit].captures + desk[visit].offered] == [named.id, nameless.id]
    assert len(desk[visit].offered) == 1


def test_a_repeat_is_stored_once(desk):
    assert desk.send(digest="same")
    assert desk.send(digest="same") is None
    assert desk.clinic.outbox.queued() == 1


def test_an_unreadable_file_is_kept_and_does_not_bar_a_second_try(desk, tmp_path):
    (path := tmp_path / "file").write_bytes(b"half a scan")
    (failed,) = desk.clinic.reception.record(Delivery("same", 1, 1, path), [(UNREAD, unreadable("Truncated."))])
    assert (desk.clinic.home.images / f"{failed.id}.unread").read_bytes() == b"half a scan"
    assert desk[failed].assessment.urgency is None
    assert desk.send(digest="same").result.status == "graded"


def test_results_and_their_outbox_entries_commit_together(desk):
    desk.clinic.store.execute(
        """CREATE TRIGGER second BEFORE INSERT ON outbox WHEN (SELECT count(*) FROM outbox)
        BEGIN SELECT RAISE(ABORT, 'full'); END"""
    )
    graded = [(Capture((), series), unreadable("Truncated.")) for series in range(2)]
    with pytest.raises(sqlite3.IntegrityError):
        desk.clinic.reception.record(Delivery("two series", 1, 1), graded)
    assert (desk.clinic.worklist.tray(), desk.clinic.outbox.queued()) == ([], 0)


def test_a_cameras_id_cannot_carry_control_codes_to_the_screen(desk):
    assert desk.send(patient="p1\x1b[2J").claimed_id == "p1?[2J"


def test_a_clock_set_back_offers_nothing_to_the_patient_of_that_hour(desk):
    earlier = desk.clinic.visits.open("p1")
    desk.clock.advance(minutes=10)
    visit = desk.clinic.visits.open("p2")
    desk.clock.advance(minutes=-5)
    assert (desk.send(patient=None).offered_to, desk[earlier].offered) == (visit.id, ())
    assert desk.send(patient="p2").case == visit.id


@pytest.mark.parametrize("step", [-3600, -10, 3600], ids=["far back", "back by less than the delay", "forward"])
@pytest.mark.parametrize("seated_first", [False, True])
def test_no_step_of_the_clock_makes_a_slow_file_the_next_patients(desk, step, seated_first):
    desk.clinic.visits.open("p1")
    began = uptime.now()
    if seated_first:
        desk.clinic.visits.open("p2")
    desk.clock.advance(seconds=step)
    visit = desk.clinic.visits.open("p2")
    desk.clinic.visits.pass_time()
    desk.clock.advance(seconds=30)
    delivery = desk.clinic.reception.note("slow", began)
    assert desk[visit].pending == 0
    (stored,) = desk.clinic.reception.record(delivery, [(UNREAD, unreadable("Truncated."))])
    assert (stored.doubt, stored.offered_to) == ("began_earlier", None)


def test_a_reopened_visit_is_not_offered_the_file_of_the_patient_between(desk):
    desk.clinic.visits.open("p1")
    desk.clinic.visits.open("p2")
    began = uptime.now()
    desk.clinic.visits.open("p1")
    assert desk.send(patient=None, began=began).offered_to is None


def test_a_reboot_doubts_the_visit_whatever_the_clock_says(desk, monkeypatch):
    started = desk.clock().timestamp()
    visit = desk.clinic.visits.open("p1")
    monkeypatch.setattr(uptime, "_boot", lambda: "the next")
    desk.clinic.visits.doubt_open_visit(started)
    assert desk.send(began=5.0).doubt == "restarted"
    assert desk.send(began=uptime.UNKNOWN).doubt == "began_earlier"
    assert desk[visit].needs_confirming


def test_a_restart_that_loses_the_time_still_doubts_the_visit(desk):
    visit = desk.clinic.visits.open("p1")
    desk.clock.advance(days=-9000)
    desk.clinic.visits.doubt_open_visit(desk.clock().timestamp())
    assert desk[visit].needs_confirming
