"""How well diseases are told apart: the OCT paper's Table 3 and the IEDSS paper's Tables 2 and 5."""

from collections import Counter
from typing import Any

import numpy as np

from models.codes import NORMAL
from tools.evaluate.cohort import Cohort
from tools.statistics.bootstrap import Metric
from tools.statistics.intervals import Estimate
from tools.statistics.metrics import auc, average, calibration_error, estimates, one_vs_rest

ENOUGH_IMAGES = 10
TOP_K = (1, 2, 3)
UNGRADABLE = "ungradable"


def classification(cohort: Cohort) -> dict[str, Any]:
    bootstrap = cohort.bootstrap
    rows = {
        k: one_vs_rest(bootstrap, cohort.has[:, k], cohort.called[:, k], cohort.scores[:, k], cohort.assessed[:, k])
        for k in np.flatnonzero((cohort.has | (cohort.called & cohort.assessed)).any(axis=0)).tolist()
    }
    return {
        "overall": {**_accuracies(cohort), **_averages(cohort, rows), **_top_k(cohort)},
        "classes": {cohort.classes[k]: {**estimates(row), **_when_graded(cohort, k)} for k, row in rows.items()},
        "confusion": _confusion(cohort),
    }


def _accuracies(cohort: Cohort) -> dict[str, Estimate | None]:
    exact = (cohort.has == cohort.called).all(axis=1) & cohort.graded
    within = cohort.complete & cohort.has.any(axis=1)
    return {
        "accuracy": cohort.bootstrap.share(exact, within),
        "exact_match_several": cohort.bootstrap.share(exact, within & (cohort.has.sum(axis=1) > 1)),
    }


def _averages(cohort: Cohort, rows: dict[int, dict[str, Metric]]) -> dict[str, Estimate | None]:
    def over(columns: list[int], name: str, weighted: bool = False) -> Estimate | None:
        among = cohort.has[:, columns].any(axis=1)
        sizes = [cohort.bootstrap.total(cohort.has[:, k]) for k in columns] if weighted else None
        return average([rows[k][name] for k in columns], int(among.sum()), cohort.bootstrap.patients(among), sizes)

    # Without negatives a class has no specificity or AUC, and its precision would be perfect by default.
    contested = [k for k in cohort.present if rows[k]["specificity"].estimate]
    return {
        "macro_f1_common": over([k for k in contested if cohort.has[:, k].sum() >= ENOUGH_IMAGES], "f1"),
        **{f"macro_{name}": over(contested, name) for name in ("f1", "precision", "recall", "specificity", "auc")},
        "weighted_f1": over(contested, "f1", weighted=True),
    }


def _top_k(cohort: Cohort) -> dict[str, Estimate | None]:
    """Macro-averaged. A class with probability 0 is never a candidate."""
    place = (-cohort.scores).argsort(axis=1).argsort(axis=1)
    among, bootstrap = cohort.has.any(axis=1), cohort.bootstrap
    found = {}
    for top in TOP_K:
        listed = (place < top) & (cohort.scores > 0)
        recalls = [bootstrap.metric(listed[:, k], cohort.has[:, k]) for k in cohort.present]
        found[f"top_{top}_recall"] = average(recalls, int(among.sum()), bootstrap.patients(among))
    return found


def _when_graded(cohort: Cohort, k: int) -> dict[str, Estimate | None]:
    has, score, among = cohort.has[:, k], cohort.scores[:, k], cohort.assessed[:, k] & cohort.graded
    rows = np.flatnonzero(among & cohort.modelled[k])
    return {
        "auc_gradable": auc(cohort.bootstrap, score, has & among, ~has & among).estimate,
        "ece": calibration_error(cohort.bootstrap, score[rows], has[rows], rows),
        "cleared": cohort.bootstrap.share(cohort.cleared, has),
    }


def _confusion(cohort: Cohort) -> dict[str, dict[str, int]]:
    """Labels against calls. A label that was found counts on the diagonal; any other, under the likeliest call."""
    table: dict[str, Counter[str]] = {}
    for case, has, graded in zip(cohort.cases, cohort.has, cohort.graded, strict=True):
        findings = sorted(case.result.reading.findings, key=lambda finding: -finding.probability)
        calls = [finding.code for finding in findings] or [NORMAL if graded else UNGRADABLE]
        for label in case.example.diseases or [NORMAL] * int(has[0]):
            table.setdefault(label, Counter())[label if label in calls else calls[0]] += 1
    return {label: dict(table[label]) for label in dict.fromkeys([*cohort.classes, *table]) if label in table}
