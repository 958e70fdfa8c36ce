"""What a person asks of the centre: to join it, to sync now, and whether it answers."""

import secrets
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path

import httpx
from filelock import FileLock

from device.clinic import Clinic
from device.home import Home
from device.outbox import Outbox
from device.store import Store
from sync.bookkeeping import Report
from sync.client import Client
from sync.envelopes import Application, sha256
from sync.errors import LinkDownError, RefusedError, SyncError
from sync.link import NOT_ENROLLED, Link
from sync.transport import Transport, checked_url
from sync.worker import backoff

ATTEMPTS = 5


def enrol(home: Home, url: str, code: str, ca: Path | None = None) -> str:
    """Join a centre. Returns the name of the site."""
    url, authority = checked_url(url), read_text(ca) if ca else None
    if len(code.strip()) > 64:
        raise SyncError("That is too long for an enrolment code, which looks like 7K3M-Q2XD-9FHT-B4WN.")
    with closing(Store(home)) as store:
        # The same code gives the same token, so that asking again works when the centre's answer was lost.
        with store.transaction():
            seed = store.state.get("enrolment") or secrets.token_hex(32)
            store.state.set("enrolment", seed)
        token = sha256(seed + url + "".join(filter(str.isalnum, code.upper())))
        with closing(Transport(url, token, authority)) as transport:
            try:
                welcome = transport.enrol(Application(code=code.strip(), token=token))
            except RefusedError as error:
                raise SyncError(f"No centre takes enrolments at {url}. Check the address.") from error
        join(store, Link(url=url, ca=authority, token=token, welcome=welcome, online=True))
    return welcome.site


def join(store: Store, link: Link) -> None:
    """Nothing shows what a centre holds of a device that it has just met, so everything is queued again."""
    with FileLock(store.home.sync_lock, mode=0o600), store.transaction():
        old = Link.load(store)
        if old and old.welcome.public_key != link.welcome.public_key:
            store.execute("DELETE FROM outbox WHERE kind = 'verdict'")  # another centre sealed them
        Outbox(store).requeue_except([])
        link.save(store)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise SyncError(f"Cannot read {path}: {error.strerror}.") from error


def sync_once(home: Home) -> Report:
    """Gives up only after several attempts in a row have got nowhere."""
    clinic = Clinic(home)
    with closing(clinic.store), closing(Client(clinic, Link.require(clinic.store))) as client:
        failures = 0
        while True:
            queued, requests = clinic.outbox.queued(), client.requests
            try:
                client.run()
                return client.report
            except LinkDownError as error:
                advanced = clinic.outbox.queued() < queued or client.requests > requests + 1
                failures = 0 if advanced else failures + 1
                if failures == ATTEMPTS or isinstance(error.__cause__, httpx.TimeoutException):
                    raise
                time.sleep(backoff(failures, first=0.1))


@dataclass(frozen=True)
class ServerCheck:
    enrolled: bool
    ok: bool
    message: str
    clock_skew: float | None = None
    """Seconds by which this machine's clock is ahead of the centre's."""


def check(home: Home) -> ServerCheck:
    """Ask the centre whether it knows this device. Sends no record."""
    try:
        with closing(Store(home)) as store:
            link = Link.load(store)
        if link is None:
            return ServerCheck(False, False, NOT_ENROLLED)
        if link.url is None:
            return ServerCheck(True, True, f"Enrolled as {link.site}; results travel by file.")
        with closing(Transport(link.url, link.token, link.ca, httpx.Timeout(10))) as transport:
            reply = transport.ping()
    except SyncError as error:
        return ServerCheck(True, False, str(error))
    skew = datetime.now(timezone.utc) - reply.time.replace(tzinfo=timezone.utc)
    return ServerCheck(True, True, f"{link.url} knows this station as {reply.site}.", skew.total_seconds())
