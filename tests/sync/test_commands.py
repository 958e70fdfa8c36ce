import os
import subprocess
from contextlib import closing

import httpx
import pytest
from typer.testing import CliRunner

from sync.errors import SyncError
from sync.server import releases
from sync.server.centre import Centre, sqlite_url
from tests.device.toy_bundle import toy
from tests.sync.rig import Station
from tools.bench.sync_rig import ServerProcess, enqueue, retriage
from ui.cli import app


@pytest.fixture
def run(monkeypatch):
    monkeypatch.delenv("RETRIAGE_DATABASE_URL", raising=False)

    def command(*arguments, status=0, typed=None):
        result = CliRunner().invoke(app, list(map(str, arguments)), input=typed, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    mask = os.umask(0o022)
    yield command
    os.umask(mask)


def test_a_centre_runs_with_no_set_up(run, home, tmp_path):
    with retriage(home, "server", "run", "--port", 0, stdout=subprocess.PIPE) as process:
        try:
            url, (code,) = process.stdout.readline().split()[-1], run("server", "invite", "Hill").stdout.splitlines()
            assert run("enrol", url, code).stdout == "Enrolled as Hill.\n"
            outbox = (clinic := Station(home).clinic).outbox
            outbox.reject(enqueue(clinic, 3)[0], "a reason")
            assert "a reason" in run("sync", status=1).stderr
            assert run("sync", "--retry").stdout.startswith("Sent 1 record ")
            with pytest.raises(SyncError, match="Cannot listen"):
                run("server", "run", "--port", url.rpartition(":")[2])
            run("server", "revoke", run("server", "devices").stdout.split()[0])
            with pytest.raises(SyncError, match="revoked"):
                run("sync")
        finally:
            process.terminate()
    run("server", "export", "csv", tmp_path / "out.csv")
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 4
    actions = [line.split("\t")[2] for line in run("server", "audit").stdout.splitlines()]
    assert actions == ["invited", "enrolled", "revoked", "exported"]
    assert {path.stat().st_mode & 0o077 for path in (home / "centre").iterdir()} == {0}


@pytest.mark.parametrize("database", ["postgres"], indirect=True)
def test_several_workers_share_one_database_over_tls(run, home, database):
    run("server", "certificate", "127.0.0.1")
    tls = home / "centre/tls"
    options = "--workers", 2, "--cert", tls / "server.pem", "--key", tls / "server.key"
    with closing(ServerProcess(home, database, *options)) as server:
        code = run("server", "invite", "Hill", "--database", database).stdout
        assert httpx.get(f"{server.url}/login", verify=False, trust_env=False, timeout=300).is_success
        run("enrol", server.url, code, "--ca", tls / "ca.pem")
        enqueue(Station(home).clinic, 200)
        assert run("sync").stdout.startswith("Sent 200 records")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("server", "run", "--host", "192.0.2.1"), "needs --cert"),
        (("server", "run", "--workers", 2), "need PostgreSQL"),
        (("server", "run", "--webhook", "ftp://localhost"), "must start with https"),
        (("server", "invite", " "), "printable"),
        (("server", "invite", "Hill", "--database", "mysql://localhost"), "postgresql://"),
        (("server", "remove-reviewer", "Nobody"), "no reviewer"),
        (("sync",), "retriage enrol"),
    ],
)
def test_mistakes_name_their_cause(run, arguments, message):
    with pytest.raises(SyncError, match=message):
        run(*arguments)


def test_a_site_with_no_link_enrols_syncs_and_updates_by_file(run, home, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("server", "invite", "Island", "--file", "invitation")
    run("enrol", "--file", "invitation")
    enqueue(clinic := Station(home).clinic, 2)
    run("sync", "--to", "results")
    run("server", "receive", "results", "answers")
    assert "Received 0 verdicts; 0 still queued." in run("sync", "--from", "answers").output
    assert clinic.outbox.queued() == 0

    bundle = toy(tmp_path / "new", "v2")
    with pytest.raises(SyncError, match="would stop grading"):
        run("server", "publish", "new")
    with closing(Centre(sqlite_url(home / "centre"))) as centre:
        (tmp_path / "stick").write_bytes(releases.publish(centre, bundle))
    run("bundle", "install", "new", status=2)
    assert run("bundle", "install", "stick").stdout.startswith("In use: v2 ")
    assert "v2 " not in run("bundle", "rollback").stdout


def test_the_signing_key_is_replaced_only_when_confirmed(run, home):
    run("server", "invite", "Hill")
    for typed, status, keys in (("n\n", 1, 1), ("y\n", 0, 2)):
        run("server", "new-key", status=status, typed=typed)
        assert len(list((home / "centre").glob("signing-*.key"))) == keys
