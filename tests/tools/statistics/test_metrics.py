import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as sk

from tools.statistics.bootstrap import Bootstrap
from tools.statistics.calibration import ece
from tools.statistics.metrics import average, average_precision, calibration_error, one_vs_rest


def table(truth, called, scores=None, patients=None, samples=2000):
    truth, called = np.asarray(truth), np.asarray(called)
    bootstrap = Bootstrap(np.arange(len(truth)) if patients is None else patients, samples)
    everyone = np.ones(len(truth), bool)
    return bootstrap, {
        k: one_vs_rest(
            bootstrap, truth == k, called == k, (called == k) * 1.0 if scores is None else scores[:, k], everyone
        )
        for k in np.unique(truth)
    }


def from_confusion(matrix):
    cells = np.repeat(np.arange(np.size(matrix)), np.ravel(matrix))
    return np.divmod(cells, len(matrix[0]))


def predictions(seed, n=300, classes=4):
    random = np.random.default_rng(seed)
    truth = random.choice(classes, n, p=random.dirichlet(np.full(classes, 8)))
    scores = (random.normal(size=(n, classes)) + 1.5 * np.eye(classes)[truth]).round(1)  # rounded, for ties
    return truth, scores.argmax(axis=1), scores, random.integers(n // 3, size=n)


@pytest.mark.parametrize("seed", range(4))
def test_the_figure_and_each_resample_match_scikit_learn(seed):
    truth, called, scores, patients = predictions(seed)
    bootstrap, rows = table(truth, called, scores, patients, samples=2)
    weights = bootstrap.sums(np.ones(len(truth)), np.arange(len(truth)), len(truth))
    for replicate, weight in enumerate(weights.T):
        assert all(len(set(weight[patients == patient])) == 1 for patient in set(patients))
        precision, recall, f1, _ = sk.precision_recall_fscore_support(truth, called, sample_weight=weight)
        for k, row in rows.items():
            assert {name: metric.replicates[replicate] for name, metric in row.items()} == pytest.approx(
                {
                    "precision": precision[k],
                    "recall": recall[k],
                    "f1": f1[k],
                    "specificity": sk.recall_score(truth != k, called != k, sample_weight=weight),
                    "accuracy": sk.accuracy_score(truth == k, called == k, sample_weight=weight),
                    "auc": sk.roc_auc_score(truth == k, scores[:, k], sample_weight=weight),
                }
            )


def test_averages_match_scikit_learn_when_a_class_is_never_called():
    truth, called, _, _ = predictions(0)
    called[called == 3] = 0
    bootstrap, rows = table(truth, called)
    sizes = [bootstrap.total(truth == k) for k in rows]
    assert average([row["precision"] for row in rows.values()], 300, 300).value == pytest.approx(
        sk.precision_score(truth, called, average="macro", zero_division=0)
    )
    assert average([row["f1"] for row in rows.values()], 300, 300, sizes).value == pytest.approx(
        sk.f1_score(truth, called, average="weighted")
    )


def test_average_precision_matches_scikit_learn_and_counts_what_was_never_found():
    truth, _, scores, patients = predictions(1)
    hit, rows = truth == 0, np.arange(len(truth))
    expected = sk.average_precision_score(hit, scores[:, 0])
    for missed in (1, 2):
        found = average_precision(Bootstrap(patients), rows, scores[:, 0], hit, hit * float(missed))
        assert found.estimate.value == pytest.approx(expected / missed)


def test_calibration_error_is_the_ece():
    random = np.random.default_rng(0)
    probability, outcome = random.random(500), random.random(500) < 0.4
    found = calibration_error(Bootstrap(np.arange(500) // 2), probability, outcome, np.arange(500))
    assert found.value == pytest.approx(ece(probability, outcome), abs=1e-6)
    assert (found.n, found.patients) == (500, 250)


def test_interval_matches_scipy():
    values = np.random.default_rng(0).random(400)
    found = Bootstrap(np.arange(400)).mean(values, np.ones(400, bool))
    expected = stats.bootstrap((values,), np.mean, method="percentile", rng=1).confidence_interval
    assert (found.low, found.high) == pytest.approx(expected, abs=0.003)


def test_repeating_each_patients_image_does_not_narrow_the_interval():
    hits = np.arange(40) % 4 > 0
    once = Bootstrap(np.arange(40)).share(hits, np.ones(40, bool))
    tenfold = Bootstrap(np.arange(40).repeat(10)).share(hits.repeat(10), np.ones(400, bool))
    assert (tenfold.low, tenfold.high, tenfold.count, tenfold.n) == (once.low, once.high, 300, 400)


def test_the_oct_papers_single_rao_scan_gets_an_exact_interval():
    _, rows = table(*from_confusion([[1, 0], [3, 996]]))
    for name in ("recall", "auc"):
        found = rows[0][name].estimate
        assert (found.method, found.n) == ("exact", 1)
        assert found.low == pytest.approx(0.025, abs=0.001)
    assert rows[0]["f1"].estimate.low < 0.05


def test_a_faultless_sample_is_not_certainty():
    _, rows = table(*from_confusion([[30, 0], [0, 30]]))
    assert rows[0]["recall"].estimate.low == pytest.approx(stats.binomtest(30, 30).proportion_ci().low)
    assert 0.9 < average([row["f1"] for row in rows.values()], 60, 60).low < 0.95


def test_the_oct_papers_duke_results():
    """Table 4. Its figures are means over resamples, so they differ from the plain ones in the fourth place."""
    _, rows = table(*from_confusion([[150, 0, 0], [0, 150, 1], [4, 0, 136]]))
    assert [row["f1"].estimate.value for row in rows.values()] == pytest.approx([0.9869, 0.9966, 0.9818], abs=5e-4)
    macro = average([row["f1"] for row in rows.values()], 441, 441)
    assert (macro.value, macro.low, macro.high) == pytest.approx((0.9884, 0.9770, 0.9977), abs=0.002)


def test_the_iedss_papers_crvo_row():
    """Table 2, SAHZU: 161 eyes with CRVO among the 3,307 that reached the lesion atlas."""
    _, rows = table(*from_confusion([[158, 3], [187, 2959]]), samples=1)
    found = {name: metric.estimate.value for name, metric in rows[0].items() if name != "auc"}
    paper = {"recall": 0.9814, "specificity": 0.9406, "accuracy": 0.9425, "precision": 0.4580, "f1": 0.6245}
    assert found == pytest.approx(paper, abs=1e-4)


def test_the_iedss_papers_multimorbidity_accuracy():
    found = Bootstrap(np.arange(500)).share(np.arange(500) < 428, np.ones(500, bool))
    assert (found.value, found.low, found.high) == pytest.approx((0.8560, 0.8252, 0.8868), abs=0.004)


def test_nothing_to_count_gives_no_figure():
    assert Bootstrap(["a", "b"]).share([True, True], [False, False]) is None
    assert Bootstrap([]).share([], []) is None
