"""Fit everything that lies between the OCT embedding and a reading, for `train` and for a site's `adapt`."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.cluster import KMeans
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold

from models.arrays import Floats
from models.bundle import Bundle
from models.codes import NORMAL, OCT_CLASSES
from models.linear import linear, sigmoid, softmax
from models.manifest import Part
from models.oct import preprocess
from models.oct.decision import HEADS, Decider, Heads, Thresholds, distance, unit
from models.reliability import Evidence
from tools.errors import ToolError
from tools.fitting.cases import Case
from tools.statistics.calibration import conformal_level, ece, fit_temperature
from tools.statistics.intervals import proportion

VAL = "oct/val.npz"
CLASS_MISS_RATE = 0.05
DISEASE_MISS_RATE = 0.01
OWN_THRESHOLD_CASES = 40
LOWEST_CANDIDATE = 0.05  # below this, one mislabelled case would make a class a candidate for every eye
HIGHEST_RULE_OUT = 0.25
LOWEST_DRY = 0.8
FAMILIAR_MARGIN = 1.25  # `val` comes from the training cameras, and a new camera alone should not flag every scan
PROTOTYPES_PER_CLASS = 80
FOLDS = 5


@dataclass(frozen=True)
class Embedded:
    """Labelled embeddings. Patients are numbers, so that a bundle holds no id."""

    embeddings: Floats
    labels: NDArray[np.str_]
    qualifiers: NDArray[np.str_]
    patients: NDArray[np.integer[Any]]

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "Embedded":
        return cls(
            np.stack([case.features for case in cases]),
            np.array([case.example.labels[0] for case in cases]),
            np.array([case.example.qualifier("AMD") or "" for case in cases]),
            np.unique([case.example.patient for case in cases], return_inverse=True)[1],
        )

    def __getitem__(self, rows: Any) -> "Embedded":
        return Embedded(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __add__(self, other: "Embedded") -> "Embedded":
        other = replace(other, patients=other.patients + self.patients.max() + 1)
        return Embedded(*(np.concatenate([getattr(self, f.name), getattr(other, f.name)]) for f in fields(self)))

    def size(self, code: str) -> tuple[int, int]:
        """Images and patients of one class."""
        return int((self.labels == code).sum()), len(set(self.patients[self.labels == code]))


def fit_heads(diseases: Floats, wetness: Floats, train: Embedded, impostors: Floats, trained: Sequence[str]) -> Heads:
    """Complete the two heads that were trained with the network."""
    amd = train[train.labels == "AMD"]
    both = np.concatenate([train.embeddings, impostors])
    applies = _probe(amd.embeddings, amd.qualifiers != "") if {"wet", "dry"} <= set(amd.qualifiers) else 0 * wetness
    impostor = _probe(both, np.arange(len(both)) >= len(train.embeddings))
    return Heads(diseases, wetness, applies, impostor, _prototypes(train, trained))


def calibrate(heads: Heads, trained: Sequence[str], val: Embedded) -> Thresholds:
    logits = linear(heads.diseases, val.embeddings)
    known = np.isin(val.labels, trained)
    truth = np.array([trained.index(label) for label in val.labels[known]])
    temperature = fit_temperature(logits[known], truth)
    probabilities = softmax(logits / temperature)

    own = probabilities[known][np.arange(len(truth)), truth]
    rare = [index for index in range(len(trained)) if (truth == index).sum() < OWN_THRESHOLD_CASES]
    candidate = {}
    for index, code in enumerate(trained):
        scores = own[np.isin(truth, rare) if index in rare else truth == index]
        candidate[code] = float(np.clip(conformal_level(scores, CLASS_MISS_RATE), LOWEST_CANDIDATE, 0.5))

    disease = 1 - probabilities[val.labels != NORMAL, trained.index(NORMAL)]
    wet = sigmoid(linear(heads.wetness, val.embeddings[val.qualifiers == "wet"]))
    distances = distance(unit(heads.prototypes.astype(np.float32)), val.embeddings[known])
    return Thresholds(
        trained=tuple(trained),
        temperature=temperature,
        candidate=candidate,
        rule_out=min(conformal_level(disease, DISEASE_MISS_RATE), HIGHEST_RULE_OUT),
        dry=max(1 - conformal_level(wet, CLASS_MISS_RATE), LOWEST_DRY),
        familiar_distance=float(np.quantile(distances, 0.99)) * FAMILIAR_MARGIN,
    )


def write_part(
    folder: Path,
    heads: Heads,
    trained: Sequence[str],
    val: Embedded,
    sizes: Mapping[str, tuple[int, int]],
    sources: Sequence[str],
    quality: Sequence[float],
) -> Part:
    """Calibrate on `val`, count each class's evidence there, and write the arrays into the bundle `folder`."""
    thresholds = calibrate(heads, trained, val)
    decider = Decider(heads, thresholds, {})
    readings = [decider.decide(embedding) for embedding in val.embeddings]
    called = np.array([reading.findings[0].code if reading.findings else NORMAL for reading in readings])
    cleared = _cleared_when_held_out(heads, trained, val)

    def evidence(code: str) -> Evidence:
        has = val.labels == code
        patients = set(val.patients[has]) if code in trained else set()
        failed = set(val.patients[has & (cleared != (code == NORMAL))])
        return Evidence(
            training_images=sizes[code][0],
            training_patients=sizes[code][1],
            precision=proportion(int((has & (called == code)).sum()), int((called == code).sum())),
            sensitivity=proportion(len(patients - failed), len(patients)),
            calibration_error=ece([reading.probabilities.get(code, 0) for reading in readings], has),
        )

    (folder / "oct").mkdir(parents=True, exist_ok=True)
    np.savez_compressed(folder / HEADS, **heads.arrays())
    np.savez_compressed(folder / VAL, **vars(replace(val, embeddings=val.embeddings.astype(np.float16))))
    return Part(
        preprocessing=preprocess.VERSION,
        classes=OCT_CLASSES,
        evidence={code: evidence(code) for code in OCT_CLASSES},
        sources=tuple(sources),
        reference={"quality": _deciles(quality), "unfamiliarity": _deciles([r.unfamiliarity for r in readings])},
        decision=thresholds.model_dump(mode="json"),
    )


