"""The station's end of the serial link to a bridge board."""

import os
import termios
import time
from pathlib import Path

import serial

from firmware_bridge import disk, limits, protocol, uptime
from firmware_bridge.errors import BridgeError
from firmware_bridge.formats import labels
from firmware_bridge.protocol import Data, Done, Heartbeat, Message, Offer, Reason, Refuse, Triggered, Want
from firmware_bridge.settings import SerialSettings
from firmware_bridge.source import Source
from firmware_bridge.spool import Origin, Spool
from firmware_bridge.trigger import confirm, requested


class Receiver:
    """Answers OFFER and DATA. What has come of a file is kept on disk, so a transfer resumes even after a restart."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._current: tuple[Offer, Path] | None = None
        self._done = b""
        self.percent: int | None = None
        self.trouble = ""
        self.last_asked = 0.0

    def answer(self, message: Offer | Data) -> Message:
        self.last_asked = time.monotonic()
        try:
            return self._offer(message) if isinstance(message, Offer) else self._data(message)
        except OSError as error:
            return self._refuse(message.tag, Reason.CANNOT_STORE, f"Cannot store the picture: {error.strerror}.")

    def _offer(self, offer: Offer) -> Message:
        if offer.size > limits.MAX_BYTES:
            return self._refuse(offer.tag, Reason.TOO_LARGE, "The board offered a file of more than 2 GB.")
        if self._spool.knows(offer.sha256.hex()):
            return self._finish(offer.tag)
        began = uptime.UNKNOWN
        if offer.age_ms != protocol.UNKNOWN_AGE:
            began = max(began, uptime.now() - offer.age_ms / 1000)
        stem = f"serial-{offer.sha256.hex()}"
        part = next(self._spool.incoming.glob(f"{stem}.*"), self._spool.incoming / f"{stem}.{uptime.dumps(began)}")
        if not part.exists():
            part.touch(mode=0o600)
        self._current, self._done = (offer, part), b""
        return self._progress(offer, part)

    def _data(self, data: Data) -> Message:
        if data.tag == self._done:
            return Done(data.tag)
        if self._current is None or self._current[0].tag != data.tag:
            return Refuse(data.tag, Reason.NOT_OFFERED)
        offer, part = self._current
        if data.offset == part.stat().st_size:
            with part.open("ab") as file:
                file.write(data.chunk)
        return self._progress(offer, part)

    def _progress(self, offer: Offer, part: Path) -> Message:
        have = part.stat().st_size
        if have < offer.size:
            self.percent = 100 * have // offer.size
            return Want(offer.tag, have)
        if have > offer.size or disk.sha256(part) != offer.sha256.hex():
            os.truncate(part, 0)
            return self._refuse(
                offer.tag, Reason.WRONG_HASH, "A picture did not match its hash. It is asked for again."
            )
        eye = labels.eye([offer.eye.decode("latin-1")])
        patient = labels.patient_id(offer.patient_id.decode(errors="replace"))
        began = uptime.loads(part.name.partition(".")[2])
        self._spool.adopt(part, Origin("serial", "Bridge board", began, eye, patient))
        return self._finish(offer.tag)

    def _finish(self, tag: bytes) -> Message:
        self._current, self._done, self.percent, self.trouble = None, tag, None, ""
        return Done(tag)

    def _refuse(self, tag: bytes, reason: Reason, trouble: str) -> Message:
        self._current, self.percent, self.trouble = None, None, trouble
        return Refuse(tag, reason)


class SerialSource(Source):
    route = "serial"

    def __init__(self, settings: SerialSettings, spool: Spool) -> None:
        super().__init__(spool)
        self._settings = settings
        self._receiver = Receiver(spool)

    def _serve(self) -> None:
        with open_port(self._settings) as port:
            try:
                self._converse(port)
            except OSError as error:
                raise BridgeError(f"Lost the board on {self._settings.port}. Check its cable.") from error

    def _converse(self, port: serial.Serial) -> None:
        parser, heard, spoke = protocol.Parser(), time.monotonic(), 0.0
        while not self._stopping.is_set():
            trigger = requested(self.spool.folder)
            if time.monotonic() - spoke > (0.2 if trigger else protocol.HEARTBEAT_SECONDS):
                port.write(protocol.encode(trigger or Heartbeat()))
                spoke = time.monotonic()
            for message in parser.feed(port.read(max(1, port.in_waiting))):
                if isinstance(message, protocol.OtherVersion):
                    raise other_version(message)
                if isinstance(message, Offer | Data):
                    port.write(protocol.encode(self._receiver.answer(message)))
                elif isinstance(message, Triggered):
                    confirm(self.spool.folder, message.number)
                heard = time.monotonic()
                self._report_link()
            # One full chunk takes this long to cross a slow line, and no heartbeat can pass it.
            if time.monotonic() - heard > protocol.SILENCE_SECONDS + 10 * protocol.MAX_FRAME / self._settings.baud:
                raise silence(self._settings)

    def _report_link(self) -> None:
        active = time.monotonic() - self._receiver.last_asked < protocol.SILENCE_SECONDS
        if active and self._receiver.percent is not None:
            self._report("receiving", f"Receiving from the board: {self._receiver.percent}%.")
        elif self._receiver.trouble:
            self._report("down", self._receiver.trouble)
        else:
            self._report("ready", f"The board answers on {self._settings.port}.")


def open_port(settings: SerialSettings) -> serial.Serial:
    try:
        return serial.Serial(settings.port, settings.baud, timeout=0.1, write_timeout=5, exclusive=True)
    except (OSError, ValueError, termios.error) as error:  # pyserial lets the last through from its set-up.
        number = getattr(error, "errno", None)
        advice = {2: "Plug the board in", 11: "Another program is using it", 13: "Add this user to the dialout group"}
        raise BridgeError(
            f"Cannot open {settings.port}. {advice.get(number or 0, 'Check the port and baud')}."
        ) from error


def silence(settings: SerialSettings) -> BridgeError:
    return BridgeError(f"No board answers on {settings.port} at {settings.baud} baud. Check its power and cable.")


def other_version(message: protocol.OtherVersion) -> BridgeError:
    return BridgeError(f"The board speaks protocol {message.version} and the station {protocol.VERSION}. Update one.")
