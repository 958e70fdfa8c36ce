"""A bridge board on a pseudo-terminal. `_transfer` is the sending loop that firmware should copy."""

import hashlib
import os
import queue
import select
import threading
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from firmware_bridge import protocol
from firmware_bridge.errors import BridgeError
from firmware_bridge.protocol import Data, Done, Heartbeat, Message, Offer, Reason, Refuse, Trigger, Triggered, Want
from firmware_bridge.simulator.shot import Camera, Shot, content

Noise = Callable[[bytes], bytes]


class SerialCamera(Camera):
    def __init__(self, link: Path, noise: Noise = bytes, retry: float = 1.0, patience: float = 30.0) -> None:
        """`link` becomes the port. `noise` may damage what crosses it, either way.

        A message is repeated after `retry` seconds, and a file given up after `patience` without progress.
        """
        self.link, self._noise, self._retry, self._patience = link, noise, retry, patience
        self.triggers: queue.SimpleQueue[int] = queue.SimpleQueue()
        """One entry for each time that the station fired the camera."""
        self.bytes_sent = 0
        self._replies: queue.SimpleQueue[Want | Done | Refuse] = queue.SimpleQueue()
        self._ends: tuple[int, int] | None = None
        self._cable, self._closed = threading.RLock(), threading.Event()
        self.plug_in()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def plug_in(self) -> None:
        with self._cable:
            if self.link.is_symlink() and not self.link.exists():  # Left by a simulator that was killed.
                self.link.unlink()
            ours, theirs = os.openpty()
            try:
                self.link.symlink_to(os.ttyname(theirs))
            except OSError as error:
                os.close(ours)
                os.close(theirs)
                raise BridgeError(f"Cannot make a simulated port at {self.link}: {error.strerror}.") from error
            tty.setraw(theirs)
            os.set_blocking(ours, False)
            self._ends = ours, theirs

    def unplug(self) -> None:
        with self._cable:
            self.link.unlink(missing_ok=True)
            for end in self._ends or ():
                os.close(end)
            self._ends = None

    def close(self) -> None:
        self._closed.set()
        self._listener.join()
        self.unplug()

    def send(self, picture: Shot | Path) -> None:
        self._transfer(content(picture))

    def _transfer(self, data: bytes) -> None:
        taken = progressed = time.monotonic()
        digest = hashlib.sha256(data).digest()
        offset: int | None = None
        while time.monotonic() - progressed < self._patience and not self._closed.is_set():
            if offset is None:
                self._write(Offer(digest, len(data), int(1000 * (time.monotonic() - taken))))
            else:
                self._write(Data(digest[:4], offset, data[offset : offset + protocol.MAX_CHUNK]))
            match self._reply(digest[:4], offset):
                case Done():
                    return
                case Want(offset=wanted):
                    offset, progressed = wanted, time.monotonic()
                case Refuse(reason=Reason.TOO_LARGE):
                    raise BridgeError("The station refused the file as too large.")
                case Refuse(reason=reason):
                    offset = None
                    self._closed.wait(self._retry if reason == Reason.CANNOT_STORE else 0)
        raise BridgeError(f"The station did not take the file on {self.link}. Is it running?")

    def _reply(self, tag: bytes, offset: int | None) -> Message | None:
        """Answering a repeated WANT would double every later chunk, so only the timeout repeats one."""
        deadline = time.monotonic() + self._retry
        with suppress(queue.Empty):
            while True:
                reply = self._replies.get(timeout=max(0, deadline - time.monotonic()))
                if reply.tag == tag and not (isinstance(reply, Want) and reply.offset == offset):
                    return reply
        return None

    def _write(self, message: Message) -> None:
        with self._cable:
            data = self._noise(protocol.encode(message))
            while data and self._ends and select.select([], [self._ends[0]], [], 0.2)[1]:
                with suppress(BlockingIOError):
                    written = os.write(self._ends[0], data)
                    data, self.bytes_sent = data[written:], self.bytes_sent + written

    def _listen(self) -> None:
        parser, spoke, last_trigger = protocol.Parser(), 0.0, None
        while not self._closed.is_set():
            if time.monotonic() - spoke > protocol.HEARTBEAT_SECONDS:
                self._write(Heartbeat())
                spoke = time.monotonic()
            for message in parser.feed(self._read()):
                if isinstance(message, Want | Done | Refuse):
                    self._replies.put(message)
                elif isinstance(message, Trigger):
                    if message != last_trigger:
                        self.triggers.put(message.number)
                    last_trigger = message
                    self._write(Triggered(message.number))

    def _read(self) -> bytes:
        ends = self._ends
        with suppress(OSError):  # The cable may be pulled during the wait.
            if select.select(ends[:1] if ends else [], [], [], 0.1)[0]:
                with self._cable:
                    if ends and ends is self._ends:
                        return self._noise(os.read(ends[0], 1 << 16))
        return b""
