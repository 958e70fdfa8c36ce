"""Decoding in child processes, so that a file which hangs, crashes or exhausts a codec fails alone."""

import os
import pickle
import queue
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from firmware_bridge.capture import Capture
from firmware_bridge.errors import BridgeError, UnreadableError

SECONDS = 30.0
SECONDS_PER_MEGABYTE = 2.0
"""Lossless JPEG 2000, the slowest codec, needs about a quarter of this on a small Arm board."""
MEMORY = 3 * 1024**3
_ADVICE = "Export it again, in another format if possible."


class _CrashError(UnreadableError):
    pass


class Decoder:
    """`formats.read` behind limits of time and memory. Each thread that calls at once gets a child of its own."""

    def __init__(self, seconds: float = SECONDS, memory: int = MEMORY, children: int = 1) -> None:
        """`children` start now, without being waited for, so that they load while the caller does."""
        self.seconds, self._memory = seconds, memory
        self._idle: queue.LifoQueue[_Child] = queue.LifoQueue()
        self._children: set[_Child] = set()
        self._closed = False
        for _ in range(children):
            self._idle.put(self._start())

    def read(self, path: Path) -> list[Capture]:
        """Raises `UnreadableError` or `NotForGradingError`; plain `BridgeError` if closed in the meantime."""
        try:
            return self._read(path)
        except _CrashError:  # It may have been killed for memory that another program took.
            return self._read(path)

    def _read(self, path: Path) -> list[Capture]:
        child = self._take()
        try:
            size = path.stat().st_size
        except OSError:
            size = 0  # The child gives the reason.
        try:
            answer = child.ask(path.absolute(), self.seconds + SECONDS_PER_MEGABYTE * size / 1e6)
        except BaseException as error:
            self._end(child)
            if not isinstance(error, OSError | EOFError | pickle.UnpicklingError):
                raise
            if self._closed:
                raise BridgeError("Decoding was stopped.") from error
            if isinstance(error, TimeoutError):
                raise UnreadableError(f"The file took too long to decode. {_ADVICE}") from error
            raise _CrashError(f"The file crashed its decoder. {_ADVICE}") from error
        self._idle.put(child)
        if isinstance(answer, BridgeError):
            raise answer
        return answer

    @property
    def pids(self) -> list[int]:
        return [child.process.pid for child in list(self._children)]

    def close(self) -> None:
        self._closed = True
        for child in list(self._children):
            self._end(child)

    def __enter__(self) -> "Decoder":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _take(self) -> "_Child":
        while not self._closed:
            try:
                child = self._idle.get_nowait()
            except queue.Empty:
                return self._start()
            if child.process.poll() is None:
                return child
            self._end(child)  # It died while idle, which is no fault of the next file.
        raise BridgeError("Decoding was stopped.")

    def _start(self) -> "_Child":
        child = _Child(self._memory)
        self._children.add(child)
        return child

    def _end(self, child: "_Child") -> None:
        self._children.discard(child)
        child.process.kill()
        child.process.wait()
        child.answers.close()
        child.socket.close()


class _Child:
    def __init__(self, memory: int) -> None:
        self.socket, theirs = socket.socketpair()
        self.answers = self.socket.makefile("rb")
        # Isolated mode keeps the working folder, which may be a camera's, off the import path.
        start = f"import sys; sys.path[:] = {[*filter(os.path.isabs, sys.path), str(Path(__file__).parents[1])]!r}"
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-I", "-c", f"{start}; from {__name__} import serve; serve({memory})"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # Codecs print header values, which may name the patient.
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"},
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )

    def ask(self, path: Path, seconds: float) -> list[Capture] | BridgeError:
        self.socket.settimeout(seconds)
        self.socket.sendall(pickle.dumps((path, seconds)))
        answer = pickle.load(self.answers)
        if isinstance(answer, BridgeError):
            return answer
        return [replace(capture, frames=[pickle.load(self.answers) for _ in range(n)]) for capture, n in answer]


def serve(memory: int) -> None:
    """The child's side. It ends when the parent does."""
    import resource

    hard = resource.getrlimit(resource.RLIMIT_DATA)[1]
    resource.setrlimit(resource.RLIMIT_DATA, (memory if hard == resource.RLIM_INFINITY else min(memory, hard), hard))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core file would hold the patient's picture.
    import firmware_bridge.formats.picture  # Most files need it, and the parent is not waiting yet.

    with socket.socket(fileno=0) as parent, parent.makefile("rwb") as stream:

        def send(value: object) -> None:
            pickle.dump(value, stream, protocol=5)

        if not select.select([parent], [], [], 1)[0]:  # A station waits for its camera: load what a volume needs.
            import firmware_bridge.formats.dicom  # noqa: F401

        while stream.peek(1):
            path, seconds = pickle.load(stream)
            signal.alarm(int(seconds) + 5)  # Ends a hung codec whose parent was killed.
            _answer(path, send)
            signal.alarm(0)
            stream.flush()


def _answer(path: Path, send: Callable[[object], None]) -> None:
    from firmware_bridge.formats import read

    try:
        captures = read(path)
    except BridgeError as error:
        send(error)
        return
    send([(replace(capture, frames=()), len(capture.frames)) for capture in captures])
    frames = [frame for capture in captures for frame in capture.frames][::-1]
    del captures
    while frames:  # Freed as they go, so that a volume is never held twice.
        send(frames.pop())
