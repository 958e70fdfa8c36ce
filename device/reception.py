"""Stores graded captures, each with the right patient or else in the tray (clinical rule 7, data rule 1)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from device.cases import Cases, encode
from device.erasure import Tombstones
from device.intake import patient_key
from device.result import Result
from device.visit import Doubt, Stored
from device.wording import printable
from firmware_bridge.capture import Capture


@dataclass(frozen=True)
class Delivery:
    """One file."""

    digest: str
    began: float
    """By `uptime`."""
    received: float
    """Unix time, by the station's clock."""
    path: Path | None = None


class Reception:
    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self._store = cases.store
        self._tombstones = Tombstones(cases.store.home)

    def expect(self, waiting: Mapping[str, float]) -> None:
        """Record the files in the spool, by digest with the time that each began, so that visits wait for them."""
        if set(self._store.column("SELECT digest FROM arrivals")) == set(waiting):
            return
        with self._store.transaction():
            known = set(self._store.column("SELECT digest FROM arrivals"))
            for digest in known - set(waiting):
                self.forget(digest)
            for digest in set(waiting) - known:
                self.note(digest, waiting[digest])

    def note(self, digest: str, began: float) -> Delivery:
        """A file keeps the time at which it was first seen, and the visit that was open then."""
        with self._store.transaction():
            now = self._cases.now().timestamp()
            row = [digest, now, self._in_chair(began)]
            if self._store.execute("INSERT OR IGNORE INTO arrivals VALUES (?, ?, ?)", row):
                self._cases.touch()
            return Delivery(
                digest, began, self._store.value("SELECT received FROM arrivals WHERE digest = ?", [digest])
            )

    def forget(self, digest: str) -> None:
        with self._store.transaction():
            for visit in self._unnote(digest):
                self._cases.touch()
                if visit:
                    self._cases.revise(visit)

    def name(self, delivery: Delivery, capture: Capture) -> str:
        return self._store.keys.capture_id(capture.instance or delivery.digest, capture.series)

    def _is_new(self, capture: str) -> bool:
        stored = self._store.value("SELECT 1 FROM captures WHERE id = ?", [capture])
        return not stored and capture not in self._tombstones

    def record(self, delivery: Delivery, graded: Sequence[tuple[Capture, Result]]) -> list[Stored]:
        """Commit a file's results with their outbox entries. Repeats and erased captures are left out."""
        new = {name: pair for pair in graded if self._is_new(name := self.name(delivery, pair[0]))}
        for name, (capture, result) in new.items():
            if capture.frames:
                self._store.images.save(name, capture.frames, result.reading)
            elif delivery.path:
                self._store.images.keep_unread(name, delivery.path)
        with self._store.transaction():
            (visit,) = self._unnote(delivery.digest) or [self._in_chair(delivery.began)]
            names = [name for name in new if self._is_new(name)]
            for name in names:
                self._insert(name, *new[name], delivery, visit)
            if visit:
                self._cases.revise(visit)
            self._cases.touch()
            return [self._cases.capture(name) for name in names]

    def _insert(self, name: str, capture: Capture, result: Result, delivery: Delivery, visit: str | None) -> None:
        claimed = patient_key(capture.patient_id or "") or None
        doubt = self._doubt(claimed, visit)
        if doubt:
            self._cases.create(name)
        row = {
            "id": name,
            "case": name if doubt else visit,
            "received": delivery.received,
            "status": result.status,
            "eye": capture.eye if capture.eye == result.eye or result.status != "graded" else None,
            "claimed_id": printable(capture.patient_id or "") if claimed else None,
            "claimed_patient": claimed,
            "doubt": doubt,
            "offered_to": visit if doubt in ("no_id", "restarted") else None,
            "kept": "frames" if capture.frames else delivery.path and "unread",
            "result": encode(result),
        }
        columns = ", ".join(f'"{column}"' for column in row)
        self._store.execute(f"INSERT INTO captures ({columns}) VALUES ({', '.join('?' * len(row))})", [*row.values()])
        if doubt:
            self._cases.revise(name)

    def _doubt(self, claimed: str | None, visit: str | None) -> Doubt | None:
        if visit is None:
            return "began_earlier" if self._store.value("SELECT 1 FROM cases WHERE until IS NULL") else "no_visit"
        ((patient, restarted),) = self._store.rows("SELECT patient, needs_confirming FROM cases WHERE id = ?", [visit])
        if claimed is None:
            return "no_id"
        if claimed != patient:
            return "other_patient"
        return "restarted" if restarted else None

    def _unnote(self, digest: str) -> list[str | None]:
        """The file's visit, if it was noted."""
        visits = self._store.column("SELECT visit FROM arrivals WHERE digest = ?", [digest])
        self._store.execute("DELETE FROM arrivals WHERE digest = ?", [digest])
        return visits

    def _in_chair(self, began: float) -> str | None:
        """The open visit, if it was open throughout."""
        visit: str | None = self._store.value("SELECT id FROM cases WHERE until IS NULL")
        return visit if self._cases.seated() < began else None
