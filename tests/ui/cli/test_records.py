import shutil
import subprocess
from pathlib import Path

import pytest
from typer.testing import CliRunner

from device.clinic import Clinic
from device.errors import DeviceError
from device.home import Home
from ui.cli import app


def run(*arguments):
    outcome = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert outcome.exit_code == 0
    return outcome.stdout


def test_back_up_then_restore_elsewhere_then_erase(home, tmp_path, monkeypatch):
    Clinic(Home(home)).visits.open("p1", symptoms=["curtain"])
    with pytest.raises(DeviceError, match="RETRIAGE_PASSPHRASE"):
        run("backup", tmp_path)
    monkeypatch.setenv("RETRIAGE_PASSPHRASE", "a long passphrase")
    run("backup", tmp_path)
    (backup,) = tmp_path.glob("*.backup")
    with pytest.raises(DeviceError, match="--yes"):
        run("restore", backup)

    monkeypatch.setenv("RETRIAGE_HOME", str(tmp_path / "new"))
    run("restore", backup)
    assert "1 emergencies to acknowledge" in run("status")
    with pytest.raises(DeviceError, match="--yes"):
        run("erase", "P1")
    run("erase", "P1", "--yes")
    assert "0 emergencies to acknowledge" in run("status")


def test_the_table_is_edited_signed_and_reset(home):
    path = Path(run("table", "path").strip())
    path.write_text(path.read_text().replace('"MH" =', '"HM" ='))
    with pytest.raises(DeviceError, match="no row for MH"):
        run("table", "sign", "Dr Rao")
    run("table", "reset", "--yes")
    assert run("table").endswith("Not signed off.\n")
    run("table", "sign", "Dr Rao")
    assert "Signed off by Dr Rao" in run("table")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd")
def test_systemd_accepts_the_unit(tmp_path, monkeypatch):
    monkeypatch.setenv("RETRIAGE_HOME", str(tmp_path / "100% clinic"))
    (unit := tmp_path / "retriage.service").write_text(run("unit"))
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=True)
    assert "retriage.service" not in checked.stderr


def test_the_unit_runs_the_station_below_the_screen():
    assert "Nice=10" in run("unit").splitlines()
