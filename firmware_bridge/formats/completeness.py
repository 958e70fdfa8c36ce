"""Whether a file that is being written holds all that its header promises. No pixel is decoded."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

from firmware_bridge import sop_classes
from firmware_bridge.formats import signatures
from firmware_bridge.formats.heyex_export import companions
from firmware_bridge.limits import MAX_FRAMES

_TAIL = 4096
_SHORTEST = 256
"""A DICOM preamble and the start of its header."""
_MOST_STRAY_BYTES = 4096
"""Between a JPEG's segments. Some cameras leave a few, and decoders pass over them."""


def is_complete(path: Path) -> bool:
    """True also where a format gives no way to tell. Its reader then refuses what is cut short."""
    form = signatures.identify(path)
    if form is signatures.HEYEX_XML:
        pictures = [picture for picture in companions(path) if picture.suffix.lower() != ".xml"]
        return bool(pictures) and all(picture.is_file() and is_complete(picture) for picture in pictures)
    with path.open("rb") as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        try:
            return _is_complete(form, file, size)
        except Exception:  # A header that stops halfway fails in any number of ways.
            return False


def ends_in_zeros(path: Path) -> bool:
    """Windows reserves a file's full size before it copies the content. A black border looks the same."""
    with path.open("rb") as file:
        return not any(_tail(file))


def _is_complete(form: signatures.Format, file: BinaryIO, size: int) -> bool:
    head = file.read(_SHORTEST)
    match form:
        case signatures.JPEG:
            return _jpeg(file)
        case signatures.PNG:
            return b"IEND\xaeB`\x82" in _tail(file)
        case signatures.BMP:
            return size >= int.from_bytes(head[2:6], "little")
        case signatures.WEBP:
            return size >= 8 + int.from_bytes(head[4:8], "little")
        case signatures.TIFF:
            return _tiff(file, size)
        case signatures.DICOM:
            return _dicom(file)
        case signatures.VOL:
            return _vol(file, size, head)
        case signatures.E2E:
            return _e2e(file, size, int.from_bytes(head[76:80], "little"))
        case signatures.UNKNOWN:
            return size >= _SHORTEST and any(head)
    return size >= 16  # Too short a start can pass for text.


def _tail(file: BinaryIO) -> bytes:
    file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL))
    return file.read()


def _jpeg(file: BinaryIO) -> bool:
    """An end marker after the start of scan. One before it belongs to a thumbnail."""
    file.seek(2)
    strays = 0
    while not (segment := file.read(4)).startswith(b"\xff\xda"):
        if len(segment) < 4 or strays > _MOST_STRAY_BYTES:
            return False
        if segment[0] == 0xFF and segment[1] not in (0, 0xFF):
            file.seek(int.from_bytes(segment[2:], "big") - 2, os.SEEK_CUR)
        else:
            strays += 1
            file.seek(-3, os.SEEK_CUR)
    last = b""
    while block := file.read(1 << 20):
        if b"\xff\xd9" in last + block:
            return True
        last = block[-1:]
    return False


def _tiff(file: BinaryIO, size: int) -> bool:
    from PIL.TiffImagePlugin import TiffImageFile

    file.seek(0)
    image = TiffImageFile(file)
    for page in range(1, MAX_FRAMES + 2):
        tags = image.tag_v2
        starts, lengths = (tags[273], tags[279]) if 273 in tags else (tags[324], tags[325])  # Strips, or tiles.
        if any(start + length > size for start, length in zip(starts, lengths, strict=True)):
            return False
        try:
            image.seek(page)
        except EOFError:
            break
    return True


def _dicom(file: BinaryIO) -> bool:
    from firmware_bridge.formats.dicom_header import read_header

    file.seek(0)
    if b"1.2.840.10008.1.2.1.99" in file.read(1024):
        return True  # Deflated. Only the isolated decoder may inflate it.
    file.seek(0)
    header = read_header(file)
    return header.sop_class in sop_classes.NEVER_GRADED or not header.is_cut_short()


def _vol(file: BinaryIO, size: int, head: bytes) -> bool:
    columns, count, rows, localiser_columns, localiser_rows = struct.unpack_from("<12x3I24x2I", head)
    start = file.seek(2048 + localiser_columns * localiser_rows)
    (gap,) = struct.unpack("<12xI", file.read(16))
    return bool(size >= start + count * (gap + 4 * rows * columns))


def _e2e(file: BinaryIO, size: int, last_chunk: int) -> bool:
    """The last directory is there, and so is all that it lists."""
    file.seek(last_chunk)
    magic, entries = struct.unpack("<6s30xI12x", file.read(52))
    listed = struct.iter_unpack("<4xII32x", file.read(44 * min(entries, 1 << 16)))
    return bool(magic == b"MDbDir" and max(start + 60 + length for start, length in listed) <= size)
