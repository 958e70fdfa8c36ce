import json

import pytest

from device.errors import DeviceError


def revisions(desk, visit):
    records = [json.loads(entry.payload) for entry in desk.clinic.outbox.pending(["case"])]
    return [record for record in records if record["case"] == visit.id]


def test_one_visit_is_open_at_a_time_and_todays_is_resumed(desk):
    visits = desk.clinic.visits
    first = visits.open("p1", consent=True)
    visits.open("p2")
    assert not desk[first].is_open
    assert (visits.open("P1").id, visits.current().intake.consent) == (first.id, True)


def test_a_returning_patient_keeps_their_name_but_is_asked_for_consent_again(desk):
    first = desk.visit(name="Amina", diabetes=False, consent=True, symptoms=["curtain"])
    desk.clock.advance(days=365)
    again = desk.clinic.visits.open("p1")
    assert (again.intake.name, again.intake.diabetes, again.intake.consent) == ("Amina", None, False)
    assert again.intake.symptoms == ()
    assert desk.clinic.worklist.previous(again).id == first.id


def test_a_visit_left_open_overnight_is_closed(desk):
    desk.visit()
    desk.clock.advance(hours=13)
    desk.clinic.visits.pass_time()
    assert desk.clinic.visits.current() is None


def test_revisions_form_a_chain_and_private_edits_add_none(desk):
    visit = desk.visit()
    desk.clinic.visits.update(visit.id, name="Amina")
    first, second = revisions(desk, visit)
    assert (first.get("parent"), second["parent"], second["revision"]) == (None, first["revision"], visit.revision)


def test_moving_a_capture_retriages_both_and_voids_the_verdict_and_letter(desk):
    wrong = desk.answer(desk.visit(right={"found": "AMD"}, consent=True), "urgent")
    desk.clinic.visits.record_letter(wrong)
    (letter := desk.clinic.home.letters / f"{wrong.id}-referral.pdf").touch()
    right = desk.visit("p2")
    desk.clinic.tray.move(wrong.captures[0].id, right.id, operator="Kofi")

    assert (desk[wrong].assessment.urgency, desk[right].assessment.urgency) == (None, "urgent")
    assert (desk[wrong].answer.standing, desk[wrong].letter_void, letter.exists()) == ("void", True, False)
    assert [len(revisions(desk, visit)[-1]["captures"]) for visit in (wrong, right)] == [1, 3]
    assert desk.clinic.cases.history(wrong.id)[-1].operator == "Kofi"
    # The second patient gave no consent.
    assert [entry.id for entry in desk.clinic.outbox.pending(["image"])] == [wrong.captures[1].id]


@pytest.mark.parametrize(
    "correct",
    [
        lambda clinic, visit: clinic.tray.confirm(visit.captures[0].id, "L"),
        lambda clinic, visit: clinic.visits.update(visit.id, patient_id="p9"),
    ],
)
def test_correcting_the_eye_or_the_id_is_a_revision_that_voids_the_verdict(desk, correct):
    visit = desk.answer(desk.visit(right={"maybe": "AMD"}, consent=True), "observation")
    desk.clinic.visits.record_letter(visit)
    correct(desk.clinic, visit)
    after = desk[visit]
    assert (after.answer.standing, after.letter_void, after.assessment.review) == ("void", True, "waiting")
    assert revisions(desk, visit)[-1]["parent"] == visit.revision


def test_correcting_the_id_drops_the_other_patients_details(desk):
    desk.visit("p1", name="Amina", birth_year=1950)
    desk.clock.advance(days=1)
    mistyped = desk.clinic.visits.open("p1", contact="555 0100")
    intake = desk.clinic.visits.update(mistyped.id, patient_id="p2").intake
    assert (intake.name, intake.birth_year, intake.contact) == ("", None, "555 0100")


def test_a_verdict_outlasts_closing_and_outcomes_and_tops_the_list_until_read(desk):
    visit = desk.visit(right={"maybe": "AMD"}, consent=True)
    desk.clock.advance(days=1)
    desk.visit("p2", right={"found": "AMD"})
    desk.clinic.visits.set_outcome(visit.id, "told")
    answered = desk.answer(visit, "routine")
    assert (answered.answer.standing, desk.clinic.worklist.today()[0].id) == ("whole", visit.id)
    assert not desk.clinic.visits.receive_verdict(answered.answer.verdict)
    desk.clinic.visits.mark_verdict_seen(answered)
    assert len(desk.clinic.worklist.today()) == 1


