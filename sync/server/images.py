"""A capture's pictures: uploaded in chunks, and kept once their record arrives and the hash agrees."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, select

from device.outbound.records import MAX_IMAGE_BYTES, ImageRecord
from sync.envelopes import sha256
from sync.errors import SyncError, TooLargeError
from sync.server.centre import Centre
from sync.server.ledger import Ledger
from sync.server.tables import cases, chunks, images


@dataclass(frozen=True)
class Stored:
    record: ImageRecord
    data: bytes

    def picture(self, frame: int, overlay: bool) -> bytes | None:
        start = 0
        for picture in self.record.pictures:
            if (picture.frame, picture.overlay) == (frame, overlay):
                return self.data[start : start + picture.size]
            start += picture.size
        return None


def append(centre: Centre, site: int, capture: str, digest: str, start: int, data: bytes) -> int:
    """Add `data` if it continues what is held. Returns how many bytes are held, which is where to go on from."""
    if start + len(data) > MAX_IMAGE_BYTES:
        raise TooLargeError(f"A capture's pictures may take {MAX_IMAGE_BYTES // 2**20} MB at most.")
    with centre.write(site) as db:
        if whole := _held(db, site, capture, digest):
            return len(whole)
        db.execute(chunks.delete().where(_parts(site, capture), chunks.c.sha256 != digest))
        held = int(db.scalar(select(func.sum(func.length(chunks.c.data))).where(_parts(site, capture))) or 0)
        if start != held or not data:
            return held
        db.execute(chunks.insert(), {"site": site, "capture": capture, "start": start, "sha256": digest, "data": data})
    return held + len(data)


def complete(ledger: Ledger, record: ImageRecord) -> bool:
    """False when the blob is not all here, so that the device sends it again. Raises SyncError to reject it."""
    db, site = ledger.db, ledger.site
    data = b"".join(db.scalars(select(chunks.c.data).where(_parts(site, record.capture)).order_by(chunks.c.start)))
    db.execute(chunks.delete().where(_parts(site, record.capture)))
    if ledger.erased([record.case, record.capture]):
        return True
    if not db.scalar(select(cases.c.consent).where(cases.c.site == site, cases.c.uid == record.case)):
        raise SyncError("the centre has no record of this visit's consent to share images")
    if not record.pictures and record.capture in records(db, site, record.case):
        return True  # the device has freed its own copy since
    data = _held(db, site, record.capture, record.sha256) or data
    if sha256(data) != record.sha256:
        return False
    pictures = [Stored(record, data).picture(picture.frame, picture.overlay) or b"" for picture in record.pictures]
    if sum(map(len, pictures)) != len(data) or any(webp[:4] + webp[8:12] != b"RIFFWEBP" for webp in pictures):
        raise SyncError("its pictures are not WebP files")
    key = {"site": site, "uid": record.case, "capture": record.capture}
    db.execute(images.delete().filter_by(**key))
    db.execute(images.insert(), key | {"body": record.model_dump_json(), "data": data})
    return True


def records(db: Connection, site: int, uid: str) -> dict[str, ImageRecord]:
    """By capture, for those of a case whose pictures have arrived or were withheld."""
    query = select(images.c.capture, images.c.body).filter_by(site=site, uid=uid)
    return {capture: ImageRecord.model_validate_json(body) for capture, body in db.execute(query)}


def load(db: Connection, site: int, uid: str, capture: str, frame: int, overlay: bool = False) -> bytes | None:
    row = db.execute(select(images).filter_by(site=site, uid=uid, capture=capture)).first()
    return Stored(ImageRecord.model_validate_json(row.body), row.data).picture(frame, overlay) if row else None


def _held(db: Connection, site: int, capture: str, digest: str) -> bytes | None:
    blobs = db.scalars(select(images.c.data).filter_by(site=site, capture=capture)).all()
    return next((blob for blob in blobs if sha256(blob) == digest), None)


def _parts(site: int, capture: str) -> ColumnElement[bool]:
    return (chunks.c.site == site) & (chunks.c.capture == capture)
