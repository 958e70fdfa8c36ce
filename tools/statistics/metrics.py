"""Classification metrics with their intervals. Arrays have one row for each image of the `Bootstrap`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from models.arrays import Floats
from tools.statistics.bootstrap import Bootstrap, Metric, estimate, ratio
from tools.statistics.calibration import BINS, bin_of
from tools.statistics.intervals import Estimate, exact_limits

Mask = NDArray[np.bool_]


def one_vs_rest(bootstrap: Bootstrap, has: Mask, called: Mask, score: Floats, among: Mask) -> dict[str, Metric]:
    """One class's row of the papers' tables, over the images `among` that were assessed for it."""
    positive, negative, called = has & among, ~has & among, called & among
    tn, fp, fn, tp = bootstrap.sums(among, 2 * has + called, 4)

    def share(hits: Floats, misses: Floats, within: Mask) -> Metric:
        replicates = ratio(hits, hits + misses)
        found = estimate(replicates, int(within.sum()), bootstrap.patients(within))
        return Metric(replicates, replace(found, count=int(hits[0])) if found else None)

    # F1 rises with the Jaccard index, which is a proportion and so has an exact interval.
    jaccard = share(tp, fp + fn, positive | called).estimate
    f1 = ratio(2 * tp, 2 * tp + fp + fn)
    low, high = exact_limits(jaccard.value * jaccard.patients, jaccard.patients) if jaccard else (0, 1)
    limits = 2 * low / (1 + low), 2 * high / (1 + high)
    return {
        "precision": share(tp, fp, called),
        "recall": share(tp, fn, positive),
        "specificity": share(tn, fp, negative),
        "accuracy": share(tp + tn, fp + fn, among),
        "f1": Metric(f1, estimate(f1, int(positive.sum()), bootstrap.patients(positive), limits)),
        "auc": auc(bootstrap, score, positive, negative),
    }


def auc(bootstrap: Bootstrap, score: Floats, positive: Mask, negative: Mask) -> Metric:
    """The chance that a positive outscores a negative, ties counting half."""
    levels = np.unique(score[positive])
    left, right = np.searchsorted(levels, score, "left"), np.searchsorted(levels, score, "right")
    size, rows = len(levels) + 1, np.arange(len(score))
    positives = bootstrap.sums(positive, left, size)
    halves = bootstrap.sums(np.tile(negative / 2, 2), np.r_[left, right], size, np.r_[rows, rows])
    beaten = np.cumsum(halves, axis=0, out=halves)
    replicates = ratio(np.einsum("lr,lr->r", positives, beaten), positives.sum(axis=0) * beaten[-1])
    # So many pairs share no patient, which makes them the trials of the exact interval.
    pairs = min(bootstrap.patients(positive), bootstrap.patients(negative))
    return Metric(replicates, estimate(replicates, int(positive.sum()), pairs))


def average_precision(bootstrap: Bootstrap, rows: ArrayLike, score: Floats, hit: Mask, truths: Floats) -> Metric:
    """AP of detections, each from the image `rows[i]`. `truths` counts what each image holds, found or not."""
    levels = np.unique(-score[hit])
    level, size = np.searchsorted(levels, -score), len(levels) + 1
    found = bootstrap.sums(hit, level, size, rows)
    called = bootstrap.sums(np.ones(len(score)), level, size, rows).cumsum(axis=0)
    replicates = ratio((found * found.cumsum(axis=0) / np.maximum(called, 1)).sum(axis=0), bootstrap.total(truths))
    return Metric(replicates, estimate(replicates, int(truths.sum()), bootstrap.patients(truths > 0)))


def calibration_error(bootstrap: Bootstrap, probability: Floats, outcome: Mask, rows: ArrayLike) -> Estimate | None:
    """ECE of probabilities, each from the image `rows[i]`."""
    rows = np.asarray(rows, int)
    gaps = np.abs(bootstrap.sums(outcome - probability, bin_of(probability), BINS, rows)).sum(axis=0)
    replicates = ratio(gaps, bootstrap.sums(np.ones(len(rows)), np.zeros(len(rows)), 1, rows)[0])
    among = np.bincount(rows, minlength=len(bootstrap)) > 0
    return estimate(replicates, int(among.sum()), bootstrap.patients(among), (0, 1))  # it has no exact interval


def average(
    metrics: Sequence[Metric], n: int, patients: int, weights: Sequence[Floats] | None = None
) -> Estimate | None:
    """The macro average, or with each class's resampled size as `weights` the frequency-weighted one.

    A class counts as 0 where its figure is undefined (the precision of one never called), as in scikit-learn.
    A resample that happens to hold none of a class averages over the others.
    """
    if not metrics:
        return None
    values = np.array(
        [metric.replicates if metric.estimate else np.zeros_like(metric.replicates) for metric in metrics]
    )
    weighting = np.isfinite(values) * (1.0 if weights is None else np.array(weights))
    replicates = ratio((np.nan_to_num(values) * weighting).sum(axis=0), weighting.sum(axis=0))
    limits = [(metric.estimate.low, metric.estimate.high) if metric.estimate else (0, 1) for metric in metrics]
    low, high = np.average(limits, axis=0, weights=weighting[:, 0])
    return estimate(replicates, n, patients, (float(low), float(high)))


def estimates(metrics: Mapping[str, Metric]) -> dict[str, Estimate | None]:
    return {name: metric.estimate for name, metric in metrics.items()}
