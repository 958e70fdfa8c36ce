import json
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from device.clinic import Clinic
from sync import client, station, worker
from sync.envelopes import deflate, unpack
from sync.errors import AccessError, LinkDownError
from sync.link import Link
from sync.server import access, api, images
from sync.transport import Transport
from tests.sync.rig import HOLE, NORMAL, Station, scan, until
from tools.bench import sync_rig
from tools.bench.bad_link import BadLink

pytestmark = [pytest.mark.usefixtures("database"), pytest.mark.parametrize("database", ["sqlite"], indirect=True)]


@pytest.fixture(autouse=True)
def _no_waiting(monkeypatch):
    monkeypatch.setattr(worker, "LONGEST_BACKOFF", 0.01)


@pytest.fixture
def link(server):
    with BadLink(server.port) as proxy:
        yield proxy


@pytest.fixture
def site(home, server, link):
    return Station(home).enrol(server, url=link.url)


def steps(site):
    return closing(client.Client(site.clinic, Link.require(site.clinic.store)))


@contextmanager
def impostor(status, body, headers):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response(status)
            for header in {**headers, "content-length": len(body)}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as portal:
        threading.Thread(target=portal.serve_forever, args=(0.01,), daemon=True).start()
        yield portal.server_port
        portal.shutdown()


def test_most_urgent_first_and_results_before_images(site, server, link):
    cleared, flagged = site.visit("a", NORMAL), site.visit("b")
    emergency = site.visit("c", NORMAL, symptoms=["curtain"], consent=False)
    assert str(site.sync()) == f"Sent {len(site.revisions)} records and 4 images; received 0 verdicts."
    arrived = [row.uid for row in sorted(server.rows("revisions"))]
    assert list(dict.fromkeys(arrived)) == [emergency, flagged, cleared]
    assert re.findall(rb"(?:POST|PUT) /v1/(\w+)", link.up)[:3] == [b"enrol", b"sync", b"images"]
    uploaded = list(dict.fromkeys(re.findall(rb"PUT /v1/images/(\w+)", link.up)))
    assert {name.decode() for name in uploaded[:2]} == {capture.id for capture in site.get(flagged).captures}


def test_a_result_costs_at_most_a_kilobyte_even_alone(site, link):
    site.sync()
    site.capture(None, "R", HOLE)
    before = len(link.up) + len(link.down)
    assert site.sync().sent == 1
    assert len(link.up) + len(link.down) - before <= 1024


def test_so_does_a_photo_with_lesions_in_every_region(site, link):
    for _ in range(3):
        sync_rig.enqueue(site.clinic, 1, photo=True)
        before = len(link.up) + len(link.down)
        assert site.sync().sent == 1
        assert len(link.up) + len(link.down) - before <= 1024


def test_an_emergency_overtakes_an_upload_and_withdrawn_consent_stops_it(site, server, monkeypatch):
    monkeypatch.setattr(client, "CHUNK", 2048)
    case = site.visit()
    with steps(site) as sender:
        sender.run(lambda: server.count("chunks") > 0)
        emergency, requests = site.visit("p2", symptoms=["curtain"], consent=False), sender.requests
        sender.run(lambda: sender.requests > requests)
        assert server.case(emergency).head.urgency == "emergency"
        site.clinic.visits.update(case, consent=False)
        sender.run()
    assert (server.count("chunks"), server.count("images"), site.clinic.outbox.queued()) == (0, 0, 0)


