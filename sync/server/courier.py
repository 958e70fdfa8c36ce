"""The centre's side of sync by file."""

import secrets
from collections.abc import Iterator
from pathlib import Path

from device import files
from sync import parcel
from sync.envelopes import Application, Batch, pack, sha256, unpack
from sync.server import access, images
from sync.server.access import Device
from sync.server.centre import Centre
from sync.server.exchange import exchange


def invite(centre: Centre, site: str, path: Path) -> None:
    """Enrol a device that cannot ask for itself. Its token is thrown away: the file holds only its key for files."""
    welcome = access.enrol(centre, Application(code=access.invite(centre, site), token=secrets.token_hex(32)))
    files.write(path, welcome.model_dump_json().encode())


def receive(centre: Centre, results: Path, answers: Path) -> Device:
    """Store a file of results, and write the answer. Receive the same file again later to add new verdicts."""
    device = access.by_id(centre, parcel.device_of(results, "results"))
    key = centre.mac("parcel", device.id)
    parcel.write(answers, "answers", device.id, key, _replies(centre, device, parcel.read(results, key)))
    return device


def _replies(centre: Centre, device: Device, items: Iterator[tuple[bytes, bytes]]) -> Iterator[tuple[bytes, bytes]]:
    carried: dict[str, object] = {}
    for kind, body in items:
        if kind == parcel.BLOB:
            images.append(centre, device.site, body[:32].decode(), sha256(body[32:]), 0, body[32:])
            continue
        batch = Batch.model_validate_json(unpack(body)).model_copy(update=carried)
        reply = exchange(centre, device, batch, mail_page=None)
        carried = {"cursor": reply.cursor, "receipts": [reply.receipt] if reply.receipt else batch.receipts}
        yield parcel.REPLY, pack(reply)
