import errno
import os
import shutil
import threading
import time
import zipfile
from contextlib import contextmanager, nullcontext

import pytest

from firmware_bridge import formats, limits, uptime
from firmware_bridge.errors import UnreadableError
from firmware_bridge.routes import folder as route
from firmware_bridge.routes import folder_intake
from firmware_bridge.routes.folder_patrol import Patrol
from firmware_bridge.settings import FolderSettings
from firmware_bridge.simulator.folder import FolderCamera
from firmware_bridge.simulator.shot import Shot
from firmware_bridge.spool import copy_export
from tests.firmware_bridge.samples import dataset, dicom, encoded, grey, heyex, until

SCAN, OTHER = encoded(grey(0)), encoded(grey(1))
YEARS_AGO = (1e9, 1e9)


@pytest.fixture
def exports(tmp_path):
    (tmp_path / "exports").mkdir()
    return tmp_path / "exports"


@pytest.fixture(params=["local", "share"])
def events(request, monkeypatch):
    """A share is a folder about whose writers the kernel says nothing."""
    if request.param == "share":
        monkeypatch.setattr(route, "_kernel_events", lambda *_: nullcontext())


@pytest.fixture
def watch(exports, spool):
    @contextmanager
    def run(**settings):
        source = route.FolderSource(FolderSettings(path=exports, settle_seconds=0.1, **settings), spool)
        source.retry_seconds = 0.05
        with source:
            until(lambda: source.state.condition != "starting")
            yield source

    return run


@pytest.fixture
def arrivals(exports, spool):
    """Name and content of all that has arrived, once a marker written now has come through after it."""

    def run():
        (exports / (marker := f"marker-{time.time_ns()}")).write_bytes(SCAN + marker.encode())
        until(lambda: any(one.origin.name == marker for one in spool.waiting()))
        return {one.origin.name: one.path.read_bytes() for one in spool.waiting() if "marker" not in one.origin.name}

    return run


