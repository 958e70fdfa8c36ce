import pytest
from scipy.stats import binomtest

from tools.statistics.intervals import proportion


@pytest.mark.parametrize(("count", "total"), [(0, 1), (1, 1), (0, 24), (3, 4), (428, 500), (10_000, 10_000)])
def test_matches_scipy(count, total):
    expected = binomtest(count, total).proportion_ci(method="exact")
    found = proportion(count, total)
    assert (found.low, found.high) == pytest.approx((expected.low, expected.high), abs=1e-9)


def test_no_cases_show_nothing():
    assert (proportion(0, 0).low, proportion(0, 0).high) == (0, 1)
