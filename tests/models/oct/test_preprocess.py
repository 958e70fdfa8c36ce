import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from firmware_bridge.phantoms import oct as phantoms
from models.oct import quality
from models.oct.preprocess import HEIGHT, WIDTH, middle_rows, onto_frame, prepare


def likeness(first, second):
    """Correlation of two bands, give or take the few rows by which their centring may differ."""
    wide, narrow = (cv2.GaussianBlur(middle_rows(s.canvas, h), (0, 0), 1.5) for s, h in ((first, 104), (second, 96)))
    return cv2.matchTemplate(wide, narrow[:, 4:-4], cv2.TM_CCOEFF_NORMED).max()


def framed(scan, shade):
    page = cv2.copyMakeBorder(scan, 50, 70, 90, 40, cv2.BORDER_CONSTANT, value=shade)
    for place in ((5, 30), (5, 240), (200, len(page) - 20)):
        cv2.putText(page, "OD 6mm", place, cv2.FONT_HERSHEY_SIMPLEX, 0.6, 0 if shade > 127 else 255)
    return page


def localiser(side):
    mottle = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(side, side)), (0, 0), 3)
    picture = (120 + 15 * mottle / mottle.std()).astype(np.uint8)
    cv2.circle(picture, (side // 3, side // 2), side // 2, 60, 4)
    return picture


def wedged(scan):
    corners = np.array([[0, 0], [scan.shape[1], 0], [scan.shape[1], 60], [0, 10]])
    return cv2.fillPoly(scan.copy(), [corners], 255)


EXPORTS = {
    "rgb": lambda scan: np.dstack([scan] * 3),
    "black on white": lambda scan: 255 - scan,
    "half size": lambda scan: cv2.resize(scan, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA),
    "double size": lambda scan: cv2.resize(scan, None, fx=2, fy=2),
    "narrow window": lambda scan: scan // 2 + 20,
    "black frame": lambda scan: framed(scan, 0),
    "grey frame": lambda scan: framed(scan, 128),
    "white frame": lambda scan: framed(scan, 255),
    "black on white in a black frame": lambda scan: framed(255 - scan, 0),
    "localiser on the left": lambda scan: np.hstack([localiser(len(scan)), scan]),
    "localiser on the right": lambda scan: np.hstack([scan, localiser(len(scan))]),
    "localiser beside black on white": lambda scan: np.hstack([localiser(len(scan)), 255 - scan]),
    "white wedge": wedged,
}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("kind", ["normal", "hole"])
def test_every_export_gives_the_same_input_and_verdict(kind, export):
    scan = phantoms.draw(kind)
    prepared = prepare(EXPORTS[export](scan))
    assert likeness(prepare(scan), prepared) > 0.97
    assert quality.assess(prepared).score > quality.MARGINAL


def test_pixel_spacing_restores_the_proportions():
    scan = phantoms.draw("normal")
    squashed = cv2.resize(scan, None, fx=2, fy=1)
    assert likeness(prepare(scan), prepare(squashed, spacing=(0.006, 0.006))) > 0.97
    assert likeness(prepare(scan), prepare(squashed)) < 0.9


def test_a_tilted_retina_is_laid_flat():
    scan = phantoms.draw("normal")
    tilted = cv2.warpAffine(
        scan, np.array([[1, 0, 0], [0.3, 1, -77]]), scan.shape[::-1], borderMode=cv2.BORDER_REPLICATE
    )
    assert likeness(prepare(scan), prepare(tilted)) > 0.95
    assert len(prepare(tilted).band) == 96


@pytest.mark.parametrize("stretch", [1, 1.4, 2, 4])
def test_the_band_grows_to_hold_a_swollen_retina(stretch):
    scan = prepare(cv2.resize(phantoms.draw("oedema"), None, fx=1, fy=stretch))
    above = (HEIGHT - len(scan.band)) // 2 + 2
    assert scan.tissue.any()
    assert not scan.tissue[:above].any()


def test_a_map_of_the_canvas_lands_on_the_frames_own_pixels():
    page = framed(phantoms.draw("hole"), 128)
    scan = prepare(page)
    back = onto_frame(scan.canvas.astype(np.float32), scan.placement, page.shape, 1.0)
    retina = np.s_[170:280, 100:590]
    assert np.corrcoef(back[retina].ravel(), page[retina].ravel())[0, 1] > 0.95


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(32, 700), st.integers(32, 1400), st.integers(0, 255), st.integers(0, 255), st.integers(0, 99))
def test_any_picture_gives_a_canvas(rows, columns, ground, spread, seed):
    random = np.random.default_rng(seed)
    picture = np.full((rows, columns), ground, np.uint8)
    patch = picture[random.integers(rows) :, random.integers(columns) :]
    patch += random.integers(0, spread + 1, patch.shape, np.uint8)
    scan = prepare(picture)
    assert scan.canvas.shape == (HEIGHT, WIDTH)
    assert np.isfinite(quality.assess(scan).score)
