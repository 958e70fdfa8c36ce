"""What a file is, by its content: cameras give files the wrong extension, or none."""

import re
from dataclasses import dataclass
from pathlib import Path, PurePath

from firmware_bridge.errors import BridgeError, NotForGradingError, UnreadableError

EXPORT = "Export the scan or photo as DICOM, JPEG, PNG or TIFF."
HEYEX_PACK_INDEX = "heyex-export.xml"
OVERSIZE_NOTE = b"\0retriage: too large\0"
"""Begins the note that is spooled in place of a file over the limit, so that the technician still hears of it."""


@dataclass(frozen=True)
class Format:
    name: str
    reader: str | None = None
    """A module of this package."""
    advice: str = EXPORT
    paperwork: bool = False
    """Cameras write such files beside their pictures."""

    def refusal(self) -> BridgeError:
        if self.paperwork:
            return NotForGradingError(f"This is {self.name}, which is never graded. {self.advice}")
        return UnreadableError(f"This is {self.name}, which cannot be read. {self.advice}")


JPEG = Format("JPEG file", "picture")
PNG = Format("PNG file", "picture")
TIFF = Format("TIFF file", "picture")
BMP = Format("BMP file", "picture")
WEBP = Format("WebP file", "picture")
DICOM = Format("DICOM file", "dicom")
VOL = Format("Heidelberg VOL file", "heidelberg_vol")
E2E = Format("Heidelberg E2E file", "heidelberg_e2e")
HEYEX_XML = Format("Heidelberg XML export", "heidelberg_xml")
HEYEX_PACK = Format("packed Heidelberg XML export", "heidelberg_xml")
EMPTY = Format("an empty file", advice="Export it again.")
TEXT = Format("a text file", paperwork=True)
UNKNOWN = Format("a file of an unknown format")

_TOPCON = "In the Topcon software, export the B-scans as DICOM, or as JPEG, PNG or TIFF pictures."

_SIGNATURES = (
    (rb".{128}DICM", DICOM),  # First, because a preamble may hold a TIFF header.
    (rb"\xff\xd8\xff", JPEG),
    (rb"\x89PNG", PNG),
    (rb"II\*\0.{4}CR\x02|FUJIFILMCCD-RAW", Format("a camera raw file")),
    (rb"II[*+]\0|MM\0[*+]", TIFF),
    (rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0", BMP),
    (rb"RIFF.{4}WEBP", WEBP),
    (rb"\x02\0[\0-\x10]\0|\x08\0[\0-\x70]\0|\0\x08\0[\0-\x70][A-Z]{2}", DICOM),
    (rb"HSF-OCT-|ep-v\d", VOL),  # eyepy signs the files that it writes with its own version.
    (rb"CMDb|E2EMultipleVolumeFile", E2E),
    (rb"PK\x03\x04.{26}" + re.escape(HEYEX_PACK_INDEX.encode()), HEYEX_PACK),
    (rb".{0,300}<HEDX[\s>]", HEYEX_XML),
    (re.escape(OVERSIZE_NOTE), Format("a file of more than 2 GB", advice="Export one scan to a file.")),
    (rb"FOCTFDS", Format("a Topcon FDS file", advice=_TOPCON)),
    (rb"FOCT", Format("a Topcon FDA file", advice=_TOPCON)),
    (rb"\xa5\xa7\xa5\xa7|\xff\xff\xff\xff.{0,12}FRAMEHEADER", Format("a Bioptigen OCT file")),
    (rb"%PDF", Format("a PDF document", paperwork=True)),
    (rb"PK\x03\x04.{26}(\[Content_Types|mimetype|_rels|docProps)", Format("an office document", paperwork=True)),
    (rb"\xd0\xcf\x11\xe0|\{\\rtf", Format("an office document", paperwork=True)),
    (rb"SQLite format 3|.{4}Standard (Jet|ACE) DB", Format("a database", paperwork=True)),
    (rb"PK\x03\x04", Format("a ZIP archive", advice="Unpack it first.")),
    (rb"\x1f\x8b|7z\xbc\xaf|Rar!", Format("a compressed archive", advice="Unpack it first.")),
    (rb"GIF8[79]a", Format("a GIF file")),
    (rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51", Format("a bare JPEG 2000 file")),
    (rb"\xff\x0a|\0\0\0\x0cJXL ", Format("a JPEG XL file")),
    (rb".{4}ftyp(hei[cx]|mif1)", Format("a HEIC file")),
    (rb".{4}ftypavi[fs]", Format("an AVIF file")),
    (rb".{4}ftypcrx", Format("a camera raw file")),
    (rb".{4}ftyp|RIFF.{4}AVI |\x1a\x45\xdf\xa3", Format("a video")),
    (rb"\xff\xfe|\xfe\xff|(?=.*[!-~])[^\0-\x08\x0e-\x1f]+\Z", TEXT),
)

_BY_EXTENSION = {
    ".img": Format("a Zeiss Cirrus IMG file", advice="Export the B-scans from the Cirrus as JPEG, PNG or TIFF."),
    ".oct": Format("an Optovue or Bioptigen OCT file"),
    ".sdb": Format("a Heidelberg database file", advice="Export the scan from HEYEX as E2E, XML, DICOM or a picture."),
}
"""Raw samples with no signature. The extension only words the refusal."""

_PICTURE_EXTENSIONS = (".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp", ".dcm", ".vol", ".e2e")


def telling_extension(name: str) -> str:
    """The extension, if `identify` takes note of it. Any other may be part of a patient's name."""
    extension = PurePath(name).suffix.lower()
    return extension if extension in (*_PICTURE_EXTENSIONS, *_BY_EXTENSION) else ""


def identify(path: Path) -> Format:
    with path.open("rb") as file:
        head = file.read(512)
    if not head:
        return EMPTY
    for pattern, form in _SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            # Text under a picture's name is a failed export, not a note beside one.
            if form is TEXT and path.suffix.lower() in _PICTURE_EXTENSIONS:
                return Format("text under a picture's name")
            return form
    return _BY_EXTENSION.get(path.suffix.lower(), UNKNOWN)