def put(path, content, times=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if times:
        os.utime(path, times)


def facts(folder):
    return {path: (path.stat().st_ctime_ns, path.is_dir() or path.read_bytes()) for path in folder.rglob("*")}


@pytest.mark.usefixtures("events")
def test_new_files_in_new_subfolders_arrive_untouched(watch, exports, spool):
    with watch():
        put(exports / "2027/Doe/scan.png", SCAN)
        put(exports / "Thumbs.db", OTHER)
        before = facts(exports)
        arrival = until(spool.take)
    assert (arrival.origin.name, arrival.path.read_bytes()) == ("2027/Doe/scan.png", SCAN)
    assert (len(spool.waiting()), facts(exports)) == (1, before)


@pytest.mark.usefixtures("events")
def test_history_is_left_alone_however_it_is_moved(watch, exports, arrivals):
    for seed in range(4):
        put(exports / f"2019/{seed}.png", encoded(grey(seed)), YEARS_AGO)
    with watch() as source:
        assert "4 older" in source.state.detail
        (exports / "2019/0.png").rename(exports / "renamed.png")
        shutil.copy2(exports / "2019/1.png", exports)
        os.utime(exports / "2019/2.png", (1e9 + 3600,) * 2)  # summer time
        (exports / "2019/3.png").chmod(0o444)
        assert arrivals() == {}
        (exports / "2019").rename(exports / "archive")
        assert arrivals() == {}
    with watch():
        assert arrivals() == {}


def test_history_is_graded_when_asked(watch, exports, arrivals):
    put(exports / "old.png", SCAN, YEARS_AGO)
    with watch(grade_existing=True):
        assert arrivals() == {"old.png": SCAN}


def test_an_archive_that_is_moved_in_is_history(watch, exports, arrivals, tmp_path):
    for number in range(folder_intake.FLOOD + 20):
        put(tmp_path / f"archive/{number}.png", SCAN + bytes([number]), YEARS_AGO)
    with watch() as source:
        (tmp_path / "archive").rename(exports / "archive")
        until(lambda: "120 older" in source.state.detail)
        assert source.state.condition == "warning"
        assert arrivals() == {}


def test_a_share_that_is_first_mounted_late_is_history(watch, exports, arrivals, tmp_path):
    put(tmp_path / "share/old.png", SCAN, YEARS_AGO)
    with watch() as source:
        (tmp_path / "share").replace(exports)
        until(lambda: "1 older" in source.state.detail)
        assert arrivals() == {}


def test_a_camera_with_a_wrong_clock_is_still_heard(watch, exports, arrivals):
    with watch():
        put(exports / "scan.png", SCAN, YEARS_AGO)
        assert arrivals() == {"scan.png": SCAN}


@pytest.mark.usefixtures("events")
@pytest.mark.parametrize("content", [SCAN, dicom(dataset([grey()] * 2))], ids=["png", "dicom"])
def test_a_file_written_in_two_halves_arrives_once_and_whole(watch, exports, arrivals, spool, content):
    with watch():
        put(exports / "scan", content[: len(content) // 2])
        assert arrivals() == {}
        halfway = uptime.now()
        with (exports / "scan").open("ab") as file:
            file.write(content[len(content) // 2 :])
        until(lambda: len(spool.waiting()) == 2)
        assert arrivals() == {"scan": content}
    assert spool.waiting()[1].origin.began < halfway


def test_a_file_reserved_at_full_size_waits_for_its_writer(watch, exports, arrivals):
    content = encoded(grey(), "BMP")
    with watch():
        with (exports / "scan").open("wb", buffering=0) as file:
            file.write(content[:5000])
            file.truncate(len(content))
            assert arrivals() == {}
            file.write(content[5000:])
        assert arrivals() == {"scan": content}


def test_a_rename_keeps_the_time_at_which_writing_began(watch, exports, arrivals, spool):
    with watch():
        put(exports / "scan.tmp", SCAN)
        assert arrivals() == {}
        renamed = uptime.now()
        (exports / "scan.tmp").rename(exports / "scan.png")
        assert arrivals() == {"scan.png": SCAN}
    assert spool.waiting()[1].origin.began < renamed


@pytest.mark.usefixtures("events")
def test_renames_and_copies_are_repeats_but_an_overwrite_is_not(watch, exports, arrivals, spool):
    first, second = (encoded(grey(seed), "BMP") for seed in (0, 1))
    with watch():
        put(exports / "latest.bmp", first)
        spool.finish(until(spool.take))
        shutil.copy(exports / "latest.bmp", exports / "copy.bmp")
        (exports / "copy.bmp").rename(exports / "renamed.bmp")
        put(exports / "latest.bmp", second)
        until(spool.waiting)
        assert arrivals() == {"latest.bmp": second}


@pytest.mark.usefixtures("events")
@pytest.mark.parametrize("mount_point_stays", [True, False])
def test_a_share_that_drops_out_and_returns(watch, exports, arrivals, spool, tmp_path, mount_point_stays):
    put(exports / "old.png", encoded(grey(9)), YEARS_AGO)
    with watch() as source:
        put(exports / "before.png", SCAN)
        spool.finish(until(spool.take), remember=False)
        away = exports.rename(tmp_path / "away")
        if mount_point_stays:
            exports.mkdir()
        until(lambda: source.state.condition == "down")
        dropped = uptime.now()
        put(away / "meanwhile.png", OTHER)
        away.replace(exports)
        assert until(spool.waiting)[0].origin.began < dropped
        assert arrivals() == {"meanwhile.png": OTHER}
        until(lambda: source.state.condition == "ready")


@pytest.mark.parametrize("stray", [False, True], ids=["empty", "with a stray file"])
def test_watching_a_bare_mount_point_says_nothing_of_the_share(watch, exports, spool, tmp_path, monkeypatch, stray):
    """The share drops with its first file still on it, the station restarts, and the next patient sits down."""
    rounds, one_round = threading.Semaphore(0), Patrol.round
    monkeypatch.setattr(Patrol, "round", lambda patrol: rounds.release() or one_round(patrol))
    with watch():
        away = exports.rename(tmp_path / "away")
        put(away / "scan.png", SCAN, YEARS_AGO)
    exports.mkdir()
    if stray:
        put(exports / "stray.png", OTHER)
    with watch():
        if stray:
            spool.finish(until(spool.take))
        next_patient = uptime.now()
        while rounds.acquire(blocking=False):
            pass
        assert all(rounds.acquire(timeout=60) for _ in range(3))
        exports.rename(tmp_path / "bare")
        away.rename(exports)
        assert until(spool.take).origin.began < next_patient


def test_what_came_while_the_station_was_off_is_graded(watch, exports, arrivals, spool):
    with watch():
        put(exports / "before.png", SCAN)
        spool.finish(until(spool.take), remember=False)
    stopped = uptime.now()
    put(exports / "meanwhile.png", OTHER)
    with watch():
        assert arrivals() == {"meanwhile.png": OTHER}
    assert spool.waiting()[0].origin.began < stopped


def test_a_file_that_is_never_finished_is_reported(watch, exports, spool, monkeypatch):
    monkeypatch.setattr(folder_intake, "PATIENCE_SECONDS", 0.3)
    with watch():
        put(exports / "scan.png", SCAN[:500])
        with pytest.raises(UnreadableError, match="cut short"):
            formats.read(until(spool.take).path)


def test_a_file_over_the_limit_is_reported_without_being_copied(watch, exports, spool):
    with watch():
        with (exports / "scan.png").open("wb") as file:
            file.write(SCAN[:500])
            file.truncate(limits.MAX_BYTES + 1)
        with pytest.raises(UnreadableError, match="2 GB"):
            formats.read(until(spool.take, 20).path)


def test_a_full_disk_delays_a_file_and_says_so(watch, exports, spool, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with watch() as source:
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full)
            put(exports / "scan.png", SCAN)
            until(lambda: source.state.condition == "down" and "No space" in source.state.detail)
        assert until(spool.take).path.read_bytes() == SCAN
    assert not list(spool.incoming.iterdir())


@pytest.mark.parametrize("order", [list, reversed], ids=["XML last", "XML first"])
def test_a_heidelberg_xml_export_arrives_as_one_file(watch, exports, arrivals, spool, order):
    *start, end = order(heyex(R=[grey(0), grey(1)]).items())
    with watch():
        for name, content in start:
            put(exports / name, content)
        assert arrivals() == {}
        put(exports / end[0], end[1])
        until(lambda: len(spool.waiting()) == 2)
    with watch():
        assert list(arrivals()) == ["export.xml"]
    assert len(formats.read(spool.waiting()[1].path)[0].frames) == 2


def test_a_heidelberg_export_that_is_finished_late_is_graded_then(watch, exports, arrivals, spool, monkeypatch):
    *start, last = reversed(heyex(R=[grey(0), grey(1)]).items())
    for name, content in start:
        put(exports / name, content)
    monkeypatch.setattr(folder_intake, "PATIENCE_SECONDS", 0.3)
    with watch(grade_existing=True):
        given_up = until(spool.take)
        assert len(zipfile.ZipFile(given_up.path).namelist()) == 3
        spool.finish(given_up, remember=False)
        monkeypatch.undo()
        put(exports / last[0], last[1])
        assert len(zipfile.ZipFile(until(spool.take, 20).path).namelist()) == 4
        assert list(arrivals()) == ["export.xml"]


def test_a_large_file_that_grows_while_it_is_copied_arrives_once(watch, exports, arrivals, monkeypatch):
    def interrupted(path, out):
        copy_export(path, out)
        if path.name == "scan" and path.stat().st_size == len(SCAN):
            put(path, SCAN + b"more")

    monkeypatch.setattr(folder_intake, "LARGE_BYTES", 0)
    monkeypatch.setattr(folder_intake, "copy_export", interrupted)
    with watch():
        put(exports / "scan", SCAN)
        assert until(arrivals) == {"scan": SCAN + b"more"}


def test_a_name_that_is_not_unicode(watch, exports, spool):
    with watch():
        put(exports / os.fsdecode(b"Mu\xf1oz.png"), SCAN)
        assert until(spool.take).origin.name == "Mu?oz.png"


def test_the_simulator_keeps_eye_and_patient(watch, exports, spool):
    with watch():
        FolderCamera(exports, pause=0.3).send(Shot([grey()], "L", "A17"))
        [capture] = formats.read(until(spool.take).path)
    assert (capture.eye, capture.patient_id) == ("L", "A17")


def test_it_never_watches_its_own_spool(spool, tmp_path):
    with route.FolderSource(FolderSettings(path=tmp_path), spool) as source:
        until(lambda: "station's own data" in source.state.detail)


def test_a_linked_subfolder_is_watched_once_and_missed_while_away(watch, exports, spool, arrivals, tmp_path_factory):
    linked = tmp_path_factory.mktemp("shares") / "camera"
    put(linked / "old.png", OTHER, YEARS_AGO)
    links = {"camera": linked, "inside": exports, "above": exports.parent, "own": spool.folder}
    for name, target in links.items():
        (exports / name).symlink_to(target)
    (linked / "back").symlink_to(exports)
    with watch() as source:
        away = linked.rename(linked.with_name("away"))
        until(lambda: source.state.condition == "warning" and "1 subfolder" in source.state.detail)
        put(away / "day/new.png", SCAN)
        away.rename(linked)
        until(lambda: spool.waiting() and source.state.condition == "ready")
        assert arrivals() == {"camera/day/new.png": SCAN}


def test_a_damaged_ledger_names_the_way_back(watch, spool):
    (spool.folder / "folder.db").write_bytes(b"damage" * 1000)
    with watch() as source:
        assert (source.state.condition, "folder.db is damaged" in source.state.detail) == ("down", True)
