"""The bundle that the centre offers to its devices."""

import io
import time

from sqlalchemy import Connection, func, select

from device import bundle_archive
from models.bundle import Bundle
from sync.envelopes import MAX_CHUNK, Offer, sha256
from sync.errors import NotFoundError
from sync.server.centre import Centre, record
from sync.server.tables import release_chunks, releases


def publish(centre: Centre, bundle: Bundle) -> bytes:
    """Sign `bundle` and offer it in place of the last one. Returns the archive, for a USB stick."""
    with centre.read() as db:
        issued = max(int(time.time()), (db.scalar(select(func.max(releases.c.issued))) or 0) + 1)
    buffer = io.BytesIO()
    bundle_archive.write(bundle, centre.safe.signing_key(centre.public_key), issued, buffer)
    archive = buffer.getvalue()
    row = {"issued": issued, "version": bundle.manifest.version, "bundle": bundle.hash}
    with centre.write() as db:
        db.execute(releases.insert(), row | {"sha256": sha256(archive), "size": len(archive)})
        db.execute(release_chunks.delete())
        for start in range(0, len(archive), MAX_CHUNK):
            db.execute(release_chunks.insert(), {"start": start, "data": archive[start : start + MAX_CHUNK]})
        record(db, "administrator", "published", f"{bundle.manifest.version} {bundle.hash[:16]}")
    return archive


def offer(db: Connection) -> Offer | None:
    row = db.execute(select(releases).order_by(releases.c.issued.desc()).limit(1)).mappings().first()
    return Offer.model_validate(dict(row)) if row else None


def chunk(centre: Centre, digest: str, start: int) -> bytes:
    """From `start` to the end of the chunk that holds it."""
    with centre.read() as db:
        current = offer(db)
        data = db.scalar(select(release_chunks.c.data).where(release_chunks.c.start == start - start % MAX_CHUNK))
    if current is None or current.sha256 != digest or start >= current.size or data is None:
        raise NotFoundError("The centre no longer offers that bundle.")
    return bytes(data[start % MAX_CHUNK :])
