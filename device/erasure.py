"""Erases one patient, here and at the centre, for good (data rule 2)."""

import json
from collections.abc import Collection

from device import files, outbound
from device.cases import Cases
from device.errors import DeviceError
from device.home import Home
from device.intake import patient_key
from device.keys import random_id
from device.outbox import Outbox
from device.tray import Tray

_LISTED = "(SELECT value FROM json_each(:ids))"


class Tombstones:
    """The ids of erased cases and captures. They live beside the database, so that a restore does not undo them."""

    def __init__(self, home: Home) -> None:
        self._path = home.tombstones
        self._stamp: object = None
        self._ids: frozenset[str] = frozenset()

    def __contains__(self, name: str) -> bool:
        return name in self.all()

    def all(self) -> frozenset[str]:
        if (stamp := files.stamp(self._path)) != self._stamp:
            self._ids = frozenset(self._path.read_text(encoding="ascii").split() if stamp else ())
            self._stamp = stamp
        return self._ids

    def add(self, ids: Collection[str]) -> None:
        if not self.all().issuperset(ids):
            files.write(self._path, "".join(f"{name}\n" for name in sorted({*self.all(), *ids})).encode())


def erase_patient(cases: Cases, patient_id: str, operator: str = "") -> int:
    """Includes captures in the tray that the camera gave this id. Returns the number of cases erased."""
    store, key = cases.store, patient_key(patient_id)
    with store.transaction():
        ids = store.column("SELECT id FROM cases WHERE patient = ?", [key])
        ids += store.column('SELECT id FROM captures WHERE claimed_patient = ? AND "case" = id', [key])
        store.execute("UPDATE captures SET claimed_id = NULL, claimed_patient = NULL WHERE claimed_patient = ?", [key])
        # Even with no visit here: a restore may have lost some that the centre still holds.
        _erase(cases, ids, tell_centre=True, patient=store.keys.pseudonym(key))
        cases.audit(None, operator, "Erased a patient" if ids else "Asked the centre to erase a patient")
    if not ids:
        raise DeviceError("No patient here has that id. If a restore lost their visits, the next sync erases those.")
    scrub(cases)
    return len(ids)


def erase_again(cases: Cases, ids: Collection[str]) -> None:
    """Apply the centre's tombstones, of cases and captures, to a station that was restored from before them."""
    with cases.store.transaction():
        _erase(cases, ids, tell_centre=False)


def finish_erasures(cases: Cases) -> None:
    """Complete an erasure that a power cut interrupted or a restore undid."""
    store, erased = cases.store, Tombstones(cases.store.home).all()
    with store.transaction():
        sql = f"SELECT id FROM cases WHERE id IN {_LISTED} UNION SELECT id FROM captures WHERE id IN {_LISTED}"
        if left := store.column(sql, {"ids": json.dumps(list(erased))}):
            _erase(cases, left, tell_centre=True)
    if left:
        scrub(cases)


def scrub(cases: Cases) -> None:
    """Deleted rows are zeroed in the database, but linger in its log until this."""
    cases.store.rows("PRAGMA wal_checkpoint(TRUNCATE)")


def _erase(cases: Cases, named: Collection[str], tell_centre: bool, patient: str | None = None) -> None:
    store = cases.store
    listed = {"ids": json.dumps(list(named))}
    held = store.rows(
        f'SELECT id, "case", offered_to FROM captures WHERE "case" IN {_LISTED} OR id IN {_LISTED}', listed
    )
    captures = [row["id"] for row in held]
    ids = {*named, *captures}  # a capture's time in the tray is a case of the same id
    Tombstones(store.home).add(ids)

    listed = {"ids": json.dumps(list(ids))}
    if tell_centre:
        revision, erased = random_id(), store.column(f"SELECT id FROM cases WHERE id IN {_LISTED}", listed)
        tombstone = outbound.erasure_record(revision, erased, captures, patient)
        Outbox(store).add_erasure(revision, tombstone.model_dump_json())
    for table in ("outbox", "verdicts", "audit"):
        store.execute(f'DELETE FROM {table} WHERE "case" IN {_LISTED}', listed)
    for table in ("captures", "cases"):
        store.execute(f"DELETE FROM {table} WHERE id IN {_LISTED}", listed)
    for name in ids:
        store.images.delete(name)
        Tray(cases).void_letters(name)
    for case in {case for row in held for case in (row["case"], row["offered_to"]) if case} - ids:
        cases.revise(case)
    cases.touch()
