import numpy as np
import pytest
from scipy.special import softmax
from sklearn.calibration import calibration_curve
from sklearn.isotonic import IsotonicRegression

from tools.statistics.calibration import (
    conformal_level,
    ece,
    fit_histogram,
    fit_isotonic,
    fit_temperature,
    reliability,
    top_label_ece,
)


@pytest.fixture
def overconfident():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=(6000, 4))
    truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return 2.5 * logits, truth


def test_reliability_and_ece_match_scikit_learn(overconfident):
    logits, truth = overconfident
    probability, outcome = softmax(logits, 1)[:, 0], truth == 0
    observed, stated = calibration_curve(outcome, probability, n_bins=10)
    size = np.histogram(probability, 10, (0, 1))[0]
    assert np.allclose(reliability(probability, outcome), (stated, observed, size))
    assert ece(probability, outcome) == pytest.approx(np.average(abs(stated - observed), weights=size))


def test_certainty_falls_in_the_last_bin():
    assert ece([1.0, 1.0, 0.0, 0.0], [True, False, False, False]) == 0.25


def test_temperature_undoes_a_known_overconfidence(overconfident):
    logits, truth = overconfident
    temperature = fit_temperature(logits, truth)
    assert temperature == pytest.approx(2.5, rel=0.05)
    assert top_label_ece(softmax(logits / temperature, 1), truth) < 0.02 < top_label_ece(softmax(logits, 1), truth)


def test_isotonic_matches_scikit_learn_with_ties(overconfident):
    logits, truth = overconfident
    probability, outcome = softmax(logits, 1)[:, 0].round(2), truth == 0
    grid = np.linspace(0, 1, 57)
    expected = IsotonicRegression(out_of_bounds="clip").fit(probability, outcome).predict(grid)
    assert np.allclose(fit_isotonic(probability, outcome)(grid), expected)


def test_histogram_gives_each_bin_its_rate_and_leaves_empty_bins():
    calibrate = fit_histogram([0.91, 0.95, 0.99, 1.0, 0.05], [1, 1, 0, 1, 0])
    assert calibrate(np.array([0.93, 0.01, 0.55])).tolist() == [0.75, 0, 0.55]


def test_conformal_levels_miss_no_more_than_they_promise():
    random = np.random.default_rng(0)
    levels = [conformal_level(random.random(99), 0.05) for _ in range(400)]
    assert np.mean(levels) == pytest.approx(0.05, abs=0.005)