def test_an_upload_resumes_after_a_restart(site, server, link, monkeypatch):
    monkeypatch.setattr(client, "CHUNK", 2048)
    site.clinic.visits.open("p1", consent=True)
    noise = np.random.default_rng(0).integers(0, 30, scan("normal").shape, np.uint8)
    capture = site.capture("p1", "R", NORMAL, [scan("normal") // 2 + noise])
    with steps(site) as sender:
        sender.run(lambda: server.count("chunks") == 4)
    assert site.sync().images == 1
    starts = [int(start) for start in re.findall(rb"start=(\d+)", link.up)]
    assert starts[:6] == [0, 2048, 4096, 6144, 0, 8192]
    with server.centre.read() as db:
        assert images.load(db, 1, capture.case, capture.id, 0)[8:12] == b"WEBP"


def test_nothing_is_lost_or_doubled_when_half_of_the_connections_are_cut(site, server, link):
    for patient in "abc":
        site.visit(patient)
    sync_rig.enqueue(site.clinic, 300)
    link.cuts = 0.5
    while site.clinic.outbox.queued():
        try:
            site.sync()
        except LinkDownError:
            assert link.connections < 1000
    assert link.cut > 5
    assert sorted(sync_rig.stored_revisions(server.centre)) == site.revisions
    assert server.count("images") == 6


def test_nothing_is_lost_or_doubled_when_both_ends_are_killed(site, server, link, tmp_path):
    sync_rig.enqueue(site.clinic, 4000)
    link.cuts = 0.3
    assert sync_rig.drain_through_kills(site.clinic, link, tmp_path, server.database, kills=2) == 2
    assert sorted(sync_rig.stored_revisions(server.centre)) == site.revisions


@pytest.mark.parametrize("kind", ["page", "json", "redirect", "forbidden", "replay"])
def test_a_captive_portal_acknowledges_nothing(site, server, link, kind):
    site.visit(consent=False)
    old = {"nonce": "0" * 16, "site": "x", "time": "2026-01-01T00:00:00", "stored": site.revisions}
    answers = {
        "page": (200, b"<html>Welcome to the hotel</html>", {}),
        "json": (200, b"{}", {}),
        "redirect": (307, b"", {"location": f"{server.url}/v1/sync"}),
        "forbidden": (401, b"Log in", {}),
        "replay": (200, deflate(json.dumps(old).encode()), {"x-retriage": "1"}),
    }
    with impostor(*answers[kind]) as link.target, pytest.raises(LinkDownError, match="other than the centre"):
        site.sync()
    assert site.clinic.outbox.queued() == len(site.revisions)
    assert "other than the centre" in Link.load(site.clinic.store).problem
    link.target = server.port
    assert site.sync().sent == len(site.revisions)
    assert Link.load(site.clinic.store).online


def test_a_proxy_in_the_environment_is_not_used(site, server, monkeypatch):
    with BadLink(server.port) as proxy:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "")
        site.sync()
    assert proxy.connections == 0


def test_a_rejected_record_is_set_aside_and_blocks_nothing(site, server):
    bad = sync_rig.made_up().model_dump(mode="json") | {"colour": "a field from a later release"}
    site.clinic.outbox.add_revision(bad["revision"], bad["case"], None, 9, (), json.dumps(bad))
    good = sync_rig.enqueue(site.clinic, 5)
    assert site.sync().set_aside == 1
    (entry,) = site.clinic.outbox.rejected()
    assert (entry.id, "colour" in entry.reason) == (bad["revision"], True)
    assert sorted(sync_rig.stored_revisions(server.centre)) == sorted(good)
    site.sync()
    assert server.rows("devices")[0].set_aside == 1


def test_a_record_that_crashes_the_centre_is_found_and_set_aside(site, server, monkeypatch):
    poison, *good = sync_rig.enqueue(site.clinic, 20)
    real = api.exchange

    def faulty(centre, device, batch):
        assert poison not in str(batch.records)
        return real(centre, device, batch)

    monkeypatch.setattr(api, "exchange", faulty)
    site.sync()
    assert [entry.id for entry in site.clinic.outbox.rejected()] == [poison]
    assert sorted(sync_rig.stored_revisions(server.centre)) == sorted(good)


def test_a_centre_that_fails_every_request_sets_nothing_aside(site, monkeypatch):
    sync_rig.enqueue(site.clinic, 4)
    monkeypatch.setattr(api, "exchange", None)
    with pytest.raises(station.SyncError, match="HTTP 500"):
        site.sync()
    assert site.clinic.outbox.queued() == 4


def test_batches_shrink_to_what_is_accepted(site, server, monkeypatch):
    monkeypatch.setattr(api, "unpack", lambda body: unpack(body) if len(body) < 2000 else b"")
    sync_rig.enqueue(site.clinic, 60)
    assert (site.sync().sent, server.count("revisions")) == (60, 60)


@pytest.mark.parametrize("years", [-55, 30])
def test_a_wrong_clock_loses_nothing_and_keeps_the_deadline(site, server, years):
    true_now = site.clinic.cases.now
    site.clinic = Clinic(site.home, lambda: true_now() + timedelta(days=365 * years))
    case = site.visit()
    with steps(site) as sender:
        sender.run()
        row, visit = server.case(case).row, site.get(case)
        assert abs((row.day - true_now().date()).days) <= 1
        assert row.due - row.day == visit.assessment.review_due - visit.day
        assert abs(server.rows("devices")[0].clock_days - 365 * years) <= 1
        server.answer(case)
        sender.run()
    assert site.get(case).assessment.review == "answered"


def test_the_worker_waits_for_enrolment_and_the_link_then_syncs_by_itself(tmp_path, server, link):
    site, stop = Station(tmp_path / "new"), threading.Event()
    thread = threading.Thread(target=worker.run, args=(site.home, stop))
    thread.start()
    try:
        site.enrol(server, url=link.url)
        link.cuts = 1
        case = site.visit()
        until(lambda: Link.load(site.clinic.store).problem)
        link.cuts = 0
        until(lambda: server.count("images") == 2)
        server.answer(case)
        until(lambda: site.get(case).new_verdict)
    finally:
        stop.set()
        thread.join()


def test_backoff_grows_to_a_limit_with_jitter(monkeypatch):
    monkeypatch.setattr(worker, "LONGEST_BACKOFF", 120)
    assert worker.backoff(1) <= 2 < worker.backoff(3) <= 8 < 60 <= worker.backoff(10_000) <= 120
    assert len({worker.backoff(5) for _ in range(10)}) == 10


def test_check_tells_enrolled_from_reachable_from_revoked(site, server, link, tmp_path):
    assert not station.check(Station(tmp_path / "new").home).enrolled
    good = station.check(site.home)
    assert (good.ok, abs(good.clock_skew) < 60) == (True, True)
    link.cuts = 1
    assert "cannot be reached" in station.check(site.home).message
    link.cuts = 0
    access.revoke(server.centre, server.rows("devices")[0].id[:8])
    assert "revoked" in station.check(site.home).message
    sync_rig.enqueue(site.clinic, 1)
    with pytest.raises(AccessError):
        site.sync()
    assert site.clinic.outbox.queued() == 1
    assert Link.load(site.clinic.store).stuck


def test_a_portals_endless_page_is_not_waited_for():
    with socket.create_server(("127.0.0.1", 0)) as portal, ThreadPoolExecutor() as pool:
        transport = Transport(f"http://127.0.0.1:{portal.getsockname()[1]}", "token")
        ping = pool.submit(transport.ping)
        with portal.accept()[0] as connection, closing(transport):
            connection.sendall(b"HTTP/1.1 200 OK\r\ncontent-length: 1000\r\n\r\n<html>")
            assert "log-in page" in str(ping.exception(30))
