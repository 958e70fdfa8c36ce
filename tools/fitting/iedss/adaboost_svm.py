"""Fit PCA and the boosted SVMs with scikit-learn, and keep them as plain arrays."""

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.ensemble import AdaBoostClassifier
from sklearn.svm import SVC

from models.arrays import Floats
from models.iedss.adaboost_svm import DISEASES, AdaBoostSvm
from tools.fitting.iedss.cases import Labelled

VARIANCE = 0.9
ROUNDS = 8
MOST_OF_EACH = 600
"""Eyes with and without the disease. An SVM's cost grows with the square of their number."""


def fit(train: Labelled, seed: int = 0) -> AdaBoostSvm:
    counts = np.log1p(train.features["atlas"])
    axes = np.zeros((1, counts.shape[1]))
    if counts.var(0).any():
        pca = PCA(VARIANCE, svd_solver="full").fit(counts)
        axes = pca.components_ / np.sqrt(2 * pca.explained_variance_.sum())
    points = (counts - counts.mean(0)) @ axes.T

    random = np.random.default_rng(seed)
    coefficients = np.zeros((len(DISEASES), ROUNDS, len(points)))
    intercepts, votes = np.zeros((2, len(DISEASES), ROUNDS))
    for index, code in enumerate(DISEASES):
        sides = [random.permutation(np.flatnonzero(train.truth(code) == side))[:MOST_OF_EACH] for side in (0, 1)]
        rows = np.concatenate(sides)
        if min(map(len, sides)) and axes.any():
            for turn, (machine, vote) in enumerate(boost(points[rows], train.truth(code)[rows], seed)):
                coefficients[index, turn, rows[machine.support_]] = machine.dual_coef_[0]
                intercepts[index, turn], votes[index, turn] = machine.intercept_[0], vote
    used = coefficients.any((0, 1))
    votes /= np.maximum(votes.sum(1, keepdims=True), 1e-9)
    return AdaBoostSvm(counts.mean(0), axes, points[used], coefficients[..., used], intercepts, votes)


def boost(points: Floats, truth: Floats, seed: int) -> list[tuple[Any, float]]:
    """Each round's machine and its say. AdaBoost's weights sum to 1, so C is scaled by the number of eyes."""
    booster = AdaBoostClassifier(SVC(C=len(points), gamma=1.0), n_estimators=ROUNDS, random_state=seed)
    with suppress(ValueError):  # the first machine is no better than chance: the atlas says nothing of this disease
        booster.fit(points, truth, sample_weight=1 / np.bincount(truth.astype(int))[truth.astype(int)])
        return list(zip(booster.estimators_, booster.estimator_weights_, strict=False))
    return []
