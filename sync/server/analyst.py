"""Grades an image that a reviewer uploads, as a station would. Nothing of it is kept."""

import base64
import shutil
import tempfile
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import cv2

from device import bundle_archive, pictures
from device.grading import grade
from device.outbound.describe import capture_result
from device.outbound.records import CaptureResult
from device.result import Result
from device.triage import Table
from firmware_bridge.decoder import Decoder
from models.arrays import Pixels
from models.bundle import Bundle
from models.engine import Engine
from sync.envelopes import MAX_CHUNK, Offer
from sync.server import releases
from sync.server.centre import Centre

LONGEST_SIDE = 1600


@dataclass(frozen=True)
class Analysis:
    result: Result
    record: CaptureResult
    views: list[tuple[str, str, bool]]
    """Each picture's label and address, and whether it is the one to show first."""


class Analyst:
    """Uses the bundle that the centre last published, or else the shipped one. One upload is graded at a time."""

    def __init__(self, centre: Centre) -> None:
        self._centre, self._lock, self._held = centre, threading.Lock(), ExitStack()
        self._decoder = self._held.enter_context(Decoder(children=0))
        self._folder = Path(self._held.enter_context(tempfile.TemporaryDirectory(prefix="retriage-")))
        self._loaded: tuple[Offer | None, Engine] | None = None

    def close(self) -> None:
        self._held.close()

    def analyse(self, upload: IO[bytes]) -> list[Analysis]:
        with self._lock:
            with tempfile.NamedTemporaryFile(dir=self._folder) as file:
                shutil.copyfileobj(upload, file)
                file.flush()
                captures = self._decoder.read(Path(file.name))
            engine, analyses = self._engine(), []
            for capture in captures:
                result = grade(capture, engine, Table.default())
                frame = capture.frames[result.reading.frame]
                views = [("Image", _address(frame), result.status != "graded")]
                if result.status == "graded":
                    views.append(("Overlay", _address(pictures.overlay(frame, result.reading)), True))
                analyses.append(Analysis(result, capture_result("0" * 32, result, result.eye), views))
            return analyses

    def _engine(self) -> Engine:
        with self._centre.read() as db:
            offer = releases.offer(db)
        if self._loaded is None or self._loaded[0] != offer:
            bundle = self._published(offer) if offer else Bundle.open()
            Table.default().check(bundle.parts)
            self._loaded = offer, Engine(bundle)
        return self._loaded[1]

    def _published(self, offer: Offer) -> Bundle:
        folder = self._folder / "bundle"
        shutil.rmtree(folder, ignore_errors=True)
        with tempfile.NamedTemporaryFile(dir=self._folder) as file:
            file.writelines(
                releases.chunk(self._centre, offer.sha256, start) for start in range(0, offer.size, MAX_CHUNK)
            )
            file.flush()
            bundle_archive.extract(Path(file.name), self._centre.public_key, folder)
        return Bundle.open(folder)


def _address(image: Pixels) -> str:
    scale = min(1, LONGEST_SIDE / max(image.shape))
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", small if small.ndim == 2 else small[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 90])[1]
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.tobytes()).decode()
