"""One site's revisions, verdicts and erasures, stored once each in whatever order they come."""

import hmac
import secrets
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, select

from device.outbound.records import CaseRevision, SealedVerdict, Tombstone
from device.urgency import LEVELS
from sync.server.centre import Centre, now, record
from sync.server.tables import cases, chunks, erased, images, mail, revisions, verdicts

URGENCIES = LEVELS[::-1]
"""A case's `rank` is its place in this, so that the queue is one ascending index."""
SPOT_CHECKS = 0.05
SPOT_CHECK_WAIT = timedelta(days=28)
LONGEST_WAIT = timedelta(days=366)
OLDEST = timedelta(days=3650)


def newest(parents: Mapping[str, str | None]) -> str:
    """The revision that stands, of those given in order of arrival.

    One with no child stands. If part of its line is still on the way, the others may be its ancestors, so it wins.
    A true fork comes from a restored device, and then the last to arrive is what that device now shows.
    """

    def has_gap(revision: str) -> bool:
        for _ in parents:  # bounded, whatever a device claims
            parent = parents[revision]
            if parent is None or parent not in parents:
                return parent is not None
            revision = parent
        return False

    superseded = set(parents.values())
    leaves = [revision for revision in parents if revision not in superseded] or list(parents)
    return max(reversed(leaves), key=has_gap)


