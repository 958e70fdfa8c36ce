"""Answer one batch from a device, in one transaction."""

import re
import secrets
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection, select

from device.outbound.records import RECORD, CaseRevision, ImageRecord, Record, SealedVerdict, Tombstone
from sync.envelopes import Batch, Health, Reply
from sync.errors import SyncError
from sync.server import images, releases
from sync.server.access import Device
from sync.server.centre import Centre, now
from sync.server.ledger import Ledger
from sync.server.tables import devices, mail, receipts

MAIL_PAGE = 200


def exchange(centre: Centre, device: Device, batch: Batch, mail_page: int | None = MAIL_PAGE) -> Reply:
    records, rejected = _checked(batch.records)
    with centre.write(device.site) as db:
        _note_health(db, device, batch.health)
        stored = _store(ledger := Ledger(centre, db, device.site), records, rejected)
        letters = _mail(db, device.site, batch.cursor, mail_page)
        mine = select(receipts.c.receipt).where(receipts.c.device == device.id)
        restored = set(db.scalars(mine.where(receipts.c.receipt.in_(batch.receipts)))) != set(batch.receipts)
        receipt = secrets.token_hex(8) if stored or letters or restored else None
        if receipt:
            db.execute(receipts.insert(), {"device": device.id, "receipt": receipt})
        erased = {record.patient for record in records if isinstance(record, Tombstone) and record.patient}
        reply = Reply(
            nonce=batch.nonce,
            site=device.site_name,
            time=now().replace(microsecond=0),
            stored=stored,
            rejected=rejected,
            lacking=sorted(ledger.lacking),
            unerased=ledger.cases_of(erased) if erased else [],
            receipt=receipt,
            replaces=batch.receipts if receipt else [],
            known=list(db.scalars(mine)) if restored else None,
            mail=[RECORD.validate_json(letter.body) for letter in letters if letter.body],
            cursor=letters[-1].cursor if letters else batch.cursor,
            more=len(letters) == mail_page,
            offer=releases.offer(db),
        )
    if ledger.deleted:
        centre.scrub()
    return reply


def _checked(raw_records: list[dict[str, Any]]) -> tuple[list[Record], dict[str, str]]:
    records, rejected = [], {}
    for raw in raw_records:
        try:
            records.append(RECORD.validate_python(raw))
        except ValidationError as error:
            name = str(raw.get("revision", raw.get("capture")))
            if re.fullmatch("[0-9a-f]{32}", name):
                fault = error.errors(include_input=False)[0]
                where = ".".join(map(str, fault["loc"]))[:80]
                rejected[name] = f"the centre cannot read {where or 'it'} ({fault['type']}); it may need an update"
    return records, rejected


def _store(ledger: Ledger, records: list[Record], rejected: dict[str, str]) -> list[str]:
    incomplete = set()
    for record in records:
        if isinstance(record, Tombstone):
            ledger.erase(record)
    if revisions := [record for record in records if isinstance(record, CaseRevision)]:
        ledger.add_revisions(revisions)
    for record in records:
        if isinstance(record, SealedVerdict):
            if ledger.is_genuine(record):
                ledger.add_verdict(record)
            else:
                rejected[record.revision] = "this centre did not write that verdict"
        elif isinstance(record, ImageRecord):
            try:
                if not images.complete(ledger, record):
                    incomplete.add(record.revision)
            except SyncError as error:
                rejected[record.revision] = str(error)
    return [
        record.revision for record in records if record.revision not in rejected and record.revision not in incomplete
    ]


def _note_health(db: Connection, device: Device, health: Health) -> None:
    values = health.model_dump(exclude={"today"})
    values["clock_days"] = (health.today - now().date()).days if health.today else None
    db.execute(devices.update().where(devices.c.id == device.id).values(last_contact=now(), **values))


def _mail(db: Connection, site: int, cursor: str | None, limit: int | None) -> list[Any]:
    """A cursor that the centre does not know is from before a restore, so the device gets everything again."""
    after = db.scalar(select(mail.c.id).where(mail.c.site == site, mail.c.cursor == cursor)) if cursor else None
    query = select(mail.c.cursor, mail.c.body).where(mail.c.site == site, mail.c.id > (after or 0))
    return list(db.execute(query.order_by(mail.c.id).limit(limit)))
