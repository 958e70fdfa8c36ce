"""One visit, as the screen, the letter and the centre see it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Literal

from pydantic import Field

from device.intake import Eye, Intake
from device.result import Result
from device.urgency import Urgency, rank
from models.reliability import Frozen

Outcome = Literal["told", "attended", "lost"]
Review = Literal["waiting", "overdue", "answered"]
Doubt = Literal["no_visit", "began_earlier", "other_patient", "no_id", "restarted", "taken_back"]

DOUBTS: dict[Doubt, str] = {
    "no_visit": "It arrived with no visit open.",
    "began_earlier": "It may be from before the visit was opened.",
    "other_patient": "The camera gave it another patient's id.",
    "no_id": "The camera gave it no patient id.",
    "restarted": "The station restarted while the visit was open.",
    "taken_back": "It was taken off a visit.",
}
"""Why a capture is in the unassigned tray."""

CANNOT_GRADE = "cannot grade"
"""In a verdict, in place of an eye's diagnoses."""


@dataclass(frozen=True)
class Stored:
    """A capture in the store."""

    id: str
    case: str
    """The visit that holds it, or its own id while it is in the tray."""
    result: Result
    received_at: datetime
    eye: Eye | None = None
    """As the camera or the technician gave it. Until then, `result.eye` may hold a guess."""
    claimed_id: str | None = None
    """The patient id that the camera gave."""
    doubt: Doubt | None = None
    offered_to: str | None = None
    """The visit that it probably belongs to, until the technician confirms that."""
    has_image: bool = True

    @property
    def unassigned(self) -> bool:
        return self.case == self.id


class Verdict(Frozen):
    """A specialist's answer to one revision of a case."""

    id: str
    case: str
    revision: str
    reviewer: str
    at: datetime
    urgency: Urgency | None
    """None for "cannot grade"."""
    diagnoses: dict[Eye, tuple[str, ...]] = Field(default_factory=dict)
    action: str = ""


@dataclass(frozen=True)
class Answer:
    verdict: Verdict
    standing: Literal["whole", "partial", "void"]
    """`partial` if captures were added since, so that it can only raise; `void` after a move or a correction."""


class Override(Frozen):
    urgency: Urgency
    operator: str
    reason: str = ""
    clinician: str = ""
    lowers: str | None = None
    """The `grounds` that it lowered. It lapses when they change."""


class Handling(Frozen):
    """What people have done about a case."""

    override: Override | None = None
    acknowledged: frozenset[str] = frozenset()
    outcome: Outcome | None = None
    outcome_for: Urgency | None = None
    """The urgency at the time. A higher one must be told anew."""
    letter: str | None = None
    """What the last letter rested on."""
    verdict_seen: str | None = None
    dismissed: bool = False


@dataclass(frozen=True)
class EyeState:
    state: Literal["missing", "retake", "ungradable", "graded"]
    failures: int = 0
    advice: str = ""


@dataclass(frozen=True)
class Assessment:
    """What to do with the patient."""

    urgency: Urgency | None = None
    """`observation` only when cleared. None when neither cleared nor referred."""
    headline: str = "NOT CLEARED"
    action: str = ""
    reasons: tuple[str, ...] = ()
    """What calls for referral, most urgent first."""
    todo: tuple[str, ...] = ()
    """What is still missing from the visit."""
    eyes: Mapping[Eye, EyeState] = field(default_factory=dict)
    review: Review | None = None
    review_due: date | None = None
    fallback: Urgency | None = None
    """The level of referral if no specialist answers."""
    cannot_rule_out: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()
    """What these kinds of image cannot show."""
    overridden: bool = False
    emergencies: frozenset[str] = frozenset()
    """Each cause of emergency, so that a new one is acknowledged anew."""
    grounds: str = ""
    """A fingerprint of all that it rests on, overrides aside."""

    @property
    def cleared(self) -> bool:
        return self.urgency == "observation"

    @property
    def referred(self) -> bool:
        return rank(self.urgency) > 0

    @property
    def priority(self) -> int:
        """For sorting, from 0 (cleared) to 9. A possible level comes just below the same level for certain."""
        possible = rank(self.fallback) if self.review != "answered" else 0
        return max(2 * rank(self.urgency) + self.referred, 2 * possible, 0 if self.urgency else 2)


@dataclass(frozen=True)
class Visit:
    """A case: a patient's visit or, with no `intake`, one capture in the unassigned tray."""

    id: str
    opened_at: datetime
    intake: Intake | None = None
    is_open: bool = False
    resumed: bool = False
    """It was closed, and opened again."""
    needs_confirming: bool = False
    """The station restarted while it was open."""
    captures: tuple[Stored, ...] = ()
    offered: tuple[Stored, ...] = ()
    """Captures in the tray that one key would attach."""
    pending: int = 0
    """Files that arrived during the visit and are still to be graded."""
    answer: Answer | None = None
    handling: Handling = field(default_factory=Handling)
    revision: str | None = None
    assessment: Assessment = Assessment()

    @property
    def day(self) -> date:
        return self.opened_at.date()

    @property
    def evidence(self) -> frozenset[str]:
        """Whose eyes, and which captures of them: what a verdict judges."""
        patient = hashlib.sha256(self.intake.key.encode()).hexdigest()[:16] if self.intake else ""
        return frozenset({f"patient:{patient}", *(f"{capture.id}:{capture.eye}" for capture in self.captures)})

    @property
    def alarm(self) -> bool:
        """An emergency that nobody has acknowledged."""
        return not self.assessment.emergencies <= self.handling.acknowledged

    @property
    def recall(self) -> bool:
        """The patient left neither cleared nor referred, and no verdict alone will settle that."""
        assessment = self.assessment
        unsettled = assessment.urgency is None and (bool(assessment.todo) or assessment.review != "waiting")
        return self.intake is not None and not self.is_open and unsettled

    @property
    def follow_up(self) -> bool:
        """Someone must tell the patient, and record what came of it."""
        return self.recall or (self.intake is not None and self.assessment.referred)

    @property
    def new_verdict(self) -> bool:
        answer = self.answer
        return answer is not None and answer.standing != "void" and answer.verdict.id != self.handling.verdict_seen

    @property
    def letter_basis(self) -> str:
        return f"{self.assessment.grounds}:{self.assessment.urgency}"

    @property
    def letter_void(self) -> bool:
        return self.handling.letter not in (None, self.letter_basis)
