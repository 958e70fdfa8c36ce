from datetime import date

from tools.bench.station import fill


def ids(visits):
    return [visit.intake.patient_id for visit in visits]


def test_today_is_ordered_by_urgency(desk):
    desk.visit("urgent", right={"found": "AMD"})
    desk.visit("clear")
    desk.visit("emergency", symptoms=["curtain"])
    desk.visit("flagged", right={"maybe": "AMD"}, consent=True)
    desk.visit("routine", right={"found": "ERM"})
    desk.clinic.visits.open("waiting")
    assert ids(desk.clinic.worklist.today()) == ["emergency", "urgent", "flagged", "routine", "waiting", "clear"]


def test_search_takes_text_as_text_and_puts_an_exact_id_first(desk):
    for patient, name in [("12", "Ζωή Strauß"), ("120", "100% O'Neil"), ("9", "")]:
        desk.clinic.visits.open(patient, name=name)
    search = desk.clinic.worklist.search
    assert ids(search(" 12 ")) == ["12", "120"]
    assert ids(search("STRAUSS ζωή")) == ["12"]
    assert ids(search("%")) == ids(search("o'neil")) == ["120"]
    assert search("_") == []


def test_reviews_and_referrals_put_what_is_left_to_do_first(desk):
    desk.visit("overdue", right={"maybe": "AMD"}, consent=True)
    desk.visit("waiting", right={"maybe": "MH"}, consent=True)
    answered = desk.answer(desk.visit("answered", right={"maybe": "MH"}, consent=True), "emergency")
    desk.clinic.visits.set_outcome(answered.id, "attended")
    desk.clock.advance(days=3)
    desk.clinic.visits.pass_time()
    worklist = desk.clinic.worklist
    assert ids(worklist.reviews()) == ["answered", "overdue", "waiting"]
    assert ids(worklist.referrals()) == ["overdue", "answered"]
    counts = worklist.counts()
    assert (counts.today, counts.waiting, counts.overdue, counts.referrals) == (0, 1, 1, 1)
    assert len(list(worklist.between(date(2026, 3, 2), date(2026, 3, 2)))) == 3


def test_the_benchmarks_history_reads_like_any_other(desk):
    fill(desk.clinic, 200)
    (visit,) = desk.clinic.worklist.search("H0000010")
    assert (visit.assessment.urgency, len(desk.clinic.worklist.referrals())) == ("urgent", 10)


def test_a_patient_who_left_with_an_eye_missing_stays_listed_until_seen(desk):
    visits, worklist = desk.clinic.visits, desk.clinic.worklist
    visit = visits.open("p1")
    desk.send("R")
    assert worklist.referrals() == []
    visits.close(desk.visit("clear").id)
    visits.close(desk.visit("flagged", right={"maybe": "MH"}, consent=True).id)
    desk.clock.advance(days=5)
    assert (ids(worklist.referrals()), worklist.counts().referrals, desk[visit].recall) == (["p1"], 1, True)
    visits.set_outcome(visit.id, "attended")
    assert worklist.counts().referrals == 0


def test_a_recall_ends_when_the_visit_is_completed(desk):
    visit = desk.clinic.visits.open("p1")
    desk.send("R")
    desk.clinic.visits.close(visit.id)
    desk.clinic.visits.open("p1")
    desk.send("L")
    desk.clinic.visits.close(visit.id)
    assert desk.clinic.worklist.referrals() == []
