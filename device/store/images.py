"""Each capture's pixels, as one zip file of frames and the heat map."""

import io
import shutil
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from device import files
from device.errors import DeviceError
from models.arrays import Floats, Pixels
from models.reading import Reading

_QUALITY = 95


class Images:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def save(self, capture: str, frames: Sequence[Pixels], reading: Reading) -> None:
        import cv2  # the screen lists visits without it

        options = [cv2.IMWRITE_JPEG_QUALITY, _QUALITY]
        options += [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]
        with files.replacing(self._path(capture)) as file, zipfile.ZipFile(file, "w") as archive:
            for index, frame in enumerate(frames):
                pixels = frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
                archive.writestr(f"{index}.jpg", cv2.imencode(".jpg", pixels, options)[1].tobytes())
            if reading.heat is not None:
                with archive.open("heat.npy", "w") as member:
                    np.save(member, reading.heat.astype(np.float16))

    def keep_unread(self, capture: str, original: Path) -> None:
        """A file that no decoder could read is kept as it came, since its sender was told that it is safe."""
        with original.open("rb") as source, files.replacing(self._path(capture, ".unread")) as file:
            shutil.copyfileobj(source, file)

    def frame(self, capture: str, index: int = 0) -> Pixels:
        import cv2

        encoded = self._member(capture, f"{index}.jpg")
        pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_UNCHANGED) if encoded else None
        if pixels is None:
            raise DeviceError("This picture is no longer stored.")
        return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)

    def heat(self, capture: str) -> Floats | None:
        encoded = self._member(capture, "heat.npy")
        return np.load(io.BytesIO(encoded)).astype(np.float32) if encoded else None

    def delete(self, capture: str) -> None:
        for suffix in (".zip", ".unread"):
            self._path(capture, suffix).unlink(missing_ok=True)

    def _member(self, capture: str, name: str) -> bytes | None:
        try:
            with zipfile.ZipFile(self._path(capture)) as archive:
                return archive.read(name)
        except (FileNotFoundError, KeyError, zipfile.BadZipFile):
            return None

    def _path(self, capture: str, suffix: str = ".zip") -> Path:
        return self._folder / f"{capture}{suffix}"
