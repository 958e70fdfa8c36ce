"""What the simulated camera takes, and the DICOM object that it makes of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import TypeVar

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset

from firmware_bridge import sop_classes
from firmware_bridge.errors import BridgeError
from firmware_bridge.formats.labels import Eye
from firmware_bridge.formats.levels import Frame, is_colour
from firmware_bridge.spool import copy_export

_C = TypeVar("_C", bound="Camera")


@dataclass(frozen=True)
class Shot:
    frames: Sequence[Frame]
    """Grey or RGB, of 8 or 16 bits."""
    eye: Eye | None = None
    patient_id: str | None = None
    spacing: tuple[float, float] | None = None

    def dataset(self) -> Dataset:
        """Ophthalmic Photography for a colour photo, else Ophthalmic Tomography. Each call makes a new instance."""
        pixels = np.stack(self.frames)
        photo = is_colour(pixels[0])
        dataset = Dataset()
        dataset.SpecificCharacterSet = "ISO_IR 192"
        dataset.SOPClassUID = sop_classes.PHOTOGRAPHY[pixels.itemsize - 1] if photo else sop_classes.TOMOGRAPHY
        dataset.Modality, dataset.Manufacturer = "OP" if photo else "OPT", "Retriage simulator"
        dataset.StudyInstanceUID, dataset.SeriesInstanceUID = uid.generate_uid(), uid.generate_uid()
        dataset.PatientID, dataset.ImageLaterality = self.patient_id, self.eye
        if self.spacing:
            measures, shared = Dataset(), Dataset()
            measures.PixelSpacing = [f"{step:.6f}" for step in self.spacing]
            shared.PixelMeasuresSequence = [measures]
            dataset.SharedFunctionalGroupsSequence = [shared]
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
        photometric = "RGB" if pixels.ndim == 4 else "MONOCHROME2"
        dataset.set_pixel_data(pixels if len(pixels) > 1 else pixels[0], photometric, 8 * pixels.itemsize)
        return dataset

    def encode(self) -> bytes:
        buffer = BytesIO()
        self.dataset().save_as(buffer, enforce_file_format=True)
        return buffer.getvalue()


class Camera(ABC):
    @abstractmethod
    def send(self, picture: Shot | Path) -> None:
        """Returns once it is delivered. Raises `BridgeError`."""

    def close(self) -> None:  # noqa: B027  Most cameras hold nothing open.
        pass

    def __enter__(self: _C) -> _C:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def content(picture: Shot | Path) -> bytes:
    if isinstance(picture, Shot):
        return picture.encode()
    buffer = BytesIO()
    try:
        copy_export(picture, buffer)
    except OSError as error:
        raise BridgeError(f"Cannot open {picture}: {error.strerror}.") from error
    return buffer.getvalue()
