"""The part of a reading that may leave the device."""

from collections.abc import Iterable
from typing import Any

from models.reading import Finding, Reading


def reading_fields(reading: Reading | None) -> dict[str, Any]:
    """Keyword arguments for `CaptureRevision`. Sentences stay behind: the centre writes its own from the codes."""
    if reading is None:
        return {}
    return {
        "modality": reading.modality,
        "retake": reading.retake,
        "findings": _diagnoses(reading.findings),
        "candidates": _diagnoses(reading.candidates),
        "probabilities": {code: round(share, 3) for code, share in reading.probabilities.items()},
        "flags": tuple(dict.fromkeys(flag.name for flag in reading.flags)),
        "cannot_rule_out": reading.cannot_rule_out,
        "atlas": {
            region: None if counts is None else {lesion: count for lesion, count in counts.items() if count}
            for region, counts in reading.atlas.items()
        },
        "frames": max(len(reading.frame_scores), 1),
        "frame": reading.frame,
    }


def _diagnoses(findings: Iterable[Finding]) -> list[dict[str, str | None]]:
    return [{"code": finding.code, "qualifier": finding.qualifier} for finding in findings]
