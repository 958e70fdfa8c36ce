import json

import pytest

from device.erasure import Tombstones, erase_again, erase_patient, finish_erasures
from device.errors import DeviceError


def test_erasure_leaves_no_trace_on_disk_and_tells_the_centre(desk, home):
    stray = desk.send(patient="marker-id")
    visit = desk.answer(desk.visit("MARKER-ID", name="Markername", consent=True), "soon")
    desk.clinic.visits.override(visit.id, "urgent", "Kofi", "Markerreason")
    (desk.clinic.home.letters / f"{visit.id}-referral.pdf").write_text("Markername")
    kept = desk.visit("p2")

    assert erase_patient(desk.clinic.cases, " Marker-Id ") == 2
    assert [path for path in home.rglob("*") if path.is_file() and b"marker" in path.read_bytes().lower()] == []
    assert {path.stem for path in desk.clinic.home.images.iterdir()} == {capture.id for capture in kept.captures}
    entries = [entry for entry in desk.clinic.outbox.pending() if entry.case != kept.id]
    (tombstone,) = [json.loads(entry.payload) for entry in entries]
    assert set(tombstone["cases"]) == {visit.id, stray.id}
    assert set(tombstone["captures"]) == {stray.id, *(capture.id for capture in visit.captures)}
    assert desk[kept].assessment.cleared


def test_an_erased_capture_stays_erased_when_the_camera_sends_it_again(desk):
    desk.send(digest="same")
    erase_patient(desk.clinic.cases, "p1")
    assert desk.send(digest="same") is None
    assert desk.visit().assessment.cleared


def test_an_unknown_id_is_an_error(desk):
    with pytest.raises(DeviceError, match="No patient"):
        erase_patient(desk.clinic.cases, "p1")


def test_an_interrupted_erasure_is_finished(desk):
    visit = desk.visit()
    Tombstones(desk.clinic.home).add([visit.id])
    finish_erasures(desk.clinic.cases)
    assert [entry.kind for entry in desk.clinic.outbox.pending()] == ["erasure"]
    assert list(desk.clinic.home.images.iterdir()) == []


def test_the_centres_tombstone_erases_without_an_echo(desk):
    visit = desk.visit()
    erase_again(desk.clinic.cases, [visit.id])
    assert (desk.clinic.cases.find(visit.id), desk.clinic.outbox.queued()) == (None, 0)
