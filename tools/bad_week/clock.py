"""One wrong clock, shared by the station's process and the desk. The machine's own is never touched."""

import os
import threading
import time
from datetime import datetime, timedelta
from pathlib import Path

import time_machine

POLL = 0.02


class Clock:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._file, self._offset, self._jumping = folder / "offset", 0, threading.Lock()
        self._file.write_text("0")
        (folder / "sitecustomize.py").write_text(f"import {__name__}\n{__name__}.follow({str(self._file)!r})\n")
        self.environment = {"PYTHONPATH": os.pathsep.join([str(folder), str(Path(__file__).parents[2])])}
        """Python that is started with this keeps this clock's time."""

    def now(self) -> datetime:
        with self._jumping:
            return (datetime.now().astimezone() + timedelta(seconds=self._offset)).astimezone()

    def jump(self, seconds: int) -> None:
        with self._jumping:
            self._offset += seconds
            draft = self._file.with_suffix(".new")
            draft.write_text(str(self._offset))
            draft.replace(self._file)
            time.sleep(15 * POLL)  # on one box, the desk and the station never disagree

    def put_right(self) -> None:
        self.jump(-self._offset)


def follow(name: str) -> None:
    """Shift this process's wall clock by the seconds in a file. Debian's libfaketime would break `time.sleep`."""
    file = Path(name)
    offset = int(file.read_text())
    traveller = time_machine.travel(time.time() + offset).start()
    time.time()  # it ticks from its first use

    def watch(applied: int) -> None:
        while True:
            time.sleep(POLL)
            if (wanted := int(file.read_text())) != applied:
                traveller.shift(wanted - applied)
                applied = wanted

    threading.Thread(target=watch, args=(offset,), daemon=True).start()
