"""Through the real commands, damage gives one line that names a way back, and that way works."""

import sqlite3
import subprocess
from contextlib import closing, contextmanager

import pytest
from PIL import Image

from device import bundles
from device.clinic import Clinic
from device.home import Home
from device.service import RETRIAGE
from device.settings import Storage
from device.status import status, totals
from firmware_bridge import uptime
from firmware_bridge.phantoms import oct
from firmware_bridge.spool import Origin, Spool
from models.bundle import DEFAULT
from tests.device.toy_bundle import toy
from tests.sync.rig import until


def run(*arguments):
    return subprocess.run([*RETRIAGE, *map(str, arguments)], capture_output=True, text=True, timeout=240, check=False)


def refusal(*arguments):
    done = run(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (1, "", 1), done.stderr
    return done.stderr


@contextmanager
def station(home):
    clinic = Clinic(home)
    with closing(clinic.store), subprocess.Popen([*RETRIAGE, "station"], stderr=subprocess.DEVNULL) as process:
        try:
            yield clinic
        finally:
            process.terminate()


@pytest.fixture
def home(home, tmp_path, monkeypatch):
    """A station with one visit, on models that compile in a moment."""
    monkeypatch.setenv("RETRIAGE_PASSPHRASE", "a long passphrase")
    clinic = Clinic(Home(home))
    clinic.visits.open("p1", symptoms=["curtain"])
    clinic.store.close()
    bundles.install_folder(clinic.home, toy(tmp_path / "toy", "toy").folder)
    return clinic.home


@pytest.fixture
def scan(tmp_path):
    Image.fromarray(oct.draw("normal")).save(tmp_path / "scan.png")
    return tmp_path / "scan.png"


def test_a_damaged_page_holds_new_captures_until_a_restore(home, scan, tmp_path):
    assert run("backup", tmp_path / "backup").returncode == 0
    with closing(sqlite3.connect(home.database)) as db:
        ((page, size),) = db.execute(
            "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = 'audit'"
        )
    with home.database.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xa5" * size)
    assert "retriage restore" in refusal("backup", tmp_path / "later")

    with station(home) as clinic, closing(Spool(home.spool)) as spool:
        until(lambda: "retriage restore" in (status(clinic, Storage()).activity.problem or ""))
        spool.add(scan, Origin("import", scan.name, uptime.now()))
        until(lambda: status(clinic, Storage()).waiting)
        assert "is damaged" in run("status").stdout
        assert totals(clinic)["captures"] == 0

    assert run("restore", tmp_path / "backup", "--yes").returncode == 0
    with station(home) as clinic:
        until(lambda: totals(clinic)["captures"] == 1)
        assert len(clinic.worklist.of_patient("p1")) == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"SQLite format", b"noise, noise,"), (b'"symptoms":["curtain"],"c', b'"symptoms":\0"curtain"],"c')],
)
def test_a_garbled_database_is_named_and_left_as_it_is(home, tmp_path, old, new):
    garbled = home.database.read_bytes().replace(old, new)
    assert new in garbled
    home.database.write_bytes(garbled)
    for command in (["station"], ["export", tmp_path / "visits.csv"]):
        assert f"{home.database} is damaged. Run `retriage restore`" in refusal(*command)
    assert new in home.database.read_bytes()


def test_a_damaged_bundle_grades_nothing_until_it_is_rolled_back(home, scan):
    folder = bundles.install_folder(home, DEFAULT).folder
    for path in (next(folder.glob("oct/*.weights")), folder / "manifest.json"):
        with path.open("r+b") as file:
            file.write(b"noise")
        for command in (["station"], ["screen", scan], ["import", scan]):
            assert "roll" in refusal(*command)
    assert run("bundle", "rollback").stdout.startswith("In use: toy ")
    assert run("import", scan).returncode == 0


def test_a_damaged_update_that_is_only_waiting_stops_nothing(home, tmp_path):
    bundles.install_overlay(home, toy(tmp_path / "site", "site", bundles.base(home)).folder)
    waiting = bundles.install_folder(home, toy(tmp_path / "update", "update").folder)
    (waiting.folder / "manifest.json").write_bytes(b"noise")
    with station(home) as clinic:
        until(lambda: status(clinic, Storage()).activity.bundle == "site")
        assert "is damaged" in " ".join(status(clinic, Storage()).activity.notices)


@pytest.mark.parametrize(
    ("text", "named"),
    [("[storage]\nkeep_image_days = 90", "storage.keep_image_days"), ("[grading]\nbackend = 'openvin'", "'openvin'")],
)
def test_a_mistyped_setting_stops_each_command_that_grades(home, scan, text, named):
    home.settings.write_text(text)
    for command in (["station"], ["screen", scan], ["import", scan]):
        assert named in refusal(*command)
    home.settings.write_text("")
    assert run("import", scan).returncode == 0
