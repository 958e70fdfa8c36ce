"""A file must never seem to have come later than it did: it would be offered to the next patient."""

import os

import pytest

from firmware_bridge import uptime
from firmware_bridge.routes import folder_patrol
from firmware_bridge.routes.folder_patrol import Patrol


@pytest.fixture
def exports(tmp_path, monkeypatch):
    for budget in ("_FOLDER_BUDGET", "_FILE_BUDGET", "_LONGEST_WAIT"):
        monkeypatch.setattr(folder_patrol, budget, 60)
    (tmp_path / "exports/camera").mkdir(parents=True)
    return tmp_path / "exports"


def watching(exports):
    patrol = Patrol(str(exports), exports.parent / "private")
    patrol.survey()
    return patrol


def test_a_new_file_came_after_the_last_look(exports):
    before, patrol = uptime.now(), watching(exports)
    written = uptime.now()
    (exports / "day").mkdir()
    (exports / "day/scan").write_bytes(b"scan")
    os.utime(exports, (1, 1))  # or the change may fall in the same tick of the disk's clock
    [sighting] = patrol.round()
    assert before < sighting.earliest < written


@pytest.mark.parametrize("place", ["", "camera"], ids=["the folder", "a subfolder"])
def test_a_share_that_returns_between_two_looks(exports, tmp_path, monkeypatch, place):
    monkeypatch.setattr(folder_patrol, "_COARSEST_CLOCK", 0)
    patrol, share = watching(exports), exports / place
    away = share.rename(tmp_path / "away")
    share.mkdir()
    (away / "scan").write_bytes(b"scan")
    written = uptime.now()
    assert patrol.round() == patrol.round() == []
    away.replace(share)
    [sighting] = patrol.round()
    assert sighting.earliest < written


def test_a_file_overwritten_while_its_linked_share_is_away(exports, tmp_path):
    (share := tmp_path / "share").mkdir()
    (share / "latest").write_bytes(b"one")
    (exports / "link").symlink_to(share)
    patrol = watching(exports)
    away = share.rename(tmp_path / "away")
    (away / "latest").write_bytes(b"another")
    written = uptime.now()
    assert patrol.round() == patrol.round() == []
    away.rename(share)
    [sighting] = patrol.round()
    assert sighting.earliest < written


def test_a_share_that_is_linked_in_with_its_files(exports, tmp_path):
    patrol = watching(exports)
    (share := tmp_path / "share").mkdir()
    (share / "scan").write_bytes(b"scan")
    (exports / "link").symlink_to(share)
    os.utime(exports, (1, 1))
    assert [sighting.earliest for sighting in patrol.round()] == [uptime.UNKNOWN]


def test_a_file_that_hides_behind_a_coarse_folder_time(exports, monkeypatch):
    monkeypatch.setattr(folder_patrol, "_COARSEST_CLOCK", 3600)
    patrol = watching(exports)
    (exports / "scan").write_bytes(b"scan")
    written, folder, stat = uptime.now(), patrol._folders[str(exports)], exports.stat()
    folder.modified = stat.st_mtime_ns, stat.st_ctime_ns
    assert patrol.round() == []
    folder.list_again_at = 0
    [sighting] = patrol.round()
    assert sighting.earliest < written
