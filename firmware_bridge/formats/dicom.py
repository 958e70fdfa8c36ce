"""DICOM, one frame at a time, so that a volume is never held at its full depth."""

import hashlib
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, Literal

from pydicom import uid
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import as_pixel_options

from firmware_bridge import sop_classes
from firmware_bridge.capture import Capture
from firmware_bridge.errors import NotForGradingError, UnreadableError
from firmware_bridge.formats import dicom_labels, labels
from firmware_bridge.formats.dicom_header import UNDEFINED_LENGTH, Header, read_header
from firmware_bridge.formats.levels import Frame, check_jpeg_filled, eight_bits, group
from firmware_bridge.limits import check_pixels

_BY_PILLOW = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit, uid.JPEG2000, uid.JPEG2000Lossless)
"""Pillow refuses a stream that is cut short, where GDCM returns what it has."""
_FRAME_STARTS = (b"\xff\xd8\xff", b"\xff\x4f\xff\x51", b"\0\0\0\x0cjP  ")  # JPEG and JPEG-LS, JPEG 2000, JP2


def read(path: Path) -> list[Capture]:
    with path.open("rb") as file:
        header = read_header(file)
        dataset = header.dataset
        dicom_labels.check_gradable(dataset, header.sop_class)
        if header.pixels is None:
            if uid.UID(header.sop_class).type == "SOP Class" and header.sop_class not in sop_classes.ACCEPTED:
                raise NotForGradingError(f"This is DICOM {uid.UID(header.sop_class).name}, which holds no picture.")
            raise UnreadableError("This DICOM file ends before its picture. Export it again.")
        options = _options(header, header.pixels)
        palette = options["photometric_interpretation"] == "PALETTE COLOR"
        frames = eight_bits(
            _frames(header, header.pixels, options),
            bits=None if palette else options["bits_stored"],
            inverted=options["photometric_interpretation"] == "MONOCHROME1",
        )
    if len(frames) < options["number_of_frames"]:
        raise UnreadableError(f"This DICOM file holds {len(frames)} of its {options['number_of_frames']} frames.")
    return _captures(header, frames)


def _options(header: Header, pixels: BinaryIO) -> dict[str, Any]:
    options = as_pixel_options(header.dataset, transfer_syntax_uid=header.syntax, pixel_keyword="PixelData")
    if header.vr:
        options["pixel_vr"] = header.vr
    options.setdefault("planar_configuration", 0)
    rows, columns, channels = options["rows"], options["columns"], options["samples_per_pixel"]
    check_pixels(options["number_of_frames"], rows, columns, channels)
    if header.is_cut_short():
        raise UnreadableError("This DICOM file is cut short. Export it again.")
    # Some exporters leave Number of Frames out, and pydicom would then read the first frame alone.
    if header.length == UNDEFINED_LENGTH:
        stored = _count_streams(header, pixels) if options["number_of_frames"] == 1 else 0
    else:
        samples = rows * columns * (2 if options["photometric_interpretation"] == "YBR_FULL_422" else channels)
        stored = header.length * 8 // (samples * options["bits_allocated"])
        if stored < options["number_of_frames"]:
            raise UnreadableError("This DICOM file has fewer pixels than its header says. Export it again.")
    options["number_of_frames"] = max(options["number_of_frames"], stored)
    check_pixels(options["number_of_frames"], rows, columns, channels)
    return options


def _count_streams(header: Header, pixels: BinaryIO) -> int:
    """A frame may span several fragments, except in RLE (PS3.5, A.4)."""
    start = pixels.tell()
    parse_basic_offsets(pixels)
    count = sum(
        header.syntax == uid.RLELossless or part.startswith(_FRAME_STARTS) for part in generate_fragments(pixels)
    )
    pixels.seek(start)
    return count


def _frames(header: Header, pixels: BinaryIO, options: dict[str, Any]) -> Iterator[Frame]:
    try:
        decoder = get_decoder(header.syntax)
    except NotImplementedError:
        decoder = None
    deep_lossy = header.syntax == uid.JPEGExtended12Bit and options["bits_stored"] > 8  # Only a GPL codec reads it.
    if decoder is None or not decoder.is_available or deep_lossy:
        name = header.syntax.name if header.syntax in uid.AllTransferSyntaxes else "a private transfer syntax"
        raise UnreadableError(f"This DICOM file uses {name}, which cannot be read. Export it uncompressed.")
    plugin = "pillow" if header.syntax in _BY_PILLOW else ""
    count = 0
    try:
        for frame, _ in decoder.iter_array(pixels, decoding_plugin=plugin, **options):
            check_pixels(count := count + 1, options["rows"], options["columns"], options["samples_per_pixel"])
            if header.syntax in (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit):
                check_jpeg_filled(frame)
            if options["photometric_interpretation"] == "PALETTE COLOR":
                frame = apply_color_lut(frame, header.dataset)[..., :3]
            yield frame
    except RuntimeError as error:
        if header.syntax in uid.JPEG2000TransferSyntaxes and "zeiss" in str(header.dataset.get("Manufacturer")).lower():
            raise UnreadableError(
                "Zeiss Cirrus scrambles the JPEG 2000 in its DICOM files. Export the B-scans as JPEG, PNG or TIFF."
            ) from error
        raise


def _captures(header: Header, frames: list[Frame]) -> list[Capture]:
    dataset = header.dataset
    modality: Literal["oct", "uwf"] | None = None
    if header.sop_class == sop_classes.TOMOGRAPHY:
        modality = "oct"
    elif header.sop_class in sop_classes.WIDE_FIELD:
        modality = "uwf"
    stacks: dict[tuple[str, ...], list[int]] = {}
    for index in range(len(frames)):
        if not dicom_labels.is_circle(dataset, index):
            stacks.setdefault(dicom_labels.stack(dataset, index), []).append(index)
    if not stacks:
        raise labels.not_the_macula()
    captures: list[Capture] = []
    for indices in stacks.values():
        members = [frames[index] for index in indices]
        for part in [members] if modality == "oct" else group(members):
            eye, spacing = dicom_labels.eye(dataset, indices[0]), dicom_labels.spacing(dataset, indices[0])
            patient = labels.patient_id(dataset.get("PatientID"))
            instance = _instance(dataset.get("SOPInstanceUID"), part, patient, eye)
            captures.append(Capture(part, len(captures), eye, modality, spacing, patient_id=patient, instance=instance))
    return captures


def _instance(name: object, frames: list[Frame], *header: object) -> str | None:
    """The UID alone will not do: some cameras repeat one, or keep it when the patient or the eye is corrected."""
    if not name:
        return None
    checksums = [zlib.crc32(frame.data) for frame in frames]
    return hashlib.sha256(repr((str(name), *header, *checksums)).encode()).hexdigest()
