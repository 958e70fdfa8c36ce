"""Empties the outbox over a bad link, one small request at a time, so that an urgent result never waits behind more."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from filelock import FileLock

from device.clinic import Clinic
from device.outbound.records import ImageRecord
from device.outbox import Entry
from sync import bookkeeping
from sync.bookkeeping import RESULTS, Report
from sync.envelopes import CHUNK, MAX_RECORDS, Offer, Reply
from sync.errors import LinkDownError, RefusedError, SyncError
from sync.link import Link
from sync.transport import Transport
from sync.updates import fetch_more

STRIKES = 3
SMALLEST_CHUNK = 2**12


@dataclass
class Upload:
    record: ImageRecord
    blob: bytes
    held: int = 0


class Client:
    def __init__(self, clinic: Clinic, link: Link) -> None:
        if link.url is None:
            raise SyncError("This station enrolled with no link. Use `retriage sync --to FILE` and `--from FILE`.")
        self.report = Report()
        self.requests = 0
        """How many have succeeded."""
        self._clinic, self._token = clinic, link.token
        self._transport = Transport(link.url, link.token, link.ca)
        # Held for one step, so that `retriage sync` and the station's own worker can share the queue.
        self._lock = FileLock(clinic.home.sync_lock, mode=0o600)
        self._records, self._chunk = 50, CHUNK
        self._strikes: Counter[str] = Counter()
        self._upload: Upload | None = None
        self._offer: Offer | None = None
        self._ask = True

    def close(self) -> None:
        self._transport.close()

    def run(self, stopping: Callable[[], bool] = lambda: False) -> None:
        """Send and receive until nothing is left. After a SyncError, call it again to carry on."""
        self._ask = True
        try:
            while not stopping() and self._step():
                self.requests += 1
        except SyncError as error:
            if down := isinstance(error, LinkDownError):  # smaller requests get through a link that keeps dropping
                self._records, self._chunk = max(self._records // 2, 1), max(self._chunk // 2, SMALLEST_CHUNK)
            Link.change(self._clinic.store, online=False, problem=str(error), stuck=not down)
            raise

    def _step(self) -> bool:
        with self._lock:
            results = self._clinic.outbox.pending(RESULTS, self._records)
            if results or self._ask:
                self._send_results(results)
            elif images := self._clinic.outbox.pending(["image"], 1):
                self._send_image(images[0])
            else:
                link = Link.require(self._clinic.store)
                return fetch_more(self._clinic.home, link, self._transport, self._offer, self.report.notes)
        return True

    def _send_results(self, entries: list[Entry]) -> None:
        try:
            reply = self._exchange(bookkeeping.payloads(entries))
        except RefusedError as error:
            if len(entries) > 1:
                self._records = len(entries) // 2
                return
            self._exchange([])  # raises if the fault is the centre's and not this record's
            for entry in entries:
                self._strike(entry, str(error))
            return
        self._records = min(2 * self._records, MAX_RECORDS)
        self.report.sent += len(reply.stored)
        answered = {*reply.stored, *reply.rejected}
        for entry in entries:
            if entry.id not in answered:
                self._strike(entry, "the centre did not acknowledge it")

    def _send_image(self, entry: Entry) -> None:
        upload = self._upload
        if upload is None or (upload.record.capture, upload.record.case) != (entry.id, entry.case):
            prepared = bookkeeping.prepare_image(self._clinic, entry)
            self._upload = Upload(*prepared) if prepared else None
            self.report.set_aside += prepared is None
            return  # the next step looks again whether consent still stands
        try:
            if upload.held < len(upload.blob):
                data = upload.blob[upload.held : upload.held + self._chunk]
                upload.held = self._transport.upload(entry.id, upload.record.sha256, upload.held, data)
                self._chunk = min(2 * self._chunk, CHUNK)
                return
            reply = self._exchange([upload.record.model_dump(mode="json")])
        except RefusedError as error:
            self._exchange([])
            self._chunk = max(self._chunk // 4, SMALLEST_CHUNK)
            self._strike(entry, str(error))
            return
        self._upload = None
        if entry.id in reply.stored:
            self.report.images += bool(upload.blob)
        elif entry.id not in reply.rejected:
            self._strike(entry, "its pictures kept arriving damaged")

    def _exchange(self, records: list[dict[str, Any]]) -> Reply:
        store = self._clinic.store
        link = Link.require(store)
        if link.token != self._token:
            raise SyncError("This station has enrolled again. Sync once more.")
        reply = self._transport.exchange(bookkeeping.batch(self._clinic, link, records))
        bookkeeping.settle(self._clinic, reply, self.report)
        if link.problem or not link.online:
            Link.change(store, online=True, problem=None, stuck=False)
        self._ask, self._offer = reply.more, reply.offer
        return reply

    def _strike(self, entry: Entry, reason: str) -> None:
        self._strikes[entry.id] += 1
        if self._strikes[entry.id] >= STRIKES:
            del self._strikes[entry.id]
            self._clinic.outbox.reject(entry.id, reason)
            self.report.set_aside += 1
