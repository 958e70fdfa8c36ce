from pathlib import Path

import numpy as np
import pytest

from models.bundle import Bundle, seal
from models.oct.decision import Decider
from tools.dataset import Example
from tools.fitting import oct as fitting
from tools.fitting.cases import Case

BUNDLE = Bundle.open()
VAL = fitting.Embedded(**BUNDLE.arrays(fitting.VAL))


def test_the_shipped_thresholds_follow_from_the_shipped_val_embeddings():
    shipped = Decider.of(BUNDLE)
    again = fitting.calibrate(shipped.heads, shipped.thresholds.trained, VAL)
    assert again.temperature == pytest.approx(shipped.thresholds.temperature, rel=0.01)
    assert again.candidate == pytest.approx(shipped.thresholds.candidate, abs=0.01)
    assert len({again.candidate[code] for code in ("ERM", "CSC", "RVO", "RAO")}) == 1  # too few for their own


def test_a_site_with_nothing_to_teach_leaves_the_head_alone():
    shipped = Decider.of(BUNDLE)
    head = fitting._retrain(shipped.heads, VAL[:0], shipped.thresholds.trained)
    assert head == pytest.approx(shipped.heads.diseases, abs=1e-5)


def test_a_site_can_teach_a_class_that_had_no_images(tmp_path):
    random = np.random.default_rng(0)
    detached = random.normal(size=VAL.embeddings.shape[1]) * VAL.embeddings.astype(float).std()
    normals = VAL.embeddings[VAL.labels == "NORMAL"].astype(np.float32)

    def looks(label):
        normal = normals[random.integers(len(normals))]
        return (0.3 * normal + detached if label == "RRD" else normal).astype(np.float32)

    cases = [
        Case(Example(Path(), "oct", "train", (label,), f"{label}{patient}", "", "", "", {}), looks(label))
        for label in ("NORMAL", "RRD")
        for patient in range(45)
    ]
    adapted = Decider.of(seal(tmp_path, {"oct": fitting.refit(BUNDLE, cases, tmp_path)}, "site", BUNDLE))

    reading = adapted.decide(looks("RRD"))
    assert [finding.code for finding in reading.findings] == ["RRD"]
    assert "RRD" not in reading.cannot_rule_out
    before, after = (
        [decider.decide(row.astype(np.float32)).findings[:1] for row in VAL.embeddings]
        for decider in (Decider.of(BUNDLE), adapted)
    )
    assert np.mean([[f.code for f in a] == [f.code for f in b] for a, b in zip(before, after, strict=True)]) > 0.97
