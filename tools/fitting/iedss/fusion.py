"""Fit each stage's head on `train`, then how to weigh their opinions on `val`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from sklearn.covariance import ledoit_wolf
from sklearn.metrics import roc_auc_score

from models.arrays import Floats
from models.codes import OTHER
from models.iedss import close_ups, disc_classifier
from models.iedss.adaboost_svm import DISEASES
from models.iedss.features import SIZES
from models.iedss.fusion import GRADES, LINEAR, SOURCES, TARGETS, Heads
from models.linear import linear
from tools.fitting.iedss import adaboost_svm, logistic
from tools.fitting.iedss.cases import Labelled, Rows

SUBJECTS = {
    "image": TARGETS,
    "periphery": TARGETS,
    "disc": (*disc_classifier.CLASSES, "RMO", "CRVO", OTHER),
    "macula": ("EMM", "AMD", "MH", "CSCR", "RMO", "DR", OTHER, *GRADES[1:]),
    "suspects": ("DR", "AMD", "CRVO", "BRVO", OTHER, *GRADES[1:]),
    "burden": ("DR", "AMD", "CRVO", "BRVO", OTHER, *GRADES[1:]),
    "cup_to_disc": ("SG",),
}
"""What each linear head gives an opinion on."""
STIFFNESS = (0.1, 0.5, 2.5)  # for each input
SITE_STIFFNESS = 2.0
VARIANTS = {
    "image only": ("image", "periphery"),
    "atlas, SVM": ("svm",),
    "atlas, AdaBoost-SVM": ("adaboost",),
    "image and close-ups": ("image", "periphery", *close_ups.NAMES),
    "fused": (*LINEAR, "adaboost"),
}
OWN_CALIBRATION_CASES = 15
FOLDS = 5
FEWEST_WIDE = 40  # or the few standard photos that are mistaken for ultra-wide would teach that head


def fit_heads(train: Labelled, val: Labelled, seed: int) -> Heads:
    """Heads whose `weights` are still to be fitted."""
    chosen = {}
    for name in LINEAR:
        start = np.zeros((len(TARGETS), SIZES[name] + 1), np.float32)
        fitted = [_linear(name, start, train, stiffness) for stiffness in STIFFNESS]
        rows = _reached(name, val)
        scores = [logistic.losses(linear(h, rows.features[name]), rows.targets).sum() for h in fitted]
        chosen[name] = fitted[int(np.argmin(scores))]
    embeddings = train.features["image"]
    variances, axes = np.linalg.eigh(ledoit_wolf(embeddings)[0])
    whitening = axes / np.sqrt(np.maximum(variances, 0) + 0.1 * variances.mean() + 1e-12)
    weights = np.zeros((len(TARGETS), len(SOURCES) + 1))
    return Heads(chosen, adaboost_svm.fit(train, seed), weights, embeddings.mean(0), whitening)


def nudge(heads: Heads, site: Labelled) -> Heads:
    """Move the linear heads towards a site's photos, no further than they are worth."""
    return replace(heads, linear={n: _linear(n, head, site, SITE_STIFFNESS) for n, head in heads.linear.items()})


def weigh(heads: Heads, val: Labelled) -> tuple[Heads, str, dict[str, dict[str, float]]]:
    """The heads with the best variant's weights, its name, and every variant's cross-validated figures."""
    opinions = heads.opinions(val.features)
    folds = val.patients % FOLDS
    table = {}
    for name, sources in VARIANTS.items():
        logits = np.zeros(val.targets.shape)
        for fold in np.unique(folds):
            weights = _weights(opinions, val.targets, folds != fold, sources)
            logits[folds == fold] = (opinions[folds == fold] * weights[:, :-1]).sum(-1) + weights[:, -1]
        table[name] = _figures(logits, val)
    best = min(table, key=lambda name: table[name]["log loss"])
    return replace(heads, weights=_weights(opinions, val.targets, folds >= 0, VARIANTS[best])), best, table


def _reached(name: str, cases: Labelled) -> Labelled:
    """The photos for which this stage ran."""
    return cases if name == "image" else cases[cases.flagged("wide" if name == "periphery" else "located")]


def _linear(name: str, old: Floats, cases: Labelled, stiffness: float) -> Floats:
    rows = _reached(name, cases)
    positives, negatives = (rows.targets == 1).sum(0), (rows.targets == 0).sum(0)
    columns = np.isin(TARGETS, SUBJECTS[name]) & (positives > 0) & (negatives > 0)
    head = old.copy()
    if columns.any() and (name != "periphery" or len(rows.values) >= FEWEST_WIDE):
        new = columns & ~old.any(1)
        head[new, -1] = np.log(positives[new] / negatives[new])
        head[columns] = logistic.fit(
            rows.features[name], rows.targets[:, columns], head[columns], stiffness * SIZES[name]
        )
    return head


def _weights(opinions: Floats, truth: Floats, rows: Rows, variant: Sequence[str]) -> Floats:
    """The variant decides the atlas's diseases. Rare classes that hear the same sources share their weights."""
    pools: dict[tuple[str, tuple[int, ...]], list[int]] = {}
    for column, code in enumerate(TARGETS):
        allowed = variant if code in DISEASES else VARIANTS["fused"]
        heard = [index for index, name in enumerate(SOURCES) if opinions[:, column, index].any()]
        sources = [index for index in heard if SOURCES[index] in allowed] or heard[:1]
        common = (truth[:, column] == 1).sum() >= OWN_CALIBRATION_CASES
        pools.setdefault((code if common else "", tuple(sources)), []).append(column)

    weights = np.zeros((len(TARGETS), len(SOURCES) + 1))
    weights[:, -1] = -20  # a class that no head has learned is never predicted
    for (_, heard_by_all), columns in pools.items():
        if heard_by_all and rows.any():
            inputs = opinions[rows][:, columns][..., heard_by_all].reshape(-1, len(heard_by_all))
            trusted = np.isin(np.take(SOURCES, heard_by_all), ("image", *close_ups.NAMES))
            start = np.append(trusted / max(trusted.sum(), 1), 0)[None]
            fitted = logistic.fit(inputs, truth[rows][:, columns].reshape(-1, 1), start, 1.0, non_negative=True)
            weights[np.ix_(columns, [*heard_by_all, len(SOURCES)])] = fitted
    return weights


def _figures(logits: Floats, val: Labelled) -> dict[str, float]:
    columns = [TARGETS.index(code) for code in DISEASES]
    figures: Mapping[str, float] = {"log loss": logistic.losses(logits, val.targets)[:, columns].sum(1).mean()}
    for code, column in zip(DISEASES, columns, strict=True):
        known = val.truth(code) >= 0
        if 0 < val.has(code).sum() < known.sum():
            figures = {**figures, code: roc_auc_score(val.truth(code)[known], logits[known, column])}
    return {name: round(float(value), 4) for name, value in figures.items()}
