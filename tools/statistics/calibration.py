"""Expected calibration error and the three post hoc methods (the OCT paper's equations 2 to 7).

`truth` is a class index for each row, and `outcome` says whether the event with that probability happened.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import isotonic_regression, minimize_scalar
from scipy.special import log_softmax

from models.arrays import Floats

BINS = 10
TEMPERATURES = (0.05, 20.0)


def bin_of(probability: ArrayLike) -> NDArray[np.intp]:
    return np.asarray(np.minimum(np.asarray(probability, float) * BINS, BINS - 1), np.intp)


def reliability(probability: ArrayLike, outcome: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Mean probability, observed rate and size of each bin that holds anything."""
    bins = bin_of(probability)
    size, stated, observed = (
        np.bincount(bins, np.asarray(values, float), BINS) for values in (np.ones(len(bins)), probability, outcome)
    )
    held = size > 0
    return stated[held] / size[held], observed[held] / size[held], size[held].astype(float)


def ece(probability: ArrayLike, outcome: ArrayLike) -> float:
    """Equation 2. For one class's ECE, pass its probabilities and whether each image is of that class."""
    stated, observed, size = reliability(probability, outcome)
    return float(np.abs(stated - observed) @ size / max(size.sum(), 1))


def top_label_ece(probabilities: Floats, truth: ArrayLike) -> float:
    return ece(probabilities.max(axis=1), probabilities.argmax(axis=1) == np.asarray(truth))


def fit_temperature(logits: Floats, truth: ArrayLike, weights: ArrayLike | None = None) -> float:
    """Equation 4: the T by which to divide the logits. For a sigmoid's logit z, pass the columns 0 and z."""
    rows, classes = np.arange(len(logits)), np.asarray(truth, int)
    weighting = None if weights is None else np.asarray(weights, float)

    def loss(log_temperature: float) -> float:
        return float(-np.average(log_softmax(logits / np.exp(log_temperature), 1)[rows, classes], weights=weighting))

    return float(np.exp(minimize_scalar(loss, bounds=np.log(TEMPERATURES), method="bounded").x))


def fit_histogram(probability: ArrayLike, outcome: ArrayLike) -> Callable[[Floats], Floats]:
    """Equation 5. A bin that was empty leaves its probabilities as they are."""
    bins = bin_of(probability)
    size = np.bincount(bins, minlength=BINS)
    rate = np.bincount(bins, np.asarray(outcome, float), BINS) / np.maximum(size, 1)
    return lambda raw: np.where(size[bin_of(raw)] > 0, rate[bin_of(raw)], raw)


def fit_isotonic(probability: ArrayLike, outcome: ArrayLike) -> Callable[[Floats], Floats]:
    """Equations 6 and 7, for one class."""
    levels, level, size = np.unique(np.asarray(probability, float), return_inverse=True, return_counts=True)
    rate = isotonic_regression(np.bincount(level, np.asarray(outcome, float)) / size, weights=size).x
    return lambda raw: np.asarray(np.interp(raw, levels, rate))


def conformal_level(scores: Floats, miss_rate: float) -> float:
    """The level that a new case falls below with at most this chance; with too few cases, the lowest seen."""
    return float(np.sort(scores)[max(int(miss_rate * (len(scores) + 1)) - 1, 0)]) if len(scores) else 0.0