def refit(bundle: Bundle, cases: Sequence[Case], out: Path) -> Part:
    """Adapt to a site: most of its patients teach the head, and the rest join the bundle's `val` to calibrate it."""
    part, old = bundle.parts["oct"], Decider.of(bundle)
    site = Embedded.of(cases)
    if len(set(site.patients)) < 6:
        raise ToolError("Adapting needs labelled OCT scans of at least 6 patients.")
    folds = StratifiedGroupKFold(3, shuffle=True, random_state=0).split(site.labels, site.labels, site.patients)
    with warnings.catch_warnings():  # a rare class need not be in every fold
        warnings.filterwarnings("ignore", "The least populated class")
        teach, check = (site[rows] for rows in next(folds))
    teach = teach[np.isin(teach.labels, OCT_CLASSES)]

    trained = [*old.thresholds.trained, *sorted(set(teach.labels.tolist()) - set(old.thresholds.trained))]
    heads = replace(
        old.heads,
        diseases=_retrain(old.heads, teach, trained),
        prototypes=np.concatenate([old.heads.prototypes, _prototypes(teach, trained)]),
    )
    stored = Embedded(**bundle.arrays(VAL))
    val = replace(stored, embeddings=stored.embeddings.astype(np.float32)) + check
    sizes = {
        code: (record.training_images + teach.size(code)[0], record.training_patients + teach.size(code)[1])
        for code, record in part.evidence.items()
    }
    return write_part(out, heads, trained, val, sizes, (*part.sources, "site"), part.reference["quality"])


def _cleared_when_held_out(heads: Heads, trained: Sequence[str], val: Embedded) -> NDArray[np.bool_]:
    """Each scan is judged by thresholds set without its patient: they seldom miss the cases that set them."""
    cleared = np.zeros(len(val.labels), bool)
    for fold in range(FOLDS):
        rows = val.patients % FOLDS == fold
        others = val[~rows] if np.isin(val.labels[~rows], trained).any() else val
        readings = map(Decider(heads, calibrate(heads, trained, others), {}).decide, val.embeddings[rows])
        cleared[rows] = [not (reading.findings or reading.flags) for reading in readings]
    return cleared


def _deciles(values: Any) -> tuple[float, ...]:
    return tuple(np.quantile(values, np.linspace(0, 1, 11)).round(4).tolist())


def _probe(embeddings: Floats, positive: NDArray[np.bool_]) -> Floats:
    if positive.all():
        return np.append(np.zeros(embeddings.shape[1]), 1).astype(np.float32)
    model = LogisticRegression(C=0.1, max_iter=1000).fit(embeddings, positive)
    return np.append(model.coef_[0], model.intercept_).astype(np.float32)


def _prototypes(train: Embedded, trained: Sequence[str]) -> Floats:
    centres = []
    for code in trained:
        members = train.embeddings[train.labels == code]
        if len(members):
            count = min(math.ceil(len(members) / 3), PROTOTYPES_PER_CLASS)
            centres.append(KMeans(count, n_init=1, random_state=0).fit(members).cluster_centers_)
    return np.concatenate(centres).astype(np.float16)


def _retrain(old: Heads, site: Embedded, trained: Sequence[str]) -> Floats:
    """Softmax regression held near the old head, rehearsing its answers on the prototypes so that none is lost."""
    start = np.zeros((len(trained), old.diseases.shape[1]))
    start[: len(old.diseases)] = old.diseases
    inputs = np.concatenate([old.prototypes, site.embeddings]).astype(float)
    inputs = np.column_stack([inputs, np.ones(len(inputs))])
    remembered = np.zeros((len(old.prototypes), len(trained)))
    remembered[:, : len(old.diseases)] = softmax(linear(old.diseases, old.prototypes.astype(float)))
    targets = np.concatenate([remembered, np.eye(len(trained))[list(map(trained.index, site.labels))]])
    stiffness = float((inputs**2).sum(axis=1).mean()) / 10  # in units of the embedding's own length

    def loss(flat: Floats) -> tuple[float, Floats]:
        change = flat.reshape(start.shape)
        probabilities = softmax(inputs @ (start + change).T)
        value = -(targets * np.log(probabilities + 1e-12)).sum() + stiffness / 2 * (change**2).sum()
        return float(value), ((probabilities - targets).T @ inputs + stiffness * change).ravel()

    change = minimize(loss, np.zeros(start.size), jac=True, method="L-BFGS-B").x
    return np.asarray(start + change.reshape(start.shape), np.float32)
