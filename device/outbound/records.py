"""The allow-list. No field takes free text, so a name has nowhere to travel."""

import hashlib
import json
from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NaiveDatetime, StringConstraints, TypeAdapter

from device.intake import Eye, Symptom
from device.result import Status
from device.urgency import Urgency, rank
from device.visit import Outcome
from models.reading import FlagName, Modality

CODE = r"^[A-Z][A-Z0-9_]{0,11}$"

Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
"""Random, or a keyed hash cut to 128 bits."""
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
ShortDigest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]
Code = Annotated[str, StringConstraints(pattern=CODE)]
"""A disease, lesion or region, as the bundle names it."""
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]

Qualifier = Literal["wet", "dry", "mild", "moderate", "severe", "proliferative"]
AgeBand = Literal["0-17", "18-39", "40-49", "50-59", "60-69", "70-79", "80+"]
State = Literal["unassigned", "incomplete", "cleared", "flagged", "referred"]
Action = Literal["refer", "treat_locally", "retake", "screen_again"]
ACTIONS: dict[Action, str] = {
    "refer": "Refer to the eye hospital",
    "treat_locally": "Have the local clinician see the patient",
    "retake": "Recall the patient for new images",
    "screen_again": "Screen again in a year",
}

MAX_IMAGE_BYTES = 16 * 2**20


class Typed(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Diagnosis(Typed):
    code: Code
    qualifier: Qualifier | None = None


class CaptureResult(Typed):
    capture: Id
    status: Status
    modality: Modality | None = None
    eye: Eye | None = None
    urgency: Urgency | None = None
    retake: Annotated[str, StringConstraints(pattern=r"^[a-z_]{1,16}$")] | None = None
    """A key of `models.reading.ADVICE`."""
    findings: tuple[Diagnosis, ...] = Field((), max_length=32)
    candidates: tuple[Diagnosis, ...] = Field((), max_length=32)
    probabilities: dict[Code, Share] = Field(default_factory=dict, max_length=64)
    flags: tuple[FlagName, ...] = Field((), max_length=8)
    cannot_rule_out: tuple[Code, ...] = Field((), max_length=64)
    atlas: dict[Code | Literal["disc"], dict[Code, Count] | None] = Field(default_factory=dict, max_length=32)
    """Lesion counts by region and type; None for a region that the photo does not show."""
    frames: Count = 1
    frame: Count = 0
    bundle: ShortDigest | None = None
    table: ShortDigest | None = None


class Examination(Typed):
    acuity: Annotated[float, Field(ge=0, le=2.5)] | None = None
    """Decimal: 1.0 is 6/6."""
    pressure: Annotated[float, Field(ge=0, le=100)] | None = None
    """mmHg."""


class CaseRevision(Typed):
    """The whole of one visit, or of one capture that belongs to no visit yet, as it stood after a change."""

    kind: Literal["case"] = "case"
    revision: Id
    parent: Id | None = None
    case: Id
    day: date
    patient: Id | None = None
    """A keyed pseudonym."""
    age: AgeBand | None = None
    diabetes: bool | None = None
    symptoms: tuple[Symptom, ...] = Field((), max_length=8)
    eyes: dict[Eye, Examination] = Field(default_factory=dict)
    consent: bool = False
    captures: tuple[CaptureResult, ...] = ()
    state: State
    """`flagged` waits for a specialist. `referred` does not: a finding, or a flag with no consent for images."""
    urgency: Urgency | None = None
    fallback: Urgency | None = None
    """The level of a flagged visit's most urgent candidate."""
    due: date | None = None
    """The day on which a flagged visit is referred if no verdict has come."""
    outcome: Outcome | None = None

    @property
    def worst(self) -> Urgency | None:
        """How urgent the visit is, or may be while it waits for a specialist."""
        return max(self.urgency, self.fallback if self.state == "flagged" else None, key=rank)

    @property
    def basis(self) -> str:
        """What a verdict rests on. It is void once this changes."""
        facts = [self.patient, sorted(f"{result.capture} {result.eye}" for result in self.captures)]
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]


class Picture(Typed):
    frame: Count
    overlay: bool = False
    size: int = Field(gt=0, le=MAX_IMAGE_BYTES)


class ImageRecord(Typed):
    """A capture's de-identified WebP pictures, which travel end to end as one blob. None, when they are withheld."""

    kind: Literal["image"] = "image"
    capture: Id
    case: Id
    pictures: tuple[Picture, ...] = Field((), max_length=16)
    sha256: Digest

    @property
    def revision(self) -> str:
        return self.capture


class Tombstone(Typed):
    """An erasure. It also comes back from the centre, so that a restored device erases again."""

    kind: Literal["erasure"] = "erasure"
    revision: Id
    cases: tuple[Id, ...] = ()
    captures: tuple[Id, ...] = ()
    patient: Id | None = None
    """A pseudonym, by which the centre names any visits that a restored device has lost. It does not keep it."""


class EyeVerdict(Typed):
    gradable: bool = True
    diagnoses: tuple[Diagnosis, ...] = Field((), max_length=32)
    """Empty for a normal eye."""


class SealedVerdict(Typed):
    """A specialist's answer. The device keeps it, and hands it back to a centre that was restored without it."""

    kind: Literal["verdict"] = "verdict"
    revision: Id
    case: Id
    judged: Id
    """The revision of the case that the specialist saw."""
    basis: ShortDigest
    written: NaiveDatetime
    """UTC, by the centre's clock."""
    reviewer: str = Field(max_length=80)
    eyes: dict[Eye, EyeVerdict]
    urgency: Urgency | None
    """None for "cannot grade", which never clears a patient."""
    action: Action
    seal: str = Field("", pattern=r"^[0-9a-f]{0,64}$")
    """The centre's proof that it wrote this."""


Record = Annotated[CaseRevision | ImageRecord | Tombstone | SealedVerdict, Field(discriminator="kind")]
RECORD: TypeAdapter[Record] = TypeAdapter(Record)
