import json
import shutil
import socket
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from typer.testing import CliRunner

from device import bundles
from device.home import Home
from device.settings import Settings
from models.bundle import DEFAULT, Bundle
from models.reading import Finding, Reading
from models.runtimes import onnxruntime_backend
from models.runtimes.runtime import available_backends
from tools.doctor import examination, grading, machine, station
from tools.doctor.examination import examine, run
from ui.cli import app


def found(checker, home):
    return [(check.status, check.message) for check in run(checker, Home(home))]


def assert_one(checker, home, status, words):
    ((given, message),) = found(checker, home)
    assert (given, words in message) == (status, True), message


def test_a_sound_station_passes_and_its_support_file_names_nobody(site, tmp_path):
    site.visit(Reading("oct", findings=(Finding("DR", 0.9),)), patient="MRN-7731", name="Wanjiru Kamau")
    site.home.log.write_text("Wanjiru Kamau")
    result = CliRunner().invoke(app, ["doctor", "--json", "--support", str(tmp_path / "support.json")])
    assert result.exit_code == 0, result.output
    checks = {check["name"]: check for check in json.loads(result.stdout)["checks"]}
    graphs = {name for name in site.bundle.files if name.endswith(".onnx")}
    assert {f"backend {backend}" for backend in available_backends()} <= set(checks)
    assert set(checks["backend onnxruntime:CPU"]["figures"]) == graphs
    assert checks["database"]["figures"]["captures"] == 1
    support = (tmp_path / "support.json").read_text().lower()
    assert "onnxruntime" in json.loads(support)["packages"]
    assert not any(word in support for word in ("mrn-7731", "wanjiru", "kamau"))


def test_a_fault_is_reported_once_and_fails_the_command(home, monkeypatch):
    monkeypatch.setattr(examination, "CHECKS", (station.settings, machine.disk, machine.clock))
    Home(home).create().settings.write_text("[storage]\nkeep_image_days = 3\n")
    assert [check.status for check in examine(Home(home))] == ["failed", "warning", "ok"]
    result = CliRunner().invoke(app, ["doctor"])
    assert (result.exit_code, "keep_image_days" in result.stdout) == (1, True)


def test_a_damaged_model_file(home, tmp_path, monkeypatch):
    shutil.copytree(DEFAULT, tmp_path / "bundle")
    with (tmp_path / "bundle" / "oct" / "heads.npz").open("ab") as file:
        file.write(b"\0")
    monkeypatch.setattr(bundles, "active", lambda home: Bundle.open(tmp_path / "bundle"))
    assert_one(grading.bundle, home, "failed", "oct/heads.npz is missing or damaged. Install")


def test_a_backend_that_compiles_and_answers_wrongly(home, monkeypatch):
    compile_graph = onnxruntime_backend.compile_graph

    def faulty(*arguments):
        graph = compile_graph(*arguments)
        return lambda inputs: {name: np.zeros_like(output) for name, output in graph(inputs).items()}

    monkeypatch.setattr(onnxruntime_backend, "compile_graph", faulty)
    monkeypatch.setattr(grading, "available_backends", lambda: ["onnxruntime:CPU"])
    (_, cause), (status, _) = found(grading.backends, home)
    assert ("wrong answer" in cause, status) == (True, "failed")


@pytest.mark.parametrize("damage", ["page", "orphan", "deleted"])
def test_a_damaged_database(site, home, damage):
    site.visit(Reading("oct"), frames=[np.zeros((8, 8), np.uint8)])
    assert_one(station.database, home, "ok", "1 captures")
    page = site.clinic.store.value("SELECT rootpage FROM sqlite_master WHERE name = 'cases_patient'")
    site.clinic.store.rows("PRAGMA wal_checkpoint(TRUNCATE)")
    site.clinic.store.close()
    if damage == "page":
        with site.home.database.open("r+b") as file:
            file.seek((page - 1) * 4096)
            file.write(b"\xff" * 4096)
    elif damage == "orphan":
        with closing(sqlite3.connect(site.home.database)) as connection, connection:
            connection.execute("DELETE FROM cases")
    else:
        site.home.database.unlink()
    assert_one(station.database, home, "failed", "retriage restore")


def test_each_camera_route(home, tmp_path):
    assert_one(station.cameras, home, "warning", "No camera route")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        routes = {"folder": {"path": tmp_path}, "dicom": {"port": taken.getsockname()[1]}}
        Settings().changed(camera=routes | {"serial": {"port": str(tmp_path / "unplugged")}}).save(Home(home))
        assert [status for status, _ in found(station.cameras, home)] == ["ok", "failed", "failed"]


def test_permissions(site, home):
    assert_one(machine.permissions, home, "ok", "owner alone")
    site.home.database.chmod(0o644)
    assert_one(machine.permissions, home, "failed", "station.db. Run `chmod")


def test_disk_space(home, monkeypatch):
    Settings().changed(storage={"warn_below_gb": 1e9}).save(Home(home))
    assert_one(machine.disk, home, "warning", "keep_images_days")
    monkeypatch.setattr(machine, "FULL_GB", 1e9)
    assert_one(machine.disk, home, "failed", "Free some space")


@pytest.mark.parametrize(
    ("layers", "status", "words"),
    [
        ("lvm crypt part disk", "ok", "encrypted"),
        ("part disk", "warning", "is not encrypted"),
        ("", "warning", "cannot be shown"),
    ],
)
def test_encryption_under_other_layers(home, tmp_path, monkeypatch, layers, status, words):
    for name, output in {"findmnt": "ext4 /dev/mapper/data", "lsblk": layers}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\necho {output}\n")
        (tmp_path / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_one(machine.encryption, home, status, words)


def test_a_clock_that_has_gone_back(site, home):
    site.visit(Reading("oct"))
    assert_one(machine.clock, home, "ok", "The clock says")
    site.visit(Reading("oct"), days_ago=-2)
    assert_one(machine.clock, home, "failed", "before the last capture")


def test_the_centre_up_and_down(home, tmp_path):
    pytest.importorskip("fastapi")
    from sync.server.local import LocalCentre
    from sync.station import enrol

    assert_one(station.server, home, "warning", "retriage enrol")
    with LocalCentre(tmp_path / "centre") as centre:
        enrol(Home(home), centre.url, centre.invite("hill-clinic"))
        assert_one(station.server, home, "ok", "hill-clinic")
    assert [status for status, _ in found(station.server, home)] == ["warning"]


def test_a_check_that_crashes_quotes_nothing(home):
    def crashing(home):
        raise ValueError("Wanjiru Kamau")

    ((status, message),) = found(crashing, home)
    assert (status, "ValueError" in message, "Wanjiru" in message) == ("failed", True, False)
