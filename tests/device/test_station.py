import errno
import os
import random
import signal
import socket
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from device import station
from device.clinic import Clinic
from device.errors import DeviceError
from device.home import Home
from device.lock import exclusive
from device.service import RETRIAGE
from device.settings import Settings
from device.station import Station
from device.status import status, totals
from firmware_bridge import uptime
from firmware_bridge.errors import BridgeError
from firmware_bridge.phantoms import oct
from firmware_bridge.simulator.dicom import DicomCamera
from firmware_bridge.simulator.folder import FolderCamera
from firmware_bridge.simulator.shot import Shot
from firmware_bridge.spool import Origin, Spool
from models.errors import BundleError


def until(condition):
    deadline = time.monotonic() + 240
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def activity(clinic):
    return status(clinic, Settings().storage).activity


def camera_ready(clinic):
    return [camera.condition for camera in activity(clinic).cameras] == ["ready"]


def spool(clinic, content):
    (path := clinic.home.root.parent / "sent").write_bytes(content)
    with closing(Spool(clinic.home.spool)) as files:
        files.add(path, Origin("import", "sent", uptime.now()))


@pytest.fixture
def clinic(home):
    return Clinic(Home(home))


@pytest.fixture
def models(engine):
    return SimpleNamespace(version=lambda _: 1, load=lambda _: engine, notices=list)


@contextmanager
def running(clinic, models, *workers):
    stop = threading.Event()
    thread = threading.Thread(target=Station(clinic, models, workers).run, args=(stop, time.time()))
    thread.start()
    try:
        until(lambda: activity(clinic).backend)
        yield
    finally:
        stop.set()
        thread.join()


def test_a_dropped_scan_is_graded_and_queued_and_bad_input_stops_nothing(clinic, models, tmp_path):
    worked = threading.Event()
    (exports := tmp_path / "exports").mkdir()
    with running(clinic, models, lambda stop: stop.wait() and worked.set()):
        Settings().changed(camera={"folder": {"path": exports}}).save(clinic.home)
        until(lambda: camera_ready(clinic))
        (exports / "cut.jpg").write_bytes(b"\xff\xd8\xff\xe0 and no more")
        (exports / "report.pdf").write_bytes(b"%PDF-1.4\n")
        FolderCamera(exports).send(Shot([oct.draw("hole")], "R"))
        until(lambda: totals(clinic)["captures"] == 2)
    first, second = (case.captures[0].result for case in clinic.worklist.tray())
    assert (first.urgency, second.status, clinic.outbox.queued()) == ("soon", "unreadable", 2)
    assert worked.is_set()
    assert not status(clinic, Settings().storage).running


def test_a_volume_shows_progress_and_holds_its_visit(clinic, models, engine, monkeypatch):
    go_on, read = threading.Event(), engine.read

    def pausing(frames, spacing, modality, progress):
        return read(frames, spacing, modality, lambda *counts: (progress(*counts), go_on.wait()))

    monkeypatch.setattr(engine, "read", pausing)
    with running(clinic, models):
        try:
            visit = clinic.visits.open("p1")
            spool(clinic, Shot([oct.draw("normal", seed) for seed in range(3)], "R", "p1").encode())
            until(lambda: (activity(clinic).progress or (0, 0))[1] == 3)
            assert clinic.cases.get(visit.id).pending == 1
        finally:
            go_on.set()
        (capture,) = until(lambda: clinic.cases.get(visit.id).captures)
    assert (capture.result.frames, clinic.cases.get(visit.id).pending) == (3, 0)


def test_a_full_disk_holds_the_capture_until_there_is_room(clinic, models, monkeypatch):
    failures = []

    def full(*_):
        failures.append(1)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(station, "RETRY_AFTER", 0.1)
    with running(clinic, models):
        with monkeypatch.context() as disk:
            disk.setattr(clinic.store.images, "save", full)
            spool(clinic, Shot([oct.draw("normal")], "R").encode())
            until(lambda: len(failures) > 3 and "No space left" in (activity(clinic).problem or ""))
        until(lambda: totals(clinic)["captures"] and not activity(clinic).problem)
    assert totals(clinic) == {"captures": 1, "graded": 1, "ungradable": 0, "unreadable": 0}


def test_a_capture_that_cannot_be_stored_fails_alone(clinic, models, monkeypatch):
    def choosy(capture, frames, reading):
        if len(frames) > 1:
            raise ValueError

    monkeypatch.setattr(station, "RETRY_AFTER", 0.1)
    monkeypatch.setattr(clinic.store.images, "save", choosy)
    with running(clinic, models):
        for frames in (2, 1):
            spool(clinic, Shot([oct.draw("normal")] * frames, "R").encode())
        until(lambda: totals(clinic)["captures"] == 2)
    assert totals(clinic) == {"captures": 2, "graded": 1, "ungradable": 0, "unreadable": 1}


def test_a_bad_setting_or_bundle_leaves_the_last_good_one_in_use_and_says_so(clinic, models):
    def damaged(_):
        raise BundleError("The model file is damaged.")

    with running(clinic, models):
        clinic.home.settings.write_text("[storage]\nkeep = 1")
        models.load, models.version = damaged, lambda _: 2
        until(lambda: sum("still in use" in notice for notice in activity(clinic).notices) == 2)
        spool(clinic, Shot([oct.draw("normal")], "R").encode())
        until(lambda: totals(clinic)["graded"])
    clinic.home.settings.unlink()
    with pytest.raises(BundleError):
        Station(clinic, models).run(threading.Event(), 0)
    assert activity(clinic).problem == "The model file is damaged."


def test_a_second_station_is_refused(clinic, models):
    with exclusive(clinic.home), pytest.raises(DeviceError, match="already running"):
        Station(clinic, models).run(threading.Event(), 0)


def test_kill_9_loses_and_doubles_nothing(clinic):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    Settings().changed(camera={"dicom": {"port": port}}).save(clinic.home)
    camera, chance = DicomCamera("127.0.0.1", port), random.Random(1)
    visit = clinic.visits.open("p1")
    sent = []

    def delivered(shot):
        try:
            camera.send(shot)
        except BridgeError:
            return False
        return True

    for last in (False, False, False, True):
        with subprocess.Popen([*RETRIAGE, "station"]) as process:
            try:
                stored = totals(clinic)["captures"]
                for _ in range(6):
                    shot = Shot([oct.draw("normal", len(sent))], "RL"[len(sent) % 2], "p1")
                    until(lambda shot=shot: delivered(shot))
                    sent.append(shot.eye)
                goal = len(sent) if last else stored + 1
                until(lambda goal=goal: totals(clinic)["captures"] >= goal)
                time.sleep(chance.uniform(0, 0.1))  # to land anywhere in the next capture
            finally:
                process.send_signal(signal.SIGTERM if last else signal.SIGKILL)
    assert process.returncode == 0

    assert clinic.cases.get(visit.id).needs_confirming
    clinic.visits.confirm(visit.id)
    captures = clinic.cases.get(visit.id).captures
    assert [(capture.eye, capture.result.status) for capture in captures] == [(eye, "graded") for eye in sent]
    assert all(clinic.store.images.frame(capture.id).any() for capture in captures)
    queued = "".join(entry.payload for entry in clinic.outbox.pending(["case"]))
    assert all(capture.id in queued for capture in captures)
    assert clinic.store.value("PRAGMA integrity_check") == "ok"
