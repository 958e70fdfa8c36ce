import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from firmware_bridge import formats, uptime
from firmware_bridge.capture import Capture
from firmware_bridge.errors import BridgeError, UnreadableError
from firmware_bridge.spool import Arrival, Origin, Spool

ORIGIN = Origin("folder", "Doe_Jane.jpg", 12.5, "L", "A17")


@pytest.fixture
def add(spool, tmp_path):
    def run(content):
        (tmp_path / "export").write_bytes(content)
        return spool.add(tmp_path / "export", ORIGIN)

    return run


def test_a_reboot_leaves_the_time_of_a_waiting_file_unknown(spool, add, monkeypatch):
    add(b"one")
    monkeypatch.setattr(uptime, "_boot", lambda: "the next")
    assert spool.take().origin.began == uptime.UNKNOWN


def test_files_come_out_in_order_and_once(spool, add):
    assert [add(b"one"), add(b"two"), add(b"one")] == [True, True, False]
    first, second = spool.take(), spool.take()
    assert (first.path.read_bytes(), second.path.read_bytes(), first.origin) == (b"one", b"two", ORIGIN)
    assert spool.take() is None
    spool.finish(first)
    spool.finish(second, remember=False)
    assert [add(b"one"), add(b"two")] == [False, True]
    spool.forget()
    assert [add(b"one"), add(b"two")] == [True, False]


def test_take_wakes_for_a_new_file(spool, add):
    with ThreadPoolExecutor() as pool:
        taken = pool.submit(spool.take, 600)
        add(b"one")
        assert taken.result(60).path.read_bytes() == b"one"


def test_a_file_that_keeps_killing_the_station_is_given_up(spool, add):
    add(b"poison")
    code = "import sys, os, pathlib, firmware_bridge.spool as s; s.Spool(pathlib.Path(sys.argv[1])).take(); os._exit(9)"
    for hopeless in (False, False, False, True):
        assert subprocess.run([sys.executable, "-c", code, spool.folder]).returncode == 9
        assert spool.waiting()[0].hopeless == hopeless


def test_putting_back_counts_no_crash(spool, add):
    add(b"one")
    for _ in range(3):
        spool.put_back(spool.take())
    assert spool.take().crashes == 0


def test_the_file_and_its_folder_are_synced_before_it_is_listed(spool, add, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    add(b"one")
    path = spool.take().path
    assert synced == [path.stat().st_ino, path.parent.stat().st_ino]


def test_leftovers_of_a_crash_are_swept(spool, add):
    add(b"one")
    kept = spool.waiting()[0].path
    orphan, stale, resumable = kept.with_name("0" * 64), spool.incoming / "stale", spool.incoming / "resumable"
    for path in (orphan, stale, resumable):
        path.touch()
    os.utime(stale, (0, 0))
    with closing(Spool(spool.folder)):
        assert [path.exists() for path in (kept, orphan, stale, resumable)] == [True, False, False, True]


def test_it_is_private_and_keeps_no_identity_once_finished(spool, add):
    add(b"pixels")
    assert not [path for path in (spool.folder, *spool.folder.rglob("*")) if path.stat().st_mode & 0o077]
    spool.finish(spool.take())
    left = b"".join(path.read_bytes() for path in spool.folder.rglob("*") if path.is_file())
    assert not [word for word in (b"Jane", b"A17", b"pixels") if word in left]


def test_a_failed_export_is_still_reported_from_the_spool(spool, add):
    add(b"Export failed")
    with pytest.raises(UnreadableError):
        formats.read(spool.take().path)


@pytest.mark.parametrize(("in_file", "eye"), [(None, "L"), ("L", "L"), ("R", None)])
def test_sender_and_file_must_agree_on_the_eye(tmp_path, in_file, eye):
    capture = Arrival("", tmp_path, ORIGIN).label(Capture([], eye=in_file))
    assert (capture.eye, capture.patient_id) == (eye, "A17")


@pytest.mark.parametrize(("in_file", "patient"), [("a17", "A17"), ("B2", "B2 or A17")])
def test_two_patient_ids_match_neither(tmp_path, in_file, patient):
    assert Arrival("", tmp_path, ORIGIN).label(Capture([], patient_id=in_file)).patient_id == patient


def test_a_damaged_list_is_named_and_its_files_outlast_it(spool, add):
    add(b"one")
    spool.close()
    (spool.folder / "spool.db").write_bytes(b"damage" * 1000)
    with pytest.raises(BridgeError, match=r"spool\.db is damaged"):
        Spool(spool.folder)
    (spool.folder / "spool.db").unlink()
    with closing(Spool(spool.folder)) as again:
        [arrival] = again.waiting()
        assert (arrival.path.read_bytes(), arrival.origin.began) == (b"one", 0)
