"""A DICOM file up to its pixels, with or without a preamble or file meta information."""

import os
from dataclasses import dataclass
from typing import BinaryIO, cast

from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.filereader import read_partial

UNDEFINED_LENGTH = 0xFFFFFFFF
_PIXEL_DATA = 0x7FE00010


@dataclass(frozen=True)
class Header:
    dataset: Dataset
    sop_class: str
    syntax: uid.UID
    pixels: BinaryIO | None
    """Positioned at the value of Pixel Data."""
    length: int = 0
    vr: str | None = None

    def is_cut_short(self) -> bool:
        if self.pixels is None:
            return True
        start = self.pixels.tell()
        try:
            if self.length != UNDEFINED_LENGTH:
                return self.pixels.seek(0, os.SEEK_END) < start + self.length
            while (item := self.pixels.read(8)).startswith(b"\xfe\xff\x00\xe0"):  # PS3.5, A.4
                self.pixels.seek(int.from_bytes(item[4:], "little"), os.SEEK_CUR)
            return item != b"\xfe\xff\xdd\xe0\0\0\0\0"
        finally:
            self.pixels.seek(start)


def read_header(file: BinaryIO) -> Header:
    found: list[tuple[int, str | None]] = []

    def stop(tag: int, vr: str | None, length: int) -> bool:
        if tag == _PIXEL_DATA:
            found.append((length, vr))
        return tag in (_PIXEL_DATA, 0)  # Zeros are space that a writer has reserved and not yet filled.

    dataset = read_partial(file, stop, defer_size=1 << 24, force=True)
    implicit, little = dataset.original_encoding
    guess = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
    syntax = dataset.file_meta.get("TransferSyntaxUID") or (uid.ImplicitVRLittleEndian if implicit else guess)
    sop_class = str(dataset.get("SOPClassUID") or dataset.file_meta.get("MediaStorageSOPClassUID", ""))
    if not found:
        return Header(dataset, sop_class, syntax, None)
    length, vr = found[-1]
    pixels = cast(BinaryIO, dataset.buffer) if syntax == uid.DeflatedExplicitVRLittleEndian else file
    pixels.seek(12 if vr else 8, os.SEEK_CUR)
    return Header(dataset, sop_class, syntax, pixels, length, vr)
