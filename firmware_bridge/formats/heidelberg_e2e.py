"""Heidelberg E2E, indexed by eyepy. One file may hold several series, of either eye and of several patients."""

import math
import struct
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from firmware_bridge.capture import Capture
from firmware_bridge.errors import NotForGradingError, UnreadableError
from firmware_bridge.formats import labels
from firmware_bridge.formats.heidelberg import CIRCLE, displayed, require_eyepy
from firmware_bridge.limits import check_pixels

_PATIENT, _LATERALITY, _STRUCTURE, _PATTERN, _BSCAN_META, _IMAGE = 9, 11, 9005, 9006, 10004, 0x40000000
_CONTAINER_BYTES = 60
_IMAGE_HEADER = struct.Struct("<4xI4xII")
_BSCAN = 0x02200201
_MM_PER_DEGREE = 0.2896
"""In an eye of average length."""

_CODES = np.arange(1 << 16)
_DISPLAYED = displayed(np.ldexp(1 + (_CODES & 1023) / 1024, (_CODES >> 10) - 63), unscanned=1.99)
"""A sample is an unsigned float, with 6 bits of exponent and 10 of mantissa."""

_Slice = tuple[int, int, int]
"""Where a B-scan's samples start, its rows and its columns."""


def read(path: Path) -> list[Capture]:
    require_eyepy("E2E")
    from eyepy.io.he import HeE2eReader

    with HeE2eReader(path) as reader:
        file, size = reader.file_object, path.stat().st_size
        if not reader.series:
            raise UnreadableError("This E2E file has no index or scan metadata. Export it again from HEYEX.")
        last_chunk = struct.unpack("<76xI", file.read(80))[0]
        ends = (folder.start + _CONTAINER_BYTES + folder.size for folder in reader.file_hierarchy.all_folders)
        if max(ends) > size or last_chunk > max(folder.pos for folder in reader.file_hierarchy.all_folders):
            raise UnreadableError("This E2E file is cut short. Export it again from HEYEX.")
        scans = [(series, slices) for series in reader.series if (slices := _slices(series, file))]
        if not scans:
            raise NotForGradingError("This E2E file holds no B-scans, so nothing in it is graded.")
        scans = [(series, slices) for series, slices in scans if not _is_elsewhere(series)]
        if not scans:
            raise labels.not_the_macula()
        shapes = [(rows, columns) for _, slices in scans for _, rows, columns in slices]
        check_pixels(1, *max(shapes, key=math.prod))
        check_pixels(len(shapes), *(sum(side) // len(shapes) for side in zip(*shapes, strict=True)))
        return [_capture(number, series, slices, file) for number, (series, slices) in enumerate(scans)]


def _slices(series: Any, file: BinaryIO) -> list[_Slice]:
    slices = []
    for _, one in sorted(series.slices.items()):
        for folder in one.folders.get(_IMAGE, ()):
            file.seek(folder.start + _CONTAINER_BYTES)
            kind, rows, columns = _IMAGE_HEADER.unpack(file.read(_IMAGE_HEADER.size))
            if kind == _BSCAN:
                slices.append((file.tell(), rows, columns))
    return slices


def _meta(series: Any) -> Any:
    return next(
        (one.folders[_BSCAN_META][0].data for one in series.slices.values() if _BSCAN_META in one.folders), None
    )


def _is_elsewhere(series: Any) -> bool:
    meta = _meta(series)
    folders = (*series.folders.get(_STRUCTURE, ()), *series.folders.get(_PATTERN, ()))
    description = " ".join(text for folder in folders for text in folder.data.text)
    return (meta is not None and meta.scan_pattern == CIRCLE) or labels.names_another_place(description)


def _capture(number: int, series: Any, slices: list[_Slice], file: BinaryIO) -> Capture:
    frames = []
    for start, rows, columns in slices:
        file.seek(start)
        frames.append(_DISPLAYED[np.frombuffer(file.read(2 * rows * columns), "<u2").reshape(rows, columns)])
    spacing = None
    if (meta := _meta(series)) is not None:
        degrees = math.hypot(meta.end_x - meta.start_x, meta.end_y - meta.start_y)
        spacing = labels.spacing(meta.scale_y, degrees * _MM_PER_DEGREE / frames[0].shape[1])
    eye = labels.eye(folder.data.laterality.name for folder in series.folders.get(_LATERALITY, ()))
    patient = next((folder.data.patient_id for folder in series.patient.folders.get(_PATIENT, ())), None)
    return Capture(frames, number, eye, "oct", spacing, patient_id=labels.patient_id(patient))
