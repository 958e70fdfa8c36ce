from datetime import date

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from device.urgency import rank
from firmware_bridge import uptime


def test_two_normal_eyes_are_cleared_and_the_limits_are_named(desk):
    assessment = desk.visit().assessment
    assert assessment.cleared
    assert assessment.cannot_rule_out == ("RRD",)
    assert "does not clear a diabetic" in assessment.limits[0]


def test_the_worse_eye_sets_the_urgency(desk):
    assessment = desk.visit(right={"found": "ERM"}, left={"found": "AMD.wet"}).assessment
    assert (assessment.urgency, assessment.headline) == ("urgent", "URGENT")
    assert assessment.reasons[0] == "Wet age-related macular degeneration in the left eye"


def test_a_missing_eye_is_never_cleared(desk):
    visit = desk.clinic.visits.open("p1")
    desk.send("R")
    assert (desk[visit].assessment.urgency, desk[visit].assessment.action) == (None, "Image the left eye.")
    desk.clinic.visits.close(visit.id)
    assert desk[visit].assessment.headline == "NOT CLEARED"


def test_a_capture_of_unknown_eye_counts_for_neither_but_its_finding_counts(desk):
    visit = desk.visit()
    desk.send(None)
    assert desk[visit].assessment.todo == ("Say which eye the capture shows.",)
    assert not desk[visit].assessment.cleared
    desk.send(None, found="MH")
    assert desk[visit].assessment.urgency == "soon"


def test_a_file_still_to_be_graded_holds_the_visit(desk):
    visit = desk.visit()
    desk.clinic.reception.expect({"digest": uptime.now()})
    desk.clinic.visits.close(visit.id)
    assert not desk[visit].assessment.cleared
    desk.clinic.reception.expect({})
    assert desk[visit].assessment.cleared
    assert '"cleared"' in desk.clinic.outbox.pending()[-1].payload


def test_a_good_retake_makes_up_for_a_failure(desk):
    visit = desk.visit(left={"retake": "blurred"})
    assert visit.assessment.urgency is None
    assert visit.assessment.action.startswith("Retake the left eye (try 2 of 3). The picture is blurred.")
    desk.send("L")
    assert desk[visit].assessment.cleared


def test_a_good_scan_does_not_make_up_for_an_obscured_photo(desk):
    visit = desk.visit()
    desk.send("L", retake="blurred", modality="fundus")
    assert desk[visit].assessment.eyes["L"].state == "retake"


@pytest.mark.parametrize("hidden", [{"quality": -0.2}, {"quality": 0.4, "atlas": {"B1": None}}])
@pytest.mark.parametrize(
    ("details", "urgency"), [({}, "soon"), ({"diabetes": True}, "urgent"), ({"acuity": {"R": "6/18"}}, "urgent")]
)
def test_a_retina_hidden_by_a_named_opacity_is_obscured_all_the_same(desk, hidden, details, urgency):
    hazy = {"modality": "fundus", "found": "RMO", "maybe": "", **hidden}
    visit = desk.visit(right=hazy, left={"modality": "fundus"}, consent=True, **details)
    assert (visit.assessment.urgency, "right retina is obscured" in visit.assessment.reasons[0]) == (urgency, True)
    assert desk.answer(visit, "soon", R=("cannot grade",)).assessment.urgency == urgency
    assert desk.answer(visit, "routine", R=("refractive media opacity",)).assessment.urgency == "routine"

    retaken = desk.visit("p2", hazy, {"modality": "fundus"}, consent=True, **details)
    desk.send("R", "p2", modality="fundus", quality=0.8)
    assert desk[retaken].assessment.urgency == "routine"


def test_a_failure_of_unknown_kind_needs_a_later_image(desk):
    visit = desk.visit()
    desk.send("L", retake="not_a_retina", modality=None)
    assert not desk[visit].assessment.cleared
    desk.send("L")
    assert desk[visit].assessment.cleared


@pytest.mark.parametrize(
    ("retake", "details", "urgency"),
    [
        ("weak_signal", {}, "soon"),
        ("weak_signal", {"diabetes": True}, "urgent"),
        ("weak_signal", {"acuity": {"L": "6/18"}}, "urgent"),
        ("weak_signal", {"acuity": {"L": "6/12"}}, "soon"),
        ("cut_off", {"diabetes": True}, "soon"),
    ],
)
def test_three_failures_are_referred(desk, retake, details, urgency):
    visit = desk.visit(left={"retake": retake}, **details)
    desk.send("L", retake=retake)
    assert desk[visit].assessment.eyes["L"].state == "retake"
    desk.send("L", retake=retake)
    assert desk[visit].assessment.urgency == urgency


def test_giving_up_early_is_referred_too(desk):
    visit = desk.visit(left={"retake": "blank"})
    desk.clinic.visits.close(visit.id)
    assert desk[visit].assessment.urgency == "soon"


def test_a_scan_alone_does_not_clear_a_diabetic(desk):
    visit = desk.visit(diabetes=True)
    assert visit.assessment.action.startswith("Photograph both eyes")
    desk.clinic.visits.close(visit.id)
    assert desk[visit].assessment.urgency == "routine"
    assert desk.visit("p2", {"modality": "fundus"}, {"modality": "uwf"}, diabetes=True).assessment.cleared


