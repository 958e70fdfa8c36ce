"""The lists that a technician works from."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from device.cases import Cases
from device.intake import patient_key
from device.visit import Visit

PAGE = 100


@dataclass(frozen=True)
class Counts:
    today: int
    waiting: int
    overdue: int
    new_verdicts: int
    referrals: int
    """Referrals and recalls with no outcome yet."""
    tray: int
    alarms: int


class Worklist:
    def __init__(self, cases: Cases) -> None:
        self._cases = cases
        self._store = cases.store

    def today(self) -> list[Visit]:
        """By urgency, under any verdict that nobody has read and any emergency that nobody has acknowledged."""
        ids = """SELECT id FROM cases WHERE patient IS NOT NULL AND day = ?
            UNION ALL SELECT id FROM cases WHERE new_verdict UNION ALL SELECT id FROM cases WHERE alarm"""
        visits = self._cases.where(f"id IN ({ids}) AND +patient IS NOT NULL ORDER BY since DESC", self._today())
        return sorted(visits, key=lambda visit: (not visit.alarm, not visit.new_verdict, -visit.assessment.priority))

    def search(self, text: str, limit: int = 50) -> list[Visit]:
        """By any part of the id or the name. An exact id comes first, then the newest."""
        key = patient_key(text)
        exact = self._cases.where("patient = ? ORDER BY since DESC LIMIT ?", key, limit)
        words = key.split() or [""]
        matches = " AND ".join("instr(search, ?)" for _ in words)
        rows = f"SELECT rowid FROM cases WHERE patient IS NOT NULL AND {matches} ORDER BY since DESC LIMIT ?"
        others = self._cases.where(f"rowid IN ({rows}) AND patient != ? ORDER BY since DESC", *words, limit, key)
        return (exact + others)[:limit]

    def reviews(self, limit: int = PAGE) -> list[Visit]:
        """Unread verdicts, the overdue whom nobody has told, those waiting by their date, then the latest settled."""
        groups = (
            "new_verdict ORDER BY since",
            "review = 'overdue' AND outcome IS NULL ORDER BY review_due",
            "review = 'waiting' ORDER BY review_due",
            "review = 'answered' ORDER BY review_due DESC, rowid DESC",
        )
        return self._first(groups, limit)

    def referrals(self, limit: int = PAGE) -> list[Visit]:
        """Referrals and recalls: those not yet told by urgency, then those told, then the settled."""
        groups = (
            "follow_up AND outcome IS NULL ORDER BY priority DESC, since DESC",
            "follow_up AND outcome = 'told' ORDER BY priority DESC, since DESC",
            "follow_up AND outcome IN ('attended', 'lost') ORDER BY since DESC",
        )
        return self._first(groups, limit)

    def tray(self, limit: int = PAGE) -> list[Visit]:
        """Each holds one capture, and no intake."""
        return self._cases.where("in_tray ORDER BY priority DESC, since DESC LIMIT ?", limit)

    def alarms(self, limit: int = PAGE) -> list[Visit]:
        """Emergencies that nobody has acknowledged, in the tray too."""
        return self._cases.where("alarm ORDER BY since LIMIT ?", limit)

    def of_patient(self, patient_id: str) -> list[Visit]:
        """Newest first."""
        return self._cases.where("patient = ? ORDER BY opened_at DESC", patient_key(patient_id))

    def previous(self, visit: Visit) -> Visit | None:
        visits = self.of_patient(visit.intake.key) if visit.intake else []
        return next((other for other in visits if other.opened_at < visit.opened_at and other.captures), None)

    def between(self, first: date = date.min, last: date = date.max) -> Iterator[Visit]:
        """Every visit on these days and those between, oldest first."""
        sql = "SELECT id FROM cases WHERE patient IS NOT NULL AND day BETWEEN ? AND ? ORDER BY day, rowid"
        return filter(None, map(self._cases.find, self._store.column(sql, [first.isoformat(), last.isoformat()])))

    def counts(self) -> Counts:
        def count(condition: str, *parameters: str) -> int:
            return int(self._store.value(f"SELECT count(*) FROM cases WHERE {condition}", parameters))

        return Counts(
            today=count("patient IS NOT NULL AND day = ?", self._today()),
            waiting=count("review = 'waiting'"),
            overdue=count("review = 'overdue' AND outcome IS NULL"),
            new_verdicts=count("new_verdict"),
            referrals=count("follow_up AND outcome IS NULL"),
            tray=count("in_tray"),
            alarms=count("alarm"),
        )

    def _first(self, groups: tuple[str, ...], limit: int) -> list[Visit]:
        ids: dict[str, None] = {}
        for group in groups:
            if len(ids) < limit:
                ids |= dict.fromkeys(self._store.column(f"SELECT id FROM cases WHERE {group} LIMIT ?", [limit]))
        return list(filter(None, map(self._cases.find, list(ids)[:limit])))

    def _today(self) -> str:
        return self._cases.now().date().isoformat()
