"""Reads cases from the store, and turns each change to one into a revision."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from pydantic import ConfigDict, TypeAdapter

from device import outbound
from device.assessment import assess
from device.errors import DeviceError
from device.intake import Intake, patient_key
from device.keys import random_id
from device.outbox import Outbox
from device.result import Result
from device.store import Store
from device.triage import Table
from device.urgency import rank
from device.visit import Answer, Handling, Stored, Verdict, Visit
from firmware_bridge import uptime

# The arrays live in the image file.
_RESULT = TypeAdapter(tuple[Result], config=ConfigDict(arbitrary_types_allowed=True, ser_json_inf_nan="constants"))


def local_time() -> datetime:
    return datetime.now().astimezone()


def encode(result: Result) -> str:
    lean = replace(result, reading=replace(result.reading, heat=None, features=None, logits={}))
    return _RESULT.dump_json((lean,), warnings=False, fallback=lambda number: number.item()).decode()[1:-1]


def decode(text: str) -> Result:
    return _RESULT.validate_json(f"[{text}]")[0]


@dataclass(frozen=True)
class Event:
    at: datetime
    operator: str
    text: str


class Cases:
    def __init__(self, store: Store, table: Callable[[], Table], now: Callable[[], datetime] = local_time) -> None:
        self.store, self.table, self.now = store, table, now
        self._outbox = Outbox(store)

    def changes(self) -> int:
        """Grows whenever any case changes. Cheap enough to poll."""
        return int(self.store.state.get("changes", 0))

    def find(self, case: str) -> Visit | None:
        return next(iter(self.where("id = ?", case)), None)

    def get(self, case: str) -> Visit:
        if visit := self.find(case):
            return visit
        raise DeviceError("That visit is no longer stored.")

    def where(self, condition: str, *parameters: Any) -> list[Visit]:
        with self.store.transaction(write=False):
            return [self._visit(row) for row in self.store.rows(f"SELECT * FROM cases WHERE {condition}", parameters)]

    def capture(self, capture: str) -> Stored:
        if found := self.captures_where("id = ?", capture):
            return found[0]
        raise DeviceError("That capture is no longer stored.")

    def captures_where(self, condition: str, *parameters: Any) -> list[Stored]:
        rows = self.store.rows(f"SELECT * FROM captures WHERE {condition} ORDER BY rowid", parameters)
        return [
            Stored(
                id=row["id"],
                case=row["case"],
                result=self.store.parsed(decode, row["result"]),
                received_at=datetime.fromtimestamp(row["received"], self.now().tzinfo),
                eye=row["eye"],
                claimed_id=row["claimed_id"],
                doubt=row["doubt"],
                offered_to=row["offered_to"],
                has_image=row["kept"] == "frames",
            )
            for row in rows
        ]

    def history(self, case: str) -> list[Event]:
        rows = self.store.rows('SELECT at, operator, event FROM audit WHERE "case" = ? ORDER BY rowid', [case])
        return [Event(datetime.fromisoformat(at), operator, text) for at, operator, text in rows]

    def create(self, case: str, intake: Intake | None = None) -> None:
        now = self.now()
        self.store.execute(
            "INSERT OR IGNORE INTO cases (id, opened_at, day, since, until) VALUES (?, ?, ?, ?, ?)",
            [case, now.isoformat(), now.date().isoformat(), now.timestamp(), None if intake else now.timestamp()],
        )
        if intake:
            self.set_intake(case, intake)

    def seat(self) -> None:
        """A patient has just sat down."""
        self.store.state.set("seated", uptime.dumps(uptime.now()))

    def seated(self) -> float:
        """When the open visit's patient sat down, by `uptime`."""
        return uptime.loads(self.store.state.get("seated", ""))

    def set(self, case: str, **columns: Any) -> None:
        assignments = ", ".join(f"{column} = :{column}" for column in columns)
        self.store.execute(f"UPDATE cases SET {assignments} WHERE id = :id", {**columns, "id": case})

    def set_intake(self, case: str, intake: Intake) -> None:
        search = f"{intake.key}\n{patient_key(intake.name)}"
        self.set(case, patient=intake.key, intake=intake.model_dump_json(), search=search)

    def handle(self, visit: Visit, **changes: Any) -> None:
        self.set(visit.id, handling=visit.handling.model_copy(update=changes).model_dump_json())

    def audit(self, case: str | None, operator: str, event: str) -> None:
        self.store.execute("INSERT INTO audit VALUES (?, ?, ?, ?)", [case, self.now().isoformat(), operator, event])

    @contextmanager
    def changing(self, case: str) -> Iterator[Visit]:
        """One transaction around a change and its revision."""
        with self.store.transaction():
            yield self.get(case)
            self.revise(case)

    def revise(self, case: str) -> None:
        """Triage the case again, and queue it if anything that the centre sees has changed."""
        visit = self.get(case)
        assessment = visit.assessment
        if (
            visit.handling.outcome
            and assessment.referred
            and rank(assessment.urgency) > rank(visit.handling.outcome_for)
        ):
            self.handle(visit, outcome=None)
            self.audit(case, "", f"The urgency rose to {assessment.urgency}, so the patient must be told again")
            visit = self.get(case)
        self.set(
            case,
            revision=self._queue(visit),
            priority=assessment.priority,
            review=assessment.review,
            review_due=assessment.review_due and assessment.review_due.isoformat(),
            follow_up=visit.follow_up,
            outcome=visit.handling.outcome,
            in_tray=bool(not visit.intake and visit.captures and not visit.handling.dismissed),
            alarm=visit.alarm,
            new_verdict=visit.new_verdict,
        )
        shareable = [one.id for one in visit.captures if one.has_image and one.result.reading.modality]
        self._outbox.share_images(case, shareable if visit.intake and visit.intake.consent else [], assessment.priority)
        self.touch()

    def touch(self) -> None:
        self.store.state.set("changes", self.changes() + 1)

    def _queue(self, visit: Visit) -> str | None:
        def record(revision: str, parent: str | None) -> str:
            return outbound.case_record(visit, self.store.keys, revision, parent).model_dump_json()

        if visit.revision:
            ((parent, payload),) = self.store.rows("SELECT parent, payload FROM outbox WHERE id = ?", [visit.revision])
            if payload == record(visit.revision, parent) and self._evidence(visit.revision) == visit.evidence:
                return visit.revision
        elif not (visit.captures or visit.assessment.referred):
            return None
        revision = random_id()
        payload = record(revision, visit.revision)
        self._outbox.add_revision(
            revision, visit.id, visit.revision, visit.assessment.priority, visit.evidence, payload
        )
        return revision

    def _visit(self, row: sqlite3.Row) -> Visit:
        opened_at = datetime.fromisoformat(row["opened_at"])
        visit = Visit(
            id=row["id"],
            opened_at=opened_at,
            intake=row["intake"] and self.store.parsed(Intake.model_validate_json, row["intake"]),
            is_open=row["until"] is None,
            resumed=row["since"] != opened_at.timestamp(),
            needs_confirming=bool(row["needs_confirming"]),
            captures=tuple(self.captures_where('"case" = ?', row["id"])),
            offered=tuple(self.captures_where("offered_to = ?", row["id"])),
            pending=self.store.value("SELECT count(*) FROM arrivals WHERE visit = ?", [row["id"]]),
            handling=self.store.parsed(Handling.model_validate_json, row["handling"]),
            revision=row["revision"],
        )
        visit = replace(visit, answer=self._answer(visit))
        return replace(visit, assessment=assess(visit, self.table(), self.now().date()))

    def _answer(self, visit: Visit) -> Answer | None:
        """The latest verdict that still stands, or else the latest of all."""
        texts = self.store.column(
            'SELECT verdict FROM verdicts WHERE "case" = ? ORDER BY at DESC, rowid DESC', [visit.id]
        )
        answers = []
        for text in texts:
            verdict = self.store.parsed(Verdict.model_validate_json, text)
            # A device that was restored from a backup does not know what a later revision held.
            judged = self._evidence(verdict.revision)
            if judged == visit.evidence:
                return Answer(verdict, "whole")
            if judged <= visit.evidence:
                return Answer(verdict, "partial")
            answers.append(Answer(verdict, "void"))
        return next(iter(answers), None)

    def _evidence(self, revision: str) -> frozenset[str]:
        text = self.store.value("SELECT evidence FROM outbox WHERE id = ?", [revision])
        return frozenset(self.store.parsed(json.loads, text or "[]"))
