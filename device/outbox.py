"""What waits for the link. Every method may be called inside a transaction of the store."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from device.store import Store

Kind = Literal["case", "erasure", "verdict", "image"]
KINDS: tuple[Kind, ...] = ("case", "erasure", "verdict", "image")
ERASURE_PRIORITY = 1

_COLUMNS = 'id, kind, "case", payload, reason'
_LISTED = "(SELECT value FROM json_each(?))"


@dataclass(frozen=True)
class Entry:
    id: str
    """The revision or, for an image, the capture."""
    kind: Kind
    case: str | None
    payload: str | None
    """The record as JSON. Images have none: they are cut and encoded when they are sent."""
    reason: str | None = None
    """Why it was set aside."""


class Outbox:
    def __init__(self, store: Store) -> None:
        self._store = store

    def pending(self, kinds: Sequence[Kind] = KINDS, limit: int = 500) -> list[Entry]:
        """Results before images, then most urgent first, then oldest first."""
        entries: list[Entry] = []
        for image in sorted({kind == "image" for kind in kinds}):
            where = f"state = 'queued' AND (kind = 'image') = ? AND kind IN {_LISTED}"
            order = "ORDER BY priority DESC, rowid LIMIT ?"
            entries += self._entries(f"{where} {order}", image, json.dumps(list(kinds)), limit - len(entries))
        return entries

    def queued(self) -> int:
        return int(self._store.value("SELECT count(*) FROM outbox WHERE state = 'queued'"))

    def set_aside(self) -> int:
        return int(self._store.value("SELECT count(*) FROM outbox WHERE state = 'rejected'"))

    def rejected(self) -> list[Entry]:
        return self._entries("state = 'rejected'")

    def acknowledge(self, ids: Iterable[str], receipt: str | None = None) -> None:
        sql = f"UPDATE outbox SET state = 'sent', receipt = ?, reason = NULL WHERE id IN {_LISTED}"
        self._store.execute(sql, [receipt, json.dumps(list(ids))])

    def reject(self, entry: str, reason: str) -> None:
        """Set one entry aside, so that it blocks nothing."""
        self._store.execute("UPDATE outbox SET state = 'rejected', reason = ? WHERE id = ?", [reason, entry])

    def retry_rejected(self) -> int:
        return self._store.execute("UPDATE outbox SET state = 'queued', reason = NULL WHERE state = 'rejected'")

    def requeue_except(self, receipts: Iterable[str]) -> int:
        """Queue again all that was sent under any other receipt: a restored centre has lost it."""
        sql = f"UPDATE outbox SET state = 'queued' WHERE state = 'sent' AND coalesce(receipt, '') NOT IN {_LISTED}"
        return self._store.execute(sql, [json.dumps(list(receipts))])

    def requeue_images(self, captures: Iterable[str]) -> None:
        sql = f"UPDATE outbox SET state = 'queued' WHERE id IN {_LISTED} AND kind = 'image' AND state = 'sent'"
        self._store.execute(sql, [json.dumps(list(captures))])

    def keep(self, entry: str, kind: Kind, case: str | None, payload: str, receipt: str | None) -> None:
        """Hold something that came from the centre, in case the centre loses it."""
        self._store.execute(
            """INSERT INTO outbox (id, kind, "case", priority, state, receipt, payload)
            VALUES (?, ?, ?, 0, 'sent', ?, ?)
            ON CONFLICT (id) DO UPDATE SET state = 'sent', receipt = excluded.receipt, payload = excluded.payload""",
            [entry, kind, case, receipt, payload],
        )

    def add_revision(
        self, revision: str, case: str, parent: str | None, priority: int, evidence: Iterable[str], payload: str
    ) -> None:
        self._store.execute(
            """INSERT INTO outbox (id, kind, "case", parent, priority, state, evidence, payload)
            VALUES (?, 'case', ?, ?, ?, 'queued', ?, ?)""",
            [revision, case, parent, priority, json.dumps(sorted(evidence)), payload],
        )
        # A case travels together and in order, at its latest urgency.
        self._store.execute(
            """UPDATE outbox SET priority = ? WHERE "case" = ? AND +state = 'queued'""", [priority, case]
        )

    def add_erasure(self, revision: str, payload: str) -> None:
        self._store.execute(
            "INSERT INTO outbox (id, kind, priority, state, payload) VALUES (?, 'erasure', ?, 'queued', ?)",
            [revision, ERASURE_PRIORITY, payload],
        )

    def share_images(self, case: str, captures: Sequence[str], priority: int) -> None:
        """Make these the only images of this case that may leave."""
        self._store.execute(
            f"""DELETE FROM outbox WHERE "case" = ? AND kind = 'image' AND id NOT IN {_LISTED}""",
            [case, json.dumps(list(captures))],
        )
        for capture in captures:
            self._store.execute(
                """INSERT OR IGNORE INTO outbox (id, kind, "case", priority, state)
                VALUES (?, 'image', ?, ?, 'queued')""",
                [capture, case, priority],
            )

    def _entries(self, where: str, *parameters: object) -> list[Entry]:
        return [Entry(*row) for row in self._store.rows(f"SELECT {_COLUMNS} FROM outbox WHERE {where}", parameters)]
