"""Fitting on made-up features, in which each disease moves the embedding its own way."""

from pathlib import Path

import numpy as np
import pytest

from models.bundle import seal
from models.codes import PHOTO_CLASSES
from models.iedss.adaboost_svm import DISEASES
from models.iedss.decision import Decider, Networks
from models.iedss.features import EMBEDDING, SIZES, Features
from tools.dataset import Example
from tools.errors import ToolError
from tools.fitting import iedss
from tools.fitting.cases import Case
from tools.fitting.iedss import adaboost_svm
from tools.fitting.iedss.cases import Labelled, targets, teaching
from tools.fitting.iedss.thresholds import CLASS_MISS_RATE

NETWORKS = Networks(fovea="heatmap", lesions={}, measured={})
RANDOM = np.random.default_rng(0)


def example(labels, modality="fundus", assessed="all", detail=""):
    return Example(Path(), modality, "", labels, str(RANDOM.random()), "", "", detail, {"assessed": assessed})


def features(labels, modality="fundus", strength=9.0):
    image = np.zeros(EMBEDDING)
    image[:40] = RANDOM.normal(size=40)
    image[[PHOTO_CLASSES.index(code) for code in labels]] += strength
    atlas = RANDOM.poisson(np.where(np.arange(SIZES["atlas"]) < 6, 3 if "DR" in labels else 0.2, 0))
    wide = modality == "uwf"
    return Features.of(
        image=image, periphery=image * wide, atlas=atlas, detail=RANDOM.uniform(2, 3), located=1, wide=wide
    )


def cases(modality="fundus", strength=9.0, **counts):
    groups = [() if code == "NORMAL" else (code,) for code, count in counts.items() for _ in range(count)]
    return [Case(example(labels, modality), features(labels, modality, strength).values) for labels in groups]


def fitted(folder, strength=9.0):
    train = cases(strength=strength, NORMAL=120, DR=80, SG=60, CRVO=12, BRVO=12)
    val = cases(strength=strength, NORMAL=80, DR=60, SG=40, CRVO=4, BRVO=4)
    return seal(folder, {"iedss": iedss.fit(train, val, NETWORKS, ["made up"], folder, 0)}, "1")


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return fitted(tmp_path_factory.mktemp("bundle"))


def decide(bundle, labels, modality="fundus"):
    reading = Decider.of(bundle).decide(features(labels, modality))
    return {finding.code for finding in reading.findings}, {flag.name for flag in reading.flags}


def test_a_missing_label_is_a_negative_only_for_what_was_assessed():
    rows = targets([example((), assessed="SG"), example(("DR",), assessed="DR", detail="DR grade 3")])
    assert np.flatnonzero(rows[0] >= 0).tolist() == [PHOTO_CLASSES.index("SG")]
    assert rows[1][rows[1] >= 0].tolist() == [1, 1, 1, 0]


def test_a_camera_that_shows_only_disease_teaches_nothing():
    standard = [example(labels) for labels in [("NORMAL",), ("DR",)] * 5]
    assert teaching([*standard, *(example(("OTHER",), "uwf", "") for _ in range(50))]) == standard


def test_diseases_are_reported_together_but_not_both_occlusions(bundle):
    assert decide(bundle, ("DR", "SG"))[0] == {"DR", "SG"}
    found, flags = decide(bundle, ("CRVO", "BRVO"))
    assert len(found & {"CRVO", "BRVO"}) == 1
    assert "under_represented" in flags


def test_a_class_with_no_images_is_never_predicted_and_cannot_be_ruled_out(bundle):
    reading = Decider.of(bundle).decide(features(("VH",)))
    assert "VH" not in reading.probabilities
    assert {"VH", "CRVO"} <= set(reading.cannot_rule_out)
    assert "DR" not in reading.cannot_rule_out


def test_a_weak_model_flags_rather_than_clears(tmp_path):
    decider = Decider.of(fitted(tmp_path, strength=0.5))
    readings = [decider.decide(features(("SG",), strength=0.5)) for _ in range(200)]
    assert np.mean([not (reading.findings or reading.flags) for reading in readings]) < 2 * CLASS_MISS_RATE


def test_the_arrays_answer_as_scikit_learn_does():
    train = Labelled.of(cases(NORMAL=60, DR=40))
    arrays, counts = adaboost_svm.fit(train), train.features["atlas"]
    points, rows = arrays.reduce(counts), np.argsort(train.truth("DR"), kind="stable")
    first = adaboost_svm.boost(points[rows], train.truth("DR")[rows], 0)[0][0]
    plain = arrays.margins(counts, boosted=False)[:, DISEASES.index("DR")]
    assert plain == pytest.approx(np.tanh(first.decision_function(points)), abs=0.01)
    assert ((arrays.margins(counts)[:, DISEASES.index("DR")] > 0) == train.has("DR")).mean() > 0.95


def test_a_sites_ultrawide_patients_lift_the_flag_and_add_a_class(bundle, tmp_path):
    assert "unvalidated" in decide(bundle, (), "uwf")[1]
    site = cases("uwf", NORMAL=130, DR=80, RT=60)
    overlay = seal(tmp_path, {"iedss": iedss.refit(bundle, site, tmp_path)}, "2", bundle)
    assert "unvalidated" not in decide(overlay, (), "uwf")[1]
    assert decide(overlay, ("RT",), "uwf")[0] == {"RT"}
    assert decide(overlay, ("SG",))[0] == {"SG"}
    with pytest.raises(ToolError, match="as many without"):
        iedss.refit(bundle, cases("uwf", OTHER=40), tmp_path)
