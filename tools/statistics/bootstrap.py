"""The OCT paper's 2,000 resamples, drawn by patient, since one patient's images are not independent.

A resample is a weight for each patient. Every statistic here is a function of weighted sums, so all 2,000 come
from one sparse product instead of 2,000 passes over the predictions.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from models.arrays import Floats
from tools.statistics.intervals import TAIL, Estimate, exact_limits

SAMPLES = 2000
FEWEST_PATIENTS = 10  # below this a percentile interval is far too narrow
_BLOCK = 100


@dataclass(frozen=True)
class Metric:
    """An estimate that keeps its replicates, so that it can be averaged over classes."""

    replicates: Floats
    estimate: Estimate | None


class Bootstrap:
    """Its results have a last axis of replicates: the figure as observed, then one for each resample."""

    def __init__(self, patients: ArrayLike, samples: int = SAMPLES, seed: int = 0) -> None:
        names, self._patient = np.unique(np.asarray(patients), return_inverse=True)
        size, random = len(names), np.random.default_rng(seed)
        self._weights = np.ones((size, 1 + samples), np.float32)
        for start in range(0, samples if size else 0, _BLOCK):
            draws = random.integers(size, size=(min(_BLOCK, samples - start), size), dtype=np.int32)
            counts = np.array([np.bincount(draw, minlength=size) for draw in draws], np.float32)
            self._weights[:, 1 + start : 1 + start + len(draws)] = counts.T

    def __len__(self) -> int:
        return len(self._patient)

    def sums(self, values: ArrayLike, bins: ArrayLike, size: int, rows: ArrayLike | None = None) -> Floats:
        """Add up `values` in each of `size` bins. `rows` says which image each value is from, if not one each."""
        owner = self._patient if rows is None else self._patient[np.asarray(rows, int)]
        values, bins = np.asarray(values, np.float32), np.asarray(bins, int)
        used = values != 0
        table = csr_array((values[used], (bins[used], owner[used])), shape=(size, len(self._weights)))
        return np.asarray(table @ self._weights, np.float64)

    def total(self, values: ArrayLike) -> Floats:
        return np.asarray(self.sums(values, np.zeros(len(self)), 1)[0])

    def patients(self, among: ArrayLike) -> int:
        return len(np.unique(self._patient[np.asarray(among, bool)]))

    def metric(self, values: ArrayLike, among: ArrayLike) -> Metric:
        among = np.asarray(among, bool)
        replicates = ratio(self.total(np.where(among, values, 0)), self.total(among))
        return Metric(replicates, estimate(replicates, int(among.sum()), self.patients(among)))

    def mean(self, values: ArrayLike, among: ArrayLike) -> Estimate | None:
        """The mean of values between 0 and 1 over the images `among`, or None when there are none."""
        return self.metric(values, among).estimate

    def share(self, hits: ArrayLike, among: ArrayLike) -> Estimate | None:
        mean = self.mean(hits, among)
        return replace(mean, count=int(np.logical_and(hits, among).sum())) if mean else None


def ratio(top: Floats, bottom: Floats) -> Floats:
    """NaN in the resamples that hold no case."""
    return np.asarray(np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom > 0))


def estimate(replicates: Floats, n: int, patients: int, fallback: tuple[float, float] | None = None) -> Estimate | None:
    """The percentile interval, or an exact one where resampling has nothing to vary.

    The paper's one RAO scan gives "1.0 to 1.0". Here each patient counts as one trial, and it gives 0.025 to 1.
    """
    value, resampled = float(replicates[0]), replicates[1:][np.isfinite(replicates[1:])]
    if not np.isfinite(value):
        return None
    low, high = np.quantile(resampled, [TAIL, 1 - TAIL]) if len(resampled) else (value, value)
    if patients < FEWEST_PATIENTS or high - low < 1e-9:
        return Estimate(value, *(fallback or exact_limits(value * patients, patients)), n, patients, "exact")
    return Estimate(value, min(float(low), value), max(float(high), value), n, patients, "bootstrap")
