import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image

from firmware_bridge.errors import UnreadableError
from tests.firmware_bridge.samples import colour, encoded, grey, pages

GREY, COLOUR = grey(), colour()
DEEP = GREY.astype(np.uint16)


def shuffled_palette():
    order = np.random.default_rng(0).permutation(256).astype(np.uint8)
    image = Image.fromarray(np.argsort(order).astype(np.uint8)[GREY])
    image.putpalette(np.repeat(order, 3).tobytes())
    return image


SAME = {
    "png": encoded(GREY),
    "bmp": encoded(GREY, "BMP"),
    "webp": encoded(GREY, "WEBP", lossless=True),
    "tiff, LZW": encoded(GREY, "TIFF", compression="tiff_lzw"),
    "rgb": encoded(np.dstack([GREY] * 3)),
    "rgba": encoded(Image.fromarray(GREY).convert("RGBA")),
    "rgba, unused alpha": encoded(np.dstack([GREY] * 3 + [0 * GREY])),
    "grey and alpha": encoded(Image.fromarray(GREY).convert("LA")),
    "palette": encoded(shuffled_palette()),
    "cmyk": encoded(Image.fromarray(GREY).convert("CMYK"), "TIFF"),
    "8 in 16": encoded(DEEP),
    "10 in 16": encoded(DEEP << 2),
    "12 in 16, shifted": encoded(DEEP << 4, "TIFF"),
    "12 in 16, stretched": encoded(np.rint(GREY * (4095 / 255)).astype(np.uint16)),
    "14 in 16": encoded(DEEP << 6),
    "16, shifted": encoded(DEEP << 8),
    "16, stretched": encoded(DEEP * 257, "TIFF"),
    "16, big-endian": encoded((DEEP * 257).astype(">u2"), "TIFF"),
    "16, white is zero": encoded(65535 - DEEP * 257, "TIFF").replace(
        b"\x06\x01\3\0\1\0\0\0\1\0", b"\x06\x01\3\0\1\0\0\0\0\0"
    ),
    "12 in 16, rgb png": cv2.imencode(".png", np.dstack([DEEP << 4] * 3))[1].tobytes(),
    "12 in 16, rgb tiff": cv2.imencode(".tif", np.dstack([DEEP << 4] * 3))[1].tobytes(),
    "32-bit integers": encoded(GREY.astype(np.int32), "TIFF"),
    "floats": encoded(GREY.astype(np.float32) / 255, "TIFF"),
}


@pytest.mark.parametrize("name", SAME)
def test_every_encoding_gives_the_original_pixels(read, name):
    [capture] = read(SAME[name])
    assert capture.frames[0].dtype == np.uint8
    np.testing.assert_array_equal(capture.frames, [GREY])


def test_deep_colour_keeps_its_channels(read):
    content = cv2.imencode(".png", COLOUR[..., ::-1].astype(np.uint16) << 4)[1].tobytes()
    np.testing.assert_array_equal(read(content)[0].frames[0], COLOUR)


@pytest.mark.parametrize("factor", [256, 257])
def test_a_dark_16_bit_frame_stays_dark(read, factor):
    assert read(encoded(DEEP // 24 * factor))[0].frames[0].max() == 10


@pytest.mark.parametrize("form", ["PNG", "TIFF", "WEBP", "JPEG"])
@pytest.mark.parametrize(("orientation", "turn"), [(2, np.fliplr), (3, np.flip), (6, np.rot90), (5, np.transpose)])
def test_exif_orientation_is_undone(read, form, orientation, turn):
    exif = Image.Exif()
    exif[0x0112] = orientation
    [frame] = read(encoded(turn(GREY), form, exif=exif, lossless=True, quality=100))[0].frames
    np.testing.assert_allclose(frame, GREY, atol=3)


def test_what_is_transparent_is_black(read):
    alpha = np.full_like(GREY, 255)
    alpha[-10:] = 0
    np.testing.assert_array_equal(read(encoded(np.dstack([GREY] * 3 + [alpha])))[0].frames[0], GREY * (alpha > 0))


def test_grey_pages_are_one_volume_on_one_scale(read):
    slices = [GREY // 8, GREY, grey(1)]
    [capture] = read(pages([frame.astype(np.uint16) << 4 for frame in slices]))
    np.testing.assert_array_equal(capture.frames, slices)


def test_colour_pages_are_separate_photos(read):
    assert [(len(one.frames), one.series) for one in read(pages([COLOUR, COLOUR[::-1]]))] == [(1, 0), (1, 1)]


def test_a_thumbnail_page_is_no_capture(read):
    thumbnail = Image.fromarray(GREY[::4, ::4])
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}
    [capture] = read(encoded(GREY, "TIFF", save_all=True, append_images=[thumbnail]))
    np.testing.assert_array_equal(capture.frames, [GREY])


def test_a_jpegs_preview_is_no_capture(read):
    content = encoded(COLOUR, "MPO", save_all=True, append_images=[Image.fromarray(COLOUR[::2, ::2])])
    assert [one.frames[0].shape for one in read(content)] == [COLOUR.shape]


@pytest.mark.parametrize(("columns", "reduction"), [(4000, 1), (6000, 2)])
def test_only_a_very_large_photo_is_reduced(read, columns, reduction):
    [capture] = read(encoded(colour(64, columns), "JPEG"))
    assert (capture.frames[0].shape, capture.reduction) == ((64 // reduction, columns // reduction, 3), reduction)


@pytest.mark.parametrize("form", ["JPEG", "PNG", "TIFF", "BMP", "WEBP"])
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_a_truncated_picture_is_unreadable(read, form, share):
    content = encoded(grey(rows=400), form)
    with pytest.raises(UnreadableError):
        read(content[: int(share * len(content))])


@pytest.mark.parametrize("frame", [grey(rows=400), colour(rows=400)])
@pytest.mark.parametrize("padding", [b"\xff\xd9", bytes(50_000)], ids=["end marker", "zeros"])
def test_a_truncated_jpeg_that_was_closed_or_padded_is_unreadable(read, frame, padding):
    content = encoded(frame, "JPEG")
    with pytest.raises(UnreadableError):
        read(content[: len(content) // 2] + padding)


@pytest.mark.parametrize("stray", [b"\0\0", b"\x12\xda\x34", b"\xff\0", b"\xff\xff"])
def test_stray_bytes_between_a_jpegs_segments_are_passed_over(read, stray):
    content = encoded(GREY, "JPEG")
    untidy = content.replace(b"\xff\xdb", stray + b"\xff\xdb", 1)
    np.testing.assert_array_equal(read(untidy)[0].frames, read(content)[0].frames)
    with pytest.raises(UnreadableError, match="cut short"):
        read(untidy[: len(untidy) // 2])


def test_a_volume_cut_at_a_page_is_unreadable(read):
    content = pages([grey(seed) for seed in range(4)])
    for kept in (1, 2, 3):
        with pytest.raises(UnreadableError):
            read(content[: len(content) // 4 * kept])


def test_a_picture_imports_no_other_reader(tmp_path):
    (tmp_path / "scan").write_bytes(encoded(COLOUR, "JPEG"))
    code = "import sys, pathlib, firmware_bridge.formats as f; f.read(pathlib.Path(sys.argv[1])); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, tmp_path / "scan"], text=True).split()
    assert "PIL" in modules
    assert not {"pydicom", "cv2", "eyepy", "pydantic"} & set(modules)
