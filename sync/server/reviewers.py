"""Which people may review: passwords, throttling and sessions."""

import hashlib
import hmac
import os
import secrets
from dataclasses import dataclass
from datetime import timedelta

from sqlalchemy import Connection, func, select

from sync.envelopes import sha256
from sync.errors import AccessError, SyncError, ThrottledError
from sync.server.access import fold, random_code, tidy
from sync.server.centre import Centre, now, record
from sync.server.tables import attempts, invites, reviewers, sessions

SESSION = timedelta(hours=12)
WINDOW = timedelta(minutes=15)
TRIES_A_NAME, TRIES_AN_ADDRESS = 5, 30


@dataclass(frozen=True)
class Session:
    reviewer: str
    csrf: str


def add(centre: Centre, name: str) -> str:
    """Create a reviewer, or reset one's password and end their sessions. Returns the new, random password."""
    name, password = tidy(name, "reviewer"), random_code().lower()
    hashed = _hash(password, os.urandom(16))
    with centre.write() as db:
        _shut_out(centre, db, name)
        db.execute(reviewers.insert(), {"folded": fold(name), "name": name, "password_hash": hashed})
        db.execute(attempts.delete().where(attempts.c.subject == centre.mac("name", fold(name))))
        record(db, "administrator", "set the password of", name)
    return password


def remove(centre: Centre, name: str) -> None:
    with centre.write() as db:
        if not _shut_out(centre, db, name):
            raise SyncError(f"There is no reviewer called {name}.")
        record(db, "administrator", "removed", name)


def reset_access(centre: Centre) -> list[str]:
    """Cancel every unused code and remove every reviewer. Returns the reviewers' names."""
    with centre.write() as db:
        for code in db.scalars(invites.delete().where(invites.c.token_hash.is_(None)).returning(invites.c.code_hash)):
            centre.safe.revoke(code)
        names = list(db.scalars(select(reviewers.c.name).order_by(reviewers.c.folded)))
        for name in names:
            _shut_out(centre, db, name)
        record(db, "administrator", "removed every reviewer and unused code")
    return names


def exist(centre: Centre) -> bool:
    with centre.read() as db:
        return db.scalar(select(reviewers.c.name).limit(1)) is not None


def log_in(centre: Centre, name: str, password: str, address: str) -> str:
    """Returns the session's token."""
    folded = fold(name.replace("\0", ""))
    limits = {centre.mac("name", folded): TRIES_A_NAME, centre.mac("address", address): TRIES_AN_ADDRESS}
    attempt = _count_attempt(centre, limits)
    with centre.read() as db:
        row = db.execute(select(reviewers).where(reviewers.c.folded == folded)).first()
    stored = row.password_hash if row else "00" * 16  # an unknown name takes as long as a known one
    right = hmac.compare_digest(_hash(password.strip(), bytes.fromhex(stored[:32])), stored)
    token = secrets.token_hex(32)
    with centre.write() as db:
        record(db, row.name if row else "unknown", "logged in" if right else "failed to log in")
        if right:
            db.execute(attempts.delete().where(attempts.c.id.in_(attempt)))
            db.execute(sessions.delete().where(sessions.c.expires < now()))
            db.execute(sessions.insert(), {"token_hash": sha256(token), "reviewer": folded, "expires": now() + SESSION})
    if not right:
        raise AccessError("That name and password do not match.")
    return token


def session(centre: Centre, token: str) -> Session | None:
    with centre.read() as db:
        live = (sessions.c.token_hash == sha256(token)) & (sessions.c.expires > now())
        name = db.scalar(select(reviewers.c.name).join(sessions).where(live))
    return Session(name, centre.mac("csrf", token)) if name else None


def log_out(centre: Centre, token: str) -> None:
    with centre.write() as db:
        db.execute(sessions.delete().where(sessions.c.token_hash == sha256(token)))


def _shut_out(centre: Centre, db: Connection, name: str) -> bool:
    old = db.scalar(reviewers.delete().where(reviewers.c.folded == fold(name)).returning(reviewers.c.password_hash))
    if old:
        centre.safe.revoke(old)
    return old is not None


def _count_attempt(centre: Centre, limits: dict[str, int]) -> list[int]:
    """An attempt is committed before it is counted, so that guesses made at once cannot all slip under the limit."""
    with centre.write() as db:
        db.execute(attempts.delete().where(attempts.c.at < now() - WINDOW))
        rows = [{"subject": subject, "at": now()} for subject in limits]
        ids = list(db.scalars(attempts.insert().returning(attempts.c.id), rows))
    with centre.write() as db:
        counts = select(attempts.c.subject, func.count()).where(attempts.c.subject.in_(limits))
        over = any(count > limits[subject] for subject, count in db.execute(counts.group_by(attempts.c.subject)).all())
        if over:
            db.execute(attempts.delete().where(attempts.c.id.in_(ids)))
    if over:
        raise ThrottledError("Too many failed attempts. Try again in 15 minutes.")
    return ids


def _hash(password: str, salt: bytes) -> str:
    return (salt + hashlib.scrypt(password.encode(), salt=salt, n=2**14, r=8, p=1)).hex()
