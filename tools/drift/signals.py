"""One figure in two periods, and whether it has moved.

An alarm needs a change that is both large and beyond chance: a busy site would otherwise be told of every trifle,
and a quiet one of every unusual day. Each value is one visit's, since a visit's captures are not independent.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy import stats

FEWEST_VISITS = 15
LATEST_VISITS = 20  # also tested alone, so that the good days before a fault do not hide it
CHANCE = 0.0005  # a run makes some forty comparisons, so chance alarms in at most one run of fifty
RATE_CHANGE = 0.15
SEPARATION = 0.4  # the greatest gap between two cumulative distributions

Worse = Literal["higher", "lower", "either"]
State = Literal["steady", "changed", "too_few"]


@dataclass(frozen=True)
class Signal:
    name: str
    against: Literal["bundle", "past"]
    unit: Literal["share", "median"]
    state: State
    recent: float | None
    visits: int
    baseline: float | None
    baseline_visits: int | None
    p: float | None = None
    advice: str = ""

    def __str__(self) -> str:
        def shown(figure: float | None) -> str:
            return "nothing" if figure is None else f"{figure:.0%}" if self.unit == "share" else f"median {figure:.4g}"

        basis = "expected" if self.against == "bundle" else f"in {self.baseline_visits} before"
        return f"{shown(self.recent)} in {self.visits} visits; {shown(self.baseline)} {basis}"


def rate(name: str, recent: Sequence[bool], past: Sequence[bool], worse: Worse, advice: str) -> Signal:
    def test(window: Sequence[bool]) -> tuple[float, bool]:
        counts = [[sum(period), len(period) - sum(period)] for period in (window, past)]
        change = float(np.mean(window) - np.mean(past))
        size = abs(change) if worse == "either" else change if worse == "higher" else -change
        return stats.fisher_exact(counts).pvalue, size >= RATE_CHANGE

    return _signal(name, "past", "share", recent, past, test, advice)


def spread(name: str, recent: Sequence[float], past: Sequence[float], worse: Worse, advice: str) -> Signal:
    def test(window: Sequence[float]) -> tuple[float, bool]:
        # SciPy's alternative describes the cumulative distribution, which is greater where values are lower.
        result = stats.ks_2samp(window, past, {"higher": "less", "lower": "greater", "either": "two-sided"}[worse])
        return result.pvalue, result.statistic >= SEPARATION

    return _signal(name, "past", "median", recent, past, test, advice)


def tail(name: str, recent: Sequence[bool], advice: str, expected: float = 0.1, tolerated: float = 0.3) -> Signal:
    """Against the bundle's worst tenth. No clinic is just like the research sets, so three tenths are tolerated."""

    def test(window: Sequence[bool]) -> tuple[float, bool]:
        return stats.binomtest(sum(window), len(window), tolerated, "greater").pvalue, True

    return _signal(name, "bundle", "share", recent, expected, test, advice)


def _signal(
    name: str,
    against: Literal["bundle", "past"],
    unit: Literal["share", "median"],
    recent: Sequence[Any],
    past: Sequence[Any] | float,
    test: Callable[[Sequence[Any]], tuple[float, bool]],
    advice: str,
) -> Signal:
    def figure(values: Sequence[Any]) -> float | None:
        return round(float(np.mean(values) if unit == "share" else np.median(values)), 3) if values else None

    baseline, size = (figure(past), len(past)) if isinstance(past, Sequence) else (past, None)
    if len(recent) < FEWEST_VISITS or (size is not None and size < FEWEST_VISITS):
        return Signal(name, against, unit, "too_few", figure(recent), len(recent), baseline, size)
    tests = [(window, *test(window)) for window in (recent, recent[-LATEST_VISITS:])]
    for window, p, large in tests:
        if large and p < CHANCE:
            return Signal(name, against, unit, "changed", figure(window), len(window), baseline, size, float(p), advice)
    return Signal(name, against, unit, "steady", figure(recent), len(recent), baseline, size, float(tests[0][1]))
