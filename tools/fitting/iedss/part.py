"""Calibrate on `val`, count each class's evidence there, and write the `iedss` part of a bundle."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from models.bundle import Bundle
from models.codes import PHOTO_CLASSES
from models.iedss.decision import Cohort, Decider, Networks, Thresholds
from models.iedss.features import Features
from models.iedss.fusion import HEADS, Heads
from models.iedss.preliminary_screen import OBSCURING
from models.iedss.view import PREPROCESSING
from models.linear import sigmoid
from models.manifest import Part
from models.reading import Reading
from models.reliability import Evidence
from tools.errors import ToolError
from tools.fitting.cases import Case
from tools.fitting.iedss import fusion, thresholds
from tools.fitting.iedss.cases import FEWEST_OF_EACH, Labelled, Rows, teaching
from tools.statistics.calibration import ece
from tools.statistics.intervals import proportion

VAL = "iedss/val.npz"
DETAIL_PERCENTILES = (0.3, 2, 50)
"""Of training photos with clear media: just gradable, just unflagged, and typical."""
FAMILIAR_MARGIN = 1.15  # `val` comes from the training cameras, and a new camera alone should not flag every photo


@dataclass(frozen=True)
class History:
    """What the heads were taught from."""

    networks: Networks
    detail: tuple[float, float, float]
    sizes: Mapping[str, tuple[int, int]]
    """Images and patients of each class."""
    sources: Sequence[str]


def fit(
    train: Sequence[Case], val: Sequence[Case], networks: Networks, sources: Sequence[str], out: Path, seed: int
) -> Part:
    seen, held_out = Labelled.of(train), Labelled.of(val)
    clear = ~np.any([seen.has(code) for code in OBSCURING], axis=0)
    poorest, marginal, typical = np.percentile(seen.features["detail"][clear], DETAIL_PERCENTILES).tolist()
    history = History(networks, (poorest, marginal, max(typical, poorest + 1e-3)), _sizes(seen), sources)
    return _write(fusion.fit_heads(seen, held_out, seed), held_out, history, out)


def refit(bundle: Bundle, cases: Sequence[Case], out: Path) -> Part:
    """Adapt to a site: most of its patients teach the heads, and the rest join the bundle's `val` to calibrate them."""
    part, old = bundle.parts["iedss"], Decider.of(bundle)
    usable = {id(example) for example in teaching([case.example for case in cases])}
    if not usable:
        raise ToolError(f"Adapting needs {FEWEST_OF_EACH} photos with disease and as many without, from one camera.")
    site = Labelled.of([case for case in cases if id(case.example) in usable])
    teach, check = site[site.patients % 3 != 0], site[site.patients % 3 == 0]
    stored = Labelled(**bundle.arrays(VAL))
    sizes = {
        code: (part.evidence[code].training_images + images, part.evidence[code].training_patients + patients)
        for code, (images, patients) in _sizes(teach).items()
    }
    history = History(old.thresholds.networks, old.thresholds.detail, sizes, (*part.sources, "site"))
    val = replace(stored, values=stored.values.astype(np.float32)) + check
    return _write(fusion.nudge(old.heads, teach), val, history, out)


def _write(heads: Heads, val: Labelled, history: History, out: Path) -> Part:
    heads, variant, variants = fusion.weigh(heads, val)
    chances = sigmoid(heads.logits(val.features))
    trained = [code for code, head in zip(PHOTO_CLASSES, heads.linear["image"], strict=False) if head.any()]
    wide = val.flagged("wide")
    fields = {"fundus": ~wide, "uwf": wide}
    limits = Thresholds(
        networks=history.networks,
        bands=thresholds.bands(chances, val, trained),
        grades=thresholds.grades(chances, val),
        detail=history.detail,
        familiar_distance=float(np.quantile(heads.distance(val.features), 0.99)) * FAMILIAR_MARGIN + 1e-6,
        cohorts={name: _cohort(val, rows) for name, rows in fields.items()},
        variant=variant,
        variants=variants,
    )
    readings = [Decider(heads, limits, {}).decide(Features(row)) for row in val.values]

    (out / "iedss").mkdir(parents=True, exist_ok=True)
    np.savez_compressed(out / HEADS, **heads.arrays())
    np.savez_compressed(out / VAL, **vars(replace(val, values=val.values.astype(np.float16))))
    return Part(
        preprocessing=PREPROCESSING,
        classes=PHOTO_CLASSES,
        evidence={code: _evidence(code, readings, val, history.sizes[code]) for code in PHOTO_CLASSES},
        sources=tuple(history.sources),
        reference={
            name: tuple(np.quantile([getattr(r, name) for r in readings], np.linspace(0, 1, 11)).round(4).tolist())
            for name in ("quality", "unfamiliarity")
        },
        decision=limits.model_dump(mode="json"),
    )


def _evidence(code: str, readings: Sequence[Reading], val: Labelled, size: tuple[int, int]) -> Evidence:
    """An eye counts as caught only if the scores caught it, not a flag about its camera or its quality."""
    has, known = val.has(code), val.truth(code) >= 0
    called = known & [any(finding.code == code for finding in reading.findings) for reading in readings]
    cleared = np.array([not (reading.findings or reading.candidates) for reading in readings])
    patients = val.patients_in(has) if size[0] else 0
    chances = np.array([reading.probabilities.get(code, 0) for reading in readings])
    return Evidence(
        training_images=size[0],
        training_patients=size[1],
        precision=proportion(int((has & called).sum()), int(called.sum())),
        sensitivity=proportion(patients - val.patients_in(has & cleared) if patients else 0, patients),
        calibration_error=ece(chances[known], has[known]) if known.any() else 1.0,
    )


def _cohort(val: Labelled, rows: Rows) -> Cohort:
    return Cohort(diseased=val.patients_in(rows & val.must_not_clear), normal=val.patients_in(rows & val.normal))


def _sizes(cases: Labelled) -> dict[str, tuple[int, int]]:
    return {code: (int(cases.has(code).sum()), cases.patients_in(cases.has(code))) for code in PHOTO_CLASSES}
