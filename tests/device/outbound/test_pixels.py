from dataclasses import replace
from datetime import datetime

import cv2
import numpy as np
import pytest
from PIL import Image

from device.outbound import lettering, pixels
from device.result import Result
from device.store.images import Images
from device.visit import Stored
from firmware_bridge.phantoms import fundus
from firmware_bridge.phantoms import oct as scans
from models.oct.valid_region import Box
from models.reading import Anatomy, Finding, Reading
from tests.device.outbound.writing import BLACK, WHITE, YELLOW, write
from tools.dataset import read_manifest

SCAN = Reading("oct", retina=(0, 120, 512, 240))
NAMES = ("Okonkwo Adaeze", "SMITH^JOHN 1950", "Li Wei", "ID 4471-0932")


@pytest.fixture
def prepare(tmp_path):
    def run(frames, reading=SCAN, status="graded"):
        Images(tmp_path).save("a" * 32, frames, reading)
        result = Result(status, "", reading, frames=len(frames))
        return pixels.prepare(Images(tmp_path), Stored("a" * 32, "b" * 32, result, datetime.now()))

    return run


def test_a_volume_sends_its_worst_slice_its_gradable_neighbours_and_the_overlay(prepare):
    frames = [scans.draw("normal", seed) for seed in range(6)]
    reading = replace(SCAN, frame=1, frame_scores=(0.1, 0.9, None, 0.1, 0.1, 0.1), heat=np.eye(8, dtype=np.float32))
    record, blob = prepare(frames, reading)
    assert [(one.frame, one.overlay) for one in record.pictures] == [(1, False), (1, True), (0, False), (3, False)]
    first = cv2.imdecode(np.frombuffer(blob[: record.pictures[0].size], np.uint8), cv2.IMREAD_GRAYSCALE)
    assert cv2.PSNR(first, frames[1][90:270]) > 35
    assert prepare(frames, reading) == (record, blob)


def test_what_is_not_known_to_be_a_retina_or_is_covered_in_text_is_withheld(prepare):
    covered = scans.draw("normal")
    assert prepare([covered], Reading("oct", "blurred"), "ungradable")[0].pictures == ()
    for top in range(100, 260, 30):
        covered, _ = write(covered, "Okonkwo Adaeze, born 1950, of 12 Hill Road", (10, top), 22)
    assert prepare([covered, scans.draw("normal")])[0].pictures == ()


@pytest.mark.parametrize(
    ("code", "anatomy", "sent"),
    [("OTHER", None, False), ("RMO", None, True), ("OTHER", Anatomy((150, 100), 26, (90, 104)), True)],
)
def test_a_photo_leaves_only_with_a_disc_or_a_named_disease(prepare, code, anatomy, sent):
    photo = fundus.draw("normal")
    reading = Reading("fundus", findings=(Finding(code, 0.9),), anatomy=anatomy, retina=(0, 0, *photo.shape[1::-1]))
    assert bool(prepare([photo], reading)[0].pictures) == sent


@pytest.mark.parametrize("face", ["pillow", "opencv"])
@pytest.mark.parametrize(("size", "ink"), [(12, WHITE), (16, YELLOW), (24, BLACK), (40, WHITE), (70, WHITE)])
def test_text_over_the_retina_is_painted_out(size, ink, face):
    for picture, modality in ((scans.draw("amd"), "oct"), (fundus.draw("dr"), "fundus")):
        height, width = picture.shape[:2]
        marked, letters = write(picture, "Okonkwo Ada", (width // 8, height // 2 - 10), size, ink, face)
        stencil = pixels.Stencil(marked, Reading(modality), Box(0, 0, width, height))
        assert letters.any()
        assert {tuple(pixel) for pixel in stencil.cut(marked)[letters]} <= {pixels.PAINT, BLACK}


@pytest.mark.parametrize("size", [10, 12, 14])
def test_small_black_print_on_the_vitreous_is_painted_out(size):
    speckle = np.random.default_rng(0).normal(24, 12, (128, 512)).clip(0).astype(np.uint8)
    marked, letters = write(speckle, "SMITH^JOHN 1950", (60, 50), size, BLACK)
    stencil = pixels.Stencil(marked, Reading("oct"), Box(0, 0, 512, 128))
    assert {tuple(pixel) for pixel in stencil.cut(marked)[letters]} == {pixels.PAINT}
    assert not lettering.find(speckle, scan=True).any()


def test_a_tall_picture_is_searched_in_strips_with_no_seam(monkeypatch):
    photo, _ = write(fundus.draw("dr"), "Okonkwo Ada", (100, lettering.STRIP - 10), 20)
    in_strips = lettering._scores(photo)
    monkeypatch.setattr(lettering, "STRIP", 8 * len(photo))
    np.testing.assert_allclose(in_strips, lettering._scores(photo), atol=1e-4)


def test_a_photos_corners_are_blanked_even_of_text_too_faint_to_find():
    photo = fundus.draw("normal")
    height, width = photo.shape[:2]
    marked, _ = write(photo, "Li Wei", (4, 4), 14, (20, 20, 20))
    kept = pixels.Stencil(marked, Reading("fundus"), Box(0, 0, width, height)).cut(marked)
    assert (marked[:24, :50].max() > 10, kept[:24, :50].max()) == (True, 0)
    middle = np.s_[height // 4 : -height // 4, width // 4 : -width // 4]
    assert (kept[middle] == photo[middle]).all()


@pytest.mark.parametrize("kind", ["oct", "fundus"])
def test_names_are_found_on_real_images_and_lesions_are_left_alone(data, kind):
    random, count = np.random.default_rng(0), 100
    examples = [example for example in read_manifest(data / kind / "manifest.csv") if example.split == "test"]
    scan, hidden, black, grey, painted = kind == "oct", 0, 0, 0, 0
    for index in random.choice(len(examples), count, replace=False):
        picture = np.asarray(Image.open(examples[index].path).convert("RGB"))
        height, width = picture.shape[:2]
        # Real scans have a lettered icon in a corner.
        painted += lettering.find(picture, scan)[height // 8 : -height // 3 if scan else None].any()
        at = int(random.uniform(0.05, 0.4) * width), int(random.uniform(0.25, 0.65) * height)
        size, ink = int(random.choice([10, 12, 14, 18, 24, 32, 48])), random.choice([WHITE, WHITE, YELLOW, (200,) * 3])
        name, face = random.choice(NAMES), random.choice(["pillow", "opencv"])
        hidden += is_hidden(*write(picture, name, at, size, ink, face), scan)
        black += is_hidden(*write(picture, name, at, size, BLACK, face), scan)
        grey += is_hidden(*write(picture, name, at, size, (128,) * 3, face), scan)
    print(f"{kind}, of {count}: {hidden} light, {black} black and {grey} grey names hidden; {painted} clean painted")
    assert grey >= 0.8 * count
    assert (hidden >= 0.95 * count, black >= 0.95 * count, painted <= 0.1 * count) == (True, True, True)


def is_hidden(marked, letters, scan):
    saved = cv2.imdecode(cv2.imencode(".jpg", marked, [cv2.IMWRITE_JPEG_QUALITY, 90])[1], cv2.IMREAD_COLOR)
    return lettering.find(saved, scan)[letters].all()
