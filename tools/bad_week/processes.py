"""The station and the centre as real processes, each started again when it dies, as systemd would."""

import resource
import signal
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import psutil

Start = Callable[[], "subprocess.Popen[str]"]


@dataclass(frozen=True)
class Usage:
    megabytes: float
    """Resident, less mapped files: the kernel brings those in and drops them as it likes."""
    handles: int


class Supervised:
    def __init__(self, start: Start) -> None:
        self.deaths: list[int] = []
        """The exit status of each time that it ended by itself with room on its disk."""
        self._start, self._room = start, resource.getrlimit(resource.RLIMIT_FSIZE)
        self._limit, self._was_full = self._room, False
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._process = start()
        self._thread = threading.Thread(target=self._keep_alive, daemon=True)
        self._thread.start()

    def kill(self) -> bool:
        """False if it was not running."""
        with self._lock:
            process = self._process
            if process.poll() is not None:
                return False
            process.kill()
        return process.wait() == -signal.SIGKILL

    def limit_files(self, size: int | None) -> None:
        """The kernel then fails each write past `size` bytes of a file, as a full disk would. None lifts it."""
        with self._lock:
            self._limit = self._room if size is None else (size, self._room[1])
            self._apply_limit()

    def child(self) -> psutil.Process | None:
        with suppress(psutil.Error):
            children = psutil.Process(self._process.pid).children()
            return next((child for child in children if child.status() != psutil.STATUS_ZOMBIE), None)
        return None

    def usage(self) -> Usage | None:
        with suppress(psutil.Error):
            process = psutil.Process(self._process.pid)
            memory = process.memory_info()
            return Usage((memory.rss - memory.shared) / 1e6, process.num_fds())
        return None

    def close(self) -> None:
        with self._lock:
            self._closed.set()
            self._process.terminate()
        self._thread.join(60)
        self._process.kill()

    def _apply_limit(self) -> None:
        self._was_full |= self._limit != self._room
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                resource.prlimit(self._process.pid, resource.RLIMIT_FSIZE, self._limit)

    def _keep_alive(self) -> None:
        while True:
            self._process.communicate()
            killed = self._process.returncode == -signal.SIGKILL
            if self._closed.wait(0 if killed else 0.5):
                return
            with self._lock:
                if self._closed.is_set():
                    return
                if not (killed or self._was_full):
                    self.deaths.append(self._process.returncode)
                self._process, self._was_full = self._start(), False
                self._apply_limit()
