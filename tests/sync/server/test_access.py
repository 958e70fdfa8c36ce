from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import httpx
import pytest

from sync import station
from sync.envelopes import MAX_PACKED, MAX_UNPACKED, Application, deflate
from sync.errors import AccessError, LinkDownError, SyncError
from sync.link import Link
from sync.server import access, authority, reviewers, tables
from sync.server.centre import now
from sync.server.local import LocalCentre
from sync.transport import checked_url
from tests.sync.rig import Browser, Station

sqlite_only = pytest.mark.parametrize("database", ["sqlite"], indirect=True)


def test_a_code_works_once_however_it_is_typed_and_again_only_for_the_same_device(server, tmp_path):
    code, first, second = server.invite("Hill  clinic"), Station(tmp_path / "a"), Station(tmp_path / "b")
    typed = f" {code.lower().replace('-', ' ').replace('0', 'o').replace('1', 'l')} "
    assert [station.enrol(first.home, f"{server.url}/", typed) for _ in range(2)] == ["Hill clinic"] * 2
    with pytest.raises(AccessError, match="used or expired"):
        station.enrol(second.home, server.url, code)
    second.enrol(server, "HILL CLINIC")
    assert (server.count("sites"), server.count("devices")) == (1, 2)


def test_of_devices_that_race_for_a_code_one_wins(server):
    code = server.invite("Hill")
    with ThreadPoolExecutor(8) as pool:
        tries = [pool.submit(access.enrol, server.centre, Application(code=code, token=str(n) * 64)) for n in range(8)]
    assert sum(attempt.exception() is None for attempt in tries) == server.count("devices") == 1


def test_a_code_expires(server, home):
    code = server.invite("Hill")
    server.change("invites", expires=now() - timedelta(seconds=1))
    with pytest.raises(AccessError, match="expired"):
        station.enrol(Station(home).home, server.url, code)


def test_codes_tokens_and_passwords_are_stored_hashed(site, server, browser):
    secrets = [server.invite("Hill"), Link.load(site.clinic.store).token, server.add_reviewer("Second")]
    stored = str([server.rows(table) for table in tables.metadata.tables])
    for secret in (*secrets, secrets[0].replace("-", ""), browser.cookies["retriage_session"]):
        assert secret not in stored


@sqlite_only
def test_every_route_but_enrolment_and_login_needs_a_token_or_a_session(server, browser):
    case, digest = "/cases/1/" + "a" * 32, "a" * 64
    api = [
        ("POST", "/v1/sync"),
        ("GET", "/v1/ping"),
        ("PUT", f"/v1/images/{'a' * 32}/{digest}"),
        ("GET", f"/v1/bundles/{digest}"),
    ]
    pages = [("GET", path) for path in ("/", "/fleet", "/upload", "/export", case, f"{case}/{'a' * 32}/0")]
    pages += [("POST", path) for path in ("/upload", "/export", "/logout", case)]
    assert {browser.request(*route).status_code for route in api} == {401}
    with Browser(server) as device:
        device.headers["authorization"] = f"Bearer {server.token()}"
        assert {device.request(*route).headers["location"].partition("?")[0] for route in pages} == {"/login"}
    assert {browser.post(path, data={"csrf": "é"}).status_code for method, path in pages if method == "POST"} == {403}
    assert browser.get("/docs").status_code == 404


@sqlite_only
def test_requests_have_size_limits(server, browser):
    browser.headers["authorization"] = f"Bearer {server.token()}"
    assert browser.post("/v1/sync", content=bytes(MAX_PACKED + 1)).status_code == 413
    assert browser.post("/v1/enrol", content=iter([bytes(600)] * 2)).status_code == 413
    assert browser.post("/login", data={"name": "x" * 20_000}).status_code == 413
    assert browser.put(f"/v1/images/{'a' * 32}/{'a' * 64}?start={2**24}", content=b"x").status_code == 413
    padded = b'{"nonce": "0000000000000000"' + b" " * MAX_UNPACKED + b"}"
    assert browser.post("/v1/sync", content=deflate(padded)).status_code == 400
    assert browser.post("/v1/sync", content=deflate(padded.replace(b" ", b""))).status_code == 200


def test_there_is_no_default_login_and_guessing_is_throttled(server):
    with Browser(server) as browser:
        assert "add-reviewer" in browser.get("/login").text
        password, other = server.add_reviewer("Reviewer"), server.add_reviewer("Second")
        assert browser.post("/login", data={"name": "Reviewer", "password": password}).status_code == 403
        assert [browser.log_in("reviewer", "wrong").status_code for _ in range(6)] == [403] * 5 + [429]
        assert browser.log_in("Reviewer", password).status_code == 429
        assert browser.log_in("Second", other).status_code == 303
        server.change("attempts", at=now() - reviewers.WINDOW - timedelta(seconds=1))
        response = browser.log_in(" REVIEWER", password, next="//localhost/elsewhere")
        assert (response.headers["location"], "httponly" in response.headers["set-cookie"].lower()) == ("/", True)


@pytest.mark.parametrize("ending", ["log out", "expire", "remove", "reset"])
def test_a_session_ends(server, browser, ending):
    cookie = {"cookie": f"retriage_session={browser.cookies['retriage_session']}"}
    assert browser.get("/", headers=cookie).status_code == 200
    {
        "log out": lambda: browser.post("/logout", data={"csrf": browser.csrf()}),
        "expire": lambda: server.change("sessions", expires=now()),
        "remove": lambda: reviewers.remove(server.centre, "reviewer"),
        "reset": lambda: server.add_reviewer("Reviewer"),
    }[ending]()
    assert browser.get("/", headers=cookie).status_code == 303


def test_only_loopback_may_go_without_tls():
    assert checked_url(" centre.example:8443/ ") == "https://centre.example:8443"
    assert [checked_url(url) for url in ("http://localhost:1", "http://[::1]:1")] == [
        "http://localhost:1",
        "http://[::1]:1",
    ]
    for url in (
        "http://centre.example",
        "http://192.0.2.1",
        "http://127.0.0.1.example",
        "ftp://x",
        "https://a:b@x",
        "",
        "https://centre..example",
    ):
        with pytest.raises(SyncError):
            checked_url(url)


def test_a_private_authority_is_trusted_only_when_given_and_outlasts_a_renewal(tmp_path, home):
    site, tls = Station(home), tmp_path / "tls"
    authority.issue(tmp_path / "other", ["127.0.0.1"])
    authority.issue(tls, ["centre.example"])
    (tmp_path / "given.pem").write_bytes((tls / "ca.pem").read_bytes().replace(b"\n", b"\r\n"))
    authority.issue(tls, ["127.0.0.1"])
    with LocalCentre(tmp_path, ssl_certfile=tls / "server.pem", ssl_keyfile=tls / "server.key") as server:
        code = server.invite("Hill")
        for wrong in (None, tmp_path / "other/ca.pem"):
            with pytest.raises(LinkDownError, match="certificate is not the centre's"):
                station.enrol(site.home, server.url, code, wrong)
        (tmp_path / "empty.pem").touch()
        for wrong in (tls / "ca.key", tmp_path / "empty.pem"):
            with pytest.raises(SyncError, match="not a PEM certificate"):
                station.enrol(site.home, server.url, code, wrong)
        station.enrol(site.home, server.url, code, tmp_path / "given.pem")
        site.visit(consent=False)
        assert site.sync().sent == len(site.revisions)
        assert "Secure" in httpx.get(f"{server.url}/login", verify=False, trust_env=False).headers["set-cookie"]
