"""One short week through the real command, and then its records spoiled in each way that must be noticed."""

import json
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from tools.bad_week import week
from tools.bad_week.clock import Clock
from tools.bad_week.faults import plan
from tools.bad_week.patients import WORD, draw_patients
from tools.bad_week.processes import Usage
from tools.bad_week.reconcile import FEWEST_SAMPLES, reconcile
from tools.bad_week.rig import Places
from ui.cli import app

VISITS, KILLS = 12, 6


def bad_week(*arguments):
    outcome = CliRunner().invoke(app, ["bad-week", *map(str, arguments)], catch_exceptions=False)
    return outcome.exit_code, outcome.stdout


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    """The command's exit status and report, and the evidence behind them."""
    kept, live_through = [], week.live_through
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(week, "live_through", lambda *arguments: kept.append(live_through(*arguments)) or kept[0])
        folder = tmp_path_factory.mktemp("bad") / "week"
        code, report = bad_week("--visits", VISITS, "--kills", KILLS, "--keep", folder, "--json")
    return code, json.loads(report), kept[0]


@pytest.fixture
def evidence(lived, tmp_path):
    """A copy to spoil."""
    shutil.copytree(lived[2].places.root, tmp_path / "week", symlinks=True)
    return replace(lived[2], places=Places(tmp_path / "week"))


def discrepancies(evidence):
    return {(tally.name, line) for tally in reconcile(evidence) for line in tally.discrepancies}


@pytest.fixture(scope="module")
def failed(lived):
    """The checks that spoiling upsets. What the week itself got wrong fails the first test alone."""
    already = discrepancies(lived[2])
    return lambda evidence: {name for name, _ in discrepancies(evidence) - already}


def test_a_short_week_has_every_fault_and_no_discrepancy(lived, evidence):
    code, report, _ = lived
    assert [line for check in report["checks"] for line in check["discrepancies"]] == []
    assert (code, report["ok"], len(evidence.acknowledged), discrepancies(evidence)) == (0, True, 2 * VISITS, set())
    assert {kind for kind, count in report["faults"].items() if not count} <= {"request cut"}


FIRST = "rowid = (SELECT min(rowid) FROM {})"
ANY_VISIT = '(SELECT id FROM cases WHERE patient IS NOT NULL AND id != captures."case")'


@pytest.mark.parametrize(
    ("where", "table", "statement", "noticed"),
    [
        ("station", "captures", "DELETE FROM captures", "results"),
        ("station", "captures", "UPDATE captures SET result = json_set(result, '$.status', 'unreadable')", "results"),
        ("station", "captures", f'UPDATE captures SET "case" = {ANY_VISIT}', "patient and eye"),
        ("station", "captures", "UPDATE captures SET eye = iif(eye = 'R', 'L', 'R')", "patient and eye"),
        ("station", "verdicts", "DELETE FROM verdicts", "verdicts"),
        ("station", "outbox", "UPDATE outbox SET state = 'rejected'", "revisions"),
        ("centre", "revisions", "DELETE FROM revisions", "revisions"),
        ("centre", "revisions", "UPDATE revisions SET body = json_set(body, '$.day', '2001-01-01')", "revisions"),
        ("centre", "cases", "UPDATE cases SET head = 'another'", "revisions"),
        ("centre", "images", "DELETE FROM images", "images"),
        ("centre", "sites", f"UPDATE sites SET name = lower('{WORD}')", "identifiers"),
    ],
)
def test_one_spoiled_row_is_noticed(evidence, failed, where, table, statement, noticed):
    database = evidence.places.home.database if where == "station" else evidence.places.centre / "centre.db"
    with closing(sqlite3.connect(database)) as db, db:
        assert db.execute(f"{statement} WHERE {FIRST.format(table)}").rowcount == 1
    assert noticed in failed(evidence)


def test_a_doubled_result_is_noticed(evidence, failed):
    home = evidence.places.home
    with closing(sqlite3.connect(home.database)) as db, db:
        first = db.execute("SELECT * FROM captures").fetchone()
        db.execute(f"INSERT INTO captures VALUES ('twin'{', ?' * (len(first) - 1)})", first[1:])
    shutil.copy(home.images / f"{first[0]}.zip", home.images / "twin.zip")
    assert "results" in failed(evidence)


def test_an_image_without_consent_is_noticed(evidence, failed):
    assert failed(replace(evidence, patients=[replace(one, consent=False) for one in evidence.patients])) == {"images"}


def test_a_leak_or_an_unread_wire_is_noticed(evidence, failed):
    assert failed(replace(evidence, wire=evidence.wire + WORD.encode("utf-16-le"))) == {"identifiers"}
    assert failed(replace(evidence, wire=b"")) == {"identifiers"}
    evidence.places.log("station").write_text(f"Traceback: {WORD}")
    assert failed(evidence) == {"identifiers", "health"}


@pytest.mark.parametrize(
    ("megabytes", "handles", "noticed"),
    [
        pytest.param(lambda visit: 0, 0, False, id="flat"),
        pytest.param(lambda visit: 10 * (visit > 60), 0, False, id="a first volume"),
        pytest.param(lambda visit: 0.2 * visit, 0, True, id="100 kB a capture"),
        pytest.param(lambda visit: 25 * (visit // 30), 0, True, id="a rare large leak"),
        pytest.param(lambda visit: 0, 1, True, id="a file a visit"),
    ],
)
def test_growth_is_told_from_work_in_hand(evidence, failed, megabytes, handles, noticed):
    in_hand = [visit % 3 * visit for visit in range(FEWEST_SAMPLES)]
    samples = [Usage(400 + megabytes(n) + in_hand[n], 30 + handles * n) for n in range(FEWEST_SAMPLES)]
    assert bool(failed(replace(evidence, usage={"station": samples}))) == noticed


def test_a_discrepancy_is_printed_and_exits_1(evidence, monkeypatch):
    monkeypatch.setattr(week, "live_through", lambda *_: replace(evidence, acknowledged=evidence.acknowledged[1:]))
    code, report = bad_week()
    assert (code, "failed  results" in report) == (1, True)


def test_the_seed_fixes_the_plan():
    def planned(seed):
        chance = random.Random(seed)
        return plan(draw_patients(60, chance), 30, chance)

    assert planned(1) == planned(1) != planned(2)


def test_a_running_process_follows_the_clock(tmp_path):
    clock = Clock(tmp_path / "clock")
    script = """import datetime, time
print(time.time(), flush=True)
while datetime.datetime.now().year > 2020 or time.time() > 1.6e9: time.sleep(0.01)"""
    clock.jump(366 * 86_400)
    before = clock.now().timestamp()
    with subprocess.Popen([sys.executable, "-c", script], env=clock.environment, stdout=subprocess.PIPE) as process:
        try:
            assert before - 1 < float(process.stdout.readline()) < clock.now().timestamp() + 1
            clock.jump(-round(clock.now().timestamp() - 1e9))
            assert process.wait(60) == 0
        finally:
            process.kill()
