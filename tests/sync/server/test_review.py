import json
import threading
from dataclasses import replace
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

from device.outbound.records import EyeVerdict
from models.reading import Finding
from sync.errors import SyncError
from sync.server import alerts, fleet, ledger, review
from sync.server.centre import now
from tests.sync.rig import FLAGGED, HOLE, NORMAL, WET
from tools.bench.sync_rig import made_up

CANNOT = EyeVerdict(gradable=False)
CLEAR = {"right": EyeVerdict(), "urgency": "observation", "action": "screen_again"}


def test_the_queue_is_by_urgency_then_deadline_and_in_pages(server, browser):
    token, today = server.token(), now().date()
    order = [("emergency", 0), ("urgent", 1), ("urgent", 5), *(("soon", days) for days in range(review.PAGE))]
    cases = [
        made_up().model_copy(update={"fallback": level, "day": today, "due": today + timedelta(days)})
        for level, days in order
    ]
    server.send(token, *reversed(cases))
    assert server.queue() == [case.case for case in cases[: review.PAGE]]
    assert (cases[-1].case in browser.get("/").text, cases[-1].case in browser.get("/?page=2").text) == (False, True)
    assert ("page=2" in browser.get("/").text, "page=3" in browser.get("/?page=2").text) == (True, False)
    assert ">0 visits waiting" in browser.get("/?site=2").text


def test_a_flag_without_consent_is_referred_and_never_queued(site, server):
    case = site.visit(consent=False)
    site.sync()
    assert (server.queue(), server.case(case).head.state, site.get(case).assessment.urgency) == (
        [],
        "referred",
        "urgent",
    )
    with pytest.raises(SyncError, match="no consent"):
        server.answer(case)


def test_a_verdict_reaches_the_worklist_and_is_void_after_a_correction(site, server):
    case = site.visit()
    site.visit("later", HOLE, consent=False)
    site.sync()
    server.answer(case, **CLEAR)
    assert (site.sync().verdicts, server.queue()) == (1, [])
    top = site.clinic.worklist.today()[0]
    assert (top.id, top.assessment.cleared, top.answer.verdict.diagnoses["R"]) == (case, True, ("normal",))

    stale = server.case(case).head.basis
    site.clinic.visits.update(case, patient_id="someone else")
    site.sync()
    assert (site.get(case).assessment.review, server.queue()) == ("waiting", [case])
    with pytest.raises(SyncError, match="changed this visit"):
        review.give_verdict(server.centre, 1, case, stale, "Reviewer", {"R": WET}, "urgent", "refer")
    server.answer(case, CANNOT, CANNOT, None, "retake")
    site.sync()
    assert site.get(case).assessment.urgency == "urgent"


def test_a_verdict_cannot_clear_what_the_reviewer_has_not_seen(site, server):
    case = site.visit(right=NORMAL)
    site.clinic.visits.open("p1")
    site.capture("p1", "R", FLAGGED, frames=[])  # its image never arrives
    site.sync()
    with pytest.raises(SyncError, match="urgent or higher"):
        server.answer(case, **CLEAR)
    other = site.visit("p2", left=HOLE)
    site.sync()
    with pytest.raises(SyncError, match="soon or higher"):
        server.answer(other, left=CANNOT, **CLEAR)
    with pytest.raises(SyncError, match="go together"):
        server.answer(other, action="screen_again")
    server.send(server.token(), bare := made_up())
    with pytest.raises(SyncError, match="no picture of the right eye"):
        server.answer(bare.case)
    assert server.count("verdicts") == 0


def test_a_spot_check_exposes_a_miss(site, server, browser, monkeypatch):
    monkeypatch.setattr(ledger, "SPOT_CHECKS", 1)
    membrane = replace(FLAGGED, findings=(Finding("ERM", 0.7),))
    missed, flagged = site.visit("a", NORMAL), site.visit("b", membrane, HOLE)
    site.sync()
    assert "Spot check" in browser.get("/").text
    server.answer(missed)
    server.answer(flagged, left=EyeVerdict(diagnoses=[{"code": "MH"}]))
    site.sync()
    assert site.get(missed).assessment.urgency == "urgent"
    with server.centre.read() as db:
        tally = fleet.agreement(db)[1]
    assert (tally.eyes, tally.same, tally.cleared, tally.missed) == (4, 2, 2, 1)
    assert [(tally.both[code], tally.model[code], tally.reviewer[code]) for code in ("MH", "AMD")] == [
        (1, 1, 1),
        (0, 0, 2),
    ]
    assert "disease in 1 of 2 eyes" in browser.get("/fleet").text


def test_views_and_verdicts_are_audited_and_pictures_go_with_consent(site, server, browser):
    case = site.visit()
    site.sync()
    path = server.case(case).path
    picture = f"{path}/{site.get(case).captures[0].id}/0"
    assert (browser.get(path).status_code, browser.get(picture).headers["content-type"]) == (200, "image/webp")
    server.answer(case)
    trail = [(line.action, line.subject) for line in sorted(server.rows("audit")) if line.actor == "Reviewer"]
    assert trail[1:] == [("viewed", path), ("viewed a picture", picture), ("gave a verdict", f"{path} urgent")]
    site.clinic.visits.update(case, consent=False)
    site.sync()
    assert (browser.get(picture).status_code, server.count("images")) == (404, 0)


def test_the_webhook_hears_once_of_each_emergency_overdue_case_and_silent_site(site, server):
    heard, statuses = [], [503]

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            heard.extend([] if statuses else body["alerts"])
            self.send_response(statuses.pop() if statuses else 204)
            self.end_headers()

    emergency, flagged = site.visit("a", NORMAL, symptoms=["curtain"], consent=False), site.visit("b")
    site.sync()
    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as hook:
        threading.Thread(target=hook.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{hook.server_port}/"
        with pytest.raises(httpx.HTTPStatusError):
            alerts.send(server.centre, url)
        assert alerts.send(server.centre, url) == 0  # another worker leaves it alone for now
        server.change("alerts", at=now() - 2 * alerts.LEASE)
        assert alerts.send(server.centre, url) == 1
        server.change("cases", due=now().date() - timedelta(1))
        server.change("devices", last_contact=now() - timedelta(4))
        assert alerts.send(server.centre, url) == 2
        server.change("alerts", at=now() - 2 * alerts.LEASE)
        assert alerts.send(server.centre, url) == 0
        hook.shutdown()
    paths = {"emergency": f"/cases/1/{emergency}", "overdue": f"/cases/1/{flagged}", "silent": "/fleet"}
    assert heard == [{"kind": kind, "site": "Hill clinic", "path": path} for kind, path in paths.items()]


def test_the_demo_reviewer_answers_what_is_flagged(site, server):
    case = site.visit(left=HOLE)
    site.sync()
    assert (server.answer_flagged(), server.answer_flagged(), site.sync().verdicts) == (1, 0, 1)
    assert site.get(case).answer.verdict.diagnoses == {"R": ("normal",), "L": ("macular hole",)}
