"""The shipped bundle, on drawn pictures."""

import cv2
import numpy as np
import pytest
from matplotlib import cbook
from PIL import Image

from firmware_bridge.phantoms import oct as phantoms
from models.codes import OCT_CLASSES


@pytest.mark.parametrize(("kind", "codes"), [("normal", []), ("amd", ["AMD"]), ("oedema", ["DR"]), ("hole", ["MH"])])
def test_phantoms_are_graded_with_no_bypass(engine, kind, codes):
    reading = engine.read([phantoms.draw(kind)])
    assert (reading.modality, reading.retake) == ("oct", None)
    assert [finding.code for finding in reading.findings] == codes
    assert sum(reading.probabilities.values()) == pytest.approx(1, abs=1e-4)
    assert set(OCT_CLASSES) - set(reading.probabilities) == {"RRD"} <= set(reading.cannot_rule_out)


def test_layercam_points_at_the_hole(engine):
    scan = phantoms.draw("hole")
    reading = engine.read([scan])
    row, column = np.unravel_index(cv2.resize(reading.heat, scan.shape[::-1]).argmax(), scan.shape)
    assert abs(column - 256) < 80
    assert reading.retina[1] <= row <= reading.retina[3]


def test_a_marginal_scan_is_graded_and_flagged(engine):
    assert "low_quality" in [flag.name for flag in engine.read([phantoms.draw("faint")]).flags]


def blink(scan):
    scan[:, 190:] = scan[:60, 190:].repeat(6, axis=0)[: len(scan)]
    return scan


def page():
    paper = np.full((700, 500), 250, np.uint8)
    for line in range(300, 420, 18):
        cv2.putText(paper, "Please bring this letter to your next visit", (20, line), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 10)
    return paper


def portrait():
    return np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))


UNGRADABLE = {
    "black": lambda: np.zeros((496, 512), np.uint8),
    "white": lambda: np.full((496, 512, 3), 255, np.uint8),
    "dark": lambda: phantoms.draw("dark"),
    "blurred": lambda: cv2.GaussianBlur(phantoms.draw("normal"), (0, 0), 9),
    "blink": lambda: blink(phantoms.draw("normal")),
    "thumbnail": lambda: cv2.resize(phantoms.draw("normal"), (96, 64)),
    "one pixel": lambda: np.zeros((1, 1), np.uint8),
    "sideways": lambda: np.ascontiguousarray(phantoms.draw("normal").T),
    "upside down": lambda: np.ascontiguousarray(phantoms.draw("normal")[::-1]),
    "noise": lambda: np.random.default_rng(0).integers(0, 256, (400, 600), np.uint8),
    "colour noise": lambda: np.random.default_rng(0).integers(0, 256, (400, 600, 3), np.uint8),
    "letter": page,
    "portrait": portrait,
    "grey portrait": lambda: cv2.cvtColor(portrait(), cv2.COLOR_RGB2GRAY),
}


@pytest.mark.parametrize("picture", UNGRADABLE)
def test_what_is_not_a_usable_retina_is_never_graded(engine, picture):
    reading = engine.read([UNGRADABLE[picture]()])
    assert reading.retake
    assert not reading.probabilities


def test_a_volume_reports_progress_and_names_its_worst_slice(engine):
    heard = []
    frames = [phantoms.draw("normal", seed) for seed in range(5)] + [phantoms.draw("hole")]
    reading = engine.read(frames, progress=lambda done, total: heard.append((done, total)))
    assert heard == [(done, 6) for done in range(1, 7)]
    assert (reading.frame, reading.findings[0].code) == (5, "MH")
    assert reading.heat is not None
