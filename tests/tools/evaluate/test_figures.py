from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics as sk

from device.triage import Table
from models.codes import OCT_CLASSES
from models.reading import Anatomy, Lesion
from tools.evaluate.cohort import Cohort, cohorts
from tools.evaluate.gallery import choose
from tools.evaluate.summary import calibration_methods, summarise


def counts(section):
    return {name: (found.count, found.n) for name, found in section.items() if found}


@pytest.fixture
def scans(case):
    """Seeded predictions of four classes whose logits are `sharpness` times too sure."""

    def scans(size, split="test", sharpness=1.0, seed=0):
        random, classes = np.random.default_rng(seed), OCT_CLASSES[:4]
        logits = 2 * random.normal(size=(size, 4)) + [1, 1, 0, -4]
        truth = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
        probabilities = softmax(sharpness * logits, axis=1)
        cases = [
            case(
                classes[label],
                classes[row.argmax()].replace("NORMAL", ""),
                split=split,
                probabilities=dict(zip(classes, row, strict=True)),
                logits=dict(zip(classes, sharpness * scores, strict=True)),
            )
            for label, row, scores in zip(truth, probabilities, logits, strict=True)
        ]
        return cases, truth, probabilities

    return scans


def test_oct_figures_match_scikit_learn(scans, measure):
    cases, truth, probabilities = scans(200)
    called, found = probabilities.argmax(axis=1), measure(*cases)
    assert 0 < np.bincount(truth)[3] < 10
    top_two = (probabilities.argsort(axis=1)[:, -2:] == truth[:, None]).any(axis=1)
    expected = {
        "accuracy": sk.accuracy_score(truth, called),
        "macro_f1": sk.f1_score(truth, called, average="macro"),
        "macro_f1_common": sk.f1_score(truth, called, average="macro", labels=[0, 1, 2]),
        "weighted_f1": sk.f1_score(truth, called, average="weighted"),
        "macro_precision": sk.precision_score(truth, called, average="macro", zero_division=0),
        "macro_recall": sk.balanced_accuracy_score(truth, called),
        "macro_auc": sk.roc_auc_score(truth, probabilities, multi_class="ovr"),
        "top_2_recall": np.mean([top_two[truth == k].mean() for k in range(4)]),
    }
    assert {name: found["overall"][name].value for name in expected} == pytest.approx(expected)
    matrix = [[row.get(code, 0) for code in OCT_CLASSES[:4]] for row in found["confusion"].values()]
    assert matrix == sk.confusion_matrix(truth, called).tolist()


def test_what_the_clinic_feels(case, measure):
    found = measure(
        case("NORMAL"),
        case("NORMAL", flag="uncertain"),
        case("NORMAL", "RAO"),
        case("DR"),
        case("DR", flag="unfamiliar"),
        case("OTHER"),
        case("AMD", "AMD.wet", detail="CNV"),
        case("AMD", "AMD.dry", detail="CNV"),
        case("AMD", "AMD.dry", detail="DRUSEN"),
        case("RAO", "DR"),
        case("RAO", "DR", flag="uncertain"),
    )
    assert counts(found["clinic"]) == {
        "diseased_cleared": (2, 8),
        "unlisted_cleared": (1, 1),
        "diseased_noticed": (6, 8),
        "normal_cleared": (1, 3),
        "normal_referred": (1, 3),
        "normal_emergency": (1, 3),
        "wet_urgent": (1, 2),
        "dry_lower": (1, 1),
        "under_referred": (4, 8),
        "emergency_missed": (1, 2),
        "urgent": (2, 11),
        "flagged": (3, 11),
        "workload": (8, 11),
        "ungradable": (0, 11),
    }
    assert found["urgency"]["observation"] == {"cleared": 1, "review": 1, "emergency": 1}
    assert found["urgency"]["urgent"] == {"routine": 1, "urgent": 1}


def test_an_ungradable_capture_counts_against_the_model(case, measure):
    found = measure(
        case("NORMAL"),
        case("NORMAL", retake="blurred"),
        case("AMD", "AMD.dry", detail="DRUSEN"),
        case("AMD", retake="blank", detail="DRUSEN"),
    )
    clinic, amd = counts(found["clinic"]), found["classes"]["AMD"]
    assert (clinic["normal_cleared"], clinic["dry_lower"], clinic["ungradable"]) == ((1, 2), (1, 2), (2, 4))
    assert (found["overall"]["accuracy"].value, found["overall"]["top_3_recall"].value) == (0.5, 0.5)
    assert (amd["recall"].value, amd["auc"].value, amd["auc_gradable"].value) == (0.5, 0.75, 1)
    assert found["confusion"]["AMD"] == {"AMD": 1, "ungradable": 1}


def test_moving_the_threshold_trades_misses_for_workload_but_never_lifts_another_flag(case, measure):
    sweep = measure(
        case("DR", flag="uncertain", probabilities={"NORMAL": 0.7, "DR": 0.3}),
        case("DR", flag="unfamiliar"),
        case("NORMAL"),
    )["sweep"]
    points = {point["threshold"]: (point["diseased_cleared"].count, point["workload"].count) for point in sweep}
    assert (points[0.01], points[0.1], points[0.5]) == ((0, 3), (0, 2), (1, 1))