@pytest.mark.parametrize(
    ("details", "urgency"),
    [
        ({"symptoms": ["curtain"]}, "emergency"),
        ({"symptoms": ["distortion"]}, "urgent"),
        ({"acuity": {"R": "20/50"}}, "routine"),
        ({"acuity": {"R": "hm"}}, "soon"),
        ({"pressure": {"L": "23,5"}}, "observation"),
        ({"pressure": {"L": "24"}}, "routine"),
        ({"pressure": {"L": 40}}, "emergency"),
    ],
)
def test_signs_raise_the_urgency(desk, details, urgency):
    assert desk.visit(**details).assessment.urgency == urgency


def test_an_emergency_symptom_needs_no_image(desk):
    visit = desk.clinic.visits.open("p1", symptoms=["sudden_loss"])
    assert (visit.assessment.urgency, visit.alarm, desk.clinic.outbox.queued()) == ("emergency", True, 1)


@pytest.mark.parametrize(("maybe", "days", "fallback"), [("AMD", 2, "urgent"), ("ERM", 14, "soon"), ("", 14, "soon")])
def test_a_flag_waits_until_its_date_and_is_then_referred(desk, maybe, days, fallback):
    visit = desk.visit(right={"maybe": maybe}, consent=True)
    assert (visit.assessment.headline, visit.assessment.review_due) == ("NOT CLEARED", date(2026, 3, 2 + days))
    assert visit.assessment.action == f"If no specialist answers by {2 + days} Mar 2026, refer as {fallback}."
    desk.clock.advance(days=days)
    assert desk[visit].assessment.urgency is None
    desk.clock.advance(days=1)
    desk.clinic.visits.pass_time()
    assert (desk[visit].assessment.review, desk[visit].assessment.urgency) == ("overdue", fallback)
    assert [referral.id for referral in desk.clinic.worklist.referrals()] == [visit.id]


def test_a_clock_that_falls_back_does_not_postpone_a_referral(desk):
    visit = desk.visit(right={"maybe": "AMD"}, consent=True)
    desk.clock.advance(days=-9000)
    assert desk[visit].assessment.urgency == "urgent"


def test_a_flag_without_consent_is_referred_directly(desk):
    assessment = desk.visit(right={"maybe": "AMD"}).assessment
    assert (assessment.urgency, assessment.review) == ("urgent", None)
    assert assessment.reasons[0].startswith("Possible age-related macular degeneration, and without consent")


def test_an_emergency_never_waits_for_the_link(desk):
    found = desk.visit(right={"found": "RAO", "maybe": ""}, consent=True)
    assert found.assessment.action.startswith("Phone the hospital now")
    possible = desk.visit("p2", right={"maybe": "RAO"}, consent=True)
    assert "phone the hospital for advice today" in possible.assessment.action
    assert possible.alarm


def test_one_normal_capture_with_no_patient_clears_nobody(desk):
    assessment = desk.clinic.cases.get(desk.send().id).assessment
    assert (assessment.headline, assessment.action) == ("NOT CLEARED", "Find whose capture this is.")


def test_a_flagged_capture_in_the_tray_is_not_cleared(desk):
    assessment = desk[desk.send(maybe="AMD")].assessment
    assert (assessment.cleared, assessment.headline) == (False, "NOT CLEARED")


def test_a_verdict_replaces_the_models_findings_but_not_the_signs(desk):
    visit = desk.visit(right={"found": "AMD", "maybe": ""}, consent=True)
    assert desk.answer(visit, "observation").assessment.cleared
    assert desk.clinic.visits.update(visit.id, symptoms=["distortion"]).assessment.urgency == "urgent"


def test_cannot_grade_never_clears(desk):
    assert desk.answer(desk.visit(right={"maybe": "AMD"}, consent=True), None).assessment.urgency == "urgent"
    assert desk.answer(desk.visit("p2", consent=True), None).assessment.urgency == "soon"


def test_a_verdict_on_fewer_captures_can_only_raise(desk):
    visit = desk.visit(right={"maybe": "AMD"}, consent=True)
    desk.send("L", found="MH")
    assert desk.answer(visit, "observation").assessment.urgency == "soon"
    assert desk[visit].assessment.review == "waiting"
    assert desk.answer(visit, "emergency").assessment.urgency == "emergency"


SHOTS = st.fixed_dictionaries(
    {"eye": st.sampled_from(["R", "L", None]), "modality": st.sampled_from(["oct", "fundus"])},
    optional={"found": st.sampled_from(["AMD.dry", "MH", "RD"]), "maybe": st.sampled_from(["", "AMD"])},
) | st.fixed_dictionaries({"eye": st.sampled_from(["R", "L"]), "retake": st.sampled_from(["blank", "cut_off"])})


@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.uuids(), st.lists(SHOTS, max_size=5), st.booleans(), st.booleans())
def test_no_mix_of_captures_hides_a_finding_a_flag_or_an_eye(desk, patient, shots, consent, close):
    desk.clock.advance(days=1)
    visit = desk.clinic.visits.open(str(patient), consent=consent)
    results = [desk.send(patient=str(patient), **shot).result for shot in shots]
    if close:
        desk.clinic.visits.close(visit.id)
    assessment = desk[visit].assessment
    assert assessment.action
    assert all(rank(assessment.urgency) >= rank(result.urgency) for result in results if result.reading.findings)
    if assessment.cleared:
        assert {result.eye for result in results if result.cleared} == {"R", "L"}
        assert not any(result.review for result in results)
