"""The allow-list. No field takes free text, so a name has nowhere to travel."""

import secrets
from datetime import date
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, TypeAdapter

Id = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{32}$")]
"""Random, or a keyed hash cut to 128 bits."""
Digest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{64}$")]
ShortDigest = Annotated[str, StringConstraints(pattern=r"^[0-9a-f]{16}$")]
Code = Annotated[str, StringConstraints(pattern=r"^[A-Z][A-Z0-9]{0,7}$")]
"""A disease, lesion or region, as the bundle names it."""
Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0, le=1_000_000)]

Eye = Literal["R", "L"]
Urgency = Literal["emergency", "urgent", "soon", "routine", "observation"]
Qualifier = Literal["wet", "dry", "mild", "moderate", "severe", "proliferative"]
FlagName = Literal["uncertain", "under_represented", "unfamiliar", "unvalidated", "low_quality"]
Symptom = Literal["sudden_loss", "curtain", "flashes_floaters", "painful_red_eye", "distortion"]
AgeBand = Literal["0-17", "18-39", "40-49", "50-59", "60-69", "70-79", "80+"]
Action = Literal["refer", "treat_locally", "retake", "screen_again"]

URGENCIES: tuple[Urgency, ...] = ("emergency", "urgent", "soon", "routine", "observation")
MAX_IMAGE_BYTES = 16 * 2**20


def new_id() -> str:
    return secrets.token_hex(16)


class Typed(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Diagnosis(Typed):
    code: Code
    qualifier: Qualifier | None = None


class CaptureRevision(Typed):
    kind: Literal["capture"] = "capture"
    revision: Id
    parent: Id | None = None
    capture: Id
    visit: Id | None = None
    day: date
    status: Literal["graded", "ungradable", "unreadable"]
    modality: Literal["oct", "uwf", "fundus"] | None = None
    eye: Eye | None = None
    urgency: Urgency | None = None
    retake: Annotated[str, StringConstraints(pattern=r"^[a-z_]{1,16}$")] | None = None
    """A key of `models.reading.ADVICE`."""
    findings: tuple[Diagnosis, ...] = Field((), max_length=32)
    candidates: tuple[Diagnosis, ...] = Field((), max_length=32)
    probabilities: dict[Code, Share] = Field({}, max_length=64)
    flags: tuple[FlagName, ...] = Field((), max_length=8)
    cannot_rule_out: tuple[Code, ...] = Field((), max_length=64)
    atlas: dict[Code, dict[Code, Count] | None] = Field({}, max_length=32)
    """Lesion counts by region and type; None for a region that the photo does not show."""
    frames: Count = 1
    frame: Count = 0
    bundle: ShortDigest | None = None
    table: ShortDigest | None = None


class Examination(Typed):
    acuity: Annotated[float, Field(ge=-1, le=4)] | None = None
    """logMAR."""
    pressure: Annotated[float, Field(ge=0, le=100)] | None = None
    """mmHg."""


class VisitRevision(Typed):
    kind: Literal["visit"] = "visit"
    revision: Id
    parent: Id | None = None
    visit: Id
    patient: Id
    """A keyed pseudonym."""
    day: date
    age: AgeBand | None = None
    diabetes: bool | None = None
    symptoms: tuple[Symptom, ...] = Field((), max_length=8)
    eyes: dict[Eye, Examination] = {}
    consent: bool = False
    captures: tuple[Id, ...] = Field((), max_length=256)
    """The revisions of the captures that this triage rests on."""
    state: Literal["incomplete", "cleared", "flagged", "referred"]
    """`flagged` waits for a specialist. `referred` does not: a finding, or a flag with no consent for images."""
    urgency: Urgency | None = None
    """For a flagged visit, that of its most urgent candidate."""
    due: date | None = None
    """The day on which a flagged visit is referred if no verdict has come."""
    outcome: Literal["told", "attended", "lost"] | None = None


class ImageRecord(Typed):
    """Names one de-identified WebP file, which travels separately."""

    kind: Literal["image"] = "image"
    revision: Id
    capture: Id
    visit: Id
    frame: Count = 0
    overlay: bool = False
    sha256: Digest
    size: int = Field(gt=0, le=MAX_IMAGE_BYTES)


class Tombstone(Typed):
    """An erasure. It also comes back from the centre, so that a restored device erases again."""

    kind: Literal["tombstone"] = "tombstone"
    revision: Id
    patient: Id | None = None
    visits: tuple[Id, ...] = Field((), max_length=2000)
    captures: tuple[Id, ...] = Field((), max_length=20_000)


class EyeVerdict(Typed):
    gradable: bool = True
    diagnoses: tuple[Diagnosis, ...] = Field((), max_length=32)
    """Empty for a normal eye."""


class Verdict(Typed):
    """A specialist's answer. The device keeps it, and hands it back to a centre that was restored without it."""

    kind: Literal["verdict"] = "verdict"
    revision: Id
    visit: Id
    judged: Id
    """The revision of the visit that the specialist saw."""
    captures: tuple[Id, ...] = Field((), max_length=256)
    """That revision's `captures`. The verdict is void once they differ from the visit's."""
    day: date
    reviewer: str = Field(max_length=80)
    eyes: dict[Eye, EyeVerdict]
    urgency: Urgency | None
    """None for "cannot grade", which never clears a patient."""
    action: Action
    seal: str = Field("", pattern=r"^[0-9a-f]{0,64}$")
    """The centre's proof that it wrote this."""


Record = Annotated[CaptureRevision | VisitRevision | ImageRecord | Tombstone | Verdict, Field(discriminator="kind")]
RECORD: TypeAdapter[Record] = TypeAdapter(Record)


def age_band(age: int | None) -> AgeBand | None:
    if age is None:
        return None
    bands: dict[int, AgeBand] = {18: "0-17", 40: "18-39", 50: "40-49", 60: "50-59", 70: "60-69", 80: "70-79"}
    return next((band for limit, band in bands.items() if age < limit), "80+")
