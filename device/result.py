"""What became of one capture."""

from dataclasses import dataclass
from typing import Any, Literal

from device.intake import Eye
from device.urgency import Urgency
from models.reading import Reading

Status = Literal["graded", "ungradable", "unreadable"]


@dataclass(frozen=True)
class Result:
    status: Status
    message: str
    """What to do, in plain words."""
    reading: Reading = Reading(None)  # noqa: RUF009 (it is frozen)
    urgency: Urgency | None = None
    """None unless graded: a failure never looks like health."""
    fallback: Urgency | None = None
    """For a flagged result, the level of its most urgent candidate, and `soon` at the least."""
    eye: Eye | None = None
    """From the file, or else from the anatomy. None when neither knows, or they disagree."""
    frames: int = 0
    reduction: float = 1.0
    """Pixels of the file for each pixel of the reading's coordinates."""
    spacing: tuple[float, float] | None = None
    """The capture's, so that its stored frames can be graded again."""
    backend: str | None = None
    bundle: str | None = None
    bundle_version: str | None = None
    table: str | None = None
    ms: int = 0
    obscured: bool = False
    """Graded only because a finding explains why the retina cannot be seen."""

    @property
    def review(self) -> bool:
        return bool(self.reading.flags)

    @property
    def cleared(self) -> bool:
        return self.urgency == "observation" and not self.review

    def line(self, file: str) -> dict[str, Any]:
        """The line that `retriage screen --json` prints, with coordinates in the file's own pixels."""
        reading, anatomy = self.reading, self.reading.anatomy
        return {
            "file": file,
            "status": self.status,
            "modality": reading.modality,
            "eye": self.eye,
            "findings": [finding.code for finding in reading.findings],
            "qualifiers": {finding.code: finding.qualifier for finding in reading.findings if finding.qualifier},
            "probabilities": {code: round(value, 6) for code, value in reading.probabilities.items()},
            "urgency": self.urgency,
            "review": self.review,
            "flags": list(dict.fromkeys(flag.name for flag in reading.flags)),
            "cannot_rule_out": list(reading.cannot_rule_out),
            "message": self.message,
            "anatomy": anatomy
            and {
                "disc": self._in_file(*anatomy.disc),
                "disc_diameter": self._in_file(anatomy.disc_diameter)[0],
                "fovea": self._in_file(*anatomy.fovea),
                "cup_to_disc": anatomy.cup_to_disc,
            },
            "lesions": [
                {"type": one.type, "box": self._in_file(*one.box), "score": round(one.score, 3), "region": one.region}
                for one in reading.lesions
            ],
            "backend": self.backend,
            "ms": self.ms,
            "candidates": [candidate.code for candidate in reading.candidates],
            "reasons": [flag.reason for flag in reading.flags],
            "fallback": self.fallback,
            "retake": reading.retake,
            "summary": reading.summary,
            "frames": self.frames,
            "frame": reading.frame,
            "bundle": self.bundle,
            "table": self.table,
        }

    def _in_file(self, *lengths: float) -> list[float]:
        return [round(float(length) * self.reduction, 1) for length in lengths]
