from contextlib import closing

import pytest

from device import triage
from device.backup import back_up, restore
from device.clinic import Clinic
from device.erasure import erase_patient
from device.errors import DeviceError
from device.home import Home
from device.lock import exclusive
from device.settings import Settings
from firmware_bridge.spool import Origin, Spool

PASSPHRASE = "caf\u00e9 by the river"


@pytest.fixture
def backup(desk, tmp_path):
    desk.visit("marker-id", right={"found": "AMD"}, name="Markername")
    Settings().changed(site={"name": "Hilltop"}).save(desk.clinic.home)
    triage.sign(desk.clinic.home, "Dr Rao")
    back_up(desk.clinic.store, path := tmp_path / "station.backup", PASSPHRASE)
    return path


def test_a_new_machine_carries_on_from_a_backup(desk, backup, tmp_path):
    assert not any(word in backup.read_bytes() for word in (b"Markername", b"SQLite", desk.clinic.store.keys.secret))
    new = Home(tmp_path / "new")
    assert restore(new, backup, "cafe\u0301 by the river") is None
    clinic = Clinic(new)
    (visit,) = clinic.worklist.search("markername")
    assert (visit.assessment.urgency, clinic.store.images.frame(visit.captures[0].id).shape) == ("urgent", (8, 8))
    assert (clinic.store.keys, clinic.outbox.pending()) == (desk.clinic.store.keys, desk.clinic.outbox.pending())
    assert (Settings.load(new).site.name, clinic.table().signed.by) == ("Hilltop", "Dr Rao")
    assert [path for path in new.root.rglob("*") if path.stat().st_mode & 0o077] == []


def test_a_restore_keeps_what_it_replaced_and_does_not_undo_an_erasure(desk, backup):
    erase_patient(desk.clinic.cases, "marker-id")
    desk.visit("newer")
    desk.clinic.store.close()
    replaced = restore(desk.clinic.home, backup, PASSPHRASE)
    clinic = Clinic(desk.clinic.home)
    assert (clinic.worklist.search(""), list(clinic.home.images.iterdir())) == ([], [])
    assert [entry.kind for entry in clinic.outbox.pending()] == ["erasure"]
    assert len(Clinic(Home(replaced)).worklist.search("newer")) == 1


def test_a_capture_that_a_restore_took_away_can_be_sent_again(desk, backup):
    origin = Origin("dicom", "camera", 0)
    with closing(Spool(desk.clinic.home.spool)) as spool:
        spool.add(backup, origin)
        spool.finish(spool.take())
        desk.clinic.store.close()
        restore(desk.clinic.home, backup, PASSPHRASE)
        assert spool.add(backup, origin)


def test_a_damaged_database_can_be_restored(desk, backup):
    desk.clinic.store.close()
    desk.clinic.home.database.write_bytes(b"noise" * 1000)
    restore(desk.clinic.home, backup, PASSPHRASE)
    assert len(Clinic(desk.clinic.home).worklist.search("marker")) == 1


@pytest.mark.parametrize(
    ("spoil", "passphrase"),
    [
        (lambda data: data, "another passphrase"),
        (lambda data: data[:-1], PASSPHRASE),
        (lambda data: data[:40], PASSPHRASE),
        (lambda data: data[:5000] + bytes([data[5000] ^ 1]) + data[5001:], PASSPHRASE),
        (lambda data: b"", PASSPHRASE),
    ],
)
def test_a_bad_backup_changes_nothing(desk, backup, spoil, passphrase):
    desk.visit("newer")
    backup.write_bytes(spoil(backup.read_bytes()))
    with pytest.raises(DeviceError, match=r"damaged|not a Retriage backup"):
        restore(desk.clinic.home, backup, passphrase)
    assert len(Clinic(desk.clinic.home).worklist.search("")) == 2
    assert list(desk.clinic.home.scratch.iterdir()) == []


def test_no_backup_is_overwritten_and_no_running_station_is_restored(desk, backup):
    with pytest.raises(DeviceError, match="exists already"):
        back_up(desk.clinic.store, backup, PASSPHRASE)
    with exclusive(desk.clinic.home), pytest.raises(DeviceError, match="already running"):
        restore(desk.clinic.home, backup, PASSPHRASE)
