"""The only pixels that leave: cropped to the retina, with text painted over, and encoded afresh."""

import hashlib
from collections.abc import Iterator

import cv2
import numpy as np

from device import pictures
from device.errors import DeviceError
from device.outbound import lettering
from device.outbound.records import ImageRecord, Picture
from device.store.images import Images
from device.visit import Stored
from models.arrays import Pixels
from models.codes import OTHER
from models.oct.valid_region import Box, locate
from models.reading import Reading

NEARBY = 2
LONGEST_SIDE = 2048
QUALITY = 85
MOST_MASKED = 0.3
PAINT = (72, 84, 120)
"""A colour that no retina has, so that a reviewer sees what is hidden."""


def prepare(images: Images, stored: Stored) -> tuple[ImageRecord, bytes]:
    """A capture's record and blob. The same capture gives the same bytes, so an upload resumes after a restart."""
    try:
        encoded = [(frame, overlay, _encode(pixels)) for frame, overlay, pixels in _pictures(images, stored)]
    except DeviceError:  # no longer stored
        encoded = []
    blob = b"".join(data for _, _, data in encoded)
    listed = tuple(Picture(frame=frame, overlay=overlay, size=len(data)) for frame, overlay, data in encoded)
    record = ImageRecord(capture=stored.id, case=stored.case, pictures=listed, sha256=hashlib.sha256(blob).hexdigest())
    return record, blob


class Stencil:
    """What to keep of one frame. It cuts the frame's overlay in the same way."""

    def __init__(self, frame: Pixels, reading: Reading, retina: Box) -> None:
        self._scale = min(1, LONGEST_SIDE / max(retina.right - retina.left, retina.bottom - retina.top))
        scan = reading.modality == "oct"
        self._box = (_with_context(frame, retina) if scan else retina).scaled(self._scale, self._scale)
        small = self._shrunk(frame)
        # Text is sought before the crop, which may cut a line in half.
        self._text = self._box.cut(lettering.find(small, scan)) > 0
        self._field = np.ones_like(self._text) if scan else _field(self._box.cut(small))

    @property
    def masked(self) -> float:
        """The share of the retina that is painted over."""
        return float(self._text[self._field].mean()) if self._field.any() else 1.0

    def cut(self, frame: Pixels) -> Pixels:
        cut = self._box.cut(self._shrunk(frame))
        rgb = cv2.cvtColor(cut, cv2.COLOR_GRAY2RGB) if cut.ndim == 2 else cut.copy()
        rgb[self._text] = PAINT
        rgb[~self._field] = 0
        return rgb

    def _shrunk(self, frame: Pixels) -> Pixels:
        return cv2.resize(frame, None, fx=self._scale, fy=self._scale, interpolation=cv2.INTER_AREA)


def _pictures(images: Images, stored: Stored) -> Iterator[tuple[int, bool, Pixels]]:
    reading = stored.result.reading
    if stored.result.status != "graded" or reading.retina is None or _unrecognised(reading):  # a document, or a face?
        return
    nearby = range(max(reading.frame - NEARBY, 0), min(reading.frame + NEARBY + 1, stored.result.frames))
    for index in sorted(nearby, key=lambda index: index != reading.frame):
        if reading.frame_scores and reading.frame_scores[index] is None:
            continue
        frame = images.frame(stored.id, index)
        stencil = Stencil(frame, reading, Box(*reading.retina))
        if stencil.masked <= MOST_MASKED:
            yield index, False, stencil.cut(frame)
            if index == reading.frame:
                yield index, True, stencil.cut(pictures.picture(images, stored, index))
        elif index == reading.frame:  # its neighbours alone could pass for a healthy eye
            return


def _unrecognised(reading: Reading) -> bool:
    """A face or an outer eye in a camera's round field is graded too: as an unnamed abnormality with no disc."""
    unnamed = [finding.code for finding in reading.findings] == [OTHER]
    return unnamed and reading.modality != "oct" and reading.anatomy is None


def _with_context(frame: Pixels, retina: Box) -> Box:
    """Some vitreous and choroid too, as far as the B-scan itself goes."""
    scan, _ = locate(frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY))
    margin = (retina.bottom - retina.top) // 4
    top, bottom = max(retina.top - margin, scan.top), min(retina.bottom + margin, scan.bottom)
    return Box(retina.left, min(top, retina.top), retina.right, max(bottom, retina.bottom))


def _field(photo: Pixels) -> Pixels:
    """The camera's field of view, without the corners around it where names are printed."""
    small = cv2.resize(photo, (256, 256), interpolation=cv2.INTER_NEAREST)
    brightness = small if small.ndim == 2 else small.max(axis=2)
    lit = cv2.morphologyEx((brightness > 8).astype(np.uint8), cv2.MORPH_OPEN, np.ones((13, 13), np.uint8))
    outlines = cv2.findContours(lit, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    height, width = photo.shape[:2]
    field = np.zeros((height, width), np.uint8)
    # The ellipse keeps a part of the retina that blood has turned as dark as the corners.
    cv2.ellipse(field, ((width / 2, height / 2), (width, height), 0), 1, cv2.FILLED)
    if outlines:
        hull = cv2.convexHull(max(outlines, key=cv2.contourArea))
        cv2.fillConvexPoly(field, ((hull + 0.5) * (width / 256, height / 256)).astype(np.int32), 1)
    return field > 0


def _encode(rgb: Pixels) -> bytes:
    return cv2.imencode(".webp", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_WEBP_QUALITY, QUALITY])[1].tobytes()
