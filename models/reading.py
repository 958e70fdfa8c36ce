"""What the models make of one capture."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from models.arrays import Floats

Modality = Literal["oct", "uwf", "fundus"]
FlagName = Literal["uncertain", "under_represented", "unfamiliar", "unvalidated", "low_quality"]
Point = tuple[float, float]

ADVICE = {
    "not_a_retina": "No retina can be made out. Retake, and export the photo or the grey scan itself, not a report.",
    "blank": "The picture is blank or very dark. Open the lens cover, have the patient open wide, and retake.",
    "weak_signal": "The signal is weak. Have the patient blink, centre on the pupil, focus, and retake.",
    "blurred": "The picture is blurred. Clean the lens, have the patient blink, focus, and retake.",
    "overexposed": "The picture is washed out. Lower the flash, check the working distance, and retake.",
    "partial": "Part of the retina is missing. Lift the lid, centre on the pupil, and retake without a blink.",
    "cut_off": "The retina runs off the top of the scan. Move the camera back until it is centred, and retake.",
    "too_small": "The picture is too small to grade. Export it at the camera's full size.",
    "no_disc": "The optic disc is not in view. Have the patient look at the fixation light, and retake.",
    "off_centre": "The eye is off centre. Have the patient look straight at the fixation light, and retake.",
    "lids": "Lids or lashes cover too much. Hold the lids open, and retake.",
    "no_model": "The installed models cannot grade this kind of picture. Take an OCT scan, or refer the patient.",
}
"""Why a capture cannot be graded, and what the technician should do about it."""

OBSCURED = frozenset({"blank", "weak_signal", "blurred", "partial", "no_disc", "not_a_retina"})
"""Reasons that blood or a cataract can cause as well as poor technique."""


@dataclass(frozen=True)
class Finding:
    code: str
    probability: float
    qualifier: str | None = None


@dataclass(frozen=True)
class Flag:
    name: FlagName
    reason: str
    """One plain sentence for the technician."""


@dataclass(frozen=True)
class Anatomy:
    disc: Point
    disc_diameter: float
    fovea: Point
    cup_to_disc: float | None = None


@dataclass(frozen=True)
class Lesion:
    type: str
    box: tuple[float, float, float, float]
    score: float
    region: str


@dataclass(frozen=True)
class Reading:
    """Coordinates are in pixels of the frames that were given."""

    modality: Modality | None
    retake: str | None = None
    """A key of `ADVICE` when the capture is ungradable. Nothing below is set then."""

    findings: tuple[Finding, ...] = ()
    candidates: tuple[Finding, ...] = ()
    """Other diseases that this eye may have, likeliest first."""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()
    cannot_rule_out: tuple[str, ...] = ()
    summary: str = ""
    """What was seen, such as "14 haemorrhages, all superotemporal"."""

    quality: float | None = None
    """0 at the edge of gradable, 1 for as good as most training images."""
    unfamiliarity: float | None = None
    """Distance from the training data; `unfamiliar` is raised above 1."""
    retina: tuple[int, int, int, int] | None = None
    """Left, top, right and bottom of the retina in the deciding frame."""

    frame: int = 0
    """The frame that decided the result: a volume's worst slice."""
    frame_scores: tuple[float | None, ...] = ()
    """For a volume, each slice's probability of disease; None where it could not be graded."""
    heat: Floats | None = field(default=None, compare=False, repr=False)
    """LayerCAM in [0, 1], covering the whole of that frame at reduced size."""

    eye: Literal["R", "L"] | None = None
    anatomy: Anatomy | None = None
    lesions: tuple[Lesion, ...] = ()
    atlas: Mapping[str, Mapping[str, int] | None] = field(default_factory=dict)
    """Lesion counts by region and type; None for a region that the photo does not show."""

    features: Floats | None = field(default=None, compare=False, repr=False)
    """What the heads decided on: the embedding of a B-scan, or the features of a photo."""
    logits: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)
    """Scores before calibration."""
