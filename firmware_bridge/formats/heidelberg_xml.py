"""A Heidelberg XML export, as files side by side or as the spool packs them.

eyepy's reader is not used: it merges all series, and so both eyes, into one volume.
"""

import zipfile
from pathlib import Path
from xml.etree import ElementTree

from firmware_bridge.capture import Capture
from firmware_bridge.errors import NotForGradingError, UnreadableError
from firmware_bridge.formats import labels, picture
from firmware_bridge.formats.heyex_export import LARGEST_INDEX, picture_name
from firmware_bridge.formats.levels import Frame
from firmware_bridge.formats.signatures import HEYEX_PACK, HEYEX_PACK_INDEX, identify
from firmware_bridge.limits import check_pixels


def read(path: Path) -> list[Capture]:
    if identify(path) is not HEYEX_PACK:
        return _read(path.parent, path.name, path.stat().st_size)
    with zipfile.ZipFile(path) as archive:
        return _read(zipfile.Path(archive), HEYEX_PACK_INDEX, archive.getinfo(HEYEX_PACK_INDEX).file_size)


def _read(folder: Path | zipfile.Path, index: str, size: int) -> list[Capture]:
    if size > LARGEST_INDEX:
        raise UnreadableError(f"This XML file is over {LARGEST_INDEX // 1024**2} MB. Export one scan to a file.")
    root = ElementTree.fromstring((folder / index).read_bytes())
    scans = [
        (patient, series, images)
        for patient in root.iter("Patient")
        for series in patient.iter("Series")
        if (images := series.findall("Image/ImageType[Type='OCT']/.."))
    ]
    if not scans:
        raise NotForGradingError("This Heidelberg export holds no B-scans, so nothing in it is graded.")
    scans = [scan for scan in scans if not _is_elsewhere(scan[1])]
    if not scans:
        raise labels.not_the_macula()
    total = sum(len(images) for _, _, images in scans)
    check_pixels(total, 1, 1)
    captures: list[Capture] = []
    for patient, series, images in scans:
        frames = [_frame(folder, image, total) for image in images]
        eye = labels.eye(element.text for element in series.iter("Laterality"))
        scale = (images[0].findtext(f"OphthalmicAcquisitionContext/{name}") for name in ("ScaleY", "ScaleX"))
        patient_id = labels.patient_id(patient.findtext("PatientID"))
        captures.append(Capture(frames, len(captures), eye, "oct", labels.spacing(*scale), patient_id=patient_id))
    return captures


def _is_elsewhere(series: ElementTree.Element) -> bool:
    circle = series.find("Image/OphthalmicAcquisitionContext/Radius") is not None
    return circle or labels.names_another_place(f"{series.findtext('ExaminedStructure')} {series.findtext('Type')}")


def _frame(folder: Path | zipfile.Path, image: ElementTree.Element, total: int) -> Frame:
    source = folder / picture_name(image.findtext("ImageData/ExamURL") or "")
    if not (source.exists() and source.is_file()):
        raise UnreadableError("A B-scan of this Heidelberg export is missing. Keep the pictures beside the XML file.")
    with source.open("rb") as file:
        return picture.read_slice(file, total)
