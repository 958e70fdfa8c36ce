"""Which devices may sync: enrolment codes and tokens. Only their hashes are stored."""

import secrets
import unicodedata
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import ColumnElement, select

from device.keys import random_id
from sync.envelopes import Application, Welcome, sha256
from sync.errors import AccessError, SyncError
from sync.server.centre import Centre, now, record
from sync.server.tables import devices, invites, sites

ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ"  # Crockford's, for a code that is read out over the phone
LOOK_ALIKES = str.maketrans("OIL", "011")
CODE_DAYS = 7


@dataclass(frozen=True)
class Device:
    id: str
    site: int
    site_name: str


def fold(name: str) -> str:
    return unicodedata.normalize("NFKC", " ".join(name.split())).casefold()


def tidy(name: str, what: str) -> str:
    name = " ".join(name.split())
    if not 0 < len(name) <= 80 or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise SyncError(f"A {what}'s name needs 1 to 80 printable characters.")
    return name


def random_code() -> str:
    """80 bits."""
    return "-".join("".join(secrets.choice(ALPHABET) for _ in range(4)) for _ in range(4))


def invite(centre: Centre, site: str, days: int = CODE_DAYS) -> str:
    name, code = tidy(site, "site"), random_code()
    with centre.write() as db:
        db.execute(centre.insert(sites).on_conflict_do_nothing(), {"name": name, "folded": fold(name)})
        site_id = db.scalar(select(sites.c.id).where(sites.c.folded == fold(name)))
        db.execute(invites.insert(), {"code_hash": _hash(code), "site": site_id, "expires": now() + timedelta(days)})
        record(db, "administrator", "invited", name)
    return code


def enrol(centre: Centre, application: Application) -> Welcome:
    token_hash, this = sha256(application.token), invites.c.code_hash == _hash(application.code)
    with centre.write() as db:
        unused = this & invites.c.token_hash.is_(None) & (invites.c.expires > now())
        site = db.scalar(invites.update().where(unused).values(token_hash=token_hash).returning(invites.c.site))
        if site is not None:
            centre.safe.revoke(_hash(application.code))
            values = {
                "id": random_id(),
                "site": site,
                "token_hash": token_hash,
                "revoked": False,
                "last_contact": now(),
            }
            db.execute(centre.insert(devices).on_conflict_do_nothing(), values)
            record(db, "device", "enrolled", str(values["id"]))
        elif db.scalar(select(invites.c.token_hash).where(this)) != token_hash:
            raise AccessError("That code is mistyped, used or expired. Ask the centre for a new one.")
    device = by_token(centre, application.token)
    return Welcome(
        site=device.site_name,
        device=device.id,
        public_key=centre.public_key,
        parcel_key=centre.mac("parcel", device.id),
    )


def by_token(centre: Centre, token: str) -> Device:
    return _device(centre, devices.c.token_hash == sha256(token))


def by_id(centre: Centre, device: str) -> Device:
    return _device(centre, devices.c.id == device)


def revoke(centre: Centre, prefix: str) -> str:
    with centre.write() as db:
        found = db.scalars(select(devices.c.id).where(devices.c.id.startswith(prefix.lower(), autoescape=True))).all()
        if len(found) != 1 or len(prefix) < 4:
            raise SyncError(f"{prefix} does not name one device. `retriage server devices` lists them.")
        shut_out = devices.update().where(devices.c.id == found[0]).values(revoked=True)
        centre.safe.revoke(db.execute(shut_out.returning(devices.c.token_hash)).scalar_one())
        record(db, "administrator", "revoked", found[0])
    return str(found[0])


def _device(centre: Centre, which: ColumnElement[bool]) -> Device:
    with centre.read() as db:
        row = db.execute(
            select(devices.c.id, sites.c.id, sites.c.name).join(sites).where(which, ~devices.c.revoked)
        ).first()
    if row is None:
        raise AccessError(
            "The centre does not know this device, or has revoked it. Ask for a new code and enrol again."
        )
    return Device(*row)


def _hash(code: str) -> str:
    return sha256("".join(filter(str.isalnum, code.upper().translate(LOOK_ALIKES))))