class Ledger:
    """Use it inside `centre.write(site)`."""

    def __init__(self, centre: Centre, db: Connection, site: int) -> None:
        self.centre, self.db, self.site = centre, db, site
        self.lacking: set[str] = set()
        """Captures whose pictures the centre may have and has not, among the cases that changed."""
        self.deleted = False
        """Whether anything was erased, or withdrawn with its consent."""

    def erased(self, uids: Collection[str]) -> set[str]:
        return set(self.db.scalars(select(erased.c.uid).where(erased.c.site == self.site, erased.c.uid.in_(uids))))

    def add_revisions(self, arrivals: Sequence[CaseRevision]) -> None:
        gone = self.erased({arrival.case for arrival in arrivals})
        fresh = {arrival.revision: arrival for arrival in arrivals if arrival.case not in gone}
        if not fresh:
            return
        rows = [
            {"site": self.site, "revision": revision, "parent": case.parent, "uid": case.case, "body": _json(case)}
            for revision, case in fresh.items()
        ]
        insert = self.centre.insert(revisions).on_conflict_do_nothing().returning(revisions.c.uid)
        self._refresh(set(self.db.scalars(insert, rows)), fresh)

    def seal(self, verdict: SealedVerdict) -> SealedVerdict:
        # Defaults are left out, so that a field added later does not break the seals already given.
        text = verdict.model_dump_json(exclude={"seal"}, exclude_defaults=True)
        return verdict.model_copy(update={"seal": self.centre.mac("verdict", text)})

    def is_genuine(self, verdict: SealedVerdict) -> bool:
        return hmac.compare_digest(self.seal(verdict).seal, verdict.seal)

    def add_verdict(self, verdict: SealedVerdict) -> None:
        if self.erased([verdict.case]):
            return
        row = {"site": self.site, "uid": verdict.case, "body": verdict.model_dump_json()}
        row |= verdict.model_dump(include={"revision", "basis", "written"})
        if self.db.scalar(self.centre.insert(verdicts).on_conflict_do_nothing().returning(verdicts.c.uid), row):
            self._post(verdict, verdict.case)
            self._refresh({verdict.case}, {})

    def erase(self, tombstone: Tombstone) -> None:
        if self.erased([tombstone.revision]):
            return
        uids = {*tombstone.cases, *tombstone.captures}  # an unassigned capture was a case of its own
        rows = [{"site": self.site, "uid": uid} for uid in (tombstone.revision, *uids)]
        self.db.execute(self.centre.insert(erased).on_conflict_do_nothing(), rows)
        for table in (revisions, cases, verdicts, images):
            self.db.execute(table.delete().where(table.c.site == self.site, table.c.uid.in_(uids)))
        # The row stays, because a device's cursor may point at it.
        self.db.execute(mail.update().where(mail.c.site == self.site, mail.c.uid.in_(uids)).values(body=None))
        for table in (images, chunks):
            self.db.execute(table.delete().where(table.c.site == self.site, table.c.capture.in_(tombstone.captures)))
        self._post(tombstone.model_copy(update={"patient": None}), None)
        self.deleted = True
        record(self.db, "device", "erased", f"{len(tombstone.cases)} cases")

    def cases_of(self, patients: Collection[str]) -> list[str]:
        return list(
            self.db.scalars(select(cases.c.uid).where(cases.c.site == self.site, cases.c.patient.in_(patients)))
        )

    def _post(self, item: SealedVerdict | Tombstone, uid: str | None) -> None:
        row = {"site": self.site, "cursor": secrets.token_hex(8), "uid": uid, "body": item.model_dump_json()}
        self.db.execute(mail.insert(), row)

    def _match_images(self, heads: Sequence[CaseRevision]) -> None:
        """Delete the pictures that these cases may no longer show, and note those that they lack."""
        allowed = {(head.case, result.capture) for head in heads if head.consent for result in head.captures}
        query = select(images.c.uid, images.c.capture).filter_by(site=self.site)
        held = {
            (uid, capture)
            for uid, capture in self.db.execute(query.where(images.c.uid.in_([head.case for head in heads])))
        }
        for uid, capture in held - allowed:
            self.db.execute(images.delete().filter_by(site=self.site, uid=uid, capture=capture))
            self.deleted = True
        if private := [result.capture for head in heads if not head.consent for result in head.captures]:
            self.db.execute(chunks.delete().where(chunks.c.site == self.site, chunks.c.capture.in_(private)))
        self.lacking.update(capture for _, capture in allowed - held)

    def _refresh(self, uids: set[str], at_hand: Mapping[str, CaseRevision]) -> None:
        """Bring the `cases` rows of `uids` up to date."""
        lines: dict[str, dict[str, str | None]] = defaultdict(dict)
        query = select(revisions.c.id, revisions.c.uid, revisions.c.revision, revisions.c.parent)
        for _, uid, revision, parent in sorted(
            self.db.execute(query.where(revisions.c.site == self.site, revisions.c.uid.in_(uids)))
        ):
            lines[uid][revision] = parent
        if not lines:
            return
        standing = {newest(line) for line in lines.values()}
        heads = [case for revision, case in at_hand.items() if revision in standing]
        if older := standing - at_hand.keys():
            bodies = select(revisions.c.body).where(revisions.c.site == self.site, revisions.c.revision.in_(older))
            heads += map(CaseRevision.model_validate_json, self.db.scalars(bodies))

        answers = select(verdicts).where(verdicts.c.site == self.site, verdicts.c.uid.in_(uids))
        in_force = {(row.uid, row.basis): row.revision for row in self.db.execute(answers.order_by(verdicts.c.written))}
        rows = [self._row(head, in_force) for head in heads]
        insert = self.centre.insert(cases)
        changes = {name: insert.excluded[name] for name in rows[0] if name not in ("site", "uid")}
        self.db.execute(insert.on_conflict_do_update(index_elements=["site", "uid"], set_=changes), rows)
        self._match_images(heads)

    def _row(self, head: CaseRevision, in_force: Mapping[tuple[str, str], str]) -> dict[str, Any]:
        received = now()
        # A device's clock may be years out. The wait that it allowed is right all the same.
        latest = received.date() + timedelta(days=1)
        day = head.day if latest - OLDEST <= head.day <= latest else received.date()
        wait = max(timedelta(0), min(head.due - head.day, LONGEST_WAIT)) if head.due else timedelta(0)
        urgency, wanted = head.worst, None
        if head.consent and head.state == "flagged":
            wanted = "flagged"
        elif head.consent and head.state == "cleared" and self._is_sampled(head.case):
            urgency, wanted, wait = "soon", "spot check", SPOT_CHECK_WAIT
        basis = head.basis
        verdict = in_force.get((head.case, basis))
        return {
            "site": self.site,
            "uid": head.case,
            "head": head.revision,
            "patient": head.patient,
            "day": day,
            "state": head.state,
            "rank": URGENCIES.index(urgency or "soon"),
            "due": day + wait,
            "consent": head.consent,
            "basis": basis,
            "wanted": wanted,
            "verdict": verdict,
            "waiting": wanted is not None and verdict is None,
            "received": received,
            "captures": len(head.captures),
            "ungradable": sum(result.status != "graded" for result in head.captures),
            "flagged": sum(bool(result.flags) for result in head.captures),
        }

    def _is_sampled(self, uid: str) -> bool:
        """Keyed, so that a site cannot tell which visits will be checked, and a resend draws the same ones."""
        return int(self.centre.mac("spot check", uid)[:8], 16) < SPOT_CHECKS * 16**8


def _json(case: CaseRevision) -> str:
    return case.model_dump_json(exclude_defaults=True)