def test_a_photo_counts_only_for_what_was_assessed(case, measure):
    def photo(labels, calls, assessed="all", **more):
        return case(labels, calls, modality="fundus", columns={"assessed": assessed}, **more)

    found = measure(
        photo("", "SG", assessed="DR"),
        photo("DR", "", assessed="DR", detail="DR grade 1"),
        photo("NORMAL", ""),
        photo("DR;SG", "DR;SG"),
        photo("DR;EMM", "DR"),
        photo("", "DR", assessed=""),
    )
    clinic = counts(found["clinic"])
    assert (clinic["diseased_cleared"], clinic["listed_cleared"]) == ((1, 3), (0, 2))
    assert (clinic["normal_cleared"], clinic["negative_cleared"]) == ((1, 1), (0, 1))
    assert counts(found["classes"]["SG"])["precision"] == (1, 1)
    assert counts(found["classes"]["DR"])["specificity"] == (2, 2)
    assert counts(found["overall"])["exact_match_several"] == (1, 2)


def test_landmarks_and_lesions_are_compared_in_the_files_own_pixels(case, measure, tmp_path):
    disc, lesions = np.zeros((2, 400, 600), np.uint8)
    cv2.circle(disc, (100, 200), 40, 128, cv2.FILLED)
    lesions[20:30, 20:30], lesions[60:70, 60:70], lesions[90:99, 90:99] = 4, 4 | 2, 8
    cv2.imwrite(str(tmp_path / "disc.png"), disc)
    cv2.imwrite(str(tmp_path / "lesions.png"), lesions)
    columns = {"disc_x": "100", "disc_y": "200", "fovea_x": "300", "fovea_y": "200", "lesions_annotated": "HE;IRH"}
    columns |= {"disc_mask": str(tmp_path / "disc.png"), "lesion_mask": str(tmp_path / "lesions.png")}
    boxes = [("HE", 10, 0.9), ("HE", 10, 0.8), ("HE", 30, 0.7), ("CWS", 45, 0.9)]

    def photo(fovea):
        reported = tuple(Lesion(kind, (at, at, at + 5, at + 5), score, "B2") for kind, at, score in boxes)
        one = case(
            "DR", "DR", modality="fundus", columns=columns, anatomy=Anatomy((50, 100), 40, fovea), lesions=reported
        )
        return replace(one, result=replace(one.result, reduction=2))

    found = measure(photo((169, 100)))
    assert found["anatomy"]["disc_dice"].value > 0.99
    average_precision = {lesion: one.value for lesion, one in found["lesions"].items()}
    assert average_precision == pytest.approx({"HE": (1 + 2 / 3) / 2, "IRH": 0, "mean": (1 + 2 / 3) / 4})
    ungradable = case("DR", modality="fundus", columns=columns, retake="blurred")
    assert counts(measure(photo((169, 100)), photo((171, 100)), ungradable)["anatomy"])["fovea_found"] == (1, 3)


def test_calibration_methods_are_fitted_on_val_alone(scans):
    test = scans(600, "test", sharpness=3)[0]

    def errors(val):
        compared = summarise(Cohort(test), Table.default(), calibration_methods(val + test).get("oct", {}))[
            "calibration"
        ]
        return {name: one.value for name, one in compared.items()}

    alike = errors(scans(900, "val", sharpness=3, seed=1)[0])
    assert max(alike["temperature"], alike["histogram"], alike["isotonic"]) < alike["uncalibrated"] / 2
    unlike = errors(scans(300, "val", sharpness=0.5, seed=1)[0])
    assert unlike["temperature"] > unlike["uncalibrated"]
    assert list(errors([])) == ["shipped"]


def test_splits_kinds_and_sources_are_reported_apart(case):
    drawn = case("DR", split="train", columns={"split": ""})
    cases = [case("DR", source="a"), case("DR", "DR", source="b"), case("DR", modality="uwf"), drawn]
    groups = cohorts(cases)
    assert list(groups) == [("all", "oct"), ("test", "oct"), ("test", "uwf")]
    sources = summarise(groups["test", "oct"], Table.default(), {})["by_source"]
    assert {name: found["clinic"]["diseased_cleared"].count for name, found in sources.items()} == {"a": 1, "b": 0}


def test_the_gallery_opens_with_silent_misses_then_confident_errors(case):
    cohort = Cohort(
        [
            case("DR", "DR"),
            case("DR", "AMD", probabilities={"AMD": 0.6, "DR": 0.4}),
            case("DR", "AMD", probabilities={"AMD": 0.99, "DR": 0.01}),
            case("DR", retake="blank"),
            case("DR", probabilities={"NORMAL": 0.8, "DR": 0.2}),
        ]
    )
    assert choose(cohort) == [(4, "Silent miss"), (2, "Error"), (1, "Error"), (3, "Ungradable"), (0, "Right")]
