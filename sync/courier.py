"""The device's side of sync by file. A record stays queued until the centre's answer comes back."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from device.clinic import Clinic
from device.home import Home
from device.store import Store
from sync import bookkeeping, parcel
from sync.bookkeeping import RESULTS, Report
from sync.envelopes import MAX_RECORDS, Reply, Welcome, pack, unpack
from sync.errors import SyncError
from sync.link import Link
from sync.station import join, read_text


def enrol(home: Home, invitation: Path) -> str:
    try:
        welcome = Welcome.model_validate_json(read_text(invitation))
    except ValueError as error:
        raise SyncError(f"{invitation} is not a file that `retriage server invite --file` wrote.") from error
    with closing(Store(home)) as store:
        join(store, Link(url=None, token="", welcome=welcome))
    return welcome.site


def write_results(home: Home, path: Path) -> Report:
    clinic, report = Clinic(home), Report()
    with closing(clinic.store):
        link = Link.require(clinic.store)
        parcel.write(path, "results", link.welcome.device, link.welcome.parcel_key, _items(clinic, link, report))
    return report


def read_answers(home: Home, path: Path) -> Report:
    clinic, report = Clinic(home), Report()
    with closing(clinic.store), FileLock(home.sync_lock, mode=0o600):
        welcome = Link.require(clinic.store).welcome
        if parcel.device_of(path, "answers") != welcome.device:
            raise SyncError(f"{path} holds the answers for another station.")
        replies = [Reply.model_validate_json(unpack(body)) for _, body in parcel.read(path, welcome.parcel_key)]
        for reply in replies:
            bookkeeping.settle(clinic, reply, report)
    return report


def _items(clinic: Clinic, link: Link, report: Report) -> Iterator[tuple[bytes, bytes]]:
    results = clinic.outbox.pending(RESULTS, clinic.outbox.queued())
    first = bookkeeping.batch(clinic, link, [])
    # The file carries the whole backlog, and is read on another day.
    first = first.model_copy(update={"health": first.health.model_copy(update={"backlog": 0, "today": None})})
    for start in range(0, len(results) or 1, MAX_RECORDS):
        records = bookkeeping.payloads(results[start : start + MAX_RECORDS])
        yield parcel.BATCH, pack(first.model_copy(update={"records": records}))
    report.sent = len(results)
    for entry in clinic.outbox.pending(["image"], clinic.outbox.queued()):
        if prepared := bookkeeping.prepare_image(clinic, entry):
            record, blob = prepared
            yield parcel.BLOB, record.capture.encode() + blob
            yield parcel.BATCH, pack(first.model_copy(update={"records": [record.model_dump(mode="json")]}))
            report.images += bool(blob)
