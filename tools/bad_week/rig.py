"""A throwaway clinic with three cameras, and its centre behind a bad link. All of it is on loopback."""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from device import triage
from device.clinic import Clinic
from device.home import Home
from device.settings import Settings
from firmware_bridge.simulator.dicom import DicomCamera, free_port
from firmware_bridge.simulator.folder import FolderCamera
from firmware_bridge.simulator.serial import SerialCamera
from firmware_bridge.simulator.shot import Camera
from sync.server import access
from sync.server.centre import Centre, sqlite_url
from sync.station import enrol
from tools.bad_week.clock import Clock
from tools.bad_week.patients import WORD
from tools.bad_week.processes import Supervised
from tools.bench.bad_link import BadLink
from tools.bench.sync_rig import ServerProcess, retriage

NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}
"""On a full disk Python can cache half a module, and then never imports it again."""


@dataclass(frozen=True)
class Places:
    root: Path

    @property
    def home(self) -> Home:
        return Home(self.root / "station")

    @property
    def centre(self) -> Path:
        return self.root / "centre"

    def log(self, process: str) -> Path:
        return self.root / f"{process}.log"


class Share:
    """The camera's folder, which the station sees through a link. Like a network share, it sends no events."""

    def __init__(self, root: Path) -> None:
        self.folder, self.mount_point = root / "camera", root / "share"
        self.folder.mkdir()
        self.mount_point.symlink_to(self.folder)

    @contextmanager
    def dropped(self, mount_point_stays: bool) -> Iterator[None]:
        self.mount_point.unlink()
        if mount_point_stays:
            self.mount_point.mkdir()
        yield
        if mount_point_stays:
            self.mount_point.rmdir()
        self.mount_point.symlink_to(self.folder)


class Rig:
    def __init__(self, places: Places, seed: int, stack: ExitStack) -> None:
        """Everything is stopped with `stack`."""
        self._places, root, home, port = places, places.root, places.home, free_port()
        self.clock, self.share = Clock(root / "clock"), Share(root)
        self.board = stack.enter_context(SerialCamera(root / "port", patience=5))
        self.cameras: dict[str, Camera] = {
            "folder": FolderCamera(self.share.folder, pause=0.05),
            "dicom": DicomCamera("127.0.0.1", port),
            "serial": self.board,
        }
        routes = {
            "folder": {"path": self.share.mount_point, "settle_seconds": 0.5},
            "dicom": {"port": port},
            "serial": {"port": str(self.board.link)},
        }
        Settings().changed(site={"name": WORD}, camera=routes, storage={"warn_below_gb": 0}).save(home)
        triage.sign(home, WORD)
        self.clinic = Clinic(home, self.clock.now)
        stack.callback(self.clinic.store.close)

        self.centre = stack.enter_context(closing(Centre(sqlite_url(places.centre))))
        self.link = stack.enter_context(BadLink(None, seed=seed))
        self._logs = {name: stack.enter_context(_logging_to(places.log(name))) for name in ("station", "server")}
        self.server = stack.enter_context(closing(Supervised(self._start_server)))
        enrol(home, self.link.url, access.invite(self.centre, "Drill clinic"))
        self.station = stack.enter_context(closing(Supervised(self._start_station)))

    def _start_server(self) -> "subprocess.Popen[str]":
        self.link.target = None
        home, log = self._places.centre, self._logs["server"]
        server = ServerProcess(home, sqlite_url(home), environment=NO_BYTECODE, stderr=log)
        self.link.target = server.port
        return server.process

    def _start_station(self) -> "subprocess.Popen[str]":
        home, log = self._places.home.root, self._logs["station"]
        environment = self.clock.environment | NO_BYTECODE
        return retriage(home, "station", environment=environment, cwd=home, stdout=log, stderr=log)


@contextmanager
def _logging_to(path: Path) -> Iterator[int]:
    """A pipe, so that a process with a full disk is still heard."""
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb", buffering=0) as pipe, path.open("wb", buffering=0) as file:
        thread = threading.Thread(target=shutil.copyfileobj, args=(pipe, file), daemon=True)
        thread.start()
        try:
            yield writing
        finally:
            os.close(writing)
            thread.join(10)