def test_a_patient_who_was_told_is_told_again_when_the_urgency_rises(desk):
    visit = desk.visit(right={"found": "ERM", "maybe": "AMD"}, consent=True)
    desk.clinic.visits.set_outcome(visit.id, "told")
    assert desk.clinic.worklist.counts().referrals == 0
    desk.clock.advance(days=3)
    desk.clinic.visits.pass_time()
    assert (desk[visit].handling.outcome, desk.clinic.worklist.counts().referrals) == (None, 1)


def test_withdrawing_consent_unqueues_the_images(desk):
    visit = desk.visit(consent=True)
    assert len(desk.clinic.outbox.pending(["image"])) == 2
    desk.clinic.visits.update(visit.id, consent=False)
    assert desk.clinic.outbox.pending(["image"]) == []


def test_an_acknowledgement_covers_only_what_was_shown(desk):
    shown = desk.visit(symptoms=["curtain"])
    desk.send("R", found="RAO")
    desk.clinic.visits.acknowledge(shown)
    assert desk[shown].alarm
    desk.clinic.visits.acknowledge(desk[shown])
    assert desk.clinic.worklist.alarms() == []


@pytest.mark.parametrize(
    ("found", "to", "given", "refusal"),
    [
        ("MH", "urgent", {"operator": " "}, "your name"),
        ("MH", "routine", {"operator": "Kofi"}, "reason"),
        ("RAO", "urgent", {"operator": "Kofi", "reason": "Old occlusion"}, "clinician"),
    ],
)
def test_an_override_needs_a_name_a_reason_or_a_clinician(desk, found, to, given, refusal):
    visit = desk.visit(right={"found": found})
    with pytest.raises(DeviceError, match=refusal):
        desk.clinic.visits.override(visit.id, to, **given)
    assert desk[visit].assessment == visit.assessment


def test_a_raised_emergency_is_lowered_only_by_a_clinician_too(desk):
    visit = desk.visit()
    desk.clinic.visits.override(visit.id, "emergency", "Kofi")
    with pytest.raises(DeviceError, match="clinician"):
        desk.clinic.visits.override(visit.id, "observation", "Kofi", "My mistake")
    assert desk[visit].assessment.urgency == "emergency"
    desk.clinic.visits.override(visit.id, "observation", "Kofi", "My mistake", "Dr Rao")
    assert desk[visit].assessment.cleared


def test_lowering_lapses_with_new_evidence_and_raising_does_not(desk):
    visit = desk.visit(right={"found": "RAO"})
    desk.clinic.visits.override(visit.id, "routine", "Kofi", "Known for years", "Dr Rao")
    assert desk[visit].assessment.reasons[0] == "Lowered by Dr Rao: Known for years"
    assert desk[visit].assessment.urgency == "routine"
    desk.send("L", found="RAO")
    assert desk[visit].assessment.urgency == "emergency"

    other = desk.visit("p2")
    desk.clinic.visits.override(other.id, "soon", "Kofi")
    desk.send("L", "p2")
    assert desk[other].assessment.urgency == "soon"


def test_an_override_cannot_clear_a_flag(desk):
    visit = desk.visit(right={"maybe": "AMD"})
    desk.clinic.visits.override(visit.id, "observation", "Kofi", "Declines to travel")
    assert not desk[visit].assessment.cleared
    assert desk[visit].assessment.action


@pytest.mark.parametrize(
    ("typed", "named"),
    [
        ({"acuity": {"R": "0.3"}}, "acuity.R: write acuity as a fraction"),
        ({"acuity": {"R": "60/6"}}, "acuity.R"),
        ({"pressure": {"L": "high"}}, "pressure.L"),
        ({"pressure": {"L": "nan"}}, "pressure.L"),
        ({"pressure": {"L": 0}}, "pressure.L"),
        ({"birth_year": "58"}, "birth_year"),
        ({"birth_year": "2058"}, "birth_year: it is in the future"),
        ({"name": "A\x1b[2J"}, "name: it holds a control character"),
    ],
)
def test_a_mistyped_field_is_named_and_nothing_is_stored(desk, typed, named):
    with pytest.raises(DeviceError, match=named):
        desk.clinic.visits.open("p1", **typed)
    assert desk.clinic.visits.current() is None


def test_correcting_a_mistyped_id_cannot_take_an_earlier_patients_referral(desk):
    visits = desk.clinic.visits
    earlier = desk.visit("1042", right={"found": "AMD.wet"})
    visits.close(earlier.id)
    assert visits.open("1042").id == earlier.id  # meant for 1043
    with pytest.raises(DeviceError, match="1042's visit from earlier today"):
        visits.update(earlier.id, patient_id="1043")
    assert [visit.intake.patient_id for visit in desk.clinic.worklist.referrals()] == ["1042"]
    visits.close(earlier.id)
    assert visits.update(earlier.id, patient_id="1043").intake.patient_id == "1043"
