import numpy as np
import pytest

from models.oct.decision import Decider, Heads, Thresholds
from models.reliability import Evidence
from tools.statistics.intervals import proportion

TRAINED = ("NORMAL", "AMD", "DR", "RVO")


def evidence(patients=200, right=50):
    return Evidence(
        training_images=patients,
        training_patients=patients,
        precision=proportion(right, 50),
        sensitivity=proportion(patients // 4, patients // 4),
        calibration_error=0.01,
    )


def decide(probabilities, wet=0.0, applies=1.0, strange=0.0, **records):
    """Heads that read the scores straight out of the embedding."""
    rows = np.eye(7, 8)
    embedding = np.array([*np.log(probabilities), wet, applies, strange])
    heads = Heads(rows[:4], rows[4], rows[5], -rows[5], (embedding * [*[1] * 6, 0])[None])
    thresholds = Thresholds(
        trained=TRAINED,
        temperature=1,
        candidate=dict.fromkeys(TRAINED, 0.1),
        rule_out=0.15,
        dry=0.9,
        familiar_distance=0.2,
    )
    return Decider(heads, thresholds, dict.fromkeys(TRAINED, evidence()) | records).decide(embedding)


def flags(reading):
    return [flag.name for flag in reading.flags]


def test_a_clear_normal_has_no_finding_and_no_flag():
    reading = decide([0.97, 0.01, 0.01, 0.01])
    assert (reading.findings, reading.candidates, reading.flags) == ((), (), ())


def test_a_second_candidate_makes_it_uncertain():
    reading = decide([0.01, 0.01, 0.68, 0.3])
    assert [[f.code for f in group] for group in (reading.findings, reading.candidates)] == [["DR"], ["RVO"]]
    assert flags(reading) == ["uncertain"]


def test_doubt_spread_over_many_diseases_does_not_clear():
    reading = decide([0.79, 0.06, 0.08, 0.07])
    assert flags(reading) == ["uncertain"]
    assert [candidate.code for candidate in reading.candidates] == ["DR"]


def test_a_scan_far_from_the_training_data_is_flagged_even_when_it_looks_normal():
    assert flags(decide([0.97, 0.01, 0.01, 0.01], strange=50)) == ["unfamiliar"]


@pytest.mark.parametrize(
    ("record", "reason"), [(evidence(patients=20), "only 20 patients"), (evidence(right=30), "right in 5 to 7 of 10")]
)
def test_under_representation_follows_the_evidence_not_the_name(record, reason):
    rvo = [0.01, 0.01, 0.01, 0.97]
    assert decide(rvo).flags == ()
    (flag,) = decide(rvo, RVO=record).flags
    assert flag.name == "under_represented"
    assert reason in flag.reason


def test_a_class_without_images_is_named_and_never_predicted():
    reading = decide([0.97, 0.01, 0.01, 0.01], RRD=evidence(patients=0, right=0))
    assert reading.cannot_rule_out == ("RRD",)
    assert "RRD" not in reading.probabilities


@pytest.mark.parametrize(
    ("wet", "applies", "qualifier"), [(4, 1, "wet"), (-4, 1, "dry"), (-1, 1, None), (-4, -1, None)]
)
def test_amd_is_dry_only_when_sure_and_of_a_kind_with_evidence(wet, applies, qualifier):
    assert decide([0.01, 0.97, 0.01, 0.01], wet, applies).findings[0].qualifier == qualifier
