"""How each site is doing, and how often the models agree with the specialists."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from sqlalchemy import Connection, func, select

from models.codes import NORMAL
from sync.server.centre import now
from sync.server.review import Case, whole_cases
from sync.server.tables import cases, devices, releases, sites, verdicts
from sync.server.vocabulary import family

RECENT = timedelta(days=30)
SILENT = timedelta(days=3)
LAST_VERDICTS = 5000


@dataclass
class Agreement:
    """Counted in eyes."""

    both: Counter[str] = field(default_factory=Counter)
    model: Counter[str] = field(default_factory=Counter)
    reviewer: Counter[str] = field(default_factory=Counter)
    eyes: int = 0
    same: int = 0
    cleared: int = 0
    missed: int = 0
    """Of the `cleared` eyes, those in which the reviewer found disease."""

    def add(self, case: Case) -> None:
        for eye, found in case.verdict.eyes.items() if case.verdict else ():
            graded = [result for result in case.of_eye(eye) if result.status == "graded"]
            if not (found.gradable and graded):
                continue
            model = {family(finding.code) for result in graded for finding in result.findings} or {NORMAL}
            reviewer = {family(diagnosis.code) for diagnosis in found.diagnoses} or {NORMAL}
            self.both.update(model & reviewer)
            self.model.update(model)
            self.reviewer.update(reviewer)
            self.eyes += 1
            self.same += model == reviewer
            if model == {NORMAL} and not any(result.flags for result in graded):
                self.cleared += 1
                self.missed += bool(found.diagnoses)

    @property
    def codes(self) -> list[str]:
        return [code for code, _ in (self.model + self.reviewer).most_common()]


def agreement(db: Connection) -> dict[int | None, Agreement]:
    """By site, and under None for all of them."""
    tallies: dict[int | None, Agreement] = defaultdict(Agreement)
    query = whole_cases().where(verdicts.c.uid == cases.c.uid).order_by(verdicts.c.written.desc())
    for case in map(Case.of, db.execute(query.limit(LAST_VERDICTS))):
        tallies[None].add(case)
        tallies[case.row.site].add(case)
    return tallies


def stations(db: Connection) -> list[Any]:
    """Every device, with its site's name and its bundle's version where the centre published it."""
    published = func.substr(releases.c.bundle, 1, 16) == devices.c.bundle
    version = select(func.max(releases.c.version)).where(published).scalar_subquery().label("version")
    query = select(devices, sites.c.name, version).join(sites).order_by(sites.c.folded, devices.c.last_contact.desc())
    return list(db.execute(query))


def recent(db: Connection) -> dict[int, Any]:
    """By site: `captures`, `ungradable` and `flagged`."""
    sums = [func.sum(cases.c[name]).label(name) for name in ("captures", "ungradable", "flagged")]
    query = select(cases.c.site, *sums).where(cases.c.day >= (now() - RECENT).date()).group_by(cases.c.site)
    return {row.site: row for row in db.execute(query)}
