"""What every camera route has in common: it fills the spool, reconnects by itself and says how it is."""

import logging
import threading
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeVar

from firmware_bridge.errors import BridgeError
from firmware_bridge.settings import CameraSettings
from firmware_bridge.spool import Route, Spool

Condition = Literal["starting", "ready", "receiving", "warning", "down"]
"""With `warning` the route works, but something may not have come through it."""
_S = TypeVar("_S", bound="Source")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class SourceState:
    route: Route
    condition: Condition
    detail: str = ""
    """One line for the technician. It names no patient."""


class Source(ABC):
    route: ClassVar[Route]
    retry_seconds = 1.0

    def __init__(self, spool: Spool) -> None:
        self.spool = spool
        self.state = SourceState(self.route, "starting")
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"camera-{self.route}", daemon=True)

    def start(self) -> None:
        """Returns at once and never fails: trouble shows in `state`."""
        self._thread.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join(10)  # A dead network mount can block a read for minutes.

    def __enter__(self: _S) -> _S:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @abstractmethod
    def _serve(self) -> None:
        """Connect, and receive until `_stopping` is set. Called again after it raises."""

    def _report(self, condition: Condition, detail: str) -> None:
        self.state = SourceState(self.route, condition, detail)

    def _run(self) -> None:
        while not self._stopping.is_set():
            try:
                self._serve()
            except Exception as error:
                if isinstance(error, BridgeError):
                    detail = str(error)
                elif isinstance(error, OSError):
                    detail = f"Cannot receive: {error.strerror}."
                else:  # The error's text may hold a file name, and so a patient's.
                    detail = f"Internal fault ({type(error).__name__}). Trying again."
                if detail != self.state.detail:
                    log.warning("Camera route %s: %s", self.route, detail)
                self._report("down", detail)
                self._stopping.wait(self.retry_seconds)


def open_sources(settings: CameraSettings, spool: Spool) -> list[Source]:
    """One source for each route that is set up, not yet started."""
    sources: list[Source] = []
    if settings.folder:
        from firmware_bridge.routes.folder import FolderSource

        sources.append(FolderSource(settings.folder, spool))
    if settings.dicom:
        from firmware_bridge.routes.dicom import DicomSource

        sources.append(DicomSource(settings.dicom, spool))
    if settings.serial:
        from firmware_bridge.routes.serial import SerialSource

        sources.append(SerialSource(settings.serial, spool))
    return sources
