"""Heidelberg VOL, by eyepy's description of it. Its own reader would hold a whole volume as floats, twice."""

from pathlib import Path

import numpy as np

from firmware_bridge.capture import Capture
from firmware_bridge.formats import labels
from firmware_bridge.formats.heidelberg import CIRCLE, displayed, require_eyepy
from firmware_bridge.limits import check_pixels

_HEADER_BYTES = 2048


def read(path: Path) -> list[Capture]:
    columns, count, rows = (int(value) for value in np.fromfile(path, "<u4", 3, offset=12))
    check_pixels(count, rows, columns)
    require_eyepy("VOL")
    from construct import Bytes, Struct
    from eyepy.io.he.vol_reader import vol_format

    # Text and dates stay bytes: eyepy fails on an accent or an empty date.
    fields = vol_format.subcons[: [field.name for field in vol_format.subcons].index("dob")]
    raw = ("version", "scan_position", "exam_time", "id", "reference_id", "patient_id")
    layout = Struct(*(field.name / Bytes(field.sizeof()) if field.name in raw else field for field in fields))
    with path.open("rb") as file:
        header = layout.parse(file.read(_HEADER_BYTES))
        if header.scan_pattern == CIRCLE:
            raise labels.not_the_macula()
        file.seek(_HEADER_BYTES + header.size_x_slo * header.size_y_slo)
        frames = []
        for _ in range(count):
            gap = int.from_bytes(file.read(16)[12:], "little") - 16  # Each B-scan's header gives its own length.
            samples = np.fromfile(file, "<f4", rows * columns, offset=gap)
            frames.append(displayed(samples.reshape(rows, columns), unscanned=3e38))
    side, patient = (text.partition(b"\0")[0].decode("latin-1") for text in (header.scan_position, header.patient_id))
    spacing = labels.spacing(header.scale_y, header.scale_x)
    return [Capture(frames, 0, labels.eye([side]), "oct", spacing, patient_id=labels.patient_id(patient))]
