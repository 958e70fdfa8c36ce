"""A camera that exports to a folder."""

import secrets
import time
from pathlib import Path

from firmware_bridge.errors import BridgeError
from firmware_bridge.simulator.shot import Camera, Shot, content


class FolderCamera(Camera):
    def __init__(self, folder: Path, pause: float = 0.0) -> None:
        """It writes each file in two halves under its final name, `pause` seconds apart, as real cameras do."""
        self._folder, self._pause = folder, pause

    def send(self, picture: Shot | Path) -> None:
        data = content(picture)
        name = f"simulated-{secrets.token_hex(3)}-{'scan.dcm' if isinstance(picture, Shot) else picture.name}"
        try:
            with (self._folder / name).open("xb") as file:
                file.write(data[: len(data) // 2])
                file.flush()
                time.sleep(self._pause)
                file.write(data[len(data) // 2 :])
        except OSError as error:
            raise BridgeError(f"Cannot write to {self._folder}: {error.strerror}.") from error
