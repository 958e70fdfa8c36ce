"""From a B-scan's embedding to findings, candidates and flags. No network runs here."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from models import reliability
from models.arrays import Floats
from models.bundle import Bundle
from models.codes import NORMAL, full_name
from models.linear import linear, sigmoid, softmax
from models.reading import Finding, Flag, Reading
from models.reliability import Evidence, Frozen

HEADS = "oct/heads.npz"
UNFAMILIAR = Flag("unfamiliar", "This scan is unlike those that the model learned from.")


class Thresholds(Frozen):
    """The `decision` of the bundle's OCT part, all set on `val`."""

    trained: tuple[str, ...]
    """The classes that had images, in the order of the head's rows. No other is ever predicted."""
    temperature: float
    candidate: dict[str, float]
    """Class-conditional conformal thresholds: a class at or above its own is in the candidate set."""
    rule_out: float
    """Disease of any kind is ruled out only below this probability."""
    dry: float
    familiar_distance: float


@dataclass(frozen=True)
class Heads:
    """Linear heads on the embedding, each with its bias last, and what training scans look like there."""

    diseases: Floats
    wetness: Floats
    wetness_applies: Floats
    """Tells the kind of scan that had wet and dry labels from the AMD scans that had none."""
    impostor: Floats
    """Tells documents, noise, ordinary photos and upside-down scans from B-scans."""
    prototypes: Floats
    """Cluster centres of the training embeddings."""

    def arrays(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))


def distance(unit_prototypes: Floats, embedding: Floats) -> Floats:
    """Cosine distance to the nearest prototype."""
    return np.asarray(1 - (unit(embedding) @ unit_prototypes.T).max(axis=-1))


class Decider:
    def __init__(self, heads: Heads, thresholds: Thresholds, evidence: dict[str, Evidence]) -> None:
        self.heads, self.thresholds, self.evidence = heads, thresholds, evidence
        self._prototypes = unit(heads.prototypes.astype(np.float32))

    @classmethod
    def of(cls, bundle: Bundle) -> "Decider":
        part = bundle.parts["oct"]
        return cls(Heads(**bundle.arrays(HEADS)), Thresholds.model_validate(part.decision), part.evidence)

    def is_impostor(self, embedding: Floats) -> bool:
        return bool(sigmoid(linear(self.heads.impostor, embedding)) > 0.5)

    def decide(self, embedding: Floats) -> Reading:
        trained = self.thresholds.trained
        logits = linear(self.heads.diseases, embedding)
        probabilities = dict(zip(trained, softmax(logits / self.thresholds.temperature).tolist(), strict=True))
        top, *others = self._candidate_set(probabilities)
        findings = tuple(self._finding(code, probabilities, embedding) for code in [top] if code != NORMAL)
        unfamiliarity = float(distance(self._prototypes, embedding)) / self.thresholds.familiar_distance

        flags = reliability.under_represented(findings, self.evidence)
        if others:
            flags.insert(0, Flag("uncertain", f"It could also be {' or '.join(map(full_name, others))}."))
        elif probabilities[top] < self.thresholds.candidate[top]:
            flags.insert(0, Flag("uncertain", "No class fits this scan well."))
        if unfamiliarity > 1:
            flags.append(UNFAMILIAR)
        return Reading(
            "oct",
            findings=findings,
            candidates=tuple(self._finding(code, probabilities, embedding) for code in others if code != NORMAL),
            probabilities=probabilities,
            flags=tuple(flags),
            cannot_rule_out=reliability.cannot_rule_out(self.evidence),
            unfamiliarity=unfamiliarity,
            features=embedding,
            logits=dict(zip(trained, logits.tolist(), strict=True)),
        )

    def _candidate_set(self, probabilities: dict[str, float]) -> list[str]:
        """The top class, then every other that cannot be excluded."""
        top, *rest = sorted(probabilities, key=probabilities.__getitem__, reverse=True)
        others = [code for code in rest if probabilities[code] >= self.thresholds.candidate[code]]
        # Doubt spread thinly over several diseases passes no single threshold, and must still not clear an eye.
        if top == NORMAL and not others and 1 - probabilities[NORMAL] >= self.thresholds.rule_out:
            others = rest[:1]
        return [top, *others]

    def _finding(self, code: str, probabilities: dict[str, float], embedding: Floats) -> Finding:
        qualifier = None
        if code == "AMD" and linear(self.heads.wetness_applies, embedding) > 0:
            wet = float(sigmoid(linear(self.heads.wetness, embedding)))
            qualifier = "dry" if 1 - wet >= self.thresholds.dry else "wet" if wet > 0.5 else None
        return Finding(code, probabilities[code], qualifier)
