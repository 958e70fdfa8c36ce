"""A figure never travels without its 95% interval and its sample size."""

from dataclasses import dataclass
from typing import Literal

from scipy.special import betaincinv

from models.reliability import Proportion

TAIL = 0.025


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int
    """The images (or lesions) that it was counted on."""
    patients: int
    method: Literal["bootstrap", "exact"]
    count: int | None = None
    """For a share, how many of the `n`."""


def exact_limits(count: float, total: float) -> tuple[float, float]:
    """Clopper and Pearson's interval. It is 0 to 1 when nothing was counted."""
    low = float(betaincinv(count, total - count + 1, TAIL)) if count > 0 else 0.0
    high = float(betaincinv(count + 1, total - count, 1 - TAIL)) if count < total else 1.0
    return low, high


def proportion(count: int, total: int) -> Proportion:
    low, high = exact_limits(count, total)
    return Proportion(count=int(count), total=int(total), low=low, high=high)
