"""From a photo's features to findings, candidates and flags. No network runs here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from models.bundle import Bundle
from models.codes import full_name
from models.errors import BundleError
from models.iedss.features import Features
from models.iedss.fusion import GRADES, HEADS, TARGETS, Heads
from models.iedss.gate import Field
from models.iedss.localisation import FoveaMethod
from models.iedss.view import PREPROCESSING
from models.linear import sigmoid
from models.reading import Finding, Flag, Reading
from models.reliability import Evidence, Frozen, cannot_rule_out, under_represented

EXCLUSIVE = ("CRVO", "BRVO")
MACULAR_HAEMORRHAGE = 0.2
"""The least area of blood in the macula, in disc areas, that is MHE."""
VALIDATING_PATIENTS = 30
FIELD_NAMES = {"fundus": "standard", "uwf": "ultra-wide"}


class Band(Frozen):
    """Below `rule_out` a disease is absent, from `rule_in` it is a finding, and between them a candidate."""

    rule_out: float
    rule_in: float


class Cohort(Frozen):
    """Patients in `val` for one field. Those with only OTHER count as neither."""

    diseased: int
    normal: int

    @property
    def enough(self) -> bool:
        return min(self.diseased, self.normal) >= VALIDATING_PATIENTS


class Networks(Frozen):
    """What training settled about the graphs, which a site's adaptation leaves alone."""

    fovea: FoveaMethod
    lesions: dict[str, Literal["mask-trained", "weakly trained", "untrained"]]
    measured: dict[str, float]
    """Their own figures on `val`."""

    @property
    def lesion_types(self) -> list[str]:
        return [name for name, state in self.lesions.items() if state != "untrained"]


class Thresholds(Frozen):
    networks: Networks
    bands: dict[str, Band]
    """For each disease that has training images."""
    grades: dict[str, float]
    """The probability from which DR is called at least this grade."""
    detail: tuple[float, float, float]
    """The vessel contrast of a photo that is just gradable, just unflagged, and typical."""
    familiar_distance: float
    cohorts: dict[Field, Cohort]
    variant: str
    variants: dict[str, dict[str, float]]
    """The paper's table 3, cross-validated on `val`: each way to decide, with its log loss and AUROCs."""


@dataclass(frozen=True)
class Decider:
    heads: Heads
    thresholds: Thresholds
    evidence: Mapping[str, Evidence]

    @classmethod
    def of(cls, bundle: Bundle) -> "Decider":
        part = bundle.parts["iedss"]
        if part.preprocessing != PREPROCESSING:
            raise BundleError("This bundle's photo model was made for another release. Install one that matches.")
        return cls(Heads.of(bundle.arrays(HEADS)), Thresholds.model_validate(part.decision), part.evidence)

    def decide(self, features: Features) -> Reading:
        row, limits = Features(features.values[None]), self.thresholds
        field: Field = "uwf" if features["wide"][0] else "fundus"
        logits = self.heads.logits(row)[0]
        chances = dict(zip(TARGETS, sigmoid(logits).tolist(), strict=True))
        findings, candidates = self._sort(chances)
        if (blood := float(features["macular_blood"][0])) >= MACULAR_HAEMORRHAGE:
            findings = [f for f in findings if f.code != "MHE"] + [
                Finding("MHE", blood / (blood + MACULAR_HAEMORRHAGE))
            ]

        poorest, marginal, typical = limits.detail
        unfamiliarity = float(self.heads.distance(row)[0]) / limits.familiar_distance
        flags = under_represented(findings, self.evidence)
        if candidates:
            names = ", ".join(full_name(candidate.code) for candidate in candidates[:4])
            flags.insert(
                0, Flag("uncertain", f"Neither found nor ruled out: {names}{' and more' * (len(candidates) > 4)}.")
            )
        if unfamiliarity > 1:
            flags.append(Flag("unfamiliar", "This photo is unlike those that the model learned from."))
        if not limits.cohorts[field].enough:
            flags.append(Flag("unvalidated", f"The model has not been validated on {FIELD_NAMES[field]} photos."))
        if features["detail"][0] < marginal:
            flags.append(Flag("low_quality", "The vessels are faint, so small lesions may be hidden."))
        return Reading(
            field,
            findings=tuple(findings),
            candidates=tuple(c for c in candidates if c.code not in {f.code for f in findings}),
            probabilities={code: chances[code] for code in limits.bands},
            flags=tuple(flags),
            cannot_rule_out=cannot_rule_out(self.evidence),
            quality=float(features["detail"][0] - poorest) / (typical - poorest),
            unfamiliarity=unfamiliarity,
            features=features.values,
            logits={code: float(logits[TARGETS.index(code)]) for code in limits.bands},
        )

    def _sort(self, chances: Mapping[str, float]) -> tuple[list[Finding], list[Finding]]:
        findings: list[Finding] = []
        candidates: list[Finding] = []
        for code, band in sorted(self.thresholds.bands.items(), key=lambda item: -chances[item[0]]):
            excluded = code in EXCLUSIVE and any(finding.code in EXCLUSIVE for finding in findings)
            finding = Finding(code, chances[code], self._qualifier(code, chances))
            if chances[code] >= band.rule_in and not excluded:
                findings.append(finding)
            # The loser of the two occlusions stays a candidate only if it too would have been called.
            elif chances[code] >= (band.rule_in if excluded else band.rule_out):
                candidates.append(finding)
        return findings, candidates

    def _qualifier(self, code: str, chances: Mapping[str, float]) -> str | None:
        if code != "DR" or not self.thresholds.grades:
            return "wet" if code == "AMD" else None  # on a photo, dry AMD is OTHER
        reached = [grade for grade in GRADES[1:] if chances[grade] >= self.thresholds.grades.get(grade, 2)]
        return reached[-1] if reached else GRADES[0]
