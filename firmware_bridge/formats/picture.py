"""JPEG, PNG, TIFF, BMP and WebP."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
from PIL import BmpImagePlugin, ExifTags, Image, ImageOps, JpegImagePlugin, PngImagePlugin, TiffImagePlugin
from PIL import WebPImagePlugin as WebP

from firmware_bridge.capture import Capture
from firmware_bridge.errors import UnreadableError
from firmware_bridge.formats.completeness import is_complete
from firmware_bridge.formats.levels import Frame, check_jpeg_filled, eight_bits, group
from firmware_bridge.formats.signatures import BMP, JPEG, PNG, TIFF, WEBP, Format, identify
from firmware_bridge.limits import MAX_FRAME_PIXELS, check_pixels

SMALLEST_REDUCED_WIDTH = 2900
"""A large colour JPEG is decoded at reduced size, but no narrower. Halving an Optos photo erases microaneurysms."""

Image.MAX_IMAGE_PIXELS = MAX_FRAME_PIXELS  # Its own is lower.

_OPENERS: dict[Format, Callable[[IO[bytes]], Image.Image]] = {
    JPEG: JpegImagePlugin.JpegImageFile,
    PNG: PngImagePlugin.PngImageFile,
    TIFF: TiffImagePlugin.TiffImageFile,
    BMP: BmpImagePlugin.BmpImageFile,
    WEBP: WebP.WebPImageFile,
}


def read(path: Path) -> list[Capture]:
    form = identify(path)
    if form is JPEG and not is_complete(path):  # Zeros in place of its end would decode.
        raise UnreadableError("This JPEG file is cut short. Export it again.")
    if form is WEBP:
        check_pixels(1, *_webp_size(path))
    # Given a name, Pillow maps the file into memory, and scrambles a TIFF that is stored on its side.
    with path.open("rb") as file, _OPENERS[form](file) as image:
        pages = _pages(image)
        width = image.width
        if image.format == "JPEG" and image.mode == "RGB" and width >= 2 * SMALLEST_REDUCED_WIDTH:
            image.draft("RGB", (SMALLEST_REDUCED_WIDTH, 1))
        reduction = float(round(width / image.width))
        frames = eight_bits(_frames(image, pages, path))
    return [Capture(part, series, reduction=reduction) for series, part in enumerate(group(frames))]


def read_slice(file: IO[bytes], slices: int) -> Frame:
    """One B-scan of a volume that is stored as so many pictures."""
    with Image.open(file, formats=["TIFF", "BMP", "PNG", "JPEG"]) as image:
        check_pixels(slices, image.height, image.width)
        return eight_bits([_opaque(image)])[0]


def _webp_size(path: Path) -> tuple[int, int]:
    """From the first chunk's header. Pillow allocates the whole canvas merely to open the file."""
    with path.open("rb") as file:
        head = file.read(30)
    start, bits, stride, least = {b"VP8X": (24, 24, 24, 1), b"VP8L": (21, 14, 14, 1), b"VP8 ": (26, 14, 16, 0)}[
        head[12:16]
    ]
    packed = int.from_bytes(head[start:], "little")
    return (packed >> stride) % (1 << bits) + least, packed % (1 << bits) + least


def _pages(image: Image.Image) -> list[int]:
    """The pages other than thumbnails, within the limits, from the headers alone."""
    pages, samples = [], 0
    page = 0
    while True:
        check_pixels(page + 1, 1, 1)
        check_pixels(1, image.height, image.width)
        if not (isinstance(image, TiffImagePlugin.TiffImageFile) and image.tag_v2.get(254, 0) & 1):
            pages.append(page)
            samples += image.height * image.width * len(image.getbands())
            check_pixels(len(pages), image.height, image.width, samples // (len(pages) * image.height * image.width))
        if image.format != "TIFF":  # Seeking in an animation would decode it.
            count = getattr(image, "n_frames", 1)
            check_pixels(count, image.height, image.width, len(image.getbands()))
            return list(range(count))
        try:
            image.seek(page := page + 1)
        except EOFError:
            return pages or [0]


def _frames(image: Image.Image, pages: list[int], path: Path) -> Iterator[Frame]:
    for page in pages:
        image.seek(page)
        if _is_deep_colour(image):
            yield _deep_colour(image, page, path)
            continue
        if image.format == "JPEG":
            check_jpeg_filled(np.asarray(_corners(image)))
        image.load()
        turned = image.getexif().get(ExifTags.Base.Orientation, 1) != 1
        frame = _opaque(ImageOps.exif_transpose(image) if turned else image)
        if _is_deep_negative(image):
            frame = eight_bits([frame], inverted=True)[0]
        yield frame


def _corners(image: Image.Image) -> Image.Image:
    """The first and last 16 pixels, as two rows."""
    corners = Image.new(image.mode, (16, 2))
    corners.paste(image.crop((0, 0, 16, 1)), (0, 0))
    corners.paste(image.crop((image.width - 16, image.height - 1, image.width, image.height)), (0, 1))
    return corners


def _opaque(image: Image.Image) -> Frame:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.has_transparency_data:
        image = image.convert("RGBA")
        alpha = image.getchannel("A")
        if alpha.getextrema() not in ((0, 0), (255, 255)):  # All zero is an unused fourth byte.
            image = Image.composite(image, Image.new("RGBA", image.size), alpha)
    return np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))


def _is_deep_negative(image: Image.Image) -> bool:
    """Pillow undoes a TIFF's WhiteIsZero only up to 8 bits."""
    return isinstance(image, TiffImagePlugin.TiffImageFile) and image.tag_v2.get(262) == 0 and image.mode[0] == "I"


def _is_deep_colour(image: Image.Image) -> bool:
    if not image.mode.startswith(("RGB", "LA")):
        return False
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return bool(max(image.tag_v2.get(258, (8,))) > 8)
    return isinstance(image, PngImagePlugin.PngImageFile) and any(";16" in str(tile[3]) for tile in image.tile)


def _deep_colour(image: Image.Image, page: int, path: Path) -> Frame:
    """Pillow keeps only the high byte of 16-bit colour, which leaves a 12-bit picture nearly black."""
    import cv2

    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    frame = (
        cv2.imreadmulti(str(path), page, 1, flags=flags)[1][0]
        if image.format == "TIFF"
        else cv2.imread(str(path), flags)
    )
    return np.asarray(frame)[..., ::-1]
