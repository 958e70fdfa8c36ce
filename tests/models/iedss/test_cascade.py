import math

import cv2
import numpy as np
import pytest

from firmware_bridge.phantoms import fundus
from models.iedss import regions
from tools.dataset import load, read_manifest

NORMAL = fundus.draw("normal")


def codes(reading):
    return {finding.code for finding in reading.findings}


def flags(reading):
    return {flag.name for flag in reading.flags}


def cleared(reading):
    return not (reading.retake or reading.findings or reading.flags)


@pytest.mark.parametrize("eye", "RL")
def test_a_normal_eye_is_located_and_cleared(engine, eye):
    reading = engine.read([fundus.draw("normal", eye=eye)])
    assert (reading.modality, reading.eye) == ("fundus", eye)
    assert cleared(reading)
    assert math.dist(reading.anatomy.fovea, (474 if eye == "R" else 550, 518)) < 35
    assert reading.anatomy.disc_diameter == pytest.approx(2 * fundus.DISC_RADIUS, rel=0.2)
    assert reading.atlas["B6"] is None
    assert {"VH", "RT"} <= set(reading.cannot_rule_out)
    assert "VH" not in reading.probabilities


def test_retinopathy_is_found_graded_and_explained(engine):
    reading = engine.read([fundus.draw("dr")])
    assert next(finding for finding in reading.findings if finding.code == "DR").qualifier
    assert {"IRH", "HE"} <= {lesion.type for lesion in reading.lesions}
    assert "hard exudates" in reading.summary
    counted = sum(sum(counts.values()) for name, counts in reading.atlas.items() if counts and name != regions.DISC)
    assert counted == len(reading.lesions)


def test_an_ultrawide_photo_is_resampled_and_carries_unvalidated(engine):
    reading = engine.read([fundus.draw_ultrawide("dr", eye="L", side=2048)])
    assert (reading.modality, reading.eye) == ("uwf", "L")
    assert "unvalidated" in flags(reading)
    assert math.dist(reading.anatomy.fovea, (1043, 1027)) < 20
    assert "HE" in {lesion.type for lesion in reading.lesions}
    assert reading.atlas["B5"] is not None


def test_the_anatomy_overrules_a_wrong_claim_of_field(engine):
    assert engine.read([NORMAL], modality="uwf").modality == "fundus"


def shifted(pixels):
    field = (NORMAL.max(axis=2) > 0)[..., None]
    filled = np.where(cv2.erode(field.astype(np.uint8), np.ones((15, 15)))[..., None], NORMAL, np.uint8((140, 74, 37)))
    return (
        cv2.warpAffine(filled, np.float32([[1, 0, pixels], [0, 1, 0]]), (1024, 1024), borderValue=(140, 74, 37)) * field
    )


SPOILT = {
    "blank": NORMAL // 20,
    "too_small": cv2.resize(NORMAL, (150, 150)),
    "overexposed": cv2.convertScaleAbs(NORMAL, alpha=3.5),
    "partial": NORMAL * (np.arange(len(NORMAL)) > 450)[:, None, None],
    "no_disc": shifted(330),
    "off_centre": shifted(-380),
    "blurred": cv2.GaussianBlur(NORMAL, (0, 0), 14) * (NORMAL > 0),
}


@pytest.mark.parametrize("fault", SPOILT)
def test_a_spoilt_photo_is_a_retake_unless_a_disease_explains_it(engine, fault):
    reading = engine.read([SPOILT[fault]])
    assert reading.retake == fault or (codes(reading) & {"RMO", "RD", "OTHER"} and "low_quality" in flags(reading))


def test_a_photo_without_its_macula_is_not_cleared_or_given_an_eye(engine):
    reading = engine.read([shifted(-500)])
    assert not cleared(reading)
    assert reading.eye is None


def test_any_shape_of_picture_gets_an_answer_and_is_not_cleared(engine):
    random = np.random.default_rng(0)
    for _ in range(10):
        (top, left), (height, width) = random.integers(0, 600, 2), random.integers(40, 400, 2)
        assert not cleared(engine.read([NORMAL[top : top + height, left : left + width]]))


def test_real_optos_exports(engine, data):
    files = sorted((data / "formats").glob("*.jpg"))
    assert files
    for file in files:
        reading = engine.read([cv2.imread(str(file), cv2.IMREAD_COLOR_RGB)])
        assert reading.modality == "uwf"
        assert flags(reading) > {"unvalidated"} or reading.findings


def test_real_photos_at_full_and_half_size(engine, data):
    examples = [e for e in read_manifest(data / "fundus/manifest.csv") if (e.source, e.split) == ("idrid", "val")]
    for example in [example for example in examples if example.qualifier("DR") == "severe"][:4]:
        rgb = load(example).frames[0]
        full, half = engine.read([rgb]), engine.read([cv2.resize(rgb, None, fx=0.5, fy=0.5, interpolation=3)])
        assert "DR" in codes(full) & codes(half)
        assert math.dist(full.anatomy.disc, example.point("disc")) < full.anatomy.disc_diameter / 4
        assert half.quality == pytest.approx(full.quality, abs=0.15)
