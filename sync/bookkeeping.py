"""The device's side of an exchange, whether it crosses a link or travels in a file."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timezone
from typing import Any

from device import bundles, erasure
from device.clinic import Clinic
from device.errors import DeviceError
from device.keys import random_id
from device.outbound import erasure_record
from device.outbound.records import ACTIONS, CaseRevision, EyeVerdict, ImageRecord, SealedVerdict, Tombstone
from device.outbox import Entry, Kind
from device.retention import CENTRE_TIME
from device.visit import CANNOT_GRADE, Verdict
from device.wording import count
from models.codes import full_name
from models.errors import ModelError
from sync.envelopes import Batch, Health, Reply
from sync.link import Link

RESULTS: tuple[Kind, ...] = ("case", "erasure", "verdict")


@dataclass
class Report:
    sent: int = 0
    images: int = 0
    verdicts: int = 0
    set_aside: int = 0
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        line = f"Sent {count(self.sent, 'record')} and {count(self.images, 'image')}"
        line += f"; received {count(self.verdicts, 'verdict')}."
        aside = [f"{count(self.set_aside, 'record')} set aside."] if self.set_aside else []
        return " ".join([line, *aside, *dict.fromkeys(self.notes)])


def batch(clinic: Clinic, link: Link, records: Sequence[dict[str, Any]]) -> Batch:
    try:
        bundle = bundles.active_hash(clinic.home)[:16]
    except (DeviceError, ModelError):  # results must still leave a station whose models are broken
        bundle = None
    health = Health(
        backlog=max(clinic.outbox.queued() - len(records), 0),
        set_aside=clinic.outbox.set_aside(),
        bundle=bundle,
        today=clinic.cases.now().astimezone(timezone.utc).date(),
    )
    nonce = secrets.token_hex(8)
    return Batch(nonce=nonce, receipts=[*link.receipts], cursor=link.cursor, health=health, records=list(records))


def payloads(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    return [json.loads(entry.payload, object_hook=_without_blanks) for entry in entries if entry.payload]


def _without_blanks(fields: dict[str, Any]) -> dict[str, Any]:
    """Every field of these has a blank default. Elsewhere, as in an atlas, a null means something."""
    if fields.get("kind") == "case" or fields.keys() & {"capture", "code"}:
        return {name: value for name, value in fields.items() if value not in (None, [], {})}
    return fields


def prepare_image(clinic: Clinic, entry: Entry) -> tuple[ImageRecord, bytes] | None:
    """None for a capture that cannot be prepared, which is then set aside."""
    from device.outbound import pixels  # OpenCV loads only when there is an image to send

    try:
        return pixels.prepare(clinic.store.images, clinic.cases.capture(entry.id))
    except Exception as error:  # one odd picture must not block the rest
        clinic.outbox.reject(entry.id, f"its pictures could not be prepared ({type(error).__name__})")
        return None


def settle(clinic: Clinic, reply: Reply, report: Report) -> None:
    """Apply a reply in one transaction: if that is lost, the same batch is safe to send again."""
    store, outbox = clinic.store, clinic.outbox
    erased = [name for item in reply.mail if isinstance(item, Tombstone) for name in (*item.cases, *item.captures)]
    with store.transaction():
        link = Link.require(store)
        if reply.known is not None and outbox.requeue_except(reply.known):
            report.notes.append("The centre was restored from a backup, so what it lost is sent again.")
        outbox.requeue_images(reply.lacking)
        outbox.acknowledge(reply.stored, reply.receipt)
        for name, reason in reply.rejected.items():
            outbox.reject(name, reason)
        if erased:
            erasure.erase_again(clinic.cases, erased)
        if lost := [case for case in reply.unerased if not store.value("SELECT 1 FROM cases WHERE id = ?", [case])]:
            tombstone = erasure_record(random_id(), lost, ())
            outbox.add_erasure(tombstone.revision, tombstone.model_dump_json())
        for item in reply.mail:
            if isinstance(item, Tombstone):
                outbox.keep(item.revision, "erasure", None, item.model_dump_json(), reply.receipt)
            elif store.value("SELECT 1 FROM cases WHERE id = ?", [item.case]):
                report.verdicts += clinic.visits.receive_verdict(_verdict(clinic, item))
                outbox.keep(item.revision, "verdict", item.case, item.model_dump_json(), reply.receipt)
        receipts = tuple(filter(None, {*link.receipts, reply.receipt} - {*reply.replaces}))
        progress = {"receipts": receipts, "cursor": reply.cursor, "last_sync": clinic.cases.now()}
        link.model_copy(update=progress).save(store)
        store.state.set(CENTRE_TIME, reply.time.replace(tzinfo=timezone.utc).timestamp())
    if erased:
        erasure.scrub(clinic.cases)
    report.set_aside += len(reply.rejected)


def _verdict(clinic: Clinic, sealed: SealedVerdict) -> Verdict:
    sql = """SELECT payload FROM outbox WHERE "case" = ? AND kind = 'case' ORDER BY id = ? DESC"""
    own = map(CaseRevision.model_validate_json, clinic.store.column(sql, [sealed.case, sealed.judged]))
    # A restored device may have lost the judged revision, and hold another with the same patient and captures.
    judged = next((case.revision for case in own if case.basis == sealed.basis), sealed.judged)
    return Verdict(
        id=sealed.revision,
        case=sealed.case,
        revision=judged,
        reviewer=sealed.reviewer,
        at=sealed.written.replace(tzinfo=timezone.utc),
        urgency=sealed.urgency,
        diagnoses={eye: in_words(found) for eye, found in sealed.eyes.items()},
        action=ACTIONS[sealed.action],
    )


def in_words(eye: EyeVerdict) -> tuple[str, ...]:
    names = tuple(full_name(diagnosis.code, diagnosis.qualifier) for diagnosis in eye.diagnoses)
    return names or ("normal" if eye.gradable else CANNOT_GRADE,)
