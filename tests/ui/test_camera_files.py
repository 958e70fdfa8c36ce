"""From a camera's file to `screen`'s line, with the shipped models."""

import csv
import json
import subprocess

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from pydicom import uid

from device.grading import grade
from device.service import RETRIAGE
from device.triage import Table
from firmware_bridge import formats
from firmware_bridge.capture import Capture
from firmware_bridge.phantoms.oct import draw
from tests.firmware_bridge.samples import both_eyes, compressed, dataset, dicom, encoded, pages


@pytest.fixture
def results(engine, tmp_path):
    def run(content):
        (tmp_path / "export").write_bytes(content)
        return [grade(capture, engine, Table.default()) for capture in formats.read(tmp_path / "export")]

    return run


def verdict(result):
    return result.status, [finding.code for finding in result.reading.findings]


def real(data, kind, **wanted):
    with (data / kind / "manifest.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if wanted.items() <= row.items()]
    return [data / kind / row["path"] for row in rows]


def pixels(path, mode="L"):
    return np.asarray(Image.open(path).convert(mode))


@pytest.fixture(scope="module", params=["phantom", "NORMAL", "AMD", "DR", "MH"])
def scan(request, engine):
    """A scan that the models are sure of, since a borderline one may change its class for any reason."""
    if request.param == "phantom":
        return draw("amd")
    for path in real(request.getfixturevalue("data"), "oct", split="val", label=request.param):
        if engine.read([pixels(path)]).probabilities.get(request.param, 0) > 0.95:
            return pixels(path)
    pytest.fail("the models are sure of no such scan")


def lettered(frame, lines, at, fill):
    image = Image.fromarray(frame)
    ImageDraw.Draw(image).multiline_text(at, lines, fill, ImageFont.load_default(16))
    return np.asarray(image)


def framed(frame, shade):
    page = np.pad(frame, ((60, 70), (40, 40)), constant_values=shade)
    page = lettered(page, "DOE, Jane  1950-01-01\nOD  Macula line", (40, 8), 255 - shade)
    return lettered(page, "Q: 28  ART 100  2026-03-01 10:15", (40, len(page) - 45), 255 - shade)


def beside_localiser(frame):
    side = len(frame)
    down, across = np.mgrid[:side, :side] / side
    infrared = 150 - 160 * ((down - 0.5) ** 2 + (across - 0.5) ** 2) + np.random.default_rng(0).normal(0, 6, down.shape)
    infrared = np.dstack([infrared.clip(0, 255).astype(np.uint8)] * 3)
    cv2.circle(infrared, (side * 9 // 10, side // 2), side // 10, (60,) * 3, -1)
    for reach in (0.25, 0.4):
        axes = side * 7 // 10, int(side * reach)
        cv2.ellipse(infrared, (side // 5, side // 2), axes, 0, -90, 90, (50,) * 3, 4)
    cv2.arrowedLine(infrared, (10, side // 2), (side - 10, side // 2), (0, 255, 0), 2, tipLength=0.02)
    page = np.pad(np.hstack([infrared, np.dstack([frame] * 3)]), ((0, 100), (0, 0), (0, 0)))
    return lettered(page, "01/03/2026, OD\nIR&OCT 30° ART [HS] ART(9) Q: 28", (10, side + 20), (255,) * 3)


def sideways(frame):
    exif = Image.Exif()
    exif[0x0112] = 6
    return encoded(np.rot90(frame), "JPEG", quality=95, exif=exif)


def scaled(frame, factor):
    method = cv2.INTER_AREA if factor < 1 else cv2.INTER_CUBIC
    return cv2.resize(frame, None, fx=factor, fy=factor, interpolation=method)


VARIANTS = {
    "RGBA": lambda frame: encoded(Image.fromarray(frame).convert("RGBA")),
    "palette": lambda frame: encoded(Image.fromarray(frame).convert("P")),
    "12 bits": lambda frame: encoded(frame.astype(np.uint16) << 4, "TIFF"),
    "MONOCHROME1": lambda frame: dicom(dataset([255 - frame], PhotometricInterpretation="MONOCHROME1")),
    "EXIF-rotated JPEG": sideways,
    "black on white": lambda frame: encoded(255 - frame),
    "black border": lambda frame: encoded(framed(frame, 0)),
    "white border": lambda frame: encoded(framed(frame, 255)),
    "half size": lambda frame: encoded(scaled(frame, 0.5)),
    "double size": lambda frame: encoded(scaled(frame, 2), compress_level=1),
    "localiser": lambda frame: encoded(beside_localiser(frame), compress_level=1),
}


def test_one_scan_has_one_verdict_however_it_is_exported(results, scan):
    [plain] = results(encoded(scan))
    assert plain.status == "graded"
    verdicts = {name: verdict(*results(export(scan))) for name, export in VARIANTS.items()}
    assert verdicts == dict.fromkeys(VARIANTS, verdict(plain))


def test_spacing_undoes_a_stretch(results, scan):
    plain, stretched = (
        results(dicom(dataset([np.repeat(scan, times, axis=1)], PixelSpacing=[0.0039, 0.012 / times])))[0]
        for times in (1, 3)
    )
    assert verdict(stretched) == verdict(plain) != ("ungradable", [])


def test_one_photo_as_rgb_and_as_jpeg_ybr(results, data):
    photo = pixels(real(data, "fundus", split="val", labels="NORMAL")[0], "RGB")
    [plain], [jpeg], [half] = map(
        results, (dicom(dataset([photo])), dicom(compressed([photo])), encoded(scaled(photo, 0.5)))
    )
    assert plain.reading.modality == jpeg.reading.modality == "fundus"
    assert verdict(jpeg) == verdict(plain)
    assert half.reading.retake == plain.reading.retake


@pytest.mark.parametrize("label", ["NORMAL", "AMD"])
def test_a_real_volume_as_multi_frame_dicom(results, data, label):
    slices = [pixels(path) for path in real(data, "oct", split="volume", label=label)]
    [result] = results(dicom(dataset(slices)))
    assert verdict(result) == ("graded", [] if label == "NORMAL" else [label])


def test_a_hundred_normal_slices_add_up_to_no_referral(results, data):
    slices = [pixels(path) for path in real(data, "oct", split="volume", label="NORMAL")]
    [result] = results(pages([*slices, *map(np.fliplr, slices), *slices[:2]]))
    assert result.urgency == "observation"


@pytest.mark.parametrize("lesion", [[0], [23], [11, 12]], ids=["first", "last", "adjacent"])
def test_a_small_lesion_in_a_volume_is_found_and_named(engine, lesion):
    slices, progress = [draw("normal")] * 24, []
    for index in lesion:
        slices[index] = draw("hole")
    result = grade(Capture(slices), engine, Table.default(), lambda done, total: progress.append((done, total)))
    assert (result.status, result.cleared, result.reading.frame in lesion) == ("graded", False, True)
    assert len(lesion) == 1 or result.reading.findings
    assert progress == sorted(progress)
    assert progress[0][0] < progress[-1][0] == progress[-1][1] == 24


def not_retinas():
    generator = np.random.default_rng(0)
    text = "\n".join(["Dear colleague, thank you for seeing this patient at the clinic."] * 22)
    screenshot = np.full((600, 900, 3), 235, np.uint8)
    screenshot[:50], screenshot[:, :160], screenshot[250:330, 200:850] = (30, 90, 170), (45, 45, 50), (90, 90, 90)
    landscape = np.zeros((480, 640, 3), np.uint8)
    landscape[:250], landscape[250:] = (110, 160, 230), (70, 120, 40)
    cv2.circle(landscape, (480, 90), 40, (255, 240, 180), -1)
    return {
        "document": lettered(np.full((700, 560), 255, np.uint8), text, (30, 40), 0),
        "terminal": lettered(np.zeros((480, 640), np.uint8), "\n".join(text.split("\n")[:4]), (10, 200), 220),
        "screenshot": lettered(screenshot, text, (200, 70), (0, 0, 0)),
        "landscape": cv2.add(landscape, generator.integers(0, 25, landscape.shape, np.uint8)),
        "grey noise": generator.integers(0, 256, (496, 512), np.uint8),
        "colour noise": generator.integers(0, 256, (496, 512, 3), np.uint8),
        "black": np.zeros((496, 512), np.uint8),
        "white": np.full((496, 512, 3), 255, np.uint8),
        "very dark": draw("normal") // 32,
    }


def test_what_is_no_retina_is_never_graded(results):
    pictures = not_retinas()
    for wrap in (encoded, lambda frame: dicom(dataset([frame] * (1 if frame.ndim == 3 else 3)))):
        statuses = {name: results(wrap(frame))[0].status for name, frame in pictures.items()}
        assert statuses == dict.fromkeys(pictures, "ungradable")


def test_screen_gives_a_line_for_each_capture_and_each_bad_file(tmp_path):
    normal, jpeg = draw("normal"), encoded(draw("normal"), "JPEG")
    files = {
        "a-both-eyes": dicom(both_eyes([normal] * 2, [draw("hole")] * 2)),
        "b-cut.jpg": jpeg[: len(jpeg) // 2],
        "c-cut.dcm": dicom(compressed([normal], uid.JPEG2000Lossless, lambda stream: stream[:9000])),
        "d-black.png": encoded(0 * normal),
        "e-jpeg.png": jpeg,
        "f-report.pdf": b"%PDF-1.7\n",
    }
    (folder := tmp_path / "exports").mkdir()
    for name, content in files.items():
        (folder / name).write_bytes(content)
    command = [*RETRIAGE, "screen", "--json", folder]
    done = subprocess.run(command, capture_output=True, text=True)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(line["status"], line["eye"], line["urgency"] is None) for line in lines] == [
        *(("graded", "R", False), ("graded", "L", False)),
        *[("unreadable", None, True)] * 2,
        *(("ungradable", None, True), ("graded", None, False), ("ungradable", None, True)),
    ]
    assert (done.returncode, lines[0]["findings"], bool(lines[1]["findings"])) == (1, [], True)
