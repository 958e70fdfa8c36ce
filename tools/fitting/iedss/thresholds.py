"""Where each disease is ruled in and ruled out, from the evidence of `val`."""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import precision_recall_curve

from models.arrays import Floats
from models.codes import OTHER
from models.iedss.decision import Band
from models.iedss.fusion import GRADES, TARGETS
from tools.fitting.iedss.cases import Labelled, Rows
from tools.statistics.calibration import conformal_level

OWN_THRESHOLD_CASES = 20
MISS_RATE = 0.04
"""Of eyes with a listed disease, the share that may be cleared."""
CLASS_MISS_RATE = 0.1
RARE_MISS_RATE = 0.2
"""Of eyes with a rare disease, the share for which it need not be named as a candidate."""
RARE_ALARMS = 0.08
"""Of normal eyes, the share that may be flagged for the rare diseases' sake."""
RULE_OUT = (0.01, 0.3)
RULE_IN = (0.35, 0.7)
RARE_RULE_IN = 0.5
LOWEST_RARE_RULE_OUT = 0.02  # below this, one odd case would make a class a candidate for every eye


def bands(chances: Floats, val: Labelled, trained: Sequence[str]) -> dict[str, Band]:
    """The probabilities are calibrated, so one rule-out level for all clears the most eyes for each one missed."""
    own = {code: chances[:, TARGETS.index(code)] for code in trained}
    rare = [code for code in trained if val.has(code).sum() < OWN_THRESHOLD_CASES]
    pooled = np.concatenate([own[code][val.has(code)] for code in rare] or [np.zeros(0)])
    rare_level = max(conformal_level(pooled, RARE_MISS_RATE), LOWEST_RARE_RULE_OUT)
    if rare and val.normal.any():
        loudest = np.max([own[code][val.normal] for code in rare], axis=0)
        rare_level = max(rare_level, float(np.quantile(loudest, 1 - RARE_ALARMS)))

    alarm = np.max([np.where(chance >= rare_level, 1, chance) if c in rare else chance for c, chance in own.items()], 0)
    wide, serious = val.flagged("wide"), val.must_not_clear
    groups = [(serious & field, MISS_RATE) for field in (wide, ~wide)]
    groups += [(serious & val.has(code), CLASS_MISS_RATE) for code in trained if code not in (*rare, OTHER)]
    limits = [conformal_level(alarm[rows], rate) for rows, rate in groups if rows.sum() >= OWN_THRESHOLD_CASES]
    level = float(np.clip(min(limits, default=0), *RULE_OUT))

    def band(code: str) -> Band:
        if code in rare:
            return Band(rule_out=min(level, rare_level), rule_in=RARE_RULE_IN)
        known = val.truth(code) >= 0
        return Band(
            rule_out=level, rule_in=float(np.clip(_best_cut(own[code][known], val.has(code)[known], 1), *RULE_IN))
        )

    return {code: band(code) for code in trained}


def grades(chances: Floats, val: Labelled) -> dict[str, float]:
    """Chosen among eyes with DR. Too low a grade delays a referral, so recall counts for more than precision."""
    graded = val.has("DR") & (val.truth(GRADES[1]) >= 0)
    cuts = {}
    for grade in GRADES[1:]:
        if not val.has(grade).any():
            break
        scores, truth = chances[graded, TARGETS.index(grade)], val.has(grade)[graded]
        # Most DR is at least moderate, so there the best F-score would never call an eye mild.
        cuts[grade] = (
            _best_cut(scores, truth, 1.5) if truth.mean() < 0.5 else float(np.quantile(scores, 1 - truth.mean()))
        )
    return cuts if len(cuts) > 1 else {}  # unless severe can be told, DR is of unknown grade


def _best_cut(scores: Floats, truth: Rows, beta: float) -> float:
    precision, recall, cuts = precision_recall_curve(truth, scores)
    return float(cuts[(precision * recall / (beta**2 * precision + recall + 1e-12))[:-1].argmax()])
