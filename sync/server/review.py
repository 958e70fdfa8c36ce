"""The specialist's work: the queue, a case, and the verdict on it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, func, select

from device.intake import EYES, Eye
from device.keys import random_id
from device.outbound.records import Action, CaptureResult, CaseRevision, EyeVerdict, ImageRecord, SealedVerdict
from device.urgency import Urgency, highest, rank
from sync.errors import NotFoundError, SyncError
from sync.server import images
from sync.server.centre import Centre, now, record
from sync.server.ledger import URGENCIES, Ledger
from sync.server.tables import cases, revisions, sites, verdicts

PAGE = 50
COUNT_TO = 1000
"""At each level, so that the page costs no more when the queue is long."""


@dataclass(frozen=True)
class Case:
    row: Any
    """Its row of `cases`, with `site_name`."""
    head: CaseRevision
    verdict: SealedVerdict | None

    @classmethod
    def of(cls, row: Any) -> "Case":
        verdict = SealedVerdict.model_validate_json(row.answer) if row.answer else None
        return cls(row, CaseRevision.model_validate_json(row.body), verdict)

    @property
    def path(self) -> str:
        return f"/cases/{self.row.site}/{self.row.uid}"

    def of_eye(self, eye: Eye | None) -> list[CaptureResult]:
        return [result for result in self.head.captures if result.eye == eye]


def whole_cases() -> Select[Any]:
    """Rows for `Case.of`."""
    return (
        select(cases, sites.c.name.label("site_name"), revisions.c.body, verdicts.c.body.label("answer"))
        .join_from(cases, sites)
        .join(revisions, (revisions.c.site == cases.c.site) & (revisions.c.revision == cases.c.head))
        .outerjoin(verdicts, (verdicts.c.site == cases.c.site) & (verdicts.c.revision == cases.c.verdict))
    )


def queue(db: Connection, page: int = 1, site: int | None = None) -> tuple[list[Case], dict[Urgency, int]]:
    """One page of what waits, by urgency and then deadline, and how many wait at each level."""
    waiting = [cases.c.waiting == True, *([cases.c.site == site] if site else [])]  # noqa: E712 (SQLite's index needs =)
    order = cases.c.rank, cases.c.due, cases.c.id
    ids = db.scalars(select(cases.c.id).where(*waiting).order_by(*order).limit(PAGE).offset(PAGE * (page - 1))).all()
    rows = db.execute(whole_cases().where(cases.c.id.in_(ids)).order_by(*order))
    found = [Case.of(row) for row in rows]
    levels = (
        select(cases.c.id).where(*waiting, cases.c.rank == place).order_by(*order).limit(COUNT_TO)
        for place in range(len(URGENCIES))
    )
    counts = db.execute(
        select(*(select(func.count()).select_from(level.subquery()).scalar_subquery() for level in levels))
    ).one()
    return found, {urgency: count for urgency, count in zip(URGENCIES, counts, strict=True) if count}


def find(db: Connection, site: int, uid: str) -> Case:
    if row := db.execute(whole_cases().where(cases.c.site == site, cases.c.uid == uid)).first():
        return Case.of(row)
    raise NotFoundError("There is no such case. Its clinic may have erased it.")


def other_visits(db: Connection, case: Case) -> list[Case]:
    if case.row.patient is None:
        return []
    same = (cases.c.site == case.row.site) & (cases.c.patient == case.row.patient) & (cases.c.id != case.row.id)
    return [Case.of(row) for row in db.execute(whole_cases().where(same).order_by(cases.c.day.desc()).limit(20))]


def pictures(db: Connection, case: Case) -> dict[str, ImageRecord]:
    return images.records(db, case.row.site, case.row.uid)


def seen(case: Case, held: Mapping[str, ImageRecord]) -> list[CaptureResult]:
    return [result for result in case.head.captures if result.capture in held and held[result.capture].pictures]


def give_verdict(
    centre: Centre,
    site: int,
    uid: str,
    basis: str,
    reviewer: str,
    eyes: Mapping[Eye, EyeVerdict],
    urgency: Urgency | None,
    action: Action,
) -> SealedVerdict:
    """`basis` is that of the revision which the reviewer was shown."""
    with centre.write(site) as db:
        case = find(db, site, uid)
        if not case.head.consent:
            raise SyncError("This visit has no consent to share images, so it cannot be reviewed.")
        if basis != case.head.basis:
            raise SyncError("The clinic changed this visit's captures while you were reading. Look at them again.")
        _check(case, seen(case, pictures(db, case)), eyes, urgency, action)
        ledger = Ledger(centre, db, site)
        verdict = SealedVerdict(
            revision=random_id(),
            case=uid,
            judged=case.head.revision,
            basis=basis,
            written=now(),
            reviewer=reviewer,
            eyes=dict(eyes),
            urgency=urgency,
            action=action,
        )
        ledger.add_verdict(verdict := ledger.seal(verdict))
        record(db, reviewer, "gave a verdict", f"{case.path} {urgency or 'cannot grade'}")
    return verdict


def _check(
    case: Case, shown: list[CaptureResult], eyes: Mapping[Eye, EyeVerdict], urgency: Urgency | None, action: Action
) -> None:
    """A verdict replaces the models' findings at the clinic, so it may not clear what nobody has looked at."""
    for eye, found in eyes.items():
        if found.gradable and not any(result.eye == eye for result in shown):
            raise SyncError(f"There is no picture of the {EYES[eye]} eye here, so it cannot be graded.")
    if (urgency == "observation") != (action == "screen_again"):
        raise SyncError('"Observation" and "Screen again in a year" go together, and with nothing else.')
    if urgency is None:
        return
    graded = {eye for eye, found in eyes.items() if found.gradable}
    floor: Urgency = "observation"
    for result in case.head.captures:
        if result.eye not in graded:
            floor = highest([floor], at_least="soon")
        if result.eye not in graded or result not in shown:
            floor = highest(filter(None, [floor, result.urgency, case.head.fallback if result.flags else None]))
    if rank(urgency) < rank(floor):
        raise SyncError(
            f'Some of this visit\'s captures are not graded by you, so choose {floor} or higher, or "Cannot grade".'
        )
