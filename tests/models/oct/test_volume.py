import numpy as np
import pytest

from models.oct.volume import combine
from models.reading import Finding, Flag, Reading

BLACK = Reading(None, "blank")


def cut(disease, code="AMD", qualifier=None):
    finding = Finding(code, disease, qualifier)
    return Reading(
        "oct",
        findings=(finding,) if disease > 0.5 else (),
        flags=(Flag("uncertain", ""),) if 0.1 < disease < 0.9 else (),
        probabilities={"NORMAL": 1 - disease, code: disease},
    )


def volume(**lesions):
    return [lesions.get(f"at{index}", cut(0.02)) for index in range(100)]


def test_a_hundred_small_doubts_do_not_add_up():
    doubts = [cut(float(score)) for score in np.random.default_rng(0).uniform(0, 0.2, 100)]
    doubts[40], doubts[44:56] = cut(0.45), [cut(0.02), cut(0.15)] * 6
    reading = combine(doubts)
    assert (reading.retake, reading.findings, reading.flags) == (None, (), ())


def test_doubt_across_the_fovea_is_not_cleared():
    reading = combine(volume(at49=cut(0.15), at50=cut(0.2), at51=cut(0.15)))
    assert (reading.frame, [flag.name for flag in reading.flags]) == (50, ["uncertain"])


def test_a_scan_of_few_lines_is_never_milder_than_its_worst_line():
    assert [flag.name for flag in combine([cut(0.02)] * 4 + [cut(0.15)]).flags] == ["uncertain"]
    assert [finding.code for finding in combine([cut(0.02)] * 4 + [cut(0.6)]).findings] == ["AMD"]


def test_a_lesion_two_slices_wide_is_not_averaged_away():
    reading = combine(volume(at50=cut(0.6), at51=cut(0.7)))
    assert [finding.code for finding in reading.findings] == ["AMD"]
    assert reading.frame == 51


@pytest.mark.parametrize("index", [0, 99])
def test_a_plain_lesion_in_an_end_slice_is_found(index):
    reading = combine(volume(**{f"at{index}": cut(0.97)}))
    assert (reading.frame, reading.findings[0].code) == (index, "AMD")


def test_one_doubtful_slice_is_reviewed_not_referred():
    reading = combine(volume(at7=cut(0.7)))
    assert (reading.findings, reading.frame) == ((), 7)
    assert [flag.name for flag in reading.flags] == ["uncertain"]
    assert [candidate.code for candidate in reading.candidates] == ["AMD"]


def test_one_wet_slice_makes_a_wet_eye_and_a_second_disease_is_kept():
    reading = combine(volume(at10=cut(0.99, "AMD", "dry"), at11=cut(0.8, "AMD", "wet"), at70=cut(0.95, "MH")))
    assert [(f.code, f.qualifier) for f in reading.findings] == [("AMD", "wet"), ("MH", None)]


def test_amd_is_not_called_dry_while_a_slice_is_not_shown_to_be():
    reading = combine(volume(at10=cut(0.99, "AMD", "dry"), at11=cut(0.95, "AMD")))
    assert reading.findings[0].qualifier is None


def test_missing_slices_never_look_like_health():
    assert combine(volume(at3=BLACK)).flags == ()
    assert [flag.name for flag in combine(volume(at49=BLACK, at50=BLACK)).flags] == ["low_quality"]
    assert [flag.name for flag in combine(volume(at49=BLACK)).flags] == ["low_quality"]
    assert combine([BLACK] * 30 + volume()[:70]).retake == "blank"


def test_missing_slices_do_not_hide_a_finding():
    assert combine([BLACK] * 30 + [cut(0.98)] * 2).findings
