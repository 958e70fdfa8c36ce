import cv2
import numpy as np
import pytest

from firmware_bridge.phantoms import fundus
from models.iedss import fovea, gate, preliminary_screen
from models.iedss.view import FLAT, Photo, Window

NORMAL = fundus.draw("normal")


@pytest.mark.parametrize("scale", [0.11, 0.3, 0.5, 0.6, 1, 2.5])
def test_a_window_maps_back_to_the_photo_at_any_scale(scale):
    image = cv2.GaussianBlur(cv2.circle(np.zeros((900, 1200), np.uint8), (700, 400), 14, 255, -1), (0, 0), 3)
    window = Window.around((690.3, 407.7), 200 / scale, 200)
    moments = cv2.moments(window.cut(image))
    x, y = (moments[name] / moments["m00"] + 0.5 for name in ("m10", "m01"))
    assert window.to_photo(x, y) == pytest.approx((700.5, 400.5), abs=0.4)


def test_tint_lighting_and_blue_do_not_reach_the_networks():
    shaded = NORMAL * np.linspace(0.75, 1, len(NORMAL))[:, None, None] * (0.7, 1.1, 0)
    plain, other = (preliminary_screen.view(Photo.of(rgb.astype(np.uint8))).astype(int) for rgb in (NORMAL, shaded))
    assert np.abs(plain - other).mean() < 0.3 * np.abs(plain - FLAT).mean()


def test_the_papers_method_finds_the_dark_fovea():
    assert fovea.darkest(Photo.of(NORMAL), (520, 490), 140) == pytest.approx((474, 518), abs=20)


def test_the_gate_tells_the_cameras_apart():
    assert gate.field(NORMAL) == "fundus"
    assert gate.field(fundus.draw_ultrawide("normal", side=600)) == "uwf"


def test_the_gate_turns_other_pictures_away():
    from sklearn.datasets import load_sample_images

    noise = np.random.default_rng(0).integers(0, 256, (400, 400, 3), np.uint8)
    pages = [np.full((600, 800, 3), paper, np.uint8) for paper in ((250, 240, 200), (30, 40, 90), (255, 255, 255))]
    for page in pages:
        for line in range(12):
            cv2.putText(page, "Referral letter, page one of two", (30, 50 + 45 * line), 0, 1.2, (150, 20, 20), 2)
    for picture in (noise, noise * np.uint8((1, 1, 0)), *pages, *load_sample_images().images):
        assert gate.field(picture) is None
